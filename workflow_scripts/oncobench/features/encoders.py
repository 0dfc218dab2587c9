"""A vector for each volume, and for each of a slide's tiles."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.features.backbone import TINY, Backbone
from oncobench.features.device import has_fast_bfloat16
from oncobench.features.jobs import HUB
from oncobench.features.medicalnet import load_medicalnet

AIR = -1024  # scanners pad outside their field of view with values far below this
SLICES_PER_BATCH = 8


def require_encoder_weights(name: str, weights: str) -> None:
    """Refuse a file that does not hold this network's weights, whole."""
    if name == "medicalnet":
        load_medicalnet(Path(weights))
    else:
        Backbone(name, weights)


def _backbone(name: str, weights: str, stride: int) -> Backbone:
    if not name.startswith(HUB):
        return Backbone(name, weights, stride)
    from oncobench.features.hub import load_from_hub  # timm is slow to import

    return Backbone(name, net=load_from_hub(weights))


class PictureEncoder:
    """Feature vectors from any timm model, each with its own normalisation and, if it insists on one, its own size."""

    def __init__(self, name: str, weights: str, device: torch.device, stride: int = 0) -> None:
        torch.manual_seed(0)  # `tiny` is a fixed random projection, for synthetic data
        self.backbone, self.device = _backbone(name, weights, stride).eval().to(device), device
        published = getattr(self.backbone.net, "pretrained_cfg", {})
        embedding = getattr(self.backbone.net, "patch_embed", None)
        self.size = published.get("fixed_input_size") and published["input_size"][1:]
        self.size = getattr(embedding, "img_size", None) or self.size
        self.backbone.in_bfloat16 = has_fast_bfloat16(device) and name != TINY
        _fold_batch_norms(self.backbone)

    @torch.no_grad()
    def __call__(self, batches: Iterable[Tensor]) -> np.ndarray:
        vectors = []
        for pictures in batches:
            pictures = pictures.to(self.device)
            if self.size and tuple(pictures.shape[2:]) != tuple(self.size):
                pictures = F.interpolate(pictures, self.size, mode="bicubic", antialias=True).clamp(0, 1)
            features = self.backbone(pictures)
            # A transformer's tokens are pooled by its own head.
            pooled = (
                self.backbone.net.forward_head(features, pre_logits=True)
                if self.backbone.whole and self.backbone.name != TINY
                else features.mean((2, 3))
            )
            vectors.append(pooled[:, 0] if pooled.dim() == 3 else pooled)  # the class token, if it pools nothing
        return torch.cat(vectors).float().cpu().numpy()

    def encode_tiles(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """A vector for each of some batches of 8-bit RGB tiles."""
        return self(torch.from_numpy(tiles).to(self.device).permute(0, 3, 1, 2) / 255 for tiles in batches)


def _fold_batch_norms(network: nn.Module) -> None:
    """A ResNet's fixed batch norms are part of the convolutions before them."""
    for module in list(network.modules()):
        for number in "123":
            convolution, norm = getattr(module, f"conv{number}", None), getattr(module, f"bn{number}", None)
            if (
                isinstance(convolution, nn.Conv2d)
                and type(norm) is nn.BatchNorm2d
                and type(module).__module__.endswith(".resnet")
            ):
                setattr(module, f"conv{number}", nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, f"bn{number}", nn.Identity())


class VolumeEncoder:
    """One vector per volume, from MedicalNet or from any timm model over its slices."""

    def __init__(self, name: str, weights: str, size: Sequence[int], device: torch.device, stride: int = 0) -> None:
        self.size, self.device = list(size), device
        self.network = (
            load_medicalnet(Path(weights)).to(device)
            if name == "medicalnet"
            else PictureEncoder(name, weights, device, stride)
        )

    @torch.no_grad()
    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        volume = F.interpolate(
            torch.from_numpy(voxels).nan_to_num().clamp(min=AIR)[None, None], self.size, mode="trilinear"
        ).to(self.device)
        body = volume[volume > volume.min() + 0.05 * (volume.max() - volume.min())]
        standard = (volume - body.mean()) / body.std().clamp(min=1e-6) if len(body) > 1 else torch.zeros_like(volume)
        if isinstance(self.network, PictureEncoder):
            slices = (standard[0].transpose(0, 1) / 6 + 0.5).clamp(0, 1).split(SLICES_PER_BATCH)
            return np.asarray(self.network(slices).mean(0, np.float64), np.float32)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
            return self.network(standard)[0].float().cpu().numpy()
