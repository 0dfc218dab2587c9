"""A slide's tiles to one vector, with the truncated ResNet-50."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import openslide
import tifffile
import timm
import torch
from torchvision.transforms import v2

from benchmarks import engines
from benchmarks.common import timed
from oncobench.features.backbone import IMAGENET
from oncobench.features.weights import fetch_weights
from oncobench.kidney.extraction import ScanEncoder
from oncobench.kidney.scans import Scan
from oncobench.kidney.settings import Extraction

SIDE, TILE, BATCH, ENCODER = 3072, 256, 8, "resnet50.tv_in1k"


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


def plain(engine, folder):
    """The tiles are read ahead, by threads."""
    whole = timm.create_model(
        ENCODER, pretrained=True, pretrained_cfg_overlay={"file": str(folder / "weights.safetensors")}
    )
    net = torch.nn.Sequential(*list(whole.children())[:7], whole.global_pool).eval()
    run, slide = engine(net, torch.zeros(BATCH, 3, TILE, TILE)), openslide.OpenSlide(folder / "slide.tiff")
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*IMAGENET)])

    def read(corners):
        return torch.stack([transform(slide.read_region(xy, 0, (TILE, TILE)).convert("RGB")) for xy in corners])

    def encode():
        corners = list(itertools.product(range(0, SIDE, TILE), repeat=2))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            batches = pool.map(read, [corners[start : start + BATCH] for start in range(0, len(corners), BATCH)])
            return [np.concatenate([run(batch) for batch in batches]).mean(0)]

    return timed(encode, warm_up=True)


baseline, compiled, onnxruntime, openvino = (partial(plain, engine) for engine in engines.ALL)


def product(folder):
    extraction = Extraction(tile_pixels=TILE)
    encode = ScanEncoder(extraction, {"slide": str(folder / "weights.safetensors")}, "cpu", os.cpu_count())
    return timed(lambda: [encode(Scan("", folder / "slide.tiff", np.nan), "slide").features.mean(0)], warm_up=True)
