"""Gated attention over a patient's tiles (Ilse et al. 2018). All their slides form one bag."""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.config.ranges import Count, NonNegative, OneOrMore, Positive, TwoOrMore
from oncobench.config.settings import ModelSettings
from oncobench.errors import ModelError
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.training.model import Context, Group, Phase, cosine
from oncobench.training.samples import Batch, Data, balanced, shuffled

STATISTICS_BAGS, STATISTICS_TILES = 128, 128
STAIN_NOISE = 2.0  # in training, on the bag's mean; it acts as a ridge penalty


class Settings(ModelSettings):
    """What `params` can change."""

    modality: str = "wsi"
    schedule: Positive = 1.0
    epochs: OneOrMore = 10
    steps: OneOrMore = 600  # a small cohort gets more epochs, to reach so many
    batch_size: TwoOrMore = 8
    tiles: Count = 512  # drawn from a bag for each step of training; 0 means all
    hidden: TwoOrMore = 64
    rate: NonNegative = 2e-3
    weight_decay: NonNegative = 0.05


class GatedAttention(nn.Module):
    """The score has two parts: one from the bag's mean, and one from the tiles that stand out against that mean.

    A slide's stain shifts all its tiles alike. Left in them, it lets a network learn the training slides by heart
    before attention has found the few tiles that matter.
    """

    spread: Tensor  # of the training bags' means

    def __init__(self, width: int, settings: Settings) -> None:
        super().__init__()
        half = settings.hidden // 2
        self.embed = nn.Sequential(nn.Linear(width, settings.hidden), nn.ReLU())
        self.gates, self.attention = nn.Linear(settings.hidden, 2 * half), nn.Linear(half, 1)
        self.attended, self.overall = nn.Linear(settings.hidden, 1), nn.Parameter(torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """The score, and each tile's attention."""
        mean = tiles.mean(0)
        hidden = self.embed(tiles - mean)
        signal, gate = self.gates(hidden).chunk(2, 1)
        attention = self.attention(signal.tanh() * gate.sigmoid())[:, 0].softmax(0)
        overall = mean / self.spread + (STAIN_NOISE * torch.randn_like(mean) if self.training else 0)
        return self.attended(attention @ hidden)[0] + self.overall @ overall, attention


class Network(MultimodalModel):
    """Trained and scored on the patients who have the modality."""

    settings: Settings  # type: ignore[assignment]  # it does not train as the paper's networks do
    centre: Tensor
    scale: Tensor
    members = 1

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        if settings.modality == CLINICAL:
            raise ModelError("attention needs a modality of scans.")
        self.reads = [self.require_modality(settings.modality)]
        self.tile_modality, width = settings.modality, self.widths[settings.modality]
        self.networks = nn.ModuleList(GatedAttention(width, settings) for _ in range(self.members))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def applies_to(self, batch: Batch) -> Tensor:
        return batch[f"{self.tile_modality}.present"]

    def tiles(self, row: int, most: int = 0) -> Tensor:
        """A patient's standardised tiles. A row without any stands for one average tile."""
        if row not in self.bags.scans:
            return torch.zeros_like(self.centre)[None]
        rng = np.random.default_rng(int(torch.randint(2**62, ()))) if most else None
        features = torch.from_numpy(self.bags.features(row, most, rng)).to(self.centre.device)
        return features.float().sub_(self.centre).mul_(self.scale)

    def member_scores(self, batch: Batch, members: slice) -> Tensor:
        """Patients x members."""
        bags = (self.tiles(row, self.settings.tiles * self.training) for row in batch["row"].tolist())
        return torch.stack([torch.stack([network(tiles)[0] for network in self.networks[members]]) for tiles in bags])

    def forward(self, batch: Batch) -> Tensor:
        return self.member_scores(batch, slice(None)).mean(1)

    def loss(self, batch: Batch) -> Tensor:
        return self.outcome_task.loss(self(batch), batch).mean()

    def standardise(self, data: Data) -> None:
        """By the spread of some training tiles."""
        rows = data.train.targets["row"][torch.randperm(len(data.train))[:STATISTICS_BAGS].numpy()]
        bags = [self.tiles(row, STATISTICS_TILES) for row in rows.tolist()]
        self.centre, self.scale = torch.cat(bags).mean(0), 1 / _spread(torch.cat(bags))
        for network in self.networks:
            network.spread = _spread(torch.stack([tiles.mean(0) for tiles in bags]) * self.scale)

    def phases(self, data: Data) -> list[Phase]:
        settings = self.settings
        epochs = self.scaled(max(settings.epochs, settings.steps * settings.batch_size // len(data.train)))
        group = Group([self.networks], settings.rate, settings.weight_decay, cosine(epochs))
        draw = balanced if self.outcome_task.rebalances else shuffled
        return [Phase("train", epochs, [group], self.loss, settings.batch_size, draw, "adamw", before=self.standardise)]


def _spread(vectors: Tensor) -> Tensor:
    """The floor keeps a channel that is nearly dead in training from exploding on a new slide."""
    spread = vectors.std(0)
    return spread.clamp(min=0.1 * float(spread.mean()) + 1e-6)
