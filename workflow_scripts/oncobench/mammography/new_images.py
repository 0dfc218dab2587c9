"""Mammograms that are in no cohort. They go through the same preprocessing, into a scratch store."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from oncobench.cohorts.jobs import Store
from oncobench.cohorts.sources.mammography_table import read_unlabelled
from oncobench.cohorts.study import NewInputs
from oncobench.errors import InputError
from oncobench.mammography.appearance import UNLIKE, is_unlike
from oncobench.mammography.breasts import breast_scores, number_breasts
from oncobench.mammography.explanations.evidence import Evidence
from oncobench.mammography.explanations.explain import gather_evidence
from oncobench.mammography.explanations.pictures import Film, draw_case
from oncobench.mammography.jobs import Images, PreprocessImages
from oncobench.mammography.settings import PIXEL_ASPECTS, Framing
from oncobench.mammography.store import ImageStore
from oncobench.mammography.trained import Trained
from oncobench.storage.files import Json, atomic, set_aside, tree
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv, write_csv
from oncobench.training.predictions import NewSamples, Scores, StoredModel
from oncobench.workflow.job import Place
from oncobench.workflow.running import run_here

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
THREADS = min(8, os.cpu_count() or 1)  # each may hold a few hundred megabytes


class Explaining(Trained):
    """Keeps each image's evidence, so that one pass gives both the score and its picture."""

    def __init__(self, stored: StoredModel, images: Images, count: int) -> None:
        super().__init__(stored, images, count)
        self.evidence: dict[str, list[tuple[Evidence, int]]] = defaultdict(list)

    def score(self, fold: int, rows: pd.DataFrame) -> Scores:
        found = gather_evidence(self.model(fold), self.samples(rows.sample_id))
        for row, sample in enumerate(found.samples):
            self.evidence[sample].append((found, row))
        return Scores({"probability": found.probability}, float(self.model(fold).threshold))

    def joint_scores(self, scores: pd.DataFrame, rows: pd.DataFrame, folds: Sequence[int]) -> pd.DataFrame:
        """Given a table, any model scores breasts."""
        joint = super().joint_scores(scores, rows, folds)
        return breast_scores(scores, number_breasts(rows), []) if "side" in rows and joint.columns.empty else joint


@dataclass
class NewImages(NewSamples):
    """Adds a picture of each image's explanation."""

    model_inputs: Images
    pictures: Path

    def scorer(self, model: StoredModel) -> Explaining:
        self._scorer = Explaining(model, self.model_inputs, len(self.rows))
        return self._scorer

    def explanations(self, scores: pd.DataFrame) -> pd.DataFrame:
        if self.pictures.exists():
            set_aside(self.pictures)
        with ThreadPoolExecutor(THREADS) as pool:
            drawn = list(pool.map(self._draw, scores.index, scores.probability, scores.prediction))
        return scores[[]].assign(explanation=drawn)

    def _draw(self, position: int, probability: float, prediction: int) -> str:
        """Of several folds, the one shown agrees with the verdict and is nearest to their mean."""
        sample, picture = self.rows.sample_id[position], self.pictures / f"{position + 1}.png"
        evidence, row = min(
            self._scorer.evidence[sample],
            key=lambda fold: (
                fold[0].prediction[fold[1]] != prediction,
                abs(fold[0].probability[fold[1]] - probability),
            ),
        )
        if not evidence.scores.shape[1]:
            return ""
        drawn = np.asarray(draw_case(Film(self._scorer.store.shareable(sample)), evidence, row))
        with atomic(picture) as scratch:
            # Pillow takes three times as long over a PNG.
            scratch.write_bytes(cv2.imencode(".png", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))[1].data)
        return str(picture)


def prepare_images(model: Path, given: NewInputs) -> NewImages:
    """A file that was named must be readable; a folder may hold other things too."""
    if given.scans is not None:
        raise InputError(f"{model}: this model reads mammograms, so --scans would have no effect.")
    details, (named, strays) = read_description(model).details, _list_images(given)
    samples, lesions = given.scratch / "samples.csv", given.scratch / "lesions.csv"
    write_csv(named[["sample_id", "path"]], samples)
    write_csv(pd.DataFrame(columns=["sample_id"]), lesions)
    job = PreprocessImages(
        Place(given.scratch, "shard0"), samples, lesions, 0, 1, _framing(model, details, given), strays
    )
    run_here(job.outputs, [job], THREADS)
    inspected = read_csv(job.inspected)
    write_csv(inspected, gathered := job.inspected.parents[1] / "inspected.csv")
    found = inspected.set_index("sample_id").loc[named.sample_id].reset_index()
    images, usable = Images(Store(gathered, job.lesions_or_scans)), named[found.excluded == ""]
    if usual := details.get("usual_films"):
        store = ImageStore(images.store)
        unlike = [row for row, sample in usable.sample_id.items() if is_unlike(store[sample], usual)]
        found.loc[unlike, "doubt"] = (UNLIKE + "; " + found.doubt[unlike]).str.removesuffix("; ")
    listed = named if "side" in named else named[["path"]]
    return NewImages(listed.assign(doubt=found.doubt, reason=found.excluded), usable, images, given.pictures)


def _list_images(given: NewInputs) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The images, and those of them that were merely found in a folder."""
    if tables := [path for path in given.paths if path.suffix.lower() in TABLE_SUFFIXES]:
        if len(given.paths) > 1:
            raise InputError(f"{tables[0]}: a table of mammograms must be the only input.")
        return read_unlabelled(tables[0]), ()
    pictures = given.pictures.resolve()
    files = (file for path in given.paths for file in tree(path) if file.is_file())
    paths = list(dict.fromkeys(str(file) for file in files if pictures not in file.resolve().parents))
    if not paths:
        raise InputError(f"{given.paths[0]}: this folder holds no file.")
    return pd.DataFrame({"sample_id": paths, "path": paths}), tuple(set(paths) - set(map(str, given.paths)))


def _framing(model: Path, details: Json, given: NewInputs) -> Framing:
    """A file does not say whether it was squashed, and a wrong guess would distort every lesion."""
    (height, width), trained = details["image_size"], details.get("pixel_aspect", 0)
    if given.pixel_aspect is not None and not trained:
        raise InputError(f"{model}: this model stretches each breast, so --pixel-aspect would have no effect.")
    if given.pixel_aspect is None and trained not in (0, 1):
        raise InputError(
            f"{model}: this model was trained on squashed copies of films. Add --pixel-aspect 1 for ordinary "
            f"images, or --pixel-aspect {trained:g} for more such copies."
        )
    if given.pixel_aspect is not None and given.pixel_aspect not in PIXEL_ASPECTS:
        raise InputError(f"--pixel-aspect must be {PIXEL_ASPECTS}.")
    return Framing((height, width), given.pixel_aspect or trained)
