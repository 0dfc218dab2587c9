"""Setting up a mammography model and its data for the training loop."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from oncobench.features.backbone import TINY, speed_up_backbones
from oncobench.features.device import memory_of, pick_device
from oncobench.mammography.annotations import annotate
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.encoder import FineTuned, Frozen
from oncobench.mammography.maps import BACKBONE_FILE, MapStore, use_bfloat16
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.store import ImageStore
from oncobench.storage.files import file_hash, fingerprint
from oncobench.storage.tables import read_csv
from oncobench.training.runs import Run, network_class
from oncobench.training.samples import Data


def plan_run(
    blinded: Path,
    inspected: Path,
    weights: list[Path],
    maps: list[Path],
    spec: dict[str, Any],
    seed: int,
    device: str,
    code: str,
) -> Run:
    where, store, settings = pick_device(device), ImageStore(inspected), spec["settings"]
    rows = read_csv(blinded).query("split != 'test'")
    cached = MapStore(maps) if maps else None
    network = network_class(spec["module"], spec["file"])

    def samples(part: pd.DataFrame) -> Mammograms:
        return Mammograms(
            part.sample_id,
            store.__getitem__,
            where,
            cached,
            part.label.to_numpy(int, copy=True),
            settings["augmentation"],
        )

    def build(fold: int) -> tuple[MammographyModel, Data]:
        training, validation = (rows[(rows.fold == fold) & (rows.split == split)] for split in ("train", "validation"))
        train = samples(training)
        context: dict[str, Any] = {"size": store.size, "class_counts": np.bincount(train.labels, minlength=2).tolist()}
        context |= {"map": cached.shape} if cached else {"weights": "".join(map(str, weights))}
        context["bfloat16"] = cached.in_bfloat16 if cached else use_bfloat16(settings["precision"], store.size, where)
        if network.uses_lesions:
            train.annotations, context["kinds"] = annotate(training, store.lesions)
            context["unoutlined"] = np.bincount(
                train.labels[~train.annotations["outlined"].numpy()], minlength=2
            ).tolist()
        model, data = network(settings, context), Data(train, samples(validation))
        if isinstance(model.encoder, Frozen):
            model.encoder.fit(train)
        else:
            fit_to_device(model, data, where)
        return model, data

    learnt_from = rows.drop(columns=["sample_id", "patient_id"]).assign(
        image=rows.sample_id.map(store.images.stored_hash)
    )
    inputs = {"images": fingerprint(learnt_from.to_csv(index=False)), "weights": "".join(map(file_hash, weights))}
    if network.uses_lesions:
        inputs["lesions"] = fingerprint(
            store.lesions[store.lesions.sample_id.isin(rows.sample_id[rows.split == "train"])]
            .drop(columns="mask")
            .to_csv(index=False)
        )
    details = {
        "study": "mammography",
        "image_size": store.size,
        "finetune": cached is None,
        "lesion_supervised": network.uses_lesions,
    }
    attachments = {BACKBONE_FILE: cached.backbone_file} if cached else {}
    return Run(spec, seed, int(rows.fold.max()) + 1, code, inputs, build, details, attachments)


def fit_to_device(model: MammographyModel, data: Data, device: torch.device) -> None:
    """Choose compilation and activation checkpointing. Several losses depend on the batch, so it stays whole."""
    assert isinstance(model.encoder, FineTuned)
    height, width = model.context["size"]
    phases = [phase for phase in model.phases(data) if not phase.digest]
    pixels = height * width * len(data.train) * sum(phase.epochs for phase in phases)
    speed_up_backbones(model, device, model.context["bfloat16"], pixels)
    backbone = model.encoder.backbone
    views = 2 if model.settings["augmentation"] == "views" else 1
    needed = (
        model.encoder.bytes_per_image
        * views
        * max(phase.batch_size for phase in phases)
        // (2 if backbone.in_bfloat16 else 1)
    )
    choice = model.settings["checkpointing"]
    if backbone.name != TINY and (choice == "always" or (choice == "auto" and needed > 0.5 * memory_of(device))):
        logging.info("A batch's activations would take %.1f GB, so they are recomputed.", needed / 1e9)
        backbone.net.set_grad_checkpointing(True)
