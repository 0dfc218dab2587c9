"""LexiconNet: CropNet's most suspicious cells are compared with named patches of training films.

Each spot's attention is shared out among the prototypes by nearness. The ten largest shares, times their class weights,
add up to the logits. docs/lexiconnet.md has more.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import OneOrMore, TwoOrMore
from oncobench.features.device import constant
from oncobench.imaging.geometry import patch_size
from oncobench.mammography.base import Output
from oncobench.mammography.cells import Cells
from oncobench.mammography.crops import lesion_cells, offsets_from_boxes
from oncobench.mammography.models import cropnet
from oncobench.mammography.models.cropnet import LESION, Spots
from oncobench.mammography.naming import NO_LESION, Survey, choose_prototypes, nearness
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.settings import CropSettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch, Data, collect

READABLE = 10
LEAST_WEIGHT = 0.05
# How much each of a cell's outputs counts in its distance from a prototype. Shapes are read least reliably.
EMPHASIS = [1, 2, 0]
WORD_EMPHASIS = {"shape": 0.5}


class Settings(CropSettings):
    """What `params` can change."""

    prototypes: TwoOrMore = 200
    per_kind: OneOrMore = 2
    normal_prototypes: OneOrMore = 4


class Network(cropnet.Network, PrototypeModel):
    """It is CropNet until training ends and the prototypes are chosen."""

    settings: Settings
    emphasis: Tensor

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        words = [WORD_EMPHASIS.get(attribute, 1.0) for attribute, _ in context["words"]]
        self.register_buffer("emphasis", torch.tensor([*EMPHASIS, *words], dtype=torch.float))
        self.make_room(len(self.names()))

    def make_room(self, count: int) -> None:
        super().make_room(count)
        self.prototypes = nn.Parameter(torch.zeros(count, len(self.emphasis)), requires_grad=False)
        self.weight = nn.Parameter(torch.zeros(count), requires_grad=False)

    def names(self) -> list[str]:
        return list(self.context.get("names", []))

    def class_weights(self) -> Tensor:
        """Scores sum to 1, so the calibration's intercept is a part of every weight of one class."""
        slope, intercept = self.calibration
        signs = constant([[-1], [1]], self.weight)
        return F.relu(signs * slope * self.weight) + F.relu(signs * intercept)

    def forward(self, batch: Batch) -> Output:
        if not self.names():
            return super().forward(batch)
        spots = self.spots(self.smoothed(self.describe(batch)))
        shares = spots.attention[..., None] * nearness(spots.outputs * self.emphasis, self.prototypes).softmax(-1)
        top = shares.sum(1).topk(min(READABLE, len(self.weight)))
        scores = torch.zeros_like(shares[:, 0]).scatter(1, top.indices, top.values / top.values.sum(1, keepdim=True))
        return Output(scores @ self.class_weights().T, scores, spots.places(shares.argmax(1), self.context["size"]))

    def survey(self, batch: Batch) -> Batch:
        """The fields of a `Survey`."""
        cells = self.smoothed(self.describe(batch))
        spots, (allowed, kinds) = self.spots(cells), self._candidate_cells(cells, batch)
        suspicion, chosen = cells.vectors[:, None, :, LESION].masked_fill(~allowed, -torch.inf).max(-1)
        return {
            "spots": spots.outputs * self.emphasis,
            "attention": spots.attention,
            "spot_kinds": self._kinds_under(spots, batch),
            "vectors": cells.at(chosen) * self.emphasis,
            "centres": cells.centres(chosen),
            "verdicts": self.verdicts(cells.at(chosen)),
            "kinds": kinds,
            "exists": suspicion.isfinite(),
            "noticed": suspicion >= spots.outputs[:, -1:, LESION],
        }

    def _candidate_cells(self, cells: Cells, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each box the cells near its middle, and last the cells away from all boxes and from the skin."""
        offsets, reach = offsets_from_boxes(cells.centres(), batch["boxes"])
        half_patch, real = max(patch_size(self.context["size"])) / 2, (batch["box_kinds"] >= 0)[..., None]
        weights = lesion_cells(cells, batch)[0]
        central = (offsets <= reach.clamp(max=half_patch)).all(-1) | (weights == weights.amax(-1, keepdim=True))
        margin = round(half_patch / cells.strides[0]) + 1
        tissue = F.avg_pool2d(cells.to_grid(cells.valid[..., None].float()), 2 * margin + 1, 1, margin)
        away = ~((offsets <= reach + half_patch).all(-1) & real).any(1) & (cells.from_grid(tissue)[..., 0] > 0.999)
        kinds = F.pad(batch["box_kinds"], (0, 1), value=NO_LESION)
        return torch.cat([central & real, away[:, None]], 1) & cells.valid[:, None], kinds

    def _kinds_under(self, spots: Spots, batch: Batch) -> Tensor:
        """The kind of the lesion whose middle is in each spot's patch."""
        inside = (
            offsets_from_boxes(spots.centres, batch["boxes"])[0].amax(-1) <= patch_size(self.context["size"])[0] / 2
        )
        return torch.where(inside, batch["box_kinds"][..., None], NO_LESION).amax(1)

    def finish(self, data: Data) -> None:
        assert isinstance(data.train, Mammograms)
        survey = Survey(**collect(data.train, self.survey))
        chosen = choose_prototypes(survey, data.train, self.context["kinds"], self.settings)
        self.context["names"] = [prototype.name for prototype in chosen]
        self.make_room(len(chosen))
        rows, slots, labels = torch.tensor([(item.row, item.slot, item.label) for item in chosen]).T
        signs = 2 * labels - 1
        self.prototypes.copy_(survey.vectors[rows, slots])
        self.weight.copy_(signs * (signs * survey.verdicts[rows, slots]).clamp(min=LEAST_WEIGHT))
        self.source_rows.copy_(rows)
        self.source_centres.copy_(survey.centres[rows, slots])
        self.to(data.train.device)
        PrototypeModel.finish(self, data)
        super().finish(data)
