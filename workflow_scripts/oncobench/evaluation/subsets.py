"""The parts of a test set that are scored on their own."""

from collections.abc import Iterator

import pandas as pd

from oncobench.cohorts.manifest import joined

SUBGROUPS = ["site", "density", "view", "lesion_type", "modalities"]
MOST_LEVELS = 12
FEWEST_PATIENTS = 5  # fewer says nothing, and a rare value could identify someone


def subset_members(tested: pd.DataFrame, parts: pd.DataFrame) -> dict[str, pd.Series]:
    """The sample IDs in each subset."""
    marks = {"all": pd.Series(True, tested.index)}
    if "normal" in tested and tested.normal.any():
        marks["lesions"] = tested.normal == 0
    if "strict_excluded" in tested and tested.strict_excluded.any():
        marks["kept under strict"] = tested.strict_excluded == 0
    if "modality" in parts:
        scans = parts[parts.reason == ""]
        tested = tested.assign(
            modalities=tested.sample_id.map(joined(scans, "modality")).astype("str").fillna("no scans")
        )
        marks |= {f"has {name}": tested.sample_id.isin(rows.sample_id) for name, rows in scans.groupby("modality")}
    for column in (name for name in SUBGROUPS if name in tested and tested[name].nunique() > 1):
        sizes = tested[tested[column] != ""].groupby(column).patient_id.nunique()
        for level in sorted(sizes[sizes >= FEWEST_PATIENTS].nlargest(MOST_LEVELS).index):
            marks[f"{column}: {level}"] = tested[column] == level
    return {name: tested.sample_id[mark] for name, mark in marks.items()}


def breasts_and_exams(run: pd.DataFrame, tested: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A breast scores the mean of its views, and an exam its more suspicious breast."""
    if "side" not in tested or (tested.side == "").any():
        return
    images = run.merge(tested[["sample_id", "side", "exam_id"]])
    breasts = images.groupby(["patient_id", "exam_id", "side"], as_index=False).agg(
        {"label": "max", "probability": "mean", "threshold": "mean"}
    )
    exams = breasts.groupby(["patient_id", "exam_id"], as_index=False).agg(
        {"label": "max", "probability": "max", "threshold": "mean"}
    )
    for name, table, finer in (("per breast", breasts, images), ("per exam", exams, breasts)):
        if len(table) < len(finer):
            yield name, table.assign(prediction=(table.probability >= table.threshold).astype(int))
