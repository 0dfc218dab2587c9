"""A block's two linear layers. The hidden values are four times as many as the others, and moving them is most of
the cost, so whatever follows a matrix product is done before its result is written."""
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

TUNING = {"ROWS": 128, "COLUMNS": 128, "DEPTH": 64, "num_warps": 8, "num_stages": 3}
TUNINGS = {name: dict(TUNING) for name in ("_expand", "_contract", "_expand_gradient")}
# GELU is x * sigmoid(x * (LINEAR + CUBIC * x**2)) to within 0.0005, which is less than bfloat16 resolves near 1.
LINEAR, CUBIC = tl.constexpr(1.5957691), tl.constexpr(0.0713548)


@triton.jit
def _product(
    cells, weights, count, inputs, OUTPUTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    """This program's tile of `cells @ weights.T`, its columns, and where its values lie."""
    across: tl.constexpr = (OUTPUTS + COLUMNS - 1) // COLUMNS
    row = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column, inner = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :], tl.arange(0, DEPTH)
    left = cells + tl.minimum(row, count - 1) * inputs + inner[None, :]
    right = weights + column % OUTPUTS * inputs + inner[:, None]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, inputs, DEPTH):
        total = tl.dot(tl.load(left + start), tl.load(right + start), total)
    return total, column % OUTPUTS, row * OUTPUTS + column, (row < count) & (column < OUTPUTS)


@triton.jit
def _gate(values, FAST: tl.constexpr):
    if FAST:
        return 0.5 + 0.5 * tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;",
            "=f,f",
            [values * (LINEAR / 2 + CUBIC / 2 * values * values)],
            tl.float32,
            True,
            1,
        )
    return tl.sigmoid(values * (LINEAR + CUBIC * values * values))


@triton.jit(do_not_specialize=["count"])
def _expand(
    cells,
    weights,
    biases,
    hidden,
    slopes,
    count,
    inputs,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    FAST: tl.constexpr = False,
):
    total, column, places, inside = _product(cells, weights, count, inputs, OUTPUTS, ROWS, COLUMNS, DEPTH)
    total += tl.load(biases + column)
    gate = _gate(total, FAST)
    active = total * gate
    tl.store(hidden + places, active, inside)
    if slopes is not None:
        tl.store(slopes + places, gate + active * (1 - gate) * (LINEAR + 3 * CUBIC * total * total), inside)


@triton.jit(do_not_specialize=["count"])
def _contract(
    hidden,
    weights,
    biases,
    scales,
    shortcut,
    results,
    count,
    inputs,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    total, column, places, inside = _product(hidden, weights, count, inputs, OUTPUTS, ROWS, COLUMNS, DEPTH)
    total = (total + tl.load(biases + column)) * tl.load(scales + column)
    tl.store(results + places, total + tl.load(shortcut + places, inside), inside)


@triton.jit(do_not_specialize=["count"])
def _expand_gradient(
    gradients,
    weights,
    slopes,
    results,
    shares,
    count,
    inputs,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """The gradient before GELU, and this tile's share of the bias's."""
    total, _, places, inside = _product(gradients, weights, count, inputs, OUTPUTS, ROWS, COLUMNS, DEPTH)
    total *= tl.load(slopes + places, inside, 0.0)
    tl.store(results + places, total, inside)
    tl.store(shares + tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.sum(total, 0))


def _tiles(kernel: Any, cells: Tensor, weight: Tensor) -> tuple[int, int]:
    tuning = TUNINGS[kernel.__name__]
    return triton.cdiv(len(cells), tuning["ROWS"]), triton.cdiv(len(weight), tuning["COLUMNS"])


def _launch(kernel: Any, cells: Tensor, weight: Tensor, *others: Tensor | None) -> None:
    (down, across), (outputs, inputs), tuning = _tiles(kernel, cells, weight), weight.shape, TUNINGS[kernel.__name__]
    tuning = tuning | {"DEPTH": min(tuning["DEPTH"], inputs & -inputs)}
    inputs = tl.constexpr(inputs) if tuning.pop("const", 0) else inputs
    kernel[(down * across,)](cells, weight, *others, len(cells), inputs, outputs, **tuning)


class Mlp(torch.autograd.Function):
    """`shortcut + scale * second(gelu(first(cells)))`, for cells x channels."""

    @staticmethod
    def forward(
        saved: Any,
        cells: Tensor,
        shortcut: Tensor,
        first: Tensor,
        first_bias: Tensor,
        second: Tensor,
        second_bias: Tensor,
        scale: Tensor,
        learning: bool,
    ) -> Tensor:
        hidden, results = cells.new_empty(len(cells), len(first)), torch.empty_like(cells)
        slopes, first = torch.empty_like(hidden) if learning else None, first.to(cells.dtype)
        _launch(_expand, cells, first, first_bias, hidden, slopes)
        _launch(_contract, hidden, second.to(cells.dtype), second_bias, scale, shortcut, results)
        saved.save_for_backward(cells, hidden, slopes, first, second, second_bias, scale)
        return results

    @staticmethod
    def backward(saved: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        (cells, hidden, slopes, first, second, second_bias, scale), gradients = (
            saved.saved_tensors,
            gradients.contiguous(),
        )
        inner, scaled = torch.empty_like(hidden), torch.mul(second.T, scale, out=torch.empty_like(first))
        down, across = _tiles(_expand_gradient, gradients, scaled)
        shares = scale.new_empty(down, across * TUNINGS["_expand_gradient"]["COLUMNS"])
        _launch(_expand_gradient, gradients, scaled, slopes, inner, shares)
        unscaled, total = gradients.T @ hidden, gradients.sum(0, dtype=torch.float32)
        of_scale = (unscaled * second).sum(1).addcmul_(total, second_bias)
        return (
            inner @ first,
            gradients,
            inner.T @ cells,
            shares.sum(0)[: len(first)],
            unscaled * scale[:, None],
            total * scale,
            of_scale,
            None,
        )
