"""The network in LexiconNet's folders of format 1. It scores images, and cannot be trained.

Each cell is shared out among all prototypes by a softmax of cosine similarities. Lesion prototypes score their largest
share at any of a few spots, and normal ones score theirs at the most suspicious spot.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.mammography.base import Output
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.settings import MammographySettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch

READABLE = 10
SHARPNESS = 10.0
WORDS = ["benign", "malignant"]


def _lesion_names(settings: MammographySettings, context: Context) -> list[str]:
    names = [
        f"{WORDS[kind['label']]} {kind['category']}"
        for copy in range(settings["per_kind"])
        for kind in context["kinds"]
        if kind["images"] > copy
    ][: settings["prototypes"]]
    for word, images in zip(WORDS, context["unoutlined"], strict=True):
        if not any(name.startswith(word) for name in names):
            names += [f"{word} finding"] * min(READABLE // 2, images)
    return names


class Network(PrototypeModel):
    """Its normal prototypes come first."""

    def __init__(self, settings: MammographySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.normal = max(1, settings["normal_prototypes"])
        count, hidden = len(self.names()), settings["hidden"]
        for name in ("kinds", "classes"):
            self.register_buffer(name, torch.zeros(count, dtype=torch.long))
        self.reduce = nn.Linear(self.encoder.channels, hidden)
        self.surroundings = nn.Conv2d(hidden, hidden, 5, padding=2, groups=hidden)
        self.embedding = nn.Linear(hidden, settings["depth"])
        self.prototypes = nn.Parameter(torch.zeros(count, settings["depth"]))
        self.prior, self.weight = nn.Parameter(torch.zeros(count)), nn.Parameter(torch.zeros(2, count))
        self.make_room(count)

    def names(self) -> list[str]:
        return ["normal tissue"] * self.normal + _lesion_names(self.settings, self.context)

    def class_weights(self) -> Tensor:
        return self.weight

    def forward(self, batch: Batch) -> Output:
        cells = self.encoder(batch)
        hidden = F.gelu(self.reduce(cells.vectors))
        hidden = F.gelu(hidden + cells.from_grid(self.surroundings(cells.to_grid(hidden))))
        cosines = F.normalize(self.embedding(hidden), dim=-1) @ F.normalize(self.prototypes, dim=1).T
        shares = (SHARPNESS * cosines + self.prior).softmax(-1)
        suspicion = cells.to_grid(shares[..., self.normal :].sum(-1, keepdim=True))
        for _ in range(self.settings["smoothing"]):
            suspicion = F.avg_pool2d(suspicion, 3, 1, 1)
        spots = cells.peaks(cells.from_grid(suspicion)[..., 0], self.settings["spots"])
        at_spots = shares.gather(1, spots[..., None].expand(-1, -1, shares.shape[-1]))
        best = at_spots.argmax(1)
        best[:, : self.normal] = 0
        scores = at_spots.gather(1, best[:, None])[:, 0]
        strongest = scores.topk(min(READABLE, scores.shape[1]), dim=1)
        scores = torch.zeros_like(scores).scatter(1, strongest.indices, strongest.values)
        return Output(scores @ self.weight.T, scores, cells.centres(spots.gather(1, best)))
