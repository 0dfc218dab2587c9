"""Late fusion: independent unimodal logits, averaged with their validation scores as weights."""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.kidney.settings import NetworkSettings
from oncobench.tasks.base import among
from oncobench.training.model import Context
from oncobench.training.samples import Batch, Data, collect

CHANCE = 0.5


class Network(MultimodalModel):
    """A branch per modality, whose weight is set after each epoch."""

    weights: Tensor

    def __init__(self, settings: NetworkSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.branches = nn.ModuleList(layers(width, WIDTH, WIDTH, 1) for width in self.widths.values())
        self.register_buffer("weights", torch.full([len(self.widths)], CHANCE))

    def logits(self, batch: Batch) -> Tensor:
        return torch.cat(
            [branch(self.vector(batch, name)) for name, branch in zip(self.widths, self.branches, strict=True)], 1
        )

    def forward(self, batch: Batch) -> Tensor:
        weights = self.presence(batch) * self.weights
        return (weights * self.logits(batch)).sum(1) / weights.sum(1).clamp(min=1e-9)

    def loss(self, batch: Batch) -> Tensor:
        """The branches share no weight, so the sum of their losses trains each as if alone."""
        present = self.presence(batch)
        # An absent patient must not count as another's rival for the event.
        mistakes = self.weighted_mistakes(self.logits(batch).masked_fill(~present, -1e4).T, batch).T
        return (mistakes * (present / present.sum(0).clamp(min=1))).sum()

    def after_epoch(self, data: Data) -> None:
        if not len(data.validation):
            return
        found = collect(data.validation, lambda batch: {"logits": self.logits(batch), "present": self.presence(batch)})
        for branch, (logits, present) in enumerate(
            zip(found["logits"].T.numpy(), found["present"].T.numpy(), strict=True)
        ):
            merit = self.outcome_task.merit(among(data.validation.targets, present), logits[present])
            self.weights[branch] = np.nan_to_num(merit, nan=CHANCE)
