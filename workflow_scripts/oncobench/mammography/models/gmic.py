"""GMIC (Shen et al. 2021): a saliency map proposes crops, and attention over them joins the global view."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import NonNegative, OneOrMore, Share
from oncobench.features.backbone import Backbone
from oncobench.features.device import constant
from oncobench.imaging.geometry import patch_size
from oncobench.mammography.base import MammographyModel, Output, two_logits
from oncobench.mammography.cells import Cells
from oncobench.mammography.settings import BlackBoxSettings
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data


class Settings(BlackBoxSettings):
    """What `params` can change."""

    backbone: str = "resnet18.tv_in1k"
    crops: OneOrMore = 6
    saliency_offset: float = 0.0
    top_share: Share = 0.02
    rate: NonNegative = 6.31e-5
    weight_decay: NonNegative = 3.16e-4
    sparsity: NonNegative = 1.58e-4


FROZEN = {
    "epochs": 10,
    "rate": 0.001,
    "weight_decay": 0.001,
    "top_share": 0.005,
    "cosine": True,
    "saliency_offset": -2.0,
}
FROM_SCRATCH = {"epochs": 8, "rate": 0.003, "batch_size": 8, "cosine": True, "saliency_offset": -3.0, "top_share": 0.01}
ATTENTION = 128


class Network(MammographyModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        channels = self.encoder.channels
        self.saliency = nn.Linear(channels, 1, bias=False)
        self.local = None if self.frozen else Backbone(settings.backbone, context.get("weights", ""))
        self.content, self.gate = nn.Linear(channels, ATTENTION, bias=False), nn.Linear(channels, ATTENTION, bias=False)
        self.attention = nn.Linear(ATTENTION, 1, bias=False)
        self.local_head = nn.Linear(channels, 1, bias=False)
        self.fusion = nn.Linear(2 * channels, 1)

    @torch.no_grad()
    def propose(self, cells: Cells, saliency: Tensor) -> Tensor:
        """The centres of the most salient windows. Each is zeroed before the next is sought."""
        window = [
            min(max(1, round(side / stride)), count)
            for side, stride, count in zip(patch_size(cells.size), cells.strides, cells.grid, strict=True)
        ]
        lowest = cells.masked(saliency, torch.inf).amin(1, keepdim=True)
        dense = cells.to_grid((saliency - lowest)[..., None])
        rows, columns = (torch.arange(count, device=dense.device) for count in cells.grid)
        corners = []
        for _ in range(self.settings.crops):
            means = F.avg_pool2d(dense, window, 1)
            best = means.flatten(1).argmax(1)
            top, left = best[:, None] // means.shape[3], best[:, None] % means.shape[3]
            inside = ((rows >= top) & (rows < top + window[0]))[:, :, None] & (
                (columns >= left) & (columns < left + window[1])
            )[:, None]
            dense = dense.masked_fill(inside[:, None], 0)
            corners.append(torch.cat([top, left], 1))
        from_middle = torch.stack(corners, 1) + (constant(window, dense) - constant(cells.grid, dense)) / 2
        return (from_middle * constant(cells.strides, dense) + constant(cells.size, dense) / 2).flip(-1)

    def encode_crops(self, batch: Batch, cells: Cells, centres: Tensor) -> Tensor:
        height, width = patch_size(cells.size)
        extent = constant([width, height], centres)
        if self.local is None:
            inside = ((cells.centres()[:, None] - centres[:, :, None]).abs() <= extent / 2).all(-1) & cells.valid[
                :, None
            ]
            return (inside / inside.sum(-1, keepdim=True).clamp(min=1)) @ cells.vectors
        corners = (
            (centres.round() - extent // 2).clamp(min=0).minimum(constant(cells.size[::-1], centres) - extent).long()
        )
        rows = corners[..., 1, None, None] + torch.arange(height, device=centres.device)[:, None]
        columns = corners[..., 0, None, None] + torch.arange(width, device=centres.device)
        crops = batch["image"][torch.arange(len(centres), device=centres.device)[:, None, None, None], 0, rows, columns]
        encoded: Tensor = self.local(crops.flatten(0, 1)[:, None]).mean((2, 3)).unflatten(0, crops.shape[:2])
        return encoded

    def branches(self, batch: Batch) -> tuple[Output, Tensor, Tensor, Tensor]:
        """The fused output, the global and local logits, and each image's total saliency."""
        cells = self.encoder(batch)
        saliency = (self.saliency(cells.vectors)[..., 0] + self.settings.saliency_offset).sigmoid()
        centres = self.propose(cells, saliency)
        crops = self.encode_crops(batch, cells, centres)
        attention = self.attention(self.content(crops).tanh() * self.gate(crops).sigmoid()).softmax(1)
        summary = (attention * crops).sum(1)
        fused = self.fusion(torch.cat([cells.masked(cells.vectors).amax(1), summary], 1))[:, 0]
        overall = cells.top_mean(saliency, self.settings.top_share).logit(1e-6)
        return (
            Output(two_logits(fused), attention[..., 0], centres),
            overall,
            self.local_head(summary)[:, 0],
            cells.masked(saliency, 0).sum(1),
        )

    def forward(self, batch: Batch) -> Output:
        return self.branches(batch)[0]

    def class_weights(self) -> Tensor:
        return torch.ones(2, self.settings.crops)

    def loss(self, batch: Batch) -> Tensor:
        output, overall, local, salient = self.branches(batch)
        logits = torch.stack([overall, local, output.logits[:, 1]])
        mistakes = F.binary_cross_entropy_with_logits(
            logits, batch["label"].float().expand(3, -1), pos_weight=constant(self.positive_weight(), logits)
        )
        total: Tensor = 3 * mistakes + self.settings.sparsity * salient.mean()
        return total

    def phases(self, data: Data) -> list[Phase]:
        return [self.single_phase(self.settings, self.loss)]
