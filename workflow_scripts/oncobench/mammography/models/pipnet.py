"""PIP-Net (Nauta et al. 2023): each channel is a prototype, and a sparse scoring sheet adds them up."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import Count, NonNegative, OneOrMore, TwoOrMore
from oncobench.errors import CollapseError
from oncobench.mammography.augmentation import recolour
from oncobench.mammography.base import Output
from oncobench.mammography.cells import Cells
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.settings import MammographySettings
from oncobench.training.model import Context, Group, Phase, cosine
from oncobench.training.samples import Batch, Data, balanced, collect


class Settings(MammographySettings):
    """What `params` can change."""

    augmentation: Literal["affine", "views", "flip", "none"] = "views"
    adapter: Count = 0  # prototypes of a trainable 1x1 adapter; 0 uses the backbone's own channels
    pretraining_epochs: Count = 10
    pretraining_batch_size: TwoOrMore = 30
    classifier_epochs: Count = 3
    joint_epochs: Count = 57
    batch_size: TwoOrMore = 6
    backbone_rate: NonNegative = 1e-5
    last_layer_rate: NonNegative = 0.05
    restart_epochs: OneOrMore = 10
    alignment: NonNegative = 5.0
    diversity: NonNegative = 2.0
    classification: NonNegative = 2.0
    shrinkage: NonNegative = 0.0  # taken off each weight per step, as a share of last_layer_rate
    bias: bool = False


FROZEN = {
    "adapter": 64,
    "pretraining_epochs": 1,
    "classifier_epochs": 1,
    "joint_epochs": 7,
    "batch_size": 12,
    "backbone_rate": 0.002,
    "alignment": 0.5,
    "diversity": 0.5,
    "shrinkage": 0.02,
    "bias": True,
    "channel_dropout": 0.0,
}
FROM_SCRATCH = {
    "adapter": 32,
    "pretraining_epochs": 1,
    "classifier_epochs": 1,
    "joint_epochs": 8,
    "batch_size": 8,
    "backbone_rate": 0.003,
    "restart_epochs": 9,
    "alignment": 0.05,
    "diversity": 0.05,
    "shrinkage": 0.02,
    "bias": True,
}
PRESENT = 0.1
LOWEST_RATE_SHARE = 0.02
CHANNEL_DROPOUT = 0.15


class Network(PrototypeModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        count = settings.adapter or self.encoder.channels
        self.adapter = nn.Linear(self.encoder.channels, count) if settings.adapter or self.frozen else nn.Identity()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(2, count))
        self.bias = nn.Parameter(torch.zeros(2))
        self.make_room(count)

    def class_weights(self) -> Tensor:
        return self.weight.relu()

    def presence(self, cells: Cells, vectors: Tensor) -> Tensor:
        shares: Tensor = self.adapter(vectors).softmax(-1) * cells.valid[..., None]
        return shares

    def logits(self, scores: Tensor) -> Tensor:
        return (scores @ self.class_weights().T + self.bias).square().log1p()

    def forward(self, batch: Batch) -> Output:
        cells = self.encoder(batch)
        scores, chosen = self.presence(cells, cells.vectors).max(1)
        scores = torch.where(scores < PRESENT, 0, scores)
        return Output(self.logits(scores), scores, cells.centres(chosen))

    def probability_of(self, output: Output) -> Tensor:
        """With no evidence for either class the model abstains, which counts as benign."""
        probability = super().probability_of(output)
        return torch.where(probability == 0.5, 0.5 - 1e-9, probability)

    def two_views(self, batch: Batch) -> tuple[Cells, Tensor, Tensor]:
        if self.frozen:
            # Cached maps have no pixels to recolour, so the views drop different channels.
            cells = self.encoder(batch)
            kept = F.dropout(cells.vectors.new_ones(2, len(cells.vectors), 1, self.encoder.channels), CHANNEL_DROPOUT)
            return cells, self.presence(cells, cells.vectors * kept[0]), self.presence(cells, cells.vectors * kept[1])
        cells = self.encoder({"image": recolour(batch["image"].repeat(2, 1, 1, 1))})
        first, second = self.presence(cells, cells.vectors).chunk(2)
        shared = cells.places.unflatten(0, (2, -1)).amin(0)
        return Cells(first, shared, cells.grid, cells.size), first, second

    def loss(self, batch: Batch, alignment: float, diversity: float, classification: float) -> Tensor:
        cells, first, second = self.two_views(batch)
        agreement = (first * second).sum(-1)
        # Averaging the loss with each view detached in turn gives this value and half of its gradient.
        misalignment = -cells.masked((agreement + 1e-12).log(), 0).sum() / cells.valid.sum()
        scores = torch.stack([first.max(1).values, second.max(1).values])
        unused = -(scores.sum(1).tanh() + 1e-8).log().mean()
        mistakes = F.cross_entropy(self.logits(scores.flatten(0, 1)), batch["label"].repeat(2))
        return alignment * (misalignment + misalignment.detach()) / 2 + diversity * unused + classification * mistakes

    @torch.no_grad()
    def constrain(self) -> None:
        self.weight.sub_(self.settings.shrinkage * self.settings.last_layer_rate).clamp_(min=0)
        self.bias.clamp_(min=0)

    def require_weights(self, _: Data) -> None:
        if not self.weight.any():
            raise CollapseError("every class weight is zero. Lower `shrinkage` or raise the learning rate.")

    def phases(self, data: Data) -> list[Phase]:
        settings, rate = self.settings, self.settings.backbone_rate
        phase = partial(Phase, draw=balanced, optimiser="adamw")
        epochs = self.scaled(settings.pretraining_epochs)
        top = [Group([*self.encoder.last_stage(), self.adapter], rate)]
        phases = [
            phase(
                "pretraining",
                1,
                top,
                partial(self.loss, alignment=epoch / epochs, diversity=5, classification=0),
                settings.pretraining_batch_size,
                selectable=False,
            )
            for epoch in range(1, epochs + 1)
        ]
        restarts = cosine(self.scaled(settings.restart_epochs), LOWEST_RATE_SHARE)
        sheet = Group(
            [self.weight, self.bias] if settings.bias else [self.weight],
            settings.last_layer_rate,
            factor=restarts,
        )
        main = partial(
            phase,
            "main",
            batch_size=settings.batch_size,
            after_step=self.constrain,
            after_epoch=self.require_weights,
        )
        weights = {name: settings[name] for name in ("alignment", "diversity", "classification")}
        return [
            *phases,
            main(
                self.scaled(settings.classifier_epochs),
                [sheet],
                partial(self.loss, alignment=0, diversity=0, classification=weights["classification"]),
            ),
            main(
                self.scaled(settings.joint_epochs),
                [sheet, Group([self.encoder, self.adapter], rate)],
                partial(self.loss, **weights),
            ),
        ]

    @torch.no_grad()
    def finish(self, data: Data) -> None:
        """Drop the prototypes that no training image shows, and picture the rest by their best patch."""
        found = collect(data.train, lambda batch: vars(self.forward(batch)))
        best, rows = found["scores"].max(0)
        self.weight.mul_((best > PRESENT).to(self.weight.device))
        self.source_rows.copy_(rows)
        self.source_centres.copy_(found["centres"][rows, torch.arange(len(rows))])
        super().finish(data)
