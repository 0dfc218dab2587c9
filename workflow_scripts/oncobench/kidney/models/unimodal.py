"""One modality alone, trained and scored on the patients who have it."""

from typing import Any

from torch import Tensor

from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.training.model import Settings
from oncobench.training.samples import Batch

SETTINGS = {"modality": "clingen"}


class Network(MultimodalModel):
    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        super().__init__(settings, context)
        self.modality = self.require_modality(settings["modality"])
        self.head = layers(self.widths[self.modality], WIDTH, WIDTH, 1)

    def applies_to(self, batch: Batch) -> Tensor:
        return batch[f"{self.modality}.present"]

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.head(self.vector(batch, self.modality))
        return logits[:, 0]
