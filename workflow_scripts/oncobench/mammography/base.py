"""What every mammography model shares. `MammographyModel` and `Output` are public."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oncobench.mammography.encoder import FineTuned, Frozen
from oncobench.training.model import Group, Model, Phase, Settings, cosine
from oncobench.training.samples import Batch


@dataclass
class Output:
    logits: Tensor  # images x 2: benign, malignant
    scores: Tensor | None = None  # images x patches
    centres: Tensor | None = None  # images x patches x (x, y)


class MammographyModel(Model):
    uses_lesions = False

    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        # The path of the pretrained weights is needed to start, and is not stored.
        super().__init__(settings, {key: value for key, value in context.items() if key != "weights"})
        self.frozen = "map" in context
        self.encoder = (
            Frozen(context, settings.get("channel_dropout", 0))
            if self.frozen
            else FineTuned(settings["backbone"], context)
        )

    def forward(self, batch: Batch) -> Output:
        raise NotImplementedError

    def probability(self, batch: Batch) -> Tensor:
        return self.probability_of(self.forward(batch))

    def probability_of(self, output: Output) -> Tensor:
        return output.logits.double().softmax(1)[:, 1]

    def explain(self, batch: Batch) -> Output:
        return self.forward(batch)

    def class_weights(self) -> Tensor | None:
        """2 x patches. A patch's contribution to a class is its score times its weight."""
        return None

    def single_phase(self, loss: Callable[[Batch], Tensor]) -> Phase:
        """How the black boxes train: all at once, at one rate, until validation stops improving."""
        settings, epochs = self.settings, self.scaled(self.settings["epochs"])
        group = Group(
            [self], settings["rate"], settings["weight_decay"], cosine(epochs) if settings["cosine"] else None
        )
        return Phase("train", epochs, [group], loss, settings["batch_size"], patience=settings["patience"])

    def positive_weight(self) -> float:
        benign, malignant = self.context["class_counts"]
        return float(benign / malignant)


def two_logits(malignant: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(malignant), malignant], 1)
