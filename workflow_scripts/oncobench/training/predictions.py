"""Writing `predictions.csv` and `validation.csv`. Labels are joined only after scoring."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.storage.tables import read_csv, write_scores

# Takes a fold and some rows. Gives probabilities, NaN where the model does not apply, and its threshold.
Scorer = Callable[[int, pd.DataFrame], tuple[np.ndarray, float]]


def write_predictions(
    score: Scorer, blinded: pd.DataFrame, manifest: Path, predictions: Path, validation: Path
) -> None:
    rows = blinded.query("split != 'train'")
    scored = []
    for (fold, _), part in rows.groupby(["fold", "split"]):
        probability, threshold = score(fold, part)
        scored.append(
            part.assign(probability=probability, prediction=(probability >= threshold).astype(int), threshold=threshold)
        )
    table = pd.concat(scored).dropna(subset="probability")
    table["label"] = table.sample_id.map(read_csv(manifest).set_index("sample_id").label).astype(int)
    write_scores(table, predictions, validation)


def averaged(score: Scorer, folds: Sequence[int]) -> Scorer:
    """For new patients, every fold's model has a say."""

    def mean_score(_fold: int, rows: pd.DataFrame) -> tuple[np.ndarray, float]:
        scores, thresholds = zip(*(score(fold, rows) for fold in folds), strict=True)
        return np.mean(scores, axis=0), float(np.mean(thresholds))

    return mean_score
