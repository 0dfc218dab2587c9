"""A block's two linear layers.

The hidden values are four times as many as the others, and moving them is most of the cost. So whatever follows a
matrix product is done before its result is written.
"""
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

ROWS, COLUMNS = tl.constexpr(128), tl.constexpr(128)
OPTIONS = {"num_warps": 8, "num_stages": 3, "maxnreg": 128}  # two programs then fit a multiprocessor
# GELU is x * sigmoid(x * (LINEAR + CUBIC * x**2)) to within 0.0005, which is less than bfloat16 resolves near 1.
LINEAR, CUBIC = tl.constexpr(1.5957691), tl.constexpr(0.0713548)


@triton.jit
def _product(cells, weights, count, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    """This program's tile of `cells @ weights.T`, its columns, and where its values lie."""
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS
    depth: tl.constexpr = 32 if INPUTS % 64 else 64
    row = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column, inner = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :], tl.arange(0, depth)
    left = cells + tl.minimum(row, count - 1) * INPUTS + inner[None, :]
    right = weights + column % OUTPUTS * INPUTS + inner[:, None]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, INPUTS, depth):
        total = tl.dot(tl.load(left + start), tl.load(right + start), total)
    return total, column % OUTPUTS, row * OUTPUTS + column, (row < count) & (column < OUTPUTS)


@triton.jit(do_not_specialize=["count"])
def _expand(cells, weights, biases, hidden, slopes, count, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    """The first layer and GELU. For training, GELU's slopes are kept too."""
    total, column, places, inside = _product(cells, weights, count, INPUTS, OUTPUTS)
    total += tl.load(biases + column)
    gate = tl.sigmoid(total * (LINEAR + CUBIC * total * total))
    active = total * gate
    tl.store(hidden + places, active, inside)
    if slopes is not None:
        tl.store(slopes + places, gate + active * (1 - gate) * (LINEAR + 3 * CUBIC * total * total), inside)


@triton.jit(do_not_specialize=["count"])
def _contract(hidden, weights, biases, scales, shortcut, results, count, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    total, column, places, inside = _product(hidden, weights, count, INPUTS, OUTPUTS)
    total = (total + tl.load(biases + column)) * tl.load(scales + column)
    tl.store(results + places, total + tl.load(shortcut + places, inside), inside)


@triton.jit(do_not_specialize=["count"])
def _expand_gradient(gradients, weights, slopes, results, shares, count, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr):
    """The gradient before GELU, and this tile's share of the bias's."""
    total, _, places, inside = _product(gradients, weights, count, INPUTS, OUTPUTS)
    total *= tl.load(slopes + places, inside, 0.0)
    tl.store(results + places, total, inside)
    tl.store(shares + tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.sum(total, 0))


def _launch(kernel: Any, cells: Tensor, weight: Tensor, *others: Tensor | None) -> None:
    outputs, inputs = weight.shape
    tiles = triton.cdiv(len(cells), ROWS.value) * triton.cdiv(outputs, COLUMNS.value)
    kernel[(tiles,)](cells, weight, *others, len(cells), inputs, outputs, **OPTIONS)


class Mlp(torch.autograd.Function):
    """`shortcut + scale * second(gelu(first(cells)))`, for cells x channels. The channels are a multiple of 32."""

    @staticmethod
    def forward(saved: Any, learning: bool, *inputs: Tensor) -> Tensor:
        cells, shortcut, first, first_bias, second, second_bias, scale = inputs
        hidden, results = cells.new_empty(len(cells), len(first)), torch.empty_like(shortcut)
        slopes, first = torch.empty_like(hidden) if learning else None, first.to(cells.dtype)
        _launch(_expand, cells, first, first_bias, hidden, slopes)
        _launch(_contract, hidden, second.to(cells.dtype), second_bias, scale, shortcut, results)
        saved.save_for_backward(cells, hidden, slopes, first, second, second_bias, scale)
        return results

    @staticmethod
    def backward(saved: Any, of_shortcut: Tensor) -> tuple[Tensor | None, ...]:
        cells, hidden, slopes, first, second, second_bias, scale = saved.saved_tensors
        gradients, inner = of_shortcut.to(cells.dtype).contiguous(), torch.empty_like(hidden)
        scaled = torch.mul(second.T, scale, out=torch.empty_like(first))
        shares = scale.new_empty(triton.cdiv(len(cells), ROWS.value), len(first))
        _launch(_expand_gradient, gradients, scaled, slopes, inner, shares)
        unscaled, total = gradients.T @ hidden, gradients.sum(0, dtype=torch.float32)
        of_first, of_second = (inner.T @ cells, shares.sum(0)), (unscaled * scale[:, None], total * scale)
        of_scale = (unscaled * second).sum(1).addcmul_(total, second_bias)
        return None, inner @ first, of_shortcut, *of_first, *of_second, of_scale
