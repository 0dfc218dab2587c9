"""A cohort's finished tables, as the report reads them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from oncobench.storage.files import read_json
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv


@dataclass
class CohortResults:
    folder: Path
    name: str
    study: str
    keys: dict[str, Any]
    store: str
    vectors: list[str]
    reconstruction_errors: list[str]
    entries: list[dict[str, Any]]

    def __post_init__(self) -> None:
        self.models = {entry["name"]: entry for entry in self.entries}
        self.manifest, self.splits, self.audit, self.summary, self.comparisons = (
            read_csv(self.folder / f"{name}.csv") for name in ("manifest", "splits", "audit", "summary", "comparisons")
        )
        self._rows = {(row.model, row.subset, row.metric): row for row in self.summary.itertuples()}

    @property
    def is_mammography(self) -> bool:
        return self.study == "mammography"

    @property
    def classes(self) -> tuple[str, str]:
        return ("benign", "malignant") if self.is_mammography else ("survived", "died")

    @property
    def unit(self) -> str:
        return "images" if self.is_mammography else "patients"

    @property
    def tags(self) -> list[str]:
        tags = [f"{self.keys['protocol']} protocol"]
        tags += ["synthetic data"] * ("phantoms" in self.keys)
        tags += ["frozen backbone"] * (self.is_mammography and not self.keys["finetune"])
        return tags + [f"{self.keys['folds']} folds"] * (self.keys["folds"] > 1)

    @property
    def title(self) -> str:
        return f"{self.name} ({', '.join(self.tags)})"

    def row(self, model: str, metric: str, subset: str = "all") -> Any:
        """None where the measure is undefined."""
        found = self._rows.get((model, subset, metric))
        return None if found is None or pd.isna(found.mean) else found

    def run_folders(self, model: str) -> list[Path]:
        return [self.folder / model / f"seed{seed}" for seed in self.models[model]["seeds"]]

    @cached_property
    def predictions(self) -> dict[str, list[pd.DataFrame]]:
        return {
            model: [read_csv(folder / "predictions.csv") for folder in self.run_folders(model)] for model in self.models
        }

    @cached_property
    def descriptions(self) -> dict[str, list[dict[str, Any]]]:
        """Of each seed of each model that was trained here."""

        def describe(folder: Path) -> dict[str, Any]:
            return read_description(folder) | {"device": read_json(folder / "fold0.json")["device"]}

        return {
            model: [describe(run / "model") for run in self.run_folders(model)]
            for model, entry in self.models.items()
            if entry["trains"]
        }

    def label(self, model: str) -> str:
        entry, marks = self.models[model], []
        if entry["trains"]:
            marks += ["lesion-supervised"] * self.descriptions[model][0].get("lesion_supervised", False)
            marks += [f"schedule × {entry['settings']['schedule']:g}"] * (entry["settings"]["schedule"] != 1)
        else:
            marks.append(f"trained on {entry['trained_on']}" if entry["trained_on"] else "external")
        return f"{model} ({', '.join(marks)})" if marks else model
