"""Selection, reconstruction and a classifier, each a model folder of its own, and the runs that train them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from oncobench.errors import InputError
from oncobench.features.device import pick_device
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.patients import Scans
from oncobench.storage.files import file_hash, fingerprint, read_json
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv, write_csv
from oncobench.training.runs import Run, load_model, network_class
from oncobench.training.samples import Batch, Data, TensorSamples

SELECTION, RECONSTRUCTION = "selection", "reconstruction"


def device_for(requested: str) -> torch.device:
    """Networks this small train faster on a CPU, so only `cuda` moves them."""
    return pick_device("cuda" if requested == "cuda" else "cpu")


def rows_where(batch: Batch, wanted: torch.Tensor) -> Batch:
    return {name: value[wanted] for name, value in batch.items()}


def training_means(batch: Batch) -> dict[str, list[float]]:
    names = [name.removesuffix(".mean") for name in batch if name.endswith(".mean")]
    return {name: batch[name][batch[f"{name}.present"]].mean(0).tolist() for name in names}


@dataclass
class Preparation:
    """One fold's fitted steps, from patients to the batch that a classifier reads."""

    folders: dict[str, Path]
    fold: int

    @cached_property
    def selection(self) -> Any:
        return load_model(self.folders[SELECTION], self.fold)

    @cached_property
    def reconstruction(self) -> Any:
        return load_model(self.folders[RECONSTRUCTION], self.fold)

    def select(self, rows: pd.DataFrame, scans: Scans) -> Batch:
        return dict(self.selection.prepare(rows, scans)[0])

    def fill(self, batch: Batch, how: str, means: dict[str, list[float]]) -> Batch:
        """Stand-ins for the missing scans, which then count as present."""
        if how == "none":
            return batch
        rebuilt = self.reconstruction.rebuild(batch) if how == RECONSTRUCTION else {}
        filled = dict(batch)
        for name, mean in means.items():
            present = batch[f"{name}.present"]
            stand_in = rebuilt[name] if rebuilt else torch.tensor(mean) * (how == "mean")
            filled |= {
                name: torch.where(present[:, None], batch[name], stand_in),
                f"{name}.present": torch.ones_like(present),
            }
        return filled


def plan_selection(
    blinded: Path, scans: list[Path], encoders: Path, settings: dict[str, Any], seed: int, device: str, code: str
) -> Run:
    rows, vectors, where = (
        read_csv(blinded).query("split == 'train'"),
        Scans.load(scans, settings["normal_tissue"]),
        device_for(device),
    )
    if settings["selection"] == "given" and not vectors.table.chosen.any():
        raise InputError("The config says `selection: given`, but the table of scans marks none as `chosen`.")
    spec = {"module": "oncobench.kidney.selection", "file": "", "settings": settings}
    weights = {
        f"{kind}-encoder{Path(file['path']).suffix}": Path(file["path"]) for kind, file in read_json(encoders).items()
    }
    own = Scans(vectors.table[vectors.table.sample_id.isin(rows.sample_id)])
    inputs = {
        "patients": fingerprint(rows.to_csv(index=False)),
        "vectors": own.digest(),
        **{name: file_hash(file) for name, file in weights.items()},
    }
    details = {"kinds": dict(zip(own.table.modality, own.table.kind, strict=True))}
    network = network_class(spec["module"])  # type: ignore[arg-type]
    return Run(
        spec,
        seed,
        int(rows.fold.max()) + 1,
        code,
        inputs,
        lambda fold: network.start(settings, rows[rows.fold == fold], vectors, where),
        details,
        weights,
    )


def plan_run(
    blinded: Path,
    scans: list[Path],
    stages: list[Path],
    spec: dict[str, Any],
    seed: int,
    watch_test: bool,
    device: str,
    code: str,
) -> Run:
    """`stages` are the receipts of the selection and, if it is used, the reconstruction."""
    folders = dict(zip((SELECTION, RECONSTRUCTION), (stage.parent for stage in stages), strict=False))
    rows, settings, where = read_csv(blinded), spec["settings"], device_for(device)
    rows = rows if watch_test else rows[rows.split != "test"]
    vectors = Scans.load(scans, read_description(folders[SELECTION])["settings"]["normal_tissue"])
    network = network_class(spec["module"], spec["file"])

    def build(fold: int) -> tuple[MultimodalModel, Data]:
        preparation, own = Preparation(folders, fold), rows[rows.fold == fold]
        batch = preparation.select(own, vectors)
        parts = {
            split: rows_where(batch, torch.tensor((own.split == split).to_numpy()))
            for split in ("train", "validation", "test")
        }
        widths = {name: value.shape[1] for name, value in batch.items() if f"{name}.present" in batch}
        context = {
            "widths": widths,
            "coding": preparation.selection.context["coding"],
            "means": training_means(parts["train"]),
        }
        if not any(widths.values()):
            raise InputError(f"{blinded}: the training patients have neither a usable predictor nor a usable scan.")
        parts = {
            split: preparation.fill(part, settings.get("fill", "none"), context["means"])
            for split, part in parts.items()
        }
        model = network(settings, context)
        train, validation = (
            TensorSamples(rows_where(parts[split], model.applies_to(parts[split])), where)
            for split in ("train", "validation")
        )
        if len(train) < 2:
            raise InputError(f"{blinded}: fewer than two training patients have the modality that a model needs.")
        context["class_counts"] = np.bincount(train.labels, minlength=2).tolist()
        return model, Data(train, validation, TensorSamples(parts["test"], where) if watch_test else None)

    inputs = {name: read_description(folder)["fingerprint"] for name, folder in folders.items()}
    inputs |= {
        "patients": fingerprint(rows.to_csv(index=False)),
        "vectors": Scans(vectors.table[vectors.table.sample_id.isin(rows.sample_id)]).digest(),
    }
    return Run(spec, seed, int(rows.fold.max()) + 1, code, inputs, build, {"study": "kidney"}, folders)


def list_selected(blinded: Path, scans: list[Path], receipt: Path, selected: Path) -> None:
    vectors = Scans.load(scans, read_description(receipt.parent)["settings"]["normal_tissue"])
    folds = [
        load_model(receipt.parent, fold).prepare(rows, vectors)[1].assign(fold=fold)
        for fold, rows in read_csv(blinded).groupby("fold")
    ]
    write_csv(pd.concat(folds), selected)
