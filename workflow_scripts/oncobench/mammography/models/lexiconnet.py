"""LexiconNet: named prototypes, learnt from outlined lesions, compete to describe the most suspicious spots.

Each cell is shared out among all prototypes by a softmax of cosine similarities. Lesion prototypes
score their largest share at any of a few spots; normal ones score theirs at the most suspicious
spot. The ten highest scores, times their class weights, add up to the logits. docs/lexiconnet.md has more.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import Count, Dropout, NonNegative, OneOrMore, TwoOrMore
from oncobench.mammography.base import Output
from oncobench.mammography.cells import Cells
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.settings import MammographySettings
from oncobench.training.model import Context, Group, Phase, cosine
from oncobench.training.samples import Batch, Data, balanced


class Settings(MammographySettings):
    """What `params` can change."""

    prototypes: TwoOrMore = 200
    per_kind: OneOrMore = 2
    normal_prototypes: OneOrMore = 2
    hidden: OneOrMore = 128
    depth: TwoOrMore = 32
    spots: OneOrMore = 3
    smoothing: Count = 2
    dropout: Dropout = 0.35
    epochs: OneOrMore = 30
    settling_epochs: OneOrMore = 2
    batch_size: TwoOrMore = 12
    backbone_rate: NonNegative = 2e-05
    rate: NonNegative = 0.001
    weight_decay: NonNegative = 0.05
    image_loss: NonNegative = 0.2
    kind_loss: NonNegative = 0.5

    def idle(self, variant: str) -> dict[str, str]:
        return super().idle(variant) | ({"backbone_rate": "the backbone is frozen"} if variant == "FROZEN" else {})


FROZEN = {"hidden": 64, "epochs": 12, "settling_epochs": 1, "rate": 0.002, "batch_size": 8, "channel_dropout": 0.0}
FROM_SCRATCH = {
    "per_kind": 1,
    "normal_prototypes": 1,
    "hidden": 64,
    "epochs": 14,
    "settling_epochs": 1,
    "dropout": 0.0,
    "backbone_rate": 0.003,
    "rate": 0.003,
    "kind_loss": 3.0,
    "batch_size": 8,
    "smoothing": 0,
}
READABLE = 10
SHARPNESS = 10.0
HARD_CELL_SHARE = 0.003
NORMAL, UNOUTLINED = -2, -3  # kinds that no box has
WORDS = ["benign", "malignant"]


def allot(settings: Settings, context: Context) -> list[tuple[int, int, str]]:
    """Kind, label and name of each prototype. Every kind gets one before any gets a second."""
    slots = [
        (number, kind["label"], f"{WORDS[kind['label']]} {kind['category']}")
        for copy in range(settings.per_kind)
        for number, kind in enumerate(context["kinds"])
        if kind["images"] > copy
    ][: settings.prototypes]
    for label in {0, 1} - {label for _, label, _ in slots}:
        slots += [(UNOUTLINED, label, f"{WORDS[label]} finding")] * min(READABLE // 2, context["unoutlined"][label])
    return [(NORMAL, 0, "normal tissue")] * max(1, settings.normal_prototypes) + slots


class Network(PrototypeModel):
    """The network, with its losses and phases."""

    settings: Settings
    uses_lesions = True
    kinds: Tensor
    classes: Tensor

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        kinds, classes, self._names = zip(*allot(settings, context), strict=True)
        self.register_buffer("kinds", torch.tensor(kinds))
        self.register_buffer("classes", torch.tensor(classes))
        hidden = settings.hidden
        self.reduce = nn.Linear(self.encoder.channels, hidden)
        self.surroundings = nn.Conv2d(hidden, hidden, 5, padding=2, groups=hidden)
        self.embedding = nn.Linear(hidden, settings.depth)
        # Lesion prototypes start close together: first "a lesion" is learnt, and then which.
        poles = F.normalize(torch.randn(2, settings.depth), dim=1)[self.is_lesion.long()]
        self.prototypes = nn.Parameter(poles + 0.5 * F.normalize(torch.randn_like(poles), dim=1))
        self.prior = nn.Parameter(torch.where(self.is_lesion, -self.is_lesion.sum().log(), 2.0))
        benign, malignant = (
            torch.tensor(weights)[self.is_lesion.long() + self.classes]
            for weights in ([3.0, 1.0, 0.2], [0.0, 1.0, 3.0])
        )
        self.weight = nn.Parameter(torch.stack([benign, malignant]))
        self.make_room(len(kinds))

    @property
    def is_lesion(self) -> Tensor:
        return self.kinds != NORMAL

    def names(self) -> list[str]:
        return list(self._names)

    def class_weights(self) -> Tensor:
        return self.weight

    def embed(self, batch: Batch) -> tuple[Cells, Tensor]:
        """Unit vectors per cell, and their cosines with the prototypes."""
        cells = self.encoder(batch)
        kept = F.dropout(
            cells.vectors.new_ones(len(cells.vectors), 1, self.encoder.channels),
            self.settings.dropout,
            self.training,
        )
        hidden = F.gelu(self.reduce(cells.vectors * kept))
        hidden = F.gelu(hidden + cells.from_grid(self.surroundings(cells.to_grid(hidden))))
        vectors = F.normalize(self.embedding(hidden), dim=-1)
        return Cells(vectors, cells.places, cells.grid, cells.size), vectors @ F.normalize(self.prototypes, dim=1).T

    def shares(self, cosines: Tensor) -> Tensor:
        return (SHARPNESS * cosines + self.prior).softmax(-1)

    def decide(self, cells: Cells, shares: Tensor) -> Output:
        # Smoothing moves a spot from a lesion's most striking edge towards its middle.
        suspicion = cells.to_grid(shares.detach() @ self.is_lesion.float()[:, None])
        for _ in range(self.settings.smoothing):
            suspicion = F.avg_pool2d(suspicion, 3, 1, 1)
        spots = cells.peaks(cells.from_grid(suspicion)[..., 0], self.settings.spots)
        at_spots = shares.gather(1, spots[..., None].expand(-1, -1, shares.shape[-1]))
        best = at_spots.argmax(1) * self.is_lesion
        scores = at_spots.gather(1, best[:, None])[:, 0]
        strongest = scores.topk(min(READABLE, scores.shape[1]), dim=1)
        scores = torch.zeros_like(scores).scatter(1, strongest.indices, strongest.values)
        return Output(scores @ self.weight.T, scores, cells.centres(spots.gather(1, best)))

    def forward(self, batch: Batch) -> Output:
        cells, cosines = self.embed(batch)
        return self.decide(cells, self.shares(cosines))

    def regions(self, cells: Cells, batch: Batch) -> tuple[Tensor, Tensor]:
        """How central each cell is to each box (images x boxes x cells), and the cells known to be normal."""
        boxes, real = batch["boxes"][:, :, None], (batch["box_kinds"] >= 0)[..., None] & cells.valid[:, None]
        stride = boxes.new_tensor(cells.strides[::-1])
        offsets, reach = (
            (cells.centres()[:, None] - (boxes[..., :2] + boxes[..., 2:]) / 2).abs(),
            (boxes[..., 2:] - boxes[..., :2]) / 2,
        )
        near = (offsets <= reach + stride / 2).all(-1) & real
        centrality = (-(offsets / (reach / 3).maximum(stride / 2)).square().sum(-1) / 2).exp() * near
        return centrality / centrality.amax(-1, keepdim=True).clamp(min=1e-6), cells.valid & ~near.any(1) & batch[
            "outlined"
        ][:, None]

    def loss(self, batch: Batch) -> Tensor:
        cells, cosines = self.embed(batch)
        shares = self.shares(cosines)
        centrality, normal = self.regions(cells, batch)
        # A kind without a prototype of its own still counts as a lesion.
        own = (batch["box_kinds"][..., None] == self.kinds).float()
        suspicion = (shares @ self.is_lesion.float()).clamp(1e-6, 1 - 1e-6)
        naming = -(own @ shares.mT / suspicion[:, None] + 1e-6).log()
        pull = 1 - own @ cosines.mT / own.sum(-1, keepdim=True).clamp(min=1)
        per_cell = -suspicion.log()[:, None] + self.settings.kind_loss * (naming + pull) * own.amax(-1, keepdim=True)
        totals = centrality.sum(-1, keepdim=True)
        lesions = (per_cell * centrality / totals.clamp(min=1)).sum() / (totals > 0).sum().clamp(min=1)
        # A benign image without outlines still says that none of its cells is malignant.
        benign = cells.valid & (batch["label"] == 0)[:, None]
        wrong = torch.where(normal, suspicion, (shares @ self.classes.float()).clamp(max=1 - 1e-6) * benign)
        alarms = -(1 - wrong).log()
        tissue = cells.top_mean(alarms, HARD_CELL_SHARE).mean() + cells.mean(alarms[..., None]).mean()
        image_weight = torch.where(batch["outlined"], self.settings.image_loss, 1.0)
        images = F.cross_entropy(self.decide(cells, shares).logits, batch["label"], reduction="none")
        return lesions + tissue + (image_weight * images).mean()

    def nearest(self, batch: Batch) -> Batch:
        """A prototype may become only a cell near the middle of a lesion of its own kind, or normal tissue."""
        cells, cosines = self.embed(batch)
        centrality, normal = self.regions(cells, batch)
        in_own_lesion = (centrality > 0.5).float().mT @ (batch["box_kinds"][..., None] == self.kinds).float() > 0
        loose = (cells.valid & ~batch["outlined"][:, None])[..., None] & (batch["label"][:, None] == self.classes)[
            :, None
        ]
        allowed = torch.where(
            self.kinds == NORMAL, normal[..., None] | loose, torch.where(self.kinds == UNOUTLINED, loose, in_own_lesion)
        )
        distances, chosen = (1 - cosines).masked_fill(~allowed, torch.inf).min(1)
        return {"distance": distances, "vector": cells.at(chosen), "centre": cells.centres(chosen)}

    @torch.no_grad()
    def constrain(self) -> None:
        self.weight.clamp_(min=0)
        self.weight[1] *= self.is_lesion

    def phases(self, data: Data) -> list[Phase]:
        settings, epochs = self.settings, self.scaled(self.settings.epochs)
        phase = partial(
            Phase,
            loss=self.loss,
            batch_size=settings.batch_size,
            draw=balanced,
            optimiser="adamw",
            after_step=self.constrain,
        )
        rate, decay, fading = settings.rate, settings.weight_decay, cosine(epochs)
        whole = [
            Group([self.encoder], settings.backbone_rate, decay, fading),
            Group([self.reduce, self.surroundings, self.embedding], rate, decay, fading),
            Group([self.prototypes, self.prior, self.weight], 3 * rate, factor=fading),
        ]
        settling = max(1, self.scaled(settings.settling_epochs))
        return [
            phase("describe", epochs, whole, selectable=False),
            phase(
                "settle",
                settling,
                [Group([self.prior, self.weight], 0.05, factor=cosine(settling))],
                before=partial(self.project, distinct=True),
            ),
        ]
