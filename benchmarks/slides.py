"""A slide's tiles to one vector, with the truncated ResNet-50."""

import os

import numpy as np
import openslide
import tifffile
import timm
import torch
from torchvision.transforms import v2

from benchmarks.common import timed
from oncobench.features.backbone import IMAGENET
from oncobench.features.weights import fetch_weights
from oncobench.kidney.extraction import ScanEncoder
from oncobench.kidney.scans import Scan
from oncobench.kidney.settings import Extraction

SIDE, TILE, ENCODER = 3072, 256, "resnet50.tv_in1k"


def prepare(folder):
    fetch_weights(ENCODER, folder / "weights.safetensors")
    grain = np.random.default_rng(0).normal(0, 15, (SIDE // 4, SIDE // 4, 1)).repeat(4, 0).repeat(4, 1)
    picture = (grain + [200, 130, 180]).clip(0, 255).astype("u1")
    tifffile.imwrite(
        folder / "slide.tiff",
        picture,
        tile=(TILE, TILE),
        compression="zlib",
        resolution=(20_000, 20_000),
        resolutionunit="CENTIMETER",
    )
    return f"{(SIDE // TILE) ** 2} slide tiles to features"


def baseline(folder):
    whole = timm.create_model(
        ENCODER, pretrained=True, pretrained_cfg_overlay={"file": str(folder / "weights.safetensors")}
    )
    net = torch.nn.Sequential(*list(whole.children())[:7]).eval()
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*IMAGENET)])

    @torch.no_grad()
    def encode():
        slide, corners = openslide.OpenSlide(folder / "slide.tiff"), range(0, SIDE, TILE)
        tiles = [transform(slide.read_region((x, y), 0, (TILE, TILE)).convert("RGB")) for y in corners for x in corners]
        return [torch.cat([net(batch).mean((2, 3)) for batch in torch.stack(tiles).split(32)]).mean(0).numpy()]

    return timed(encode, warm_up=True)


def product(folder):
    extraction = Extraction(tile_pixels=TILE)
    encode = ScanEncoder(extraction, {"slide": str(folder / "weights.safetensors")}, "cpu", os.cpu_count())
    return timed(lambda: [encode(Scan("", folder / "slide.tiff", np.nan), "slide").features.mean(0)], warm_up=True)
