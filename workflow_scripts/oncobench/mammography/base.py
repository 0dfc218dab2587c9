"""What every mammography model shares. `MammographyModel` and `Output` are public."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from oncobench.errors import ModelError
from oncobench.mammography.crops import Crops
from oncobench.mammography.encoder import FineTuned, Frozen
from oncobench.mammography.settings import BlackBoxSettings, MammographySettings
from oncobench.training.model import Context, Group, Model, Phase, cosine
from oncobench.training.samples import Batch

STEPS_PER_CROP_EPOCH = 50


@dataclass
class Output:
    """A model's answer, optionally with the patches that it rests on."""

    logits: Tensor  # images x 2: benign, malignant
    scores: Tensor | None = None  # images x patches
    centres: Tensor | None = None  # images x patches x (x, y)


class MammographyModel(Model):
    """`forward` gives an `Output`, from the cells of `self.encoder(batch)`."""

    settings: MammographySettings
    uses_lesions = False

    def __init__(self, settings: MammographySettings, context: Context) -> None:
        # The path of the pretrained weights is needed to start, and is not stored.
        super().__init__(settings, {key: value for key, value in context.items() if key != "weights"})
        self.frozen = "map" in context
        self.encoder = self.make_encoder(context)

    def make_encoder(self, context: Context) -> Frozen | FineTuned:
        """What turns a batch into cells."""
        if self.frozen:
            return Frozen(context, self.settings.get("channel_dropout", 0))
        return FineTuned(self.settings.backbone, context)

    def score_batch(self, batch: Batch) -> Batch:
        return {"probability": self.probability_of(self(batch))}

    def probability_of(self, output: Output) -> Tensor:
        """The probability of malignancy."""
        if not isinstance(output, Output) or output.logits.shape[1:] != (2,):
            raise ModelError("`forward` must give an Output with two logits per image: benign, malignant.")
        return output.logits.double().softmax(1)[:, 1]

    def explain(self, batch: Batch) -> Output:
        """The output with its patches, for a model whose `forward` leaves them out."""
        return self.forward(batch)

    def class_weights(self) -> Tensor | None:
        """2 x patches. A patch's contribution to a class is its score times its weight."""
        return None

    def single_phase(self, settings: BlackBoxSettings, loss: Callable[[Batch], Tensor]) -> Phase:
        """How the black boxes train: all at once, at one rate, until validation stops improving."""
        epochs = self.scaled(settings.epochs)
        group = Group([self], settings.rate, settings.weight_decay, cosine(epochs) if settings.cosine else None)
        return Phase("train", epochs, [group], loss, settings.batch_size, patience=settings.patience)

    def crop_phase(
        self, epochs: int, groups: list[Group], loss: Callable[[Batch], Tensor], batch_size: int = 32
    ) -> Phase:
        """Training on squares whose side is the setting `crop_size`. Without any box, it has no epochs."""
        if "crop_size" not in self.settings:
            raise ModelError("a crop phase needs `crop_size` in SETTINGS.")
        crops = partial(Crops, side=self.settings["crop_size"], count=STEPS_PER_CROP_EPOCH * batch_size)
        epochs = epochs if self.context["kinds"] else 0
        return Phase("crops", epochs, groups, loss, batch_size, optimiser="adamw", validated=False, samples=crops)

    def positive_weight(self) -> float:
        """The weight that balances the classes in a loss."""
        benign, malignant = self.context["class_counts"]
        return float(benign / malignant)


def two_logits(malignant: Tensor) -> Tensor:
    """One logit of malignancy, as the two that an `Output` holds."""
    return torch.stack([torch.zeros_like(malignant), malignant], 1)
