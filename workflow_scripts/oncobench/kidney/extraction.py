"""A vector for every usable scan. Raw scans are encoded once each and cached."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from oncobench.errors import InputError
from oncobench.features.backbone import TINY
from oncobench.features.device import pick_device
from oncobench.features.encoders import PictureEncoder, VolumeEncoder, weights_name
from oncobench.features.weights import fetch_weights
from oncobench.imaging.slide import Slide
from oncobench.imaging.volume import open_volume, upright_voxels
from oncobench.kidney.scans import SLIDE, VECTOR, VOLUME, read_vector, scan_key
from oncobench.reuse import reuse_or_make
from oncobench.storage.files import atomic, file_hash, fingerprint, read_json, write_json
from oncobench.storage.tables import read_csv, write_csv

TILES_PER_BATCH = {"cpu": 8, "cuda": 256}
NO_TILES = "no tile is mostly tissue"


def prepare_encoders(
    inspected: Path, extraction: dict[str, Any], given: dict[str, str], folder: str, encoders: Path
) -> None:
    """Fetch the weights that this cohort's raw scans need, and no others."""
    scans = read_csv(inspected).query("reason == ''")
    for modality, rows in scans.groupby("modality"):
        examples = rows.drop_duplicates(["kind", "length"]).path.tolist()
        if len(examples) > 1:
            raise InputError(
                f"{examples[0]} and {examples[1]} are both '{modality}', but differ in kind or length. "
                "Vectors from different encoders cannot be mixed: give each its own modality name."
            )
    found = {}
    for kind in {VOLUME, SLIDE} & set(scans.kind):
        name = weights_name(extraction[f"{kind}_encoder"])
        if name != TINY:
            path = Path(given.get(name) or Path(folder, f"{name}.safetensors"))
            if name not in given and not path.exists():
                fetch_weights(name, path)
            found[kind] = {"path": str(path), "hash": file_hash(path)}
    write_json(found, encoders)


class ScanEncoder:
    def __init__(
        self, extraction: dict[str, Any], weights: dict[str, str], device: str, threads: int = os.cpu_count() or 1
    ) -> None:
        self.extraction, self.weights, self.device, self.threads = extraction, weights, device, threads

    @cached_property
    def volumes(self) -> VolumeEncoder:
        return VolumeEncoder(
            self.extraction["volume_encoder"],
            self.weights.get(VOLUME, ""),
            self.extraction["volume_size"],
            pick_device(self.device),
        )

    @cached_property
    def slides(self) -> PictureEncoder:
        return PictureEncoder(self.extraction["slide_encoder"], self.weights.get(SLIDE, ""), pick_device(self.device))

    def __call__(self, scan: dict[str, Any]) -> np.ndarray:
        """Empty for a slide without tiles."""
        path = Path(scan["path"])
        if scan["kind"] == VECTOR:
            return read_vector(path)
        if scan["kind"] == VOLUME:
            return self.volumes(upright_voxels(open_volume(path)[0]))
        slide, microns, most = (
            Slide(path, scan.get("microns_per_pixel", np.nan)),
            self.extraction["tile_microns"],
            self.extraction["max_tiles"],
        )
        corners = slide.tile_corners(microns)
        if not len(corners):
            return np.empty(0, np.float32)
        if 0 < most < len(corners):
            corners = corners[np.linspace(0, len(corners) - 1, most).astype(int)]
        return self.slides.encode_tiles(
            slide.tiles(
                corners, microns, self.extraction["tile_pixels"], TILES_PER_BATCH[self.slides.device.type], self.threads
            )
        )


def extract_vectors(
    inspected: Path,
    encoders: Path,
    shard: int,
    extraction: dict[str, Any],
    device: str,
    threads: int,
    code: str,
    scans: Path,
    vectors: Path,
) -> None:
    table = read_csv(inspected).query("shard == @shard and reason == ''").sort_values("scan_id")
    weights = read_json(encoders)
    encode = ScanEncoder(extraction, {kind: file["path"] for kind, file in weights.items()}, device, threads)

    def vector_of(scan: dict[str, Any]) -> np.ndarray:
        if scan["kind"] == VECTOR:
            return encode(scan)
        cached = vectors.parent / "cache" / f"{fingerprint(scan['scan_id'])}.npy"

        def store() -> None:
            with atomic(cached) as scratch:
                np.save(scratch, encode(scan))

        reuse_or_make(cached, scan_key(scan, weights.get(scan["kind"], {}).get("hash"), code), store)
        return np.asarray(np.load(cached))

    found = [
        vector_of(scan) for scan in tqdm(table.to_dict("records"), "features", unit="scan", disable=None, leave=False)
    ]
    with atomic(vectors) as scratch:
        np.save(scratch, np.concatenate([np.empty(0, np.float32), *found]))
    lengths = pd.Series(map(len, found), table.index, int)
    write_csv(table.assign(length=lengths, reason=np.where(lengths == 0, NO_TILES, "")), scans)
