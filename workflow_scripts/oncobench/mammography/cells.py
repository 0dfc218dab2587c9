"""A feature map as a list of cells, so that one head serves whole maps and cached tissue cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from oncobench.features.device import constant
from oncobench.imaging.geometry import patch_size


@dataclass
class Cells:
    """The cells of a batch of images, which lie on `grid` in images of `size`."""

    vectors: Tensor  # images x cells x channels
    places: Tensor  # images x cells: the position in the flattened grid, or -1 for padding
    grid: Sequence[int]
    size: Sequence[int]

    @property
    def valid(self) -> Tensor:
        return self.places >= 0

    @property
    def strides(self) -> list[int]:
        return strides_of(self.size, self.grid)

    def centres(self, chosen: Tensor | None = None) -> Tensor:
        """The (x, y) in image pixels of every cell, or of the chosen ones."""
        places = self.places if chosen is None else self.places.gather(1, chosen)
        return grid_centres(self.size, self.grid, places.device)[places.clamp(min=0)]

    def at(self, chosen: Tensor) -> Tensor:
        return self.vectors.gather(1, chosen[..., None].expand(-1, -1, self.vectors.shape[-1]))

    def masked(self, values: Tensor, fill: float = -torch.inf) -> Tensor:
        valid = self.valid if values.dim() == 2 else self.valid[..., None]
        return torch.where(valid, values, fill)

    def mean(self, values: Tensor) -> Tensor:
        share = self.valid / self.valid.sum(1, keepdim=True)
        return (share[:, None] @ values)[:, 0]

    def top_mean(self, values: Tensor, share: float) -> Tensor:
        """The mean of each image's highest values, over a share of the whole grid."""
        count = max(1, round(share * self.grid[0] * self.grid[1]))
        top = self.masked(values).topk(min(count, values.shape[1]), dim=1).values
        return top.nan_to_num(neginf=0).sum(1) / top.isfinite().sum(1)

    def to_grid(self, values: Tensor) -> Tensor:
        """images x cells x channels to images x channels x rows x columns, zero where there is no cell."""
        count, channels = self.grid[0] * self.grid[1], values.shape[-1]
        places = torch.where(self.valid, self.places, count)[..., None].expand(-1, -1, channels)
        dense = values.new_zeros(len(values), count + 1, channels).scatter(1, places, values)
        return dense[:, :count].unflatten(1, list(self.grid)).permute(0, 3, 1, 2)

    def from_grid(self, dense: Tensor) -> Tensor:
        places = self.places.clamp(min=0)[..., None].expand(-1, -1, dense.shape[1])
        return dense.flatten(2).transpose(1, 2).gather(1, places)

    @torch.no_grad()
    def peaks(self, values: Tensor, count: int) -> Tensor:
        """The highest cells, each outside the patches centred on those before it."""
        centres, remaining = self.centres(), self.masked(values)
        reach = constant(patch_size(self.size)[::-1], centres) * 0.75
        found = []
        for _ in range(count):
            found.append(remaining.argmax(1))
            peak = centres[torch.arange(len(centres)), found[-1]]
            remaining = remaining.masked_fill(((centres - peak[:, None]).abs() < reach).all(-1), -torch.inf)
        return torch.stack(found, 1)


def strides_of(size: Sequence[int], grid: Sequence[int]) -> list[int]:
    """Convolutional strides are powers of two, whatever padding does to the grid."""
    return [1 << round(math.log2(pixels / cells)) for pixels, cells in zip(size, grid, strict=True)]


def grid_centres(size: Sequence[int], grid: Sequence[int], device: torch.device) -> Tensor:
    """The (x, y) of each cell. The grid lies in the middle of the image."""
    rows, columns = (
        (torch.arange(cells, device=device) - (cells - 1) / 2) * stride + pixels / 2
        for pixels, cells, stride in zip(size, grid, strides_of(size, grid), strict=True)
    )
    return torch.cartesian_prod(rows, columns).flip(-1)
