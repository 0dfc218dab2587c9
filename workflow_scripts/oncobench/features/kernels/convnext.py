"""timm's ConvNeXt layers, run by the kernels. Their parameters keep their names, so a stored model is the same."""

from functools import cache
from typing import Any

import torch
from timm.layers import LayerNorm2d
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

from oncobench.features.kernels.depthwise import Depthwise
from oncobench.features.kernels.mlp import Mlp
from oncobench.features.kernels.norm import Norm
from oncobench.features.precision import Exact

TOLERANCE = 0.03


class FusedBlock(ConvNeXtBlock):
    """Its shortcut has the precision of its input, which is float32 only in the first stage."""

    def forward(self, x: Tensor) -> Tensor:
        return run_block(self, x, torch.bfloat16) if _suits(x) else super().forward(x)


class FusedNorm(LayerNorm2d):
    """The norms between the stages."""

    def forward(self, x: Tensor) -> Tensor:
        if not _suits(x):
            return super().forward(x)
        cells = x.permute(0, 2, 3, 1).contiguous()
        return Norm.apply(cells, self.weight, self.bias, self.eps, x.dtype).permute(0, 3, 1, 2)


def run_block(block: ConvNeXtBlock, images: Tensor, precision: torch.dtype) -> Tensor:
    """What the block gives. `precision` is that of its linear layers."""
    cells, first, second = images.permute(0, 2, 3, 1).contiguous(), block.mlp.fc1, block.mlp.fc2
    mixed = Depthwise.apply(cells, block.conv_dw.weight, block.conv_dw.bias)
    normal = Norm.apply(mixed, block.norm.weight, block.norm.bias, block.norm.eps, precision)
    inputs: tuple[Any, ...] = (
        normal.flatten(0, 2),
        cells.flatten(0, 2),
        first.weight,
        first.bias,
        second.weight,
        second.bias,
        block.gamma,
    )
    learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    return Mlp.apply(learning, *inputs).view_as(cells).permute(0, 3, 1, 2)


def fuse(network: nn.Module, device: torch.device) -> bool:
    """Let the kernels run the network's layers, if it has any of the usual blocks.

    Triton builds them anew for each kind of card, so this raises unless they give timm's results on this one.
    """
    blocks = [module for module in network.modules() if type(module) is ConvNeXtBlock and _is_usual(module)]
    for width, exact in {(block.conv_dw.out_channels, isinstance(block.conv_dw, Exact)) for block in blocks}:
        error = largest_error(width, device, torch.float32 if exact else torch.bfloat16, torch.bfloat16)
        if not error < TOLERANCE:
            raise ArithmeticError(f"the kernels for {width} channels are off by {error:.0%} on this card")
    for module in network.modules() if blocks else ():
        if module in blocks or type(module) is LayerNorm2d:
            module.__class__ = FusedBlock if module in blocks else FusedNorm
    return bool(blocks)


@cache
@torch.enable_grad()
def largest_error(width: int, device: torch.device, shortcut: torch.dtype, precision: torch.dtype) -> float:
    """Relative to timm's float32, among a random block's result and gradients. No side is a multiple of a tile's."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        block = ConvNeXtBlock(width, ls_init_value=1)
        for parameter in block.parameters():
            parameter.data *= 1 + 3 * torch.rand_like(parameter)
        images, direction = torch.randn(2, 2, width, 9, 7).to(device)
    inputs = [images.requires_grad_(), *block.to(device).parameters()]
    expected, found = (
        [result, *torch.autograd.grad(result, inputs, direction)]
        for result in (block(images), run_block(block, images.to(shortcut), precision).float())
    )
    errors = [(ours - exact).norm() / exact.norm() for exact, ours in zip(expected, found, strict=True)]
    return torch.stack(errors).max().item()


def _is_usual(block: ConvNeXtBlock) -> bool:
    width = block.conv_dw.out_channels
    with torch.device("meta"):
        return width % 32 == 0 and block.gamma is not None and repr(block) == repr(ConvNeXtBlock(width))


def _suits(images: Tensor) -> bool:
    return images.is_cuda and torch.is_autocast_enabled("cuda")
