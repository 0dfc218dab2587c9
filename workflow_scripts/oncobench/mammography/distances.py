"""The prototype layer that ProtoPNet and BRAIxProtoPNet++ share."""

import torch
from torch import Tensor, nn

from oncobench.mammography.cells import Cells
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.settings import DistanceSettings
from oncobench.training.model import Context
from oncobench.training.samples import Batch


class DistanceModel(PrototypeModel):
    """Prototypes of each class, matched by squared distance."""

    settings: DistanceSettings
    classes: Tensor

    def __init__(self, settings: DistanceSettings, context: Context) -> None:
        super().__init__(settings, context)
        depth = settings.depth
        # A class cannot fill more prototypes than it has images, and unequal counts would bias the logits.
        per_class = min(settings.prototypes // 2, *context["class_counts"])
        self.add_on = nn.Sequential(
            nn.Linear(self.encoder.channels, depth), nn.ReLU(), nn.Linear(depth, depth), nn.Sigmoid()
        )
        for layer in self.add_on:
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
                nn.init.zeros_(layer.bias)
        next(self.add_on.parameters()).data *= settings.initial_gain
        self.prototypes = nn.Parameter(0.5 + settings.initial_spread * (torch.rand(2 * per_class, depth) - 0.5))
        self.register_buffer("classes", torch.arange(2).repeat_interleave(per_class))
        self.weight = nn.Parameter(torch.where(self.owned_by(torch.arange(2)), 1.0, -0.5))
        self.make_room(2 * per_class)

    def owned_by(self, labels: Tensor) -> Tensor:
        return labels[:, None] == self.classes

    def class_weights(self) -> Tensor:
        return self.weight

    def match(self, cells: Cells) -> Batch:
        """Each prototype's nearest cell. Only that cell has a gradient, so only it is recomputed with one."""
        with torch.no_grad():
            latent = self.add_on(cells.vectors)
            lengths = cells.masked(latent.square().sum(-1), torch.inf)
            chosen = (
                torch.baddbmm(lengths[:, None], self.prototypes.expand(len(latent), -1, -1), latent.mT, alpha=-2)
                .min(2)
                .indices
            )
        vectors = self.add_on(cells.at(chosen))
        return {
            "distance": (vectors - self.prototypes).square().sum(-1),
            "vector": vectors,
            "centre": cells.centres(chosen),
        }

    def nearest(self, batch: Batch) -> Batch:
        found = self.match(self.encoder(batch))
        return found | {"distance": found["distance"].masked_fill(~self.owned_by(batch["label"]), torch.inf)}

    def cluster_and_separation(self, distances: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        own = self.owned_by(labels)
        return distances.masked_fill(~own, torch.inf).amin(1).mean(), distances.masked_fill(own, torch.inf).amin(
            1
        ).mean()
