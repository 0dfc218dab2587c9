"""From a batch to its cells: through a backbone that learns, or from a frozen backbone's cached maps."""

import torch
from torch import nn
from torch.nn import functional as F

from oncobench.features.backbone import TINY, Backbone
from oncobench.mammography.cells import Cells
from oncobench.training.model import Context
from oncobench.training.samples import Batch, Samples, collect


class FineTuned(nn.Module):
    """A backbone that learns with its head."""

    def __init__(self, name: str, context: Context) -> None:
        super().__init__()
        self.size = context["size"]
        self.backbone = Backbone(name, context.get("weights", ""))
        if name.startswith("convnext"):
            self.backbone.net.stages[-1].downsample[1].stride = (1, 1)  # as published, for a finer grid
        self.channels, *self.grid = self.backbone.map_shape(self.size)

    def forward(self, batch: Batch) -> Cells:
        features, size = self.backbone(batch["image"]), batch["image"].shape[2:]  # crops are smaller than films
        vectors, grid = features.flatten(2).transpose(1, 2), features.shape[2:]
        places = torch.arange(vectors.shape[1], device=vectors.device).expand(len(vectors), -1)
        if self.backbone.name == TINY:
            # From scratch, pooling can settle on the blank background, from which nothing is ever learnt.
            tissue = F.adaptive_max_pool2d(batch["image"], list(grid)).flatten(1) > 0
            places = torch.where(tissue | ~tissue.any(1, keepdim=True), places, -1)
        return Cells(vectors, places, grid, size)

    def last_stage(self) -> list[nn.Parameter]:
        """The parameters that follow the second-last stage."""
        net = self.backbone.net
        previous = net.feature_info[-2]["module"] if hasattr(net, "feature_info") else "4"
        modules = list(net.named_modules())
        end = max(position for position, (name, _) in enumerate(modules) if f"{name}.".startswith(f"{previous}."))
        return [parameter for _, module in modules[end + 1 :] for parameter in module.parameters(recurse=False)]


class Frozen(nn.Module):
    """Standardises each channel by its spread over the training images' tissue.

    Cached maps cannot be augmented, so training drops whole channels of each image instead.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    statistics_images = 128

    def __init__(self, context: Context, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.size, (self.channels, *self.grid) = context["size"], context["map"]
        self.register_buffer("centre", torch.zeros(self.channels))
        self.register_buffer("scale", torch.ones(self.channels))

    def tissue_cells(self, batch: Batch) -> Batch:
        """The `cells` and their `places`, which a batch of cached maps holds already."""
        return batch

    def forward(self, batch: Batch) -> Cells:
        batch = self.tissue_cells(batch)
        scale = F.dropout(self.scale.expand(len(batch["cells"]), 1, -1), self.dropout, self.training)
        return Cells(batch["cells"].float().sub_(self.centre).mul_(scale), batch["places"], self.grid, self.size)

    def last_stage(self) -> list[nn.Parameter]:
        return []

    def fit(self, train: Samples) -> None:
        def moments(batch: Batch) -> Batch:
            batch = self.tissue_cells(batch)
            cells = Cells(batch["cells"].float(), batch["places"], self.grid, self.size)
            return {"mean": cells.mean(cells.vectors), "square": cells.mean(cells.vectors.square())}

        found = collect(train, moments, torch.randperm(len(train))[: self.statistics_images].numpy())
        self.centre = found["mean"].mean(0)
        self.scale = ((found["square"].mean(0) - self.centre.square()).clamp(min=0) + 1e-6).rsqrt()
