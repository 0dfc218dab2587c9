"""The 7 × 7 depthwise convolution.

A thread holds its channels' 49 weights in registers, and walks down a strip of columns. Each row that it reads adds to
seven rows of the result. Triton unrolls the loops over tuples.
"""
# mypy: disable-error-code="no-untyped-def, assignment, var-annotated"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

COLUMNS, LANES, WARPS = tl.constexpr(4), tl.constexpr(128), 2  # so a thread has two channels of four columns
BAND = 48  # rows for each program


@triton.jit
def _strip(height, width, band, CHANNELS: tl.constexpr):
    """Where this program's image starts, each lane's first column and channel, and the band's first and last rows."""
    lane, first = tl.program_id(0) * LANES + tl.arange(0, LANES), tl.program_id(1) * band
    start = tl.program_id(2).to(tl.int64) * height * width * CHANNELS
    return start, lane // CHANNELS * COLUMNS, lane % CHANNELS, first, tl.minimum(first + band, height)


@triton.jit
def _read(image, row, column, channel, height, width, CHANNELS: tl.constexpr, COUNT: tl.constexpr):
    """Neighbouring pixels of a row, which are zero outside the image."""
    start, pixels = image + ((row * width + column) * CHANNELS + channel), ()
    for step in tl.static_range(COUNT):
        inside = (row >= 0) & (row < height) & (column + step >= 0) & (column + step < width)
        pixels += (tl.load(start + step * CHANNELS, inside, 0.0),)
    return pixels


@triton.jit(do_not_specialize=["height", "width", "band"])
def _convolve(images, taps, biases, results, height, width, band, CHANNELS: tl.constexpr):
    start, column, channel, first, end = _strip(height, width, band, CHANNELS)
    bias, weights, pending = tl.load(biases + channel), (), ()
    for tap in tl.static_range(49):
        weights += (tl.load(taps + tap * CHANNELS + channel),)
    for _ in tl.static_range(6 * COLUMNS):
        pending += (bias,)
    coming = _read(images + start, first - 3, column - 3, channel, height, width, CHANNELS, COLUMNS + 6)
    for row in range(first - 6, end):
        pixels, sums = coming, ()
        coming = _read(images + start, row + 4, column - 3, channel, height, width, CHANNELS, COLUMNS + 6)
        for down in tl.static_range(7):
            for step in tl.static_range(COLUMNS):
                total = pending[down * COLUMNS + step] if down < 6 else bias
                for right in tl.static_range(7):
                    total += pixels[step + right].to(tl.float32) * weights[(6 - down) * 7 + right]
                if down == 0:
                    place = results + start + ((row * width + column) * CHANNELS + channel) + step * CHANNELS
                    tl.store(place, total, (row >= first) & (column + step < width))
                else:
                    sums += (total,)
        pending = sums


@triton.jit(do_not_specialize=["height", "width", "band"])
def _correlate(images, gradients, results, height, width, band, CHANNELS: tl.constexpr):
    """Each lane's share of the gradients of the 49 weights, and last of the bias."""
    start, column, channel, first, end = _strip(height, width, band, CHANNELS)
    totals, window = (), ()
    for _ in tl.static_range(50):
        totals += (tl.zeros([LANES], tl.float32),)
    for down in tl.static_range(-3, 4):
        window += _read(gradients + start, first + down, column, channel, height, width, CHANNELS, COLUMNS)
    coming = _read(images + start, first, column - 3, channel, height, width, CHANNELS, COLUMNS + 6)
    for row in range(first, end):
        pixels, sums = coming, ()
        coming = _read(images + start, row + 1, column - 3, channel, height, width, CHANNELS, COLUMNS + 6)
        below = _read(gradients + start, row + 4, column, channel, height, width, CHANNELS, COLUMNS)
        for tap in tl.static_range(50):
            total = totals[tap]
            for step in tl.static_range(COLUMNS):
                if tap < 49:
                    total += window[(6 - tap // 7) * COLUMNS + step].to(tl.float32) * pixels[step + tap % 7].to(
                        tl.float32
                    )
                else:
                    total += window[3 * COLUMNS + step].to(tl.float32)
            sums += (total,)
        totals, window = sums, window[COLUMNS:] + below
    program = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.cdiv(width, COLUMNS)
    shares = results + (program + column // COLUMNS) * 50 * CHANNELS + channel
    for tap in tl.static_range(50):
        tl.store(shares + tap * CHANNELS, totals[tap], column < width)


def _launch(kernel: Any, images: Tensor, *others: Tensor) -> None:
    count, height, width, channels = images.shape
    lanes = triton.cdiv(width, COLUMNS.value) * channels
    grid = triton.cdiv(lanes, LANES.value), triton.cdiv(height, BAND), count
    kernel[grid](images, *others, height, width, BAND, channels, num_warps=WARPS)


def _convolved(images: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
    results = torch.empty_like(images)
    _launch(_convolve, images, taps, bias, results)
    return results


def _correlated(images: Tensor, gradients: Tensor) -> Tensor:
    count, height, width, channels = images.shape
    strips = count * triton.cdiv(height, BAND) * triton.cdiv(width, COLUMNS.value)
    shares = images.new_empty(strips, 50, channels, dtype=torch.float32)
    _launch(_correlate, images, gradients, shares)
    return shares.sum(0)


class Depthwise(torch.autograd.Function):
    """Of images x rows x columns x channels, with the weight and bias of an `nn.Conv2d`."""

    @staticmethod
    def forward(saved: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        taps = weight.flatten(1).T.contiguous()
        saved.save_for_backward(images, taps)
        return _convolved(images, taps, bias)

    @staticmethod
    def backward(saved: Any, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (images, taps), gradients = saved.saved_tensors, gradients.contiguous()
        sums = _correlated(images, gradients)
        return _convolved(gradients, taps.flip(0), torch.zeros_like(taps[0])), sums[:49].T.view(-1, 1, 7, 7), sums[49]
