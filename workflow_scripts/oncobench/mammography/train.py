"""Setting up a mammography model and its data for the training loop."""

import logging
import math

import numpy as np
import pandas as pd
import torch

from oncobench.errors import InputError
from oncobench.features.backbone import TINY, speed_up_backbones
from oncobench.features.device import memory_of, pick_device
from oncobench.features.jobs import weights_path
from oncobench.mammography.annotations import annotate
from oncobench.mammography.appearance import MOST_FILMS, describe_films
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.breasts import number_breasts
from oncobench.mammography.crop_encoder import CropEncoder
from oncobench.mammography.encoder import FineTuned, Frozen
from oncobench.mammography.jobs import Images
from oncobench.mammography.maps import BACKBONE_FILE, MapStore, use_bfloat16
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.settings import learns_from_crops
from oncobench.mammography.store import ImageStore
from oncobench.storage.files import Json, fingerprint
from oncobench.training.model import Context
from oncobench.training.networks import network_class
from oncobench.training.runs import Lesson, Training
from oncobench.training.samples import Data
from oncobench.workflow.keys import Trace


def plan_training(images: Images, lesson: Lesson, trace: Trace) -> Training:
    """Models learn from the training images, and are chosen on the validation images."""
    where, store, weights = pick_device(lesson.device), ImageStore(images.store), weights_path(images.weights)
    rows, cached = lesson.rows[lesson.rows.split != "test"], MapStore(images.maps) if images.maps else None
    network, settings = network_class(lesson.spec, MammographyModel)
    uses_lesions, by_breast = network.uses_lesions or learns_from_crops(settings), settings.get("views") == "breast"
    if by_breast and not rows.get("side", pd.Series()).any():
        raise InputError("The setting `views: breast` needs the column 'side', which this cohort does not fill in.")

    def samples(part: pd.DataFrame) -> Mammograms:
        labels = part.label.to_numpy(int, copy=True)
        films = Mammograms(part.sample_id, store.__getitem__, where, cached, labels, settings["augmentation"])
        films.breasts, films.with_text = (
            number_breasts(part).to_numpy(),
            part.sample_id.isin(store.with_text).to_numpy(),
        )
        return films

    def build(fold: int) -> tuple[MammographyModel, Data]:
        training, validation = (rows[(rows.fold == fold) & (rows.split == split)] for split in ("train", "validation"))
        train = samples(training)
        context: Context = {"size": store.size, "class_counts": np.bincount(train.labels, minlength=2).tolist()}
        context |= {"map": cached.shape} if cached else {"weights": weights}
        context["bfloat16"] = cached.in_bfloat16 if cached else use_bfloat16(settings["precision"], store.size, where)
        if uses_lesions:
            train.annotations, described = annotate(training, store.lesions)
            context |= described
        model, data = network(settings, context), Data(train, samples(validation))
        if isinstance(model.encoder, CropEncoder):
            model.encoder.backbone.in_bfloat16 = context["bfloat16"]
        elif isinstance(model.encoder, Frozen):
            model.encoder.fit(train)
        else:
            fit_to_device(model, data, where)
        return model, data

    seen = rows[["fold", "split", "label"]].assign(
        image=rows.sample_id.map(store.images.stored_hash), with_text=rows.sample_id.isin(store.with_text)
    )
    if by_breast:
        seen["breast"] = number_breasts(rows)
    learnt_from = {
        "images": fingerprint(seen.astype({"label": int}).to_csv(index=False), store.size),
        "backbone": cached.made_by if cached else weights and trace.read(weights),
    }
    if uses_lesions:
        training = rows[rows.split == "train"]
        lesions = store.lesions[store.lesions.sample_id.isin(training.sample_id)].drop(columns="mask")
        learnt_from["lesions"] = fingerprint(
            lesions.to_csv(index=False), training.filter(["normal"]).to_csv(index=False)
        )
    details: Json = {"image_size": store.size, "finetune": cached is None, "lesion_supervised": uses_lesions}
    if store.pixel_aspect:
        details["pixel_aspect"] = store.pixel_aspect
    films = rows.sample_id[rows.split == "train"].unique()
    details["usual_films"] = describe_films(map(store.__getitem__, films[:: 1 + len(films) // MOST_FILMS]))
    return Training(build, learnt_from, details, {BACKBONE_FILE: cached.backbone_file} if cached else {})


def fit_to_device(model: MammographyModel, data: Data, device: torch.device) -> None:
    """Choose compilation and activation checkpointing. Several losses depend on the batch, so it stays whole."""
    assert isinstance(model.encoder, FineTuned)
    backbone, size, choice = model.encoder.backbone, model.context["size"], model.settings.checkpointing
    phases = [phase for phase in model.phases(data) if not (phase.precompute or phase.samples)]
    pixels = math.prod(size) * len(data.train) * sum(phase.epochs for phase in phases)
    speed_up_backbones(model, device, model.context["bfloat16"], pixels)
    if backbone.name == TINY or choice == "never":
        return
    steps = {(phase.batch_size, frozenset(phase.parameters())) for phase in phases}
    needed = max((count * backbone.activation_bytes(size, learning) for count, learning in steps), default=0)
    needed = needed * (2 if model.settings.augmentation == "views" else 1) // (2 if backbone.in_bfloat16 else 1)
    if choice == "always" or needed > 0.5 * memory_of(device):
        logging.info("A batch's activations would take %.1f GB, so they are recomputed.", needed / 1e9)
        backbone.net.set_grad_checkpointing(True)
