"""An existing score or a reader's rating, judged like a model. A higher value means a worse outcome."""

import pandas as pd

from oncobench.cohorts.named_columns import named
from oncobench.errors import InputError, some
from oncobench.evaluation.jobs import ScoreColumn
from oncobench.storage.tables import read_csv, write_scores
from oncobench.tasks.base import task_of

RATING = r"^(\d+)\s*([a-e]?)$"  # as BI-RADS 4b, which lies between 4a and 4c


def score_column(job: ScoreColumn) -> None:
    """Probabilities come from a calibration on each fold's training samples. Samples without a value are not scored."""
    manifest, rows = read_csv(job.manifest).set_index("sample_id"), read_csv(job.blinded)
    task = task_of(job.task, manifest)
    rows = rows.assign(value=rows.sample_id.map(_numbers(named(manifest, job.column), job))).dropna(subset="value")
    if rows.empty:
        raise InputError(f"{job.at.name}: the column '{job.column}' is blank for every sample.")
    parts = []
    for _, fold in rows.groupby("fold"):
        known, held_out = fold[fold.split == "train"], fold[fold.split != "train"]
        scores = task.rate(held_out.value.to_numpy(), task.targets(known), known.value.to_numpy())
        parts.append(held_out[["sample_id", "patient_id", "fold", "split"]].join(scores.set_axis(held_out.index)))
    table = pd.concat(parts).join(manifest[list(task.outcome)], on="sample_id")
    write_scores(table, list(dict.fromkeys([*task.prediction_columns, "risk_score"])), job.predictions, job.validation)


def _numbers(values: pd.Series, job: ScoreColumn) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(float)
    parts = values.dropna().str.extract(RATING)
    if parts[0].isna().any():
        words = some(sorted(set(values.dropna()[parts[0].isna()])))
        raise InputError(
            f"{job.at.name}: the column '{job.column}' must hold numbers, or ratings like 4a, not {words}."
        )
    return parts[0].astype(float) + parts[1].map(lambda letter: " abcde".index(letter or " ") / 6)
