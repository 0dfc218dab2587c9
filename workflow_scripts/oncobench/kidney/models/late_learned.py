"""Late fusion: branch probabilities, mixed by a softmax of learnt weights over the modalities present."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.kidney.base import WIDTH, MultimodalModel, layers
from oncobench.kidney.settings import NetworkSettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch


class Settings(NetworkSettings):
    """What `params` can change."""

    cosine: bool = True


class Network(MultimodalModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.branches = nn.ModuleList(layers(width, WIDTH, WIDTH, 1, batch_norm=True) for width in self.widths.values())
        self.weights = nn.Parameter(torch.zeros(len(self.widths)))

    def forward(self, batch: Batch) -> Tensor:
        logits = torch.cat(
            [branch(self.vector(batch, name)) for name, branch in zip(self.widths, self.branches, strict=True)], 1
        )
        # Mixed in logarithms, where the softmax's denominator cancels and nothing overflows.
        shares = torch.where(self.presence(batch), self.weights, -1e4)
        return (shares + F.logsigmoid(logits)).logsumexp(1) - (shares + F.logsigmoid(-logits)).logsumexp(1)

    def loss(self, batch: Batch) -> Tensor:
        return self.outcome_task.loss(self.forward(batch), batch).mean()
