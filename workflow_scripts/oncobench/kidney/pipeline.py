"""Selection, reconstruction and a classifier, each a model folder of its own, and the runs that train them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from oncobench.errors import InputError, ModelError
from oncobench.features.device import pick_device
from oncobench.kidney import attention
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.encoder_files import read_encoders
from oncobench.kidney.jobs import (
    ATTENTION,
    RECONSTRUCTION,
    SELECTION,
    Patients,
    ScansToSelect,
    SelectScans,
    VectorShard,
)
from oncobench.kidney.patients import Scans
from oncobench.kidney.reconstruction import Network as Reconstruction
from oncobench.kidney.selection import Network as Selection
from oncobench.kidney.selection import Settings as SelectionSettings
from oncobench.storage.files import fingerprint
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv, write_csv
from oncobench.training.jobs import model_folder
from oncobench.training.model import Context
from oncobench.training.networks import load_model, network_class
from oncobench.training.runs import Lesson, Training
from oncobench.training.samples import Batch, Data, TensorSamples

ATTENDED = ":attention"  # after a modality's name, for the modality that is its attention network's score


def device_for(requested: str) -> torch.device:
    """Networks this small train faster on a CPU, so only `cuda` moves them."""
    return pick_device("cuda" if requested == "cuda" else "cpu")


def rows_where(batch: Batch, wanted: torch.Tensor) -> Batch:
    """The marked patients of a batch."""
    return {name: value[wanted] for name, value in batch.items()}


def training_means(batch: Batch) -> dict[str, list[float]]:
    """Each scan modality's mean vector, over the patients who have it."""
    names = [name.removesuffix(".mean") for name in batch if name.endswith(".mean")]
    return {name: batch[name][batch[f"{name}.present"]].mean(0).tolist() for name in names}


@dataclass
class Preparation:
    """One fold's fitted steps, from patients to the batch that a classifier reads."""

    folders: dict[str, Path]
    fold: int

    @cached_property
    def selection(self) -> Selection:
        return load_model(self.folders[SELECTION], self.fold, Selection)

    @cached_property
    def reconstruction(self) -> Reconstruction:
        return load_model(self.folders[RECONSTRUCTION], self.fold, Reconstruction)

    def select(self, rows: pd.DataFrame, scans: Scans) -> Batch:
        """The patients as a batch, with one vector per modality."""
        batch = self.selection.prepare(rows, scans)[0]
        batch |= {"row": torch.arange(len(rows)), "held_out_by": attention.held_out_by(rows)}
        if ATTENTION in self.folders:
            model = load_model(self.folders[ATTENTION], self.fold, attention.Network)
            model.open_bags(rows, scans)
            name, present = model.tile_modality + ATTENDED, model.applies_to(batch)
            scores = (model(batch) * present)[:, None]
            batch |= {name: scores, f"{name}.mean": scores, f"{name}.present": present}
        return batch

    def fill(self, batch: Batch, how: str, means: dict[str, list[float]]) -> Batch:
        """Stand-ins for the missing scans, which then count as present."""
        if how == "none":
            return batch
        rebuilt = self.reconstruction.rebuild(batch) if how == RECONSTRUCTION else {}
        filled = dict(batch)
        for name, mean in means.items():
            present = batch[f"{name}.present"]
            stand_in = rebuilt[name] if name in rebuilt else torch.tensor(mean) * (how != "zero")
            filled |= {
                name: torch.where(present[:, None], batch[name], stand_in),
                f"{name}.present": torch.ones_like(present),
            }
        return filled


def stage_folders(patients: Patients) -> dict[str, Path]:
    """The model folders of the selection, and of the other stages that are used."""
    return {name: model_folder(trained) for name, trained in patients.stages.items()}


def load_scans(vectors: list[VectorShard], selection_folder: Path) -> Scans:
    """The scans that a selection reads."""
    return Scans.load(vectors, read_description(selection_folder).settings["normal_tissue"])


def _hash_of(rows: pd.DataFrame, task: str) -> str:
    """The same whether or not a blank elsewhere in a column has made its whole numbers floats."""
    table = rows.astype(dict.fromkeys(rows.select_dtypes("number"), float))
    return fingerprint(table.to_csv(index=False), task)


def plan_selection(inputs: ScansToSelect, lesson: Lesson) -> Training:
    """The selection sees training patients only."""
    settings, where = SelectionSettings(lesson.spec.settings), device_for(lesson.device)
    rows, vectors = lesson.rows[lesson.rows.split == "train"], Scans.load(inputs.vectors, settings.normal_tissue)
    if settings.selection == "given" and not vectors.table.chosen.any():
        raise InputError("The config says `selection: given`, but the table of scans marks none as `chosen`.")
    own, encoders = vectors.among(rows.sample_id), read_encoders(inputs.encoders).values() if inputs.encoders else []
    learnt_from = {"patients": _hash_of(rows, lesson.task), "vectors": own.content_hash()}
    return Training(
        lambda fold: Selection.start(settings, rows[rows.fold == fold], own, lesson.task, where),
        learnt_from | {file.path.name: file.content for file in encoders},
        {"kinds": dict(zip(own.table.modality, own.table.kind, strict=True))},
        {file.path.name: file.path for file in encoders},
    )


def plan_training(patients: Patients, lesson: Lesson) -> Training:
    """A model learns from what the stages before it prepare."""
    folders, where = stage_folders(patients), device_for(lesson.device)
    rows = lesson.rows if patients.score_test_by_epoch else lesson.rows[lesson.rows.split != "test"]
    vectors = load_scans(patients.vectors, folders[SELECTION]).among(rows.sample_id)
    network, settings = network_class(lesson.spec, MultimodalModel)

    def build(fold: int) -> tuple[MultimodalModel, Data]:
        preparation, own = Preparation(folders, fold), rows[rows.fold == fold]
        batch = preparation.select(own, vectors)
        sides = {
            split: rows_where(batch, torch.tensor((own.split == split).to_numpy()))
            for split in ("train", "validation", "test")
        }
        widths = {name: value.shape[1] for name, value in batch.items() if f"{name}.present" in batch}
        if not any(widths.values()):
            raise ModelError("the training patients have neither a usable predictor nor a usable scan.")
        means, coding = training_means(sides["train"]), preparation.selection.context["coding"]
        context: Context = {"task": lesson.task, "widths": widths, "coding": coding, "means": means}
        context["words_are_unordered"] = True
        sides = {split: preparation.fill(side, settings.get("fill", "none"), means) for split, side in sides.items()}
        model = network(settings, context)
        model.open_bags(own, vectors)
        train, validation = (
            TensorSamples(rows_where(sides[split], model.applies_to(sides[split])), where)
            for split in ("train", "validation")
        )
        if len(train) < 2:
            raise ModelError("fewer than two training patients have the modality that it needs.")
        context["class_counts"] = np.bincount(train.labels, minlength=2).tolist()
        return model, Data(train, validation, TensorSamples(sides["test"], where))

    stages = {name: read_description(folder).identity for name, folder in folders.items()}
    learnt_from = stages | {"patients": _hash_of(rows, lesson.task), "vectors": vectors.content_hash()}
    return Training(build, learnt_from, attachments=folders)


def list_selected(job: SelectScans) -> None:
    """Write which scan stands for each patient and modality."""
    folder = model_folder(job.trained)
    vectors = load_scans(job.model_inputs.vectors, folder)
    folds = [
        load_model(folder, fold, Selection).prepare(rows, vectors)[1].assign(fold=fold)
        for fold, rows in read_csv(job.blinded).groupby("fold")
    ]
    write_csv(pd.concat(folds), job.selected)
