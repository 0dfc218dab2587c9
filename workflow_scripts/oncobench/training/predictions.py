"""Scoring samples with a trained model: a cohort's held-out ones and new ones alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.errors import InputError, some
from oncobench.storage.model_folder import Description, read_description
from oncobench.storage.tables import read_csv, write_scores
from oncobench.tasks.base import Columns, Task, task_named
from oncobench.training.jobs import ModelInputs, Predict, model_folder
from oncobench.training.runs import naming_the_model


@dataclass
class StoredModel:
    """A model folder, the `file` of a user's own model, and the device that is asked for."""

    folder: Path
    file: str = ""
    device: str = "cpu"

    @cached_property
    def description(self) -> Description:
        return read_description(self.folder)

    @property
    def task(self) -> Task:
        return task_named(self.description.task)


@dataclass
class Scores:
    """One fold's answer for some rows."""

    values: Columns
    threshold: float
    applies: np.ndarray | bool = True  # false for the samples that lack what the model reads


class Scorer(ABC):
    """A trained model with its study's inputs."""

    rows_at_once = 1_000_000  # that every fold scores before the next ones are read

    @abstractmethod
    def score(self, fold: int, rows: pd.DataFrame) -> Scores:
        """`rows` are shaped like those of `blinded.csv`, without an outcome."""

    def joint_scores(self, scores: pd.DataFrame, rows: pd.DataFrame, folds: Sequence[int]) -> pd.DataFrame:
        """Further columns, for samples that the model judges together."""
        return scores[[]]


@dataclass
class NewSamples:
    """Samples that are in no cohort. `listed` has a row for each, and `rows` has those of them that can be scored."""

    listed: pd.DataFrame  # the columns that name them, then `doubt` and `reason`
    rows: pd.DataFrame
    model_inputs: ModelInputs

    def scorer(self, model: StoredModel) -> Scorer:
        """The one that a cohort's samples get."""
        return self.model_inputs.scorer(model, len(self.rows))

    def explanations(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Further columns for the scored rows."""
        return scores[[]]


def score_rows(model: StoredModel, scorer: Scorer, rows: pd.DataFrame, folds: Sequence[int]) -> pd.DataFrame:
    """The folds' mean scores and the decisions, for the rows that the model applies to."""
    task, blocks = model.task, []
    rows = rows.assign(**dict.fromkeys(task.outcome, np.nan))
    for start in range(0, len(rows), scorer.rows_at_once):
        block = rows[start : start + scorer.rows_at_once]
        with naming_the_model(str(model.folder)):
            answers = [scorer.score(fold, block) for fold in folds]
        means = {name: np.mean([answer.values[name] for answer in answers], 0) for name in task.scores}
        applies = np.all([np.broadcast_to(answer.applies, len(block)) for answer in answers], 0)
        threshold = float(np.mean([answer.threshold for answer in answers]))
        blocks.append(task.decide(pd.DataFrame(means, block.index)[applies], threshold))
    scores = pd.concat(blocks) if blocks else pd.DataFrame(columns=[*task.scores, *task.decisions])
    broken = scores.index[~np.isfinite(scores[list(task.scores)].to_numpy(float)).all(1)]
    if len(broken):
        raise InputError(
            f"{model.folder}: this model gives no finite score (NaN) for {len(broken):,} of {len(scores):,} samples: "
            f"{some(rows.sample_id[broken])}. Leaving them out would bias its results."
        )
    return scores.join(scorer.joint_scores(scores, rows.loc[scores.index], folds))


def write_predictions(job: Predict) -> None:
    """Outcomes are joined only after scoring. For another cohort's patients, every fold's model has a say."""
    model = StoredModel(model_folder(job.trained), job.file, job.at.device)
    rows = read_csv(job.blinded).query("split != 'train'")
    scorer = job.model_inputs.scorer(model, np.bincount(rows.fold.to_numpy(int), minlength=1).max())
    parts = [(fold, own) for (fold, _), own in rows.groupby(["fold", "split"])] or [(0, rows)]
    scores = pd.concat(
        score_rows(model, scorer, own, range(model.description.folds) if job.disjoint else [fold])
        for fold, own in parts
    )
    outcomes = read_csv(job.manifest).set_index("sample_id").loc[rows.sample_id.unique(), list(model.task.outcome)]
    table = scores.join(rows[["sample_id", "patient_id", "fold", "split"]]).join(outcomes, on="sample_id")
    columns = list(dict.fromkeys([*model.task.prediction_columns, *scores]))
    write_scores(table, columns, job.predictions, job.validation)
