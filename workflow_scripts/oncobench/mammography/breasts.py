"""From the scores of images to those of breasts and exams."""

from collections.abc import Iterator

import pandas as pd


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
