"""Another tool's predictions, checked against the split and written like a built-in model's."""

from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.errors import InputError, some
from oncobench.mammography.explanations.scores import Explanation, score_images, write_model_scores
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, read_csv, write_csv, write_scores
from oncobench.storage.user_table import UserTable, read_table


def import_predictions(table: Path, manifest: Path, splits: Path, predictions: Path, validation: Path) -> None:
    given, folds = read_table(table, ["sample_id", "probability"]), read_csv(splits)
    rows = _read_rows(given, folds, read_csv(manifest).set_index("sample_id").label)
    missing = folds.sample_id[(folds.split == "test") & ~folds.sample_id.isin(rows.sample_id[rows.split == "test"])]
    if len(missing):
        raise InputError(f"{table}: {len(missing)} test samples have no probability: {some(missing)}. See {splits}.")
    write_scores(rows, predictions, validation)


def _read_rows(given: UserTable, folds: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    samples, probability = given.filled("sample_id"), given.numbers("probability")
    given.refuse(~samples.isin(labels.index), "sample_id", "is not in this cohort")
    given.refuse(~probability.between(0, 1), "probability", "is not between 0 and 1")
    if "label" in given:
        stated = given.numbers("label")
        given.refuse(
            stated.notna() & (stated != samples.map(labels)),
            "label",
            "differs from the cohort's, where 1 is malignant or died",
        )
    own_fold = samples.map(folds[folds.split == "test"].set_index("sample_id").fold).fillna(0)
    rows = pd.DataFrame(
        {"sample_id": samples, "fold": given.numbers("fold").fillna(own_fold), "probability": probability}
    )
    given.refuse(rows.duplicated(["sample_id", "fold"]), "sample_id", "is listed twice")
    rows = rows.join(folds.set_index(["sample_id", "fold"]), on=["sample_id", "fold"])
    given.refuse(rows.split.isna(), "fold", "is not a fold of this cohort")
    given.refuse(rows.split == "train", "sample_id", "is a training sample here, so this table follows another split")
    threshold = given.numbers("threshold").fillna(0.5)
    prediction = (
        given.choice("prediction", {"0": 0, "1": 1})
        if "prediction" in given
        else (probability >= threshold).astype(int)
    )
    rows = rows.assign(label=samples.map(labels), prediction=prediction, threshold=threshold)[rows.split != "excluded"]
    return rows.astype({"fold": int, "label": int}).sort_values(["fold", "sample_id"])


def import_patches(
    table: Path, predictions: Path, inspected: Path, seed: int, patches: Path, image_scores: Path, model_scores: Path
) -> None:
    given, store, run = read_table(table, ["sample_id", *BOX]), ImageStore(inspected), read_csv(predictions)
    given.refuse(~given.filled("sample_id").isin(run.sample_id), "sample_id", "is not a test sample")
    rows = pd.DataFrame({"sample_id": given.raw("sample_id"), **{name: given.numbers(name) for name in ["rank", *BOX]}})
    for start, end in (("x0", "x1"), ("y0", "y1")):
        given.refuse(~(rows[end] > rows[start]), end, f"must be greater than {start}")
    rows = rows.sort_values(["sample_id", "rank"], kind="stable")
    rows["rank"] = rows.groupby("sample_id").cumcount() + 1
    places, boxes, explanations = rows.groupby("sample_id").indices, rows[BOX].to_numpy(), []
    for sample, probability in zip(run.sample_id, run.probability, strict=True):
        own = np.rint(store.transform(sample).forward(boxes[places.get(sample, [])]))
        own[:, 2:] = np.maximum(own[:, 2:], own[:, :2] + 1)
        explanations.append(Explanation(sample, own, own, probability / np.arange(1, len(own) + 1)))
    per_image, overall = score_images(explanations, store, seed)
    write_csv(rows, patches)
    write_csv(per_image, image_scores)
    write_model_scores(overall, model_scores)
