"""Scoring mammograms that are in no cohort."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from oncobench.errors import InputError, UnusableScanError
from oncobench.mammography.explanations.explain import gather_evidence
from oncobench.mammography.explanations.pictures import draw_case
from oncobench.mammography.preprocess import prepare_image
from oncobench.mammography.trained import Trained
from oncobench.storage.files import atomic, set_aside, tree

COLUMNS = ["path", "probability", "prediction", "threshold", "explanation", "doubt", "reason"]


def score_mammograms(
    folder: Path, inputs: list[Path], folds: list[int], file: str, device: str, pictures: Path
) -> pd.DataFrame:
    paths = [
        path
        for given in inputs
        for path in tree(given)
        if path.is_file() and pictures.resolve() not in path.resolve().parents
    ]
    trained, rows = Trained(folder, device, file, len(paths)), []
    threshold = float(np.mean([float(trained.model(fold).threshold) for fold in folds]))
    if pictures.exists():
        set_aside(pictures)
    for number, path in enumerate(tqdm(paths, unit="image", disable=None, leave=False), 1):
        try:
            image, record = prepare_image(path, trained.size)
        except InputError as error:
            # A file that was named must be readable; a folder may hold other things too.
            if path in inputs and not isinstance(error, UnusableScanError):
                raise
            rows.append({"path": str(path), "reason": str(error).removeprefix(f"{path}: ")})
            continue
        scored = _score(trained, image, folds, threshold, pictures / f"{number}.png")
        rows.append({"path": str(path), "doubt": record["doubt"], **scored})
    return pd.DataFrame(rows, columns=COLUMNS).astype({"prediction": "Int64"})


def _score(trained: Trained, image: np.ndarray, folds: list[int], threshold: float, picture: Path) -> dict[str, Any]:
    cells = None if trained.description["finetune"] else trained.extractor(image)
    found = [
        gather_evidence(trained, fold, trained.samples([0], lambda _: image, cells and (lambda _: cells)))
        for fold in folds
    ]
    probability = float(np.mean([evidence.probability[0] for evidence in found]))
    row: dict[str, Any] = {
        "probability": probability,
        "prediction": int(probability >= threshold),
        "threshold": threshold,
    }
    # Of several folds, the one shown agrees with the verdict and is nearest to their mean.
    typical = min(
        found,
        key=lambda evidence: (evidence.prediction[0] != row["prediction"], abs(evidence.probability[0] - probability)),
    )
    if typical.scores.shape[1]:
        with atomic(picture) as scratch:
            draw_case(image, typical, 0).save(scratch)
        row["explanation"] = str(picture)
    return row
