"""timm's ConvNeXt layers, run by the kernels. Their parameters keep their names, so a stored model is the same."""

from copy import deepcopy

import torch
from timm.layers import LayerNorm2d
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

from oncobench.features.kernels.depthwise import Depthwise
from oncobench.features.kernels.mlp import Mlp
from oncobench.features.kernels.norm import Norm


class FusedBlock(ConvNeXtBlock):
    """A block whose shortcut stays in bfloat16 too."""

    def forward(self, x: Tensor) -> Tensor:
        return run_block(self, x) if _suits(x) else super().forward(x)


class FusedNorm(LayerNorm2d):
    """The norms between the stages."""

    def forward(self, x: Tensor) -> Tensor:
        if not _suits(x):
            return super().forward(x)
        return Norm.apply(x.permute(0, 2, 3, 1).contiguous(), self.weight, self.bias, self.eps).permute(0, 3, 1, 2)


def run_block(block: ConvNeXtBlock, images: Tensor) -> Tensor:
    """What the block gives, in the precision of `images`."""
    cells, first, second = images.permute(0, 2, 3, 1).contiguous(), block.mlp.fc1, block.mlp.fc2
    mixed = Depthwise.apply(cells, block.conv_dw.weight, block.conv_dw.bias)
    normal = Norm.apply(mixed, block.norm.weight, block.norm.bias, block.norm.eps)
    inputs = (
        normal.flatten(0, 2),
        cells.flatten(0, 2),
        first.weight,
        first.bias,
        second.weight,
        second.bias,
        block.gamma,
    )
    learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    return Mlp.apply(*inputs, learning).view_as(cells).permute(0, 3, 1, 2)


def fuse(network: nn.Module, device: torch.device) -> bool:
    """Let the kernels run the network's layers, if it has any of the usual blocks. Raises if they cannot be built."""
    blocks = [module for module in network.modules() if type(module) is ConvNeXtBlock and _is_usual(module)]
    if not blocks:
        return False
    width = blocks[0].conv_dw.out_channels
    run_block(
        deepcopy(blocks[0]).to(device).requires_grad_(False),
        torch.zeros(1, width, 1, 1, dtype=torch.bfloat16, device=device),
    )
    for module in network.modules():
        if module in blocks or type(module) is LayerNorm2d:
            module.__class__ = FusedBlock if module in blocks else FusedNorm
    return True


def _is_usual(block: ConvNeXtBlock) -> bool:
    width = block.conv_dw.out_channels
    with torch.device("meta"):
        return width % 32 == 0 and block.gamma is not None and repr(block) == repr(ConvNeXtBlock(width))


def _suits(images: Tensor) -> bool:
    return images.is_cuda and images.dtype == torch.bfloat16
