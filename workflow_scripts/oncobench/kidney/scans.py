"""Opening each scan once before any encoder runs: is it usable, what is its hash, what does it look like."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import xxhash
from tqdm import tqdm

from oncobench.cohorts.shards import in_shard
from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.slide import Slide, slide_file
from oncobench.imaging.volume import open_volume, upright_voxels
from oncobench.reuse import reuse_or_make
from oncobench.storage.files import atomic, fingerprint, tree
from oncobench.storage.tables import read_csv, write_csv
from oncobench.watch import stamp

VECTOR, VOLUME, SLIDE = "vector", "volume", "slide"
FOUND = {"kind": "", "pixel_hash": "", "length": np.nan, "reason": "", "note": "", "preview": ""}
PREVIEW = 96


def read_vector(path: Path) -> np.ndarray:
    try:
        loaded = np.load(path)
        (array,) = loaded.values() if path.suffix == ".npz" else [loaded]
        vector = array.astype(np.float32)
    except Exception as error:
        raise InputError(f"{path}: this is not a NumPy file with one array of numbers ({error}).") from None
    if sum(side > 1 for side in vector.shape) > 1 or not vector.size or not np.isfinite(vector).all():
        raise InputError(f"{path}: expected one vector of finite numbers, found shape {vector.shape}.")
    return vector.ravel()


def inspect_scan(path: Path, microns_per_pixel: float) -> tuple[dict[str, Any], np.ndarray]:
    """What is recorded about a scan, and a strip of three small pictures of a raw one."""
    if path.suffix in (".npy", ".npz"):
        vector = read_vector(path)
        return {"kind": VECTOR, "pixel_hash": _hash(vector), "length": len(vector)}, np.empty(0)
    if path.suffix == ".svs" or slide_file(path):
        slide = Slide(path, microns_per_pixel)
        if not slide.tissue.any():
            raise UnusableScanError(path, "no tissue found")
        mask = np.repeat(slide.tissue[..., None], 3, 2)
        return {"kind": SLIDE, "pixel_hash": _hash(slide.overview)}, _strip(
            [slide.overview, 255 * mask, np.where(mask, slide.overview, 0)]
        )
    volume, note = open_volume(path)
    voxels = upright_voxels(volume)
    middles = [np.take(voxels, side // 2, axis)[:: -1 if axis else 1] for axis, side in enumerate(voxels.shape)]
    levels = np.percentile(middles[0].clip(-1024), [1, 99.5]) + [0, 1e-6]
    pictures = [np.repeat(np.interp(middle, levels, [0, 255])[..., None], 3, 2) for middle in middles]
    return {"kind": VOLUME, "pixel_hash": _hash(voxels), "note": note}, _strip(pictures)


def _hash(array: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(array).data)


def _strip(pictures: list[np.ndarray]) -> np.ndarray:
    return np.hstack(
        [cv2.resize(picture.astype(np.uint8), (PREVIEW, PREVIEW), interpolation=cv2.INTER_AREA) for picture in pictures]
    )


def scan_key(scan: dict[str, Any], *more: object) -> str:
    """Changes whenever one of the scan's files does."""
    return fingerprint(
        [(str(file), stamp(file)) for file in tree(Path(scan["path"]))], scan.get("microns_per_pixel"), *more
    )


def inspect_shard(parts: Path, shard: int, shards: int, code: str, inspected: Path, placed: Path) -> None:
    scans = read_csv(parts)
    scans = scans[in_shard(scans.scan_id, shard, shards)].sort_values("scan_id").to_dict("records")
    folder = inspected.parent / "previews"
    rows = [
        FOUND | scan | ({} if scan.get("reason") else _inspect_once(scan, folder, code))
        for scan in tqdm(scans, "scans", disable=None, leave=False)
    ]
    table = pd.DataFrame(rows) if rows else read_csv(parts)[:0].assign(**FOUND)
    # A patient stays in the cohort whatever becomes of their scans.
    write_csv(table.assign(excluded="", shard=shard), inspected)
    write_csv(table, placed)


def _inspect_once(scan: dict[str, Any], folder: Path, code: str) -> dict[str, Any]:
    path, microns = Path(scan["path"]), scan.get("microns_per_pixel", np.nan)
    if path.suffix in (".npy", ".npz"):
        return inspect_scan(path, microns)[0]
    preview = folder / f"{fingerprint(scan['scan_id'])}.npy"

    def inspect() -> dict[str, Any]:
        try:
            found, strip = inspect_scan(path, microns)
        except UnusableScanError as error:
            return {"reason": error.reason}
        with atomic(preview) as scratch:
            np.save(scratch, strip)
        return found | {"preview": preview.name}

    return dict(reuse_or_make(preview, scan_key(scan, code), inspect))
