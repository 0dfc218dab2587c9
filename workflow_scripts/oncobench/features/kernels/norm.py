"""Layer norm over the channels. torch's own spends a block of threads on each cell, however few its channels."""
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

VALUES_PER_TILE, WARPS = 2048, 4
TILES_PER_SHARE = 16


@triton.jit
def _standardised(cells, tile, count, epsilon, CHANNELS: tl.constexpr, ROWS: tl.constexpr, PADDED: tl.constexpr):
    """A tile's standardised values, the factor that scaled each row, and where the values lie."""
    row, channel = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, PADDED)[None, :]
    places, inside = row * CHANNELS + channel, (row < count) & (channel < CHANNELS)
    values = tl.load(cells + places, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 1, keep_dims=True) / CHANNELS, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / CHANNELS + epsilon)
    return centred * factor, factor, places, inside


@triton.jit(do_not_specialize=["count"])
def _forward(
    cells, weights, biases, results, count, epsilon, CHANNELS: tl.constexpr, ROWS: tl.constexpr, PADDED: tl.constexpr
):
    standard, _, places, inside = _standardised(cells, tl.program_id(0), count, epsilon, CHANNELS, ROWS, PADDED)
    channel = tl.arange(0, PADDED)[None, :]
    weight, bias = tl.load(weights + channel, channel < CHANNELS), tl.load(biases + channel, channel < CHANNELS)
    tl.store(results + places, standard * weight + bias, inside)


@triton.jit(do_not_specialize=["count"])
def _backward(
    cells, weights, gradients, results, shares, count, epsilon,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, PADDED: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    channel = tl.arange(0, PADDED)
    weight = tl.load(weights + channel, channel < CHANNELS, 0.0)[None, :]
    of_weight, of_bias = tl.zeros([ROWS, PADDED], tl.float32), tl.zeros([ROWS, PADDED], tl.float32)
    for tile in range(tl.program_id(0) * TILES, (tl.program_id(0) + 1) * TILES):
        standard, factor, places, inside = _standardised(cells, tile, count, epsilon, CHANNELS, ROWS, PADDED)
        gradient = tl.load(gradients + places, inside, 0.0).to(tl.float32)
        of_weight, of_bias, weighted = of_weight + gradient * standard, of_bias + gradient, gradient * weight
        common = tl.sum(weighted, 1, keep_dims=True) + standard * tl.sum(weighted * standard, 1, keep_dims=True)
        tl.store(results + places, factor * (weighted - common / CHANNELS), inside)
    share = shares + tl.program_id(0) * 2 * CHANNELS + channel
    tl.store(share, tl.sum(of_weight, 0), channel < CHANNELS)
    tl.store(share + CHANNELS, tl.sum(of_bias, 0), channel < CHANNELS)


def _tiling(cells: Tensor) -> tuple[int, int, tuple[int, int, int]]:
    """The numbers of cells and of tiles, and the kernels' constants."""
    channels = cells.shape[-1]
    count, padded = cells.numel() // channels, triton.next_power_of_2(channels)
    rows = max(1, VALUES_PER_TILE // padded)
    return count, triton.cdiv(count, rows), (channels, rows, padded)


class Norm(torch.autograd.Function):
    """Over the last axis, with the weight, bias and epsilon of an `nn.LayerNorm`."""

    @staticmethod
    def forward(
        saved: Any, cells: Tensor, weight: Tensor, bias: Tensor, epsilon: float, precision: torch.dtype
    ) -> Tensor:
        (count, tiles, constants), results = _tiling(cells), torch.empty_like(cells, dtype=precision)
        _forward[(tiles,)](cells, weight, bias, results, count, epsilon, *constants, num_warps=WARPS)
        saved.save_for_backward(cells, weight)
        saved.epsilon = epsilon
        return results

    @staticmethod
    def backward(saved: Any, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        cells, weight = saved.saved_tensors
        (count, tiles, constants), results = _tiling(cells), torch.empty_like(cells)
        shares = weight.new_empty(triton.cdiv(tiles, TILES_PER_SHARE), 2, len(weight))
        _backward[(len(shares),)](
            cells,
            weight,
            gradients.contiguous(),
            results,
            shares,
            count,
            saved.epsilon,
            *constants,
            TILES_PER_SHARE,
            num_warps=WARPS,
        )
        of_weight, of_bias = shares.sum(0)
        return results, of_weight, of_bias, None, None
