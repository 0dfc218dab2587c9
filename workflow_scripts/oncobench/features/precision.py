"""The layers that bfloat16 would spoil."""

from functools import cache
from typing import cast

import torch
from torch import nn


class Exact(nn.Module):
    """Makes a layer compute in float32, whatever the layers around it do."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.is_meta:  # which has no autocast
            return super().forward(images)
        with torch.autocast(images.device.type, enabled=False):
            return super().forward(images.float())


def keep_first_layers_exact(net: nn.Module) -> None:
    """The first convolution, and the depthwise ones of its width, take small differences between neighbours.

    In bfloat16 those would be mostly rounding, and a mammogram's features would be off by 10 to 25%.
    """
    convolutions = [module for module in net.modules() if isinstance(module, nn.Conv2d | nn.Conv3d)]
    for layer in convolutions:
        if layer is convolutions[0] or layer.groups == convolutions[0].out_channels:
            layer.__class__ = _exact(cast(type, type(layer)))


@cache
def _exact(kind: type) -> type:
    return kind if issubclass(kind, Exact) else type(kind.__name__, (Exact, kind), {})
