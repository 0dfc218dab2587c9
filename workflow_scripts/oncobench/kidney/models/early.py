"""Early fusion: each modality is encoded, and the codes are averaged or concatenated."""

from typing import Any

import torch
from torch import Tensor, nn

from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.training.model import Settings
from oncobench.training.samples import Batch

SETTINGS = {"fusion": "mean", "epochs": 120, "cosine": True}


class Network(MultimodalModel):
    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        super().__init__(settings, context)
        self.encoders = nn.ModuleList(
            layers(width, WIDTH, WIDTH, batch_norm=True, activate_last=True) for width in self.widths.values()
        )
        if settings["fusion"] == "mean":
            self.head = layers(WIDTH, WIDTH, WIDTH, 1, batch_norm=True)
        else:
            self.head = layers(WIDTH * len(self.widths), WIDTH, WIDTH, 1, batch_norm=True)
            del self.head[-2]  # the published head has no ReLU before its last layer

    def forward(self, batch: Batch) -> Tensor:
        codes = torch.stack(
            [encoder(self.vector(batch, name)) for name, encoder in zip(self.widths, self.encoders, strict=True)], 1
        )
        if self.settings["fusion"] == "mean":
            present = self.presence(batch)
            codes = (present / present.sum(1, keepdim=True).clamp(min=1))[:, None] @ codes
        logits: Tensor = self.head(codes.flatten(1))
        return logits[:, 0]
