"""A cohort's finished tables, as the report reads them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from oncobench.report.jobs import DescribeCohort
from oncobench.storage.files import Json, read_json
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv
from oncobench.tasks.base import task_of
from oncobench.training.jobs import model_folder

LEVEL = 0.05  # of significance


class CohortResults:
    """The manifest's `label` is the task's stratum."""

    def __init__(self, job: DescribeCohort) -> None:
        self.name, self.design, self.words = job.at.name, job.design, job.presentation
        self.models, self.lenders = {model.name: model for model in job.models}, job.lenders
        self.manifest, self.splits, self.audit, self.summary, self.comparisons = map(
            read_csv, (job.manifest, job.splits, job.audit, job.summary, job.comparisons)
        )
        self.task, self.folds = task_of(job.design.task, self.manifest), int(self.splits.fold.max()) + 1
        classes, positives = self.task.wording(self.words.classes, self.words.positives)
        self.words, self.side = replace(self.words, classes=classes, positives=positives), job.design.scored_on
        self.manifest["label"] = self.task.strata(self.manifest)
        self._rows = {(row.model, row.subset, row.metric): row for row in self.summary.itertuples()}
        self._sizes = {(row.model, row.subset): row for row in self.summary.itertuples()}

    @property
    def tags(self) -> list[str]:
        design = self.design
        tags = [f"{design.protocol} protocol", *["synthetic data"] * design.synthetic, *self.words.tags]
        tags += ["validation patients; test set sealed"] * (self.side == "validation")
        return tags + [f"{self.folds} folds"] * (self.folds > 1)

    @property
    def title(self) -> str:
        return f"{self.name} ({', '.join(self.tags)})"

    def row(self, model: str, metric: str, subset: str = "all") -> Any:
        """A row of `summary.csv`, or None where the measure is undefined."""
        found = self._rows.get((model, subset, metric))
        return None if found is None or pd.isna(found.mean) else found

    def size(self, model: str, subset: str) -> Any:
        """A row with the `n` and `positives` that the model was scored on, or None if there were none."""
        found = self._sizes.get((model, subset))
        return found if found and found.n else None

    @cached_property
    def predictions(self) -> dict[str, list[pd.DataFrame]]:
        runs = {name: list(map(read_csv, model.predictions)) for name, model in self.models.items()}
        return {name: seeds for name, seeds in runs.items() if len(seeds[0])}

    @cached_property
    def partial(self) -> list[str]:
        """The models that scored fewer samples than another did."""
        sizes = {name: len(seeds[0]) for name, seeds in self.predictions.items()}
        return [name for name, size in sizes.items() if size < max(sizes.values())]

    @cached_property
    def descriptions(self) -> dict[str, list[Json]]:
        """Of each seed of each model that was trained here."""

        def describe(folder: Path) -> Json:
            return read_description(folder).as_stored() | {"device": read_json(folder / "fold0.json")["device"]}

        models = self.models.values()
        return {model.name: [describe(model_folder(run)) for run in model.trained] for model in models if model.trained}

    def label(self, model: str) -> str:
        """The model's name, with what a reader must know to judge it."""
        if model not in self.descriptions:
            return f"{model} ({self.models[model].origin})"
        description = self.descriptions[model][0]
        schedule = description["settings"].get("schedule", 1)
        marks = ["lesion-supervised"] * description.get("lesion_supervised", False)
        marks += [f"schedule × {schedule:g}"] * (schedule != 1)
        marks += ["tuned"] * ("tuned" in description)
        return f"{model} ({', '.join(marks)})" if marks else model
