"""What every multimodal model shares. `MultimodalModel` is public.

A batch holds, for each modality M: `M` (zeros where absent) and `M.present`; for scans also
`M.mean`, the mean of the patient's vectors. `clingen` is the modality of the encoded columns.
"""

from collections.abc import Callable
from itertools import pairwise

import pandas as pd
import torch
from torch import Tensor, nn

from oncobench.config.settings import ModelSettings
from oncobench.errors import InputError, suggest
from oncobench.kidney.bags import Bags
from oncobench.kidney.patients import Scans
from oncobench.kidney.settings import NetworkSettings
from oncobench.training.model import Context, Group, Model, Phase, cosine
from oncobench.training.samples import Batch, Data, oversampled

CLINICAL = "clingen"
WIDTH = 128
WEIGHT_DECAY = 0.05
NOISE = 0.01


def layers(*widths: int, batch_norm: bool = False, activate_last: bool = False) -> nn.Sequential:
    """Linear layers of these widths, with a ReLU between each two."""
    stack: list[nn.Module] = []
    for position, (inputs, outputs) in enumerate(pairwise(widths), 2):
        stack.append(nn.Linear(inputs, outputs))
        if activate_last or position < len(widths):
            stack += [nn.BatchNorm1d(outputs), nn.ReLU()] if batch_norm else [nn.ReLU()]
    return nn.Sequential(*stack)


class MultimodalModel(Model):
    """`forward` gives the logit of death, or a log hazard ratio.

    By default it is trained in one phase, as the paper's classifiers are.
    """

    settings: NetworkSettings
    tile_modality = ""  # of a model that reads tiles from `bags`, by the batch's `row`

    def __init__(self, settings: ModelSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.widths: dict[str, int] = context["widths"]
        self.reads = list(self.widths)

    def open_bags(self, rows: pd.DataFrame, scans: Scans) -> None:
        """Give the model the tiles of the patients that its next batches are about."""
        self.bags = Bags(scans.of(self.tile_modality, rows.sample_id))

    def require_modality(self, name: str) -> str:
        """The name, if training patients have that modality."""
        if name not in self.widths:
            raise InputError(
                f"A model needs the modality '{name}', which no training patient of this cohort has. "
                f"{suggest(name, self.widths)}"
            )
        return name

    def applies_to(self, batch: Batch) -> Tensor:
        """The patients on whom the model is trained and scored."""
        return torch.ones(len(batch["label"]), dtype=torch.bool)

    def vector(self, batch: Batch, modality: str) -> Tensor:
        """Zeros where the modality is absent, whatever the batch holds there. Scans get noise in training."""
        vectors = batch[modality]
        if self.training and self.settings.oversampling and modality != CLINICAL:
            vectors = vectors.add(torch.randn_like(vectors), alpha=NOISE)
        return torch.where(batch[f"{modality}.present"][:, None], vectors, 0)

    def presence(self, batch: Batch) -> Tensor:
        """Patients x modalities: who has which."""
        return torch.stack([batch[f"{modality}.present"] for modality in self.widths], 1)

    def weighted_mistakes(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The task's loss with the paper's weights: survivors count N / (2 x survivors), after oversampling."""
        if not self.outcome_task.rebalances:
            return self.outcome_task.loss(outputs, batch)
        survivors, deaths = self.context["class_counts"]
        weight = (survivors + deaths * (1 + self.settings.oversampling)) / (2 * max(1, survivors))
        return self.outcome_task.loss(outputs, batch) * torch.where(batch["label"] == 1, 1.0, weight)

    def loss(self, batch: Batch) -> Tensor:
        """What the default phase minimises."""
        return self.weighted_mistakes(self.one_per_sample(batch), batch).mean()

    def after_epoch(self, data: Data) -> None:
        """Runs before each validation."""

    def phases(self, data: Data) -> list[Phase]:
        settings, epochs = self.settings, self.scaled(self.settings.epochs)
        fading: Callable[[float], float] | None = cosine(epochs) if settings.cosine else None
        groups = [Group([self], settings.rate, WEIGHT_DECAY, fading)]
        draw = oversampled(settings.oversampling * self.outcome_task.rebalances)
        return [
            Phase(
                "train",
                epochs,
                groups,
                self.loss,
                settings.batch_size,
                draw,
                settings.optimiser,
                after_epoch=self.after_epoch,
            )
        ]
