"""The black boxes ConvNeXt and EfficientNet: a backbone, pooling and one output. Grad-CAM explains them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import Dropout, Share
from oncobench.features.device import constant
from oncobench.mammography.base import MammographyModel, Output, two_logits
from oncobench.mammography.cells import Cells
from oncobench.mammography.settings import BlackBoxSettings
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data


class Settings(BlackBoxSettings):
    """What `params` can change."""

    dropout: Dropout = 0.0
    layer_norm: bool = True
    top_share: Share = 0.0  # above 0: a small layer describes each cell, and this share of the highest is pooled

    def idle(self, variant: str) -> dict[str, str]:
        return super().idle(variant) | ({"layer_norm": "top_share is above 0"} if self.top_share else {})


FROZEN = {"epochs": 10, "rate": 1e-3, "weight_decay": 1e-2, "cosine": True, "dropout": 0.2, "top_share": 0.005}
FROM_SCRATCH = {"epochs": 10, "rate": 0.003, "batch_size": 8, "cosine": True, "dropout": 0.0, "top_share": 0.005}
PATCHES_PER_CLASS = 10
HIDDEN = 64


class Network(MammographyModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        channels = self.encoder.channels
        self.cell_layer = nn.Sequential(nn.Linear(channels, HIDDEN), nn.GELU()) if settings.top_share else None
        pooled = HIDDEN if settings.top_share else channels
        norm = nn.Identity() if settings.top_share else self._norm(channels)
        self.head = nn.Sequential(norm, nn.Dropout(settings.dropout), nn.Linear(pooled, 1))

    def _norm(self, channels: int) -> nn.Module:
        if not self.settings.layer_norm:
            return nn.Identity()
        norm = nn.LayerNorm(channels, eps=1e-6)
        # ConvNeXt's pooled features have a pretrained norm of their own.
        pretrained = dict(self.encoder.named_modules()).get("backbone.net.head.norm")
        if isinstance(pretrained, nn.LayerNorm):
            norm.load_state_dict(pretrained.state_dict())
        return norm

    def logit(self, cells: Cells) -> Tensor:
        if self.cell_layer:
            pooled = cells.top_mean(self.cell_layer(cells.vectors), self.settings.top_share)
        else:
            pooled = cells.mean(cells.vectors)
        logits: Tensor = self.head(pooled)
        return logits[:, 0]

    def forward(self, batch: Batch) -> Output:
        return Output(two_logits(self.logit(self.encoder(batch))))

    def loss(self, batch: Batch) -> Tensor:
        logit = self.logit(self.encoder(batch))
        return F.binary_cross_entropy_with_logits(
            logit, batch["label"].float(), pos_weight=constant(self.positive_weight(), logit)
        )

    def phases(self, data: Data) -> list[Phase]:
        return [self.single_phase(self.settings, self.loss)]

    def explain(self, batch: Batch) -> Output:
        """The peaks of each class's Grad-CAM map: first the benign ones, then the malignant."""
        cells = self.encoder(batch)
        with torch.enable_grad():
            logit = self.logit(Cells(cells.vectors.requires_grad_(), cells.places, cells.grid, cells.size))
            (gradient,) = torch.autograd.grad(logit.sum(), cells.vectors)
        heat = (cells.vectors.detach() @ gradient.sum(1)[..., None])[..., 0]
        peaks = [cells.peaks(sign * heat, PATCHES_PER_CLASS) for sign in (-1, 1)]
        # Measured from the map's other extreme, so that the peaks keep their order and stay positive.
        lowest, highest = cells.masked(heat, torch.inf).amin(1, keepdim=True), cells.masked(heat).amax(1, keepdim=True)
        scores = torch.cat([highest - heat.gather(1, peaks[0]), heat.gather(1, peaks[1]) - lowest], 1)
        return Output(two_logits(logit.detach()), scores, cells.centres(torch.cat(peaks, 1)))

    def class_weights(self) -> Tensor:
        return torch.eye(2).repeat_interleave(PATCHES_PER_CLASS, 1)
