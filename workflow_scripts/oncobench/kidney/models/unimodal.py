"""One modality alone, trained and scored on the patients who have it."""

from torch import Tensor

from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.kidney.settings import NetworkSettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch


class Settings(NetworkSettings):
    """What `params` can change."""

    modality: str = "clingen"


class Network(MultimodalModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.modality = self.require_modality(settings.modality)
        self.reads = [self.modality]
        self.head = layers(self.widths[self.modality], WIDTH, WIDTH, 1)

    def applies_to(self, batch: Batch) -> Tensor:
        return batch[f"{self.modality}.present"]

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.head(self.vector(batch, self.modality))
        return logits[:, 0]
