"""A trained mammography model, ready to score stored images or any others."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from oncobench.features.backbone import Backbone, speed_up_backbones
from oncobench.features.device import has_fast_bfloat16, pick_device
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.maps import BACKBONE_FILE, FROZEN_STRIDE, Extractor, MapStore
from oncobench.mammography.samples import CellSource, Mammograms
from oncobench.mammography.store import ImageStore
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv
from oncobench.training.loop import probabilities
from oncobench.training.predictions import Scorer, averaged, write_predictions
from oncobench.training.runs import load_model, load_weights


class Trained:
    def __init__(self, folder: Path, device: str, file: str = "", images: int = 0) -> None:
        """`images` is how many each fold will score, which decides whether compiling pays."""
        self.images = images
        self.folder, self.device, self.file = folder, pick_device(device), file
        self.description = read_description(folder)
        self.size: list[int] = self.description["image_size"]
        self._models: dict[int, MammographyModel] = {}

    def model(self, fold: int) -> MammographyModel:
        if fold not in self._models:
            model = self._models[fold] = load_model(self.folder, fold, self.file).to(self.device)
            self._speed_up(model, model.context["bfloat16"])
        return self._models[fold]

    def _speed_up(self, network: torch.nn.Module, bfloat16: bool) -> None:
        pixels = self.images * self.size[0] * self.size[1]
        speed_up_backbones(network, self.device, bfloat16 and has_fast_bfloat16(self.device), pixels)

    @cached_property
    def extractor(self) -> Extractor:
        backbone = Backbone(self.description["settings"]["backbone"], stride=FROZEN_STRIDE)
        load_weights(backbone, self.folder / BACKBONE_FILE)
        extractor = Extractor(backbone, self.size, self.device)
        self._speed_up(backbone, self.model(0).context["bfloat16"])
        return extractor

    def samples(
        self, keys: Sequence[Any], pixels: Callable[[Any], np.ndarray], cached: CellSource | None = None
    ) -> Mammograms:
        if self.description["finetune"]:
            return Mammograms(keys, pixels, self.device)
        return Mammograms(keys, pixels, self.device, cached or (lambda key: self.extractor(pixels(key))))


def predict(
    receipt: Path,
    blinded: Path,
    manifest: Path,
    inspected: Path,
    maps: list[Path],
    file: str,
    borrowed: bool,
    device: str,
    predictions: Path,
    validation: Path,
) -> None:
    folds = read_csv(blinded)
    largest_fold = folds.query("split != 'train'").fold.value_counts().max()
    trained, store = Trained(receipt.parent, device, file, largest_fold), ImageStore(inspected)
    cached = MapStore(maps) if maps else None

    def score(fold: int, rows: pd.DataFrame) -> tuple[np.ndarray, float]:
        model = trained.model(fold)
        return probabilities(model, trained.samples(rows.sample_id, store.__getitem__, cached)), float(model.threshold)

    scorer: Scorer = averaged(score, range(trained.description["folds"])) if borrowed else score
    write_predictions(scorer, folds, manifest, predictions, validation)
