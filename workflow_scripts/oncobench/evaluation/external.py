"""Another tool's predictions, checked against the split and written like a built-in model's."""

from pathlib import Path

import pandas as pd

from oncobench.errors import InputError, some
from oncobench.evaluation.jobs import ImportPredictions
from oncobench.storage.tables import read_csv, write_scores
from oncobench.storage.user_table import UserTable, read_table
from oncobench.tasks.base import Task, task_of


def import_predictions(job: ImportPredictions) -> None:
    """Every test sample needs a score, and no training sample may have one."""
    manifest, folds = read_csv(job.manifest), read_csv(job.splits)
    task = task_of(job.task, manifest)
    given = read_table(Path(job.table.path), ["sample_id", *task.scores])
    rows = _read_rows(given, folds, manifest.set_index("sample_id")[list(task.outcome)], task)
    missing = folds.sample_id[(folds.split == "test") & ~folds.sample_id.isin(rows.sample_id[rows.split == "test"])]
    if len(missing):
        raise InputError(
            f"{given.path}: {len(missing)} test samples have no {task.scores[0]}: {some(missing)}. See {job.splits}."
        )
    write_scores(rows, task.prediction_columns, job.predictions, job.validation)


def _read_rows(given: UserTable, folds: pd.DataFrame, outcomes: pd.DataFrame, task: Task) -> pd.DataFrame:
    samples = given.filled("sample_id")
    given.refuse(~samples.isin(outcomes.index), "sample_id", "is not in this cohort")
    outcomes = outcomes.loc[samples].set_axis(samples.index)
    scores = task.read_scores(given, outcomes)
    own_fold = samples.map(folds[folds.split == "test"].set_index("sample_id").fold).fillna(0)
    rows = pd.DataFrame({"sample_id": samples, "fold": given.numbers("fold").fillna(own_fold)})
    given.refuse(rows.duplicated(), "sample_id", "is listed twice")
    rows = rows.join(folds.set_index(["sample_id", "fold"]), on=["sample_id", "fold"])
    given.refuse(rows.split.isna(), "fold", "is not a fold of this cohort")
    given.refuse(rows.split == "train", "sample_id", "is a training sample here, so this table follows another split")
    rows = rows.join([outcomes, scores])[rows.split != "excluded"]
    return rows.astype({"fold": int}).sort_values(["fold", "sample_id"])
