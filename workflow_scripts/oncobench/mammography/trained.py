"""A trained mammography model, ready to score stored images or any others."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import torch

from oncobench.features.backbone import Backbone, speed_up_backbones
from oncobench.features.device import has_fast_bfloat16, pick_device
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.breasts import BreastRule, breast_scores, number_breasts
from oncobench.mammography.jobs import Images
from oncobench.mammography.maps import BACKBONE_FILE, FROZEN_STRIDE, Extractor, MapStore
from oncobench.mammography.samples import CellSource, Mammograms
from oncobench.mammography.store import ImageStore
from oncobench.training.loop import scores_of
from oncobench.training.networks import load_model, load_weights
from oncobench.training.predictions import Scorer, Scores, StoredModel

MAPS_KEPT = 64


class Trained(Scorer):
    """`count` is how many images each fold will score, which decides whether compiling pays."""

    def __init__(self, stored: StoredModel, images: Images, count: int) -> None:
        self.stored, self.store, self.device = stored, ImageStore(images.store), pick_device(stored.device)
        self.size: list[int] = stored.description.details["image_size"]
        self.frozen, self.count = not stored.description.details["finetune"], 0 if images.maps else count
        self._models: dict[int, MammographyModel] = {}
        self._cells: CellSource | None = None
        if images.maps:
            self._cells = MapStore(images.maps)
        elif self.frozen:
            # The backbone then runs once for all folds.
            self._cells = lru_cache(MAPS_KEPT)(lambda sample: self.extractor(self.store[sample]))
            self.rows_at_once = MAPS_KEPT

    def model(self, fold: int) -> MammographyModel:
        """One fold's network, on the device."""
        if fold not in self._models:
            model = load_model(self.stored.folder, fold, MammographyModel, self.stored.file)
            self._models[fold] = model.to(self.device)
            self._speed_up(model, model.context["bfloat16"])
        return self._models[fold]

    def _speed_up(self, network: torch.nn.Module, bfloat16: bool) -> None:
        pixels = self.count * self.size[0] * self.size[1]
        speed_up_backbones(network, self.device, bfloat16 and has_fast_bfloat16(self.device), pixels)

    @cached_property
    def extractor(self) -> Extractor:
        """The frozen backbone that the model was trained on."""
        backbone = Backbone(self.stored.description.settings["backbone"], stride=FROZEN_STRIDE)
        load_weights(backbone, self.stored.folder / BACKBONE_FILE)
        extractor = Extractor(backbone, self.size, self.device)
        self._speed_up(backbone, self.model(0).context["bfloat16"])
        return extractor

    def samples(self, sample_ids: Sequence[str]) -> Mammograms:
        """Images of the store."""
        return Mammograms(sample_ids, self.store.__getitem__, self.device, self._cells)

    def single(self, image: np.ndarray) -> Mammograms:
        """An image that is not in the store."""
        return Mammograms(
            [""], lambda _: image, self.device, (lambda _: self.extractor(image)) if self.frozen else None
        )

    def score(self, fold: int, rows: pd.DataFrame) -> Scores:
        model = self.model(fold)
        return Scores(scores_of(model, self.samples(rows.sample_id)), float(model.threshold))

    def joint_scores(self, scores: pd.DataFrame, rows: pd.DataFrame, folds: Sequence[int]) -> pd.DataFrame:
        if self.stored.description.settings.get("views") != "breast" or "side" not in rows:
            return scores[[]]
        rules = [BreastRule(**self.model(fold).context["breast_rule"]) for fold in folds]
        return breast_scores(scores, number_breasts(rows), rules)
