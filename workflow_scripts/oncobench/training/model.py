"""What a model declares to the training loop: a network, its losses and its phases."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from oncobench.config.settings import ModelSettings
from oncobench.errors import ModelError, suggest
from oncobench.storage.files import Json
from oncobench.tasks.base import Task, task_named
from oncobench.training.samples import Batch, Data, Draw, Samples, collect, shuffled

Context = Json  # what a model knows of its training data; stored with it
OPTIMISERS = ("adam", "adamw", "sgd")


@dataclass
class Group:
    """Modules or parameters that share a learning rate. `factor` scales it by the epochs spent in the phase."""

    parts: Iterable[nn.Module | nn.Parameter] | nn.Module | nn.Parameter
    rate: float
    weight_decay: float = 0.0
    factor: Callable[[float], float] | None = None

    def __post_init__(self) -> None:
        found: list[nn.Parameter] = []
        # A generator, such as `module.parameters()`, can be read only once.
        for part in [self.parts] if isinstance(self.parts, nn.Module | torch.Tensor) else self.parts:
            if not isinstance(part, nn.Module | nn.Parameter):
                raise ModelError(f"a Group takes modules and parameters, not a {type(part).__name__}.")
            found += part.parameters() if isinstance(part, nn.Module) else [part]
        self._parameters = list(dict.fromkeys(found))
        if not (0 <= self.rate < math.inf and 0 <= self.weight_decay < math.inf):
            raise ModelError("a Group's rate and weight_decay must be finite, and not negative.")

    def parameters(self) -> list[nn.Parameter]:
        """Each of its parameters, once."""
        return self._parameters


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
    precompute: Callable[[Batch], Batch] | None = None  # the fixed part of the network, run once per sample
    samples: Callable[[Samples], Samples] | None = None  # makes its own, such as crops, from the training samples

    def __post_init__(self) -> None:
        self.groups, self.optimiser = list(self.groups), str(self.optimiser).lower()
        if self.optimiser not in OPTIMISERS:
            raise ModelError(f"there is no optimiser '{self.optimiser}'. {suggest(self.optimiser, OPTIMISERS)}")
        if self.epochs < 0 or self.batch_size < 1:
            raise ModelError(f"the phase '{self.name}' needs zero or more epochs, and a batch_size of one or more.")
        parameters = self.parameters()
        if not parameters:
            raise ModelError(f"the groups of the phase '{self.name}' hold no parameter, so nothing would learn.")
        if len(set(parameters)) < len(parameters):
            raise ModelError(f"a parameter is in two groups of the phase '{self.name}'.")

    def parameters(self) -> list[nn.Parameter]:
        """All that learns in it."""
        return [parameter for group in self.groups for parameter in group.parameters()]


class Model(nn.Module):
    """A network with its training plan. All that it learns must be in its parameters and buffers."""

    threshold: torch.Tensor

    def __init__(self, settings: ModelSettings, context: Context) -> None:
        super().__init__()
        self.settings, self.context = settings, context
        self.register_buffer("threshold", torch.tensor(0.5))

    @property
    def outcome_task(self) -> Task:
        """The kind of outcome that it is trained for."""
        return task_named(self.context.get("task", "binary"))

    def phases(self, data: Data) -> list[Phase]:
        """The steps of its training, in order."""
        raise ModelError("its Network must define `phases`.")

    def score_batch(self, batch: Batch) -> Batch:
        """The task's scores, from the one number per sample that `forward` gives."""
        return self.outcome_task.scores_of(self.one_per_sample(batch), self.context.get("settled", {}))

    def one_per_sample(self, batch: Batch) -> torch.Tensor:
        """The result of `forward`. Any other shape would be broadcast against the labels without a word."""
        output: torch.Tensor = self(batch)
        if not isinstance(output, torch.Tensor) or output.shape != batch["label"].shape:
            found = list(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            raise ModelError(f"`forward` must give one number for each of {len(batch['label'])} samples, not {found}.")
        return output

    def finish(self, data: Data) -> None:
        """Runs once, on the selected state."""

    def settle(self, train: Samples) -> None:
        """Let the task fit what turns the finished network's outputs into scores, such as a baseline hazard."""

        def outputs() -> np.ndarray:
            return collect(train, lambda batch: {"": self.one_per_sample(batch)})[""].double().numpy()

        if settled := self.outcome_task.settle(train.targets, outputs):
            self.context["settled"] = settled
            self.threshold.fill_(settled["threshold"])

    def scaled(self, epochs: int) -> int:
        """The epochs times the setting `schedule`."""
        return max(1, round(epochs * self.settings.get("schedule", 1))) if epochs else 0


def cosine(period: float, floor: float = 0.0) -> Callable[[float], float]:
    """From 1 down to `floor`, starting over every `period` epochs."""
    return lambda epochs: floor + (1 - floor) * (1 + math.cos(math.pi * (epochs % period) / period)) / 2
