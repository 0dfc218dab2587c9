"""Rebuilding a missing modality's vector from the others, through a shared latent vector."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from oncobench.kidney.base import CLINICAL, WIDTH, MultimodalModel, layers
from oncobench.kidney.settings import NetworkSettings
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data

DROPOUT = 0.2


class Network(MultimodalModel):
    """An encoder and a decoder per modality."""

    def __init__(self, settings: NetworkSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.encoders = nn.ModuleList(layers(width, WIDTH, WIDTH, activate_last=True) for width in self.widths.values())
        self.mixer = layers(WIDTH * len(self.widths), WIDTH, WIDTH, activate_last=True)
        self.decoders = nn.ModuleList(layers(WIDTH, WIDTH, width) for width in self.widths.values())

    def rebuild(self, batch: Batch) -> dict[str, Tensor]:
        latent = self.mixer(
            torch.cat(
                [encoder(self.vector(batch, name)) for name, encoder in zip(self.widths, self.encoders, strict=True)], 1
            )
        )
        return {name: decoder(latent) for name, decoder in zip(self.widths, self.decoders, strict=True)}

    def loss(self, batch: Batch) -> Tensor:
        """Targets stay clean and whole; only the inputs lose modalities."""
        scans = [name for name in self.widths if name != CLINICAL]
        inputs = dict(batch)
        if scans:
            kept = drop_modalities(torch.stack([batch[f"{name}.present"] for name in scans], 1))
            inputs |= {f"{name}.present": column for name, column in zip(scans, kept.unbind(1), strict=True)}
        errors = torch.stack(
            [(vectors - batch[name]).square().mean(1) for name, vectors in self.rebuild(inputs).items()], 1
        )
        present = self.presence(batch)
        return (errors * (present / present.sum(0).clamp(min=1))).sum()

    def phases(self, data: Data) -> list[Phase]:
        return [replace(phase, validated=False, after_epoch=None) for phase in super().phases(data)]


def drop_modalities(present: Tensor) -> Tensor:
    """Each is dropped with a fixed chance, but a patient who would lose all keeps one."""
    luck = torch.rand(present.shape, device=present.device) * present
    return present & ((luck >= DROPOUT) | (luck == luck.amax(1, keepdim=True)))
