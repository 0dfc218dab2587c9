"""Early fusion: each modality is encoded, and the codes are averaged or concatenated."""

from typing import Literal

import torch
from torch import Tensor, nn

from oncobench.config.ranges import OneOrMore
from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.kidney.settings import NetworkSettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch


class Settings(NetworkSettings):
    """What `params` can change."""

    fusion: Literal["mean", "concat"] = "mean"
    epochs: OneOrMore = 120
    cosine: bool = True


class Network(MultimodalModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.encoders = nn.ModuleList(
            layers(width, WIDTH, WIDTH, batch_norm=True, activate_last=True) for width in self.widths.values()
        )
        if settings.fusion == "mean":
            self.head = layers(WIDTH, WIDTH, WIDTH, 1, batch_norm=True)
        else:
            self.head = layers(WIDTH * len(self.widths), WIDTH, WIDTH, 1, batch_norm=True)
            del self.head[-2]  # the published head has no ReLU before its last layer

    def forward(self, batch: Batch) -> Tensor:
        codes = torch.stack(
            [encoder(self.vector(batch, name)) for name, encoder in zip(self.widths, self.encoders, strict=True)], 1
        )
        if self.settings.fusion == "mean":
            present = self.presence(batch)
            codes = (present / present.sum(1, keepdim=True).clamp(min=1))[:, None] @ codes
        logits: Tensor = self.head(codes.flatten(1))
        return logits[:, 0]
