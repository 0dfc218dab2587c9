"""Scoring patients with a trained multimodal model, and judging the stages before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from oncobench.errors import InputError
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.jobs import RECONSTRUCTION, SELECTION, STAGES, JudgeReconstruction, VectorShard
from oncobench.kidney.pipeline import Preparation, device_for, load_scans, rows_where, stage_folders, training_means
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import predictors_of, read_csv, write_csv
from oncobench.training.loop import scores_of
from oncobench.training.networks import load_model
from oncobench.training.predictions import Scorer, Scores, StoredModel
from oncobench.training.samples import Batch, TensorSamples, collect


@dataclass
class Applied:
    """One fold's model, with some patients as the stages before it have prepared them."""

    model: MultimodalModel
    preparation: Preparation
    selected: Batch

    def filled(self, selected: Batch) -> Batch:
        """What the model reads."""
        return self.preparation.fill(selected, self.model.settings.get("fill", "none"), self.model.context["means"])

    def samples(self, selected: Batch) -> TensorSamples:
        """The same, on the model's device."""
        return TensorSamples(self.filled(selected), self.model.threshold.device)

    def outputs(self, selected: Batch) -> np.ndarray:
        """The log-odds, or log hazard ratios."""
        return (
            collect(self.samples(selected), lambda batch: {"": self.model.one_per_sample(batch)})[""].double().numpy()
        )


class Trained(Scorer):
    """A model with the stages that are stored in its folder."""

    def __init__(self, stored: StoredModel, vectors: list[VectorShard]) -> None:
        self.stored, self.device = stored, device_for(stored.device)
        self.folders = {name: stored.folder / name for name in STAGES if (stored.folder / name).is_dir()}
        self.scans = load_scans(vectors, self.folders[SELECTION])

    def apply(self, fold: int, rows: pd.DataFrame) -> Applied:
        """Load a fold's model, and prepare these patients for it."""
        preparation = Preparation(self.folders, fold)
        self._require_same_inputs(preparation, rows)
        model = load_model(self.stored.folder, fold, MultimodalModel, self.stored.file).to(self.device)
        model.open_bags(rows, self.scans)
        return Applied(model, preparation, preparation.select(rows, self.scans))

    def score(self, fold: int, rows: pd.DataFrame) -> Scores:
        applied = self.apply(fold, rows)
        model, samples = applied.model, applied.samples(applied.selected)
        return Scores(scores_of(model, samples), float(model.threshold), model.applies_to(samples.tensors).numpy())

    def _require_same_inputs(self, preparation: Preparation, rows: pd.DataFrame) -> None:
        columns, kinds = predictors_of(rows), read_description(self.folders[SELECTION]).details["kinds"]
        for name, rule in preparation.selection.context["coding"].items():
            if name not in columns or (
                columns[name].notna().any() and pd.api.types.is_numeric_dtype(columns[name]) != rule["numeric"]
            ):
                raise InputError(
                    f"{self.stored.folder}: this model reads the predictor '{name}' as "
                    f"{'numbers' if rule['numeric'] else 'text'}, and these patients have no such column."
                )
        for modality, shape in preparation.selection.modalities.items():
            for scan in self.scans.table[self.scans.table.modality == modality].itertuples():
                if scan.kind != kinds[modality] or len(scan.vector) != shape["width"]:
                    raise InputError(
                        f"{scan.path}: the model's '{modality}' is a {kinds[modality]} that gives "
                        f"{shape['width']} values, and this is not."
                    )


def judge_reconstruction(job: JudgeReconstruction) -> None:
    """Hide each real vector of the test patients in turn, and measure each filling's squared error."""
    folders = stage_folders(job.patients)
    vectors, found = load_scans(job.patients.vectors, folders[SELECTION]), []
    for fold, rows in read_csv(job.blinded).groupby("fold"):
        preparation = Preparation(folders, fold)
        means = training_means(preparation.select(rows[rows.split == "train"], vectors))
        tested = preparation.select(rows[rows.split == "test"], vectors)
        for modality in means:
            real = rows_where(tested, tested[f"{modality}.present"])
            hidden = real | {f"{modality}.present": torch.zeros_like(real[f"{modality}.present"])}
            squared = {
                how: (preparation.fill(hidden, how, means)[modality] - real[modality]).square().mean(1).numpy()
                for how in (RECONSTRUCTION, "mean", "zero")
            }
            found.append(pd.DataFrame(squared).assign(modality=modality))
    table = pd.concat(found) if found else pd.DataFrame(columns=["modality", RECONSTRUCTION, "mean", "zero"])
    write_csv(
        table.groupby("modality").mean().join(table.modality.value_counts().rename("n")).reset_index(), job.errors
    )
