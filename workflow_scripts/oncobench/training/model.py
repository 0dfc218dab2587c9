"""What a model declares to the training loop: a network, its losses and its phases."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from oncobench.training.samples import Batch, Data, Draw, shuffled

Settings = dict[str, Any]


@dataclass
class Group:
    """Parts that share a learning rate. `factor` scales it by the epochs spent in the phase."""

    parts: Iterable[nn.Module | nn.Parameter]
    rate: float
    weight_decay: float = 0.0
    factor: Callable[[float], float] | None = None

    def parameters(self) -> list[nn.Parameter]:
        return [p for part in self.parts for p in (part.parameters() if isinstance(part, nn.Module) else [part])]


@dataclass
class Phase:
    """Some epochs in which only `groups` learn. Phases of one name share an optimiser's state."""

    name: str
    epochs: int
    groups: list[Group]
    loss: Callable[[Batch], torch.Tensor]
    batch_size: int
    draw: Draw = shuffled
    optimiser: str = "adam"
    selectable: bool = True  # whether validation may keep an epoch of this phase
    validated: bool = True
    patience: int = 0  # epochs without a better validation loss before stopping; 0 never stops
    before: Callable[[Data], None] | None = None
    after_step: Callable[[], None] | None = None
    after_epoch: Callable[[Data], None] | None = None
    digest: Callable[[Batch], Batch] | None = None  # the fixed part of the network, run once per sample


class Model(nn.Module):
    """`context` is what the model knows of its training data. It is stored, so it must be JSON data."""

    threshold: torch.Tensor

    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        super().__init__()
        self.settings, self.context = settings, context
        self.register_buffer("threshold", torch.tensor(0.5))

    def phases(self, data: Data) -> list[Phase]:
        raise NotImplementedError

    def probability(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def finish(self, data: Data) -> None:
        """Runs once, on the selected state."""

    def scaled(self, epochs: int) -> int:
        return max(1, round(epochs * self.settings["schedule"])) if epochs else 0


def cosine(period: float, floor: float = 0.0) -> Callable[[float], float]:
    """From 1 down to `floor`, starting over every `period` epochs."""
    return lambda epochs: floor + (1 - floor) * (1 + math.cos(math.pi * (epochs % period) / period)) / 2
