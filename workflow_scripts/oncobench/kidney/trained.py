"""Scoring patients with a trained multimodal model, and judging the stages before it."""

import pandas as pd
import torch

from oncobench.errors import InputError
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.jobs import RECONSTRUCTION, SELECTION, JudgeReconstruction, VectorShard
from oncobench.kidney.pipeline import Preparation, device_for, load_scans, rows_where, stage_folders, training_means
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import predictors_of, read_csv, write_csv
from oncobench.training.loop import scores_of
from oncobench.training.networks import load_model
from oncobench.training.predictions import Scorer, Scores, StoredModel
from oncobench.training.samples import TensorSamples


class Trained(Scorer):
    """A model with the stages that are stored in its folder."""

    def __init__(self, stored: StoredModel, vectors: list[VectorShard]) -> None:
        self.stored, self.device = stored, device_for(stored.device)
        self.folders = {name: stored.folder / name for name in (SELECTION, RECONSTRUCTION)}
        self.scans = load_scans(vectors, self.folders[SELECTION])

    def score(self, fold: int, rows: pd.DataFrame) -> Scores:
        preparation = Preparation(self.folders, fold)
        self._require_same_inputs(preparation, rows)
        model = load_model(self.stored.folder, fold, MultimodalModel, self.stored.file).to(self.device)
        selected = preparation.select(rows, self.scans)
        batch = preparation.fill(selected, model.settings.get("fill", "none"), model.context["means"])
        scores = scores_of(model, TensorSamples(batch, self.device))
        return Scores(scores, float(model.threshold), model.applies_to(batch).numpy())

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
