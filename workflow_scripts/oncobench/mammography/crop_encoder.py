"""An encoder that learns from crops, and keeps the pretrained features that such training would forget."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from oncobench.features.backbone import Backbone
from oncobench.mammography.cells import Cells, strides_of
from oncobench.mammography.encoder import Frozen
from oncobench.mammography.settings import CropSettings, weights_of
from oncobench.storage.files import require_space
from oncobench.training.model import Context
from oncobench.training.samples import Batch

COARSEST = 32
LEARNT_CHANNELS = 128
TISSUE_SHARE = 0.3  # of a cell's pixels
FilmCells = tuple[Tensor, Tensor]  # the vectors of one film's tissue cells, and their places


class CropEncoder(Frozen):
    """A pretrained backbone stays as it is, and a copy of its stride-16 stage learns. A cell is the output of both.

    Without pretrained weights there is nothing to keep, so all the layers up to that stride learn.
    """

    statistics_images = 32

    def __init__(self, settings: CropSettings, context: Context) -> None:
        pretrained = bool(weights_of(settings))
        backbone = Backbone(settings.backbone, context.get("weights", ""), COARSEST if pretrained else 16)
        kept, widths = zip(*backbone.divided(), strict=True) if pretrained else ((nn.Identity(),), ())
        width, *cells = (widths[1], 16, 16) if pretrained else backbone.map_shape((256, 256))
        stride, channels = strides_of((256, 256), cells)[0], LEARNT_CHANNELS + sum(widths[1:])
        grid = [-(-side // COARSEST) * COARSEST // stride for side in context["size"]]
        super().__init__({"size": [side * stride for side in grid], "map": [channels, *grid]}, settings.channel_dropout)
        self.backbone, self.pretrained, self.stride = backbone, pretrained, stride
        # A tuple hides these from the stored weights, which hold them once already, in the backbone.
        self.kept = kept
        self.tuned = deepcopy(kept[1]) if pretrained else nn.Identity()
        self.mix = nn.Sequential(nn.Dropout(0.1), nn.Linear(width, LEARNT_CHANNELS), nn.GELU())
        self.cache: CellCache | None = None

    @property
    def learning(self) -> nn.Module:
        """The layers that crops train."""
        return self.tuned if self.pretrained else self.backbone

    def crop_cells(self, images: Tensor) -> Cells:
        """The learnt channels alone, for every cell of some crops."""
        learnt = self._learnt(self._early(images))
        places = torch.arange(learnt.shape[1] * learnt.shape[2], device=images.device).expand(len(images), -1)
        return Cells(learnt.flatten(1, 2), places, learnt.shape[1:3], images.shape[2:])

    def tissue_cells(self, batch: Batch) -> Batch:
        images = batch["image"]
        images = F.pad(images, (0, self.size[1] - images.shape[3], 0, self.size[0] - images.shape[2]))
        if not self.pretrained:
            found = list(map(self._on_tissue, self._learnt(self._early(images)), images))
        else:
            found = [self.cache(image, self._film) if self.cache else self._film(image) for image in images]
        vectors, places = map(list, zip(*found, strict=True))
        return {"cells": pad_sequence(vectors, True), "places": pad_sequence(places, True, -1)}

    @torch.no_grad()
    def _film(self, image: Tensor) -> FilmCells:
        """The background right of the breast and below it, a third of a usual image, is not computed."""
        rows, columns = (int(F.max_pool2d(image, COARSEST)[0].any(axis).cumsum(0).argmax()) + 1 for axis in (1, 0))
        early = self._early(image[None, :, : rows * COARSEST, : columns * COARSEST])
        with self.backbone.precision(image.device):
            middle = self.kept[1](early)
            late = self.kept[2](middle)
        finer = F.interpolate(_normalised(late).permute(0, 3, 1, 2), scale_factor=2, mode="bilinear")
        joined = torch.cat([self._learnt(early), _normalised(middle), finer.permute(0, 2, 3, 1)], -1)
        return self._on_tissue(joined[0].half(), image)

    def _early(self, images: Tensor) -> Tensor:
        with self.backbone.precision(images.device):
            early: Tensor = self.kept[0](self.backbone.standardised(images))
        return early

    def _learnt(self, early: Tensor) -> Tensor:
        with self.backbone.precision(early.device):
            tuned = self.tuned(early) if self.pretrained else self.backbone.features(early)
        learnt: Tensor = self.mix(_normalised(tuned))
        return learnt

    def _on_tissue(self, vectors: Tensor, image: Tensor) -> FilmCells:
        shares = F.avg_pool2d((image > 0).float(), self.stride)[0, : len(vectors), : vectors.shape[1]]
        rows, columns = (shares >= shares.max().clamp(max=TISSUE_SHARE)).nonzero().T
        return vectors[rows, columns], rows * self.grid[1] + columns


def _normalised(features: Tensor) -> Tensor:
    """Channels last, and each cell with a mean of 0 and a variance of 1."""
    return F.layer_norm(features.float().permute(0, 2, 3, 1), features.shape[1:2])


class CellCache:
    """Each film's cells, computed once. They take over a megabyte a film, so they wait in a temporary file."""

    def __init__(self) -> None:
        self.file = TemporaryFile()  # noqa: SIM115  # it is deleted with this object
        self.known: dict[int, tuple[int, torch.Size, Tensor]] = {}

    def __call__(self, image: Tensor, compute: Callable[[Tensor], FilmCells]) -> FilmCells:
        key = xxhash.xxh3_128_intdigest(image.cpu().contiguous().numpy().data)
        if key not in self.known:
            vectors, places = compute(image)
            require_space(Path(gettempdir()), vectors.nbytes, "a training's cells; TMPDIR can name another folder")
            self.known[key] = self.file.seek(0, 2), vectors.shape, places
            self.file.write(vectors.cpu().numpy().data)
        start, shape, places = self.known[key]
        stored = np.empty(shape, np.float16)
        self.file.seek(start)
        self.file.readinto(stored.data)
        return torch.from_numpy(stored).to(image.device), places
