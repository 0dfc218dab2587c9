"""CropNet: each cell says whether it shows a lesion and of what sort, and the most suspicious cells judge the film.

It learns from crops first, and then from whole films. LexiconNet is this network with prototypes on top, and
docs/lexiconnet.md describes both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.features.device import constant
from oncobench.imaging.geometry import patch_size
from oncobench.mammography.base import STEPS_PER_CROP_EPOCH, MammographyModel, Output, two_logits
from oncobench.mammography.breasts import fit_breast_rule
from oncobench.mammography.cells import Cells
from oncobench.mammography.crop_encoder import LEARNT_CHANNELS, CellCache, CropEncoder
from oncobench.mammography.crops import lesion_cells
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.settings import CropSettings
from oncobench.tasks.calibration import calibrate
from oncobench.training.model import Context, Group, Phase, cosine
from oncobench.training.samples import Batch, Data, balanced, collect

# A cell's outputs: two logits, the logarithm of its lesion's size, and a logit for each of the lexicon's words.
LESION, MALIGNANT, SIZE, WORDS = 0, 1, 2, slice(3, None)
WORST_CELLS = {"crop": 4, "film": 8}
BLUR = 0.21, 0.58, 0.21
LABEL_SMOOTHING = 0.1
WARM_UP = 0.1


class Settings(CropSettings):
    """What `params` can change."""


@dataclass
class Spots:
    """Each image's most suspicious cells."""

    outputs: Tensor  # images x spots x a cell's outputs
    centres: Tensor
    attention: Tensor  # sums to 1 in each image

    def places(self, chosen: Tensor, size: list[int]) -> Tensor:
        """Around each chosen spot, the middle of the attention. That is nearer to a lesion's than any one cell is."""
        anchors = self.centres.take_along_dim(chosen[..., None], 1)
        near = (self.centres[:, None] - anchors[:, :, None]).abs().amax(-1) <= max(patch_size(size)) / 2
        weights = near * (self.attention[:, None] + 1e-12)
        return weights @ self.centres / weights.sum(-1, keepdim=True)


class Network(MammographyModel):
    """The network, with its losses and phases."""

    settings: CropSettings
    encoder: CropEncoder
    uses_lesions = True
    calibration: Tensor  # slope and intercept

    def __init__(self, settings: CropSettings, context: Context) -> None:
        super().__init__(settings, context)
        hidden, outputs = settings.hidden, WORDS.start + len(context["words"])
        self.crop_head = nn.Linear(LEARNT_CHANNELS, outputs)
        self.reduce = nn.Linear(self.encoder.channels, hidden)
        self.whole_breast = nn.Linear(hidden, hidden)
        self.surroundings = nn.Conv2d(hidden, hidden, 5, padding=2, groups=hidden)
        self.head = nn.Linear(hidden, outputs)
        self.crop_head.bias.data[LESION], self.head.bias.data[LESION] = -2, -3  # most cells are normal
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def make_encoder(self, context: Context) -> CropEncoder:
        return CropEncoder(self.settings, context)

    def describe(self, batch: Batch) -> Cells:
        """The outputs of every tissue cell."""
        cells = self.encoder(batch)
        hidden = self.reduce(cells.vectors)
        if self.settings.breast_context:
            hidden = hidden + self.whole_breast(cells.mean(hidden))[:, None]
        hidden = F.gelu(hidden)
        hidden = F.gelu(hidden + cells.from_grid(self.surroundings(cells.to_grid(hidden))))
        return replace(cells, vectors=self.head(hidden))

    def smoothed(self, cells: Cells) -> Cells:
        """Blurring the lesion logit moves its peak from a lesion's most striking edge towards its middle."""
        line = constant(BLUR, cells.vectors)
        both = cells.to_grid(torch.stack([cells.vectors[..., LESION], cells.valid], -1))
        blurred = F.conv2d(both, line.outer(line).expand(2, 1, -1, -1), padding=1, groups=2)
        total, weight = cells.from_grid(blurred).split(1, -1)
        return replace(cells, vectors=torch.cat([total / weight.clamp(min=1e-6), cells.vectors[..., MALIGNANT:]], -1))

    def spots(self, cells: Cells) -> Spots:
        """Of cells that are `smoothed`. An image with too few of them gets spots without attention."""
        count = self.settings.spots
        suspicion, chosen = F.pad(cells.masked(cells.vectors[..., LESION]), (0, count), value=-torch.inf).topk(count)
        chosen = torch.where(suspicion.isfinite(), chosen, chosen[:, :1])
        return Spots(cells.at(chosen), cells.centres(chosen), suspicion.softmax(1))

    def verdicts(self, outputs: Tensor) -> Tensor:
        """Malignancy is learnt on lesions, so a cell that is hardly one counts as more benign."""
        doubt = self.settings.suspicion_weight if self.context["kinds"] else 0
        return outputs[..., MALIGNANT] + doubt * (outputs[..., LESION] - 1)

    def evidence(self, spots: Spots) -> Tensor:
        """The logit of malignancy, before calibration."""
        return (spots.attention * self.verdicts(spots.outputs)).sum(1)

    def forward(self, batch: Batch) -> Output:
        spots, (slope, intercept) = self.spots(self.smoothed(self.describe(batch))), self.calibration
        every = torch.arange(self.settings.spots, device=slope.device)[None]
        logits = two_logits(slope * self.evidence(spots) + intercept)
        return Output(logits, spots.attention, spots.places(every, self.context["size"]))

    def cell_loss(self, cells: Cells, batch: Batch, worst: int) -> Tensor:
        """Cells near a box's middle learn that lesion. Those of normal tissue learn that there is none."""
        weights, normal = lesion_cells(cells, batch)
        outputs, words, boxes = cells.vectors[:, None], batch["box_words"][:, :, None], batch["boxes"]
        sizes = ((boxes[..., 2:] - boxes[..., :2]).mean(-1, keepdim=True) / (3 * cells.strides[0])).clamp(0.01).log()
        lesions = (
            F.softplus(-outputs[..., LESION])
            + _surprise(outputs[..., MALIGNANT], _soft(batch["box_labels"][..., None]))
            + (outputs[..., SIZE] - sizes).abs() / 2
            + self.settings.word_loss * (_surprise(outputs[..., WORDS], words) * (words >= 0)).sum(-1)
        )
        alarms = F.softplus(cells.vectors[..., LESION]) * normal
        tissue = alarms.sum() / normal.sum().clamp(min=1) + alarms.topk(min(worst, alarms.shape[1])).values.mean()
        return (lesions * weights).sum() / weights.sum().clamp(min=1) + tissue

    def crop_loss(self, batch: Batch) -> Tensor:
        cells = self.encoder.crop_cells(batch["image"])
        return self.cell_loss(replace(cells, vectors=self.crop_head(cells.vectors)), batch, WORST_CELLS["crop"])

    def film_loss(self, batch: Batch) -> Tensor:
        """Where there are boxes, they alone say where to look. Elsewhere the film's label has to."""
        cells, outlined, labels = self.describe(batch), batch["outlined"], _soft(batch["label"])
        suspicion = cells.vectors[..., LESION]
        attention = cells.masked(torch.where(outlined[:, None], suspicion.detach(), suspicion)).softmax(1)
        films = self.settings.image_loss * _surprise((attention * cells.vectors[..., MALIGNANT]).sum(1), labels)
        films = films + ~outlined * _surprise(self.evidence(self.spots(self.smoothed(cells))), labels)
        return self.cell_loss(cells, batch, WORST_CELLS["film"]) + films.mean()

    def phases(self, data: Data) -> list[Phase]:
        settings, encoder, decay = self.settings, self.encoder, self.settings.weight_decay
        epochs = self.scaled(math.ceil(settings.crop_steps / STEPS_PER_CROP_EPOCH))
        learners = [
            Group([encoder.learning], settings.backbone_rate, decay / 2, _one_cycle(epochs)),
            Group([encoder.mix, self.crop_head], settings.rate / 2, decay / 2, _one_cycle(epochs)),
        ]
        crops = self.crop_phase(epochs, learners, self.crop_loss, settings.crops_per_batch)
        epochs = self.scaled(max(2, math.ceil(settings.film_steps * settings.batch_size / len(data.train))))
        head = [self.reduce, self.whole_breast, self.surroundings, self.head]
        groups = [Group(head, settings.rate, decay, _one_cycle(epochs))]
        if encoder.pretrained:
            encoder.cache = CellCache()
        else:
            groups.append(Group([encoder], settings.backbone_rate, decay, _one_cycle(epochs)))
        # Validation films are too few to choose an epoch by, and they are kept for the calibration.
        films = Phase("films", epochs, groups, self.film_loss, settings.batch_size, balanced, "adamw", selectable=False)
        return [crops, replace(films, before=(lambda data: encoder.fit(data.train)) if encoder.pretrained else None)]

    def finish(self, data: Data) -> None:
        """Calibrate on the validation films, and fix the threshold there."""
        films, prevalence = data.validation, float(data.train.labels.mean())
        assert isinstance(films, Mammograms)
        found = collect(films, lambda batch: {"odds": self(batch).logits.diff()[:, 0]}) if films else {}
        evidence = np.asarray(found.get("odds", []), float)
        slope, intercept, threshold = calibrate(evidence, films.labels, prevalence)
        self.calibration.copy_(torch.tensor([slope, intercept]))
        self.threshold.fill_(threshold)
        if self.settings.views == "breast":
            rule = fit_breast_rule(slope * evidence + intercept, films.labels, films.breasts, threshold)
            self.context["breast_rule"] = vars(rule)
        self.encoder.cache = None


def _soft(labels: Tensor) -> Tensor:
    return labels * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 2


def _surprise(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy that broadcasts."""
    return F.softplus(logits) - targets * logits


def _one_cycle(epochs: int) -> Callable[[float], float]:
    return lambda spent: min(0.02 + spent / (WARM_UP * epochs), cosine(epochs)(spent))
