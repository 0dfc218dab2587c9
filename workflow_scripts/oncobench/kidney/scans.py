"""Opening each scan once before any encoder runs: is it usable, what is its hash, what does it look like."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import xxhash
from tqdm import tqdm

from oncobench.cohorts.shards import in_shard
from oncobench.errors import UnusableScanError
from oncobench.imaging.slide import Slide, slide_file
from oncobench.kidney.jobs import InspectScans
from oncobench.kidney.tile_files import is_feature_file, read_tiles
from oncobench.storage.files import atomic, fingerprint, tree
from oncobench.storage.tables import read_csv, write_csv
from oncobench.workflow.keys import Trace

VECTOR, VOLUME, SLIDE = "vector", "volume", "slide"  # the first includes tile features
COMPANIONS = ("", ".raw", ".zraw", ".img", ".hdr")  # of MIRAX, MetaImage and Analyze files
PREVIEW = 96


@dataclass
class Scan:
    """Where a scan is, and its resolution if the user gave one."""

    scan_id: str
    path: Path
    microns_per_pixel: float


class Found(NamedTuple):
    """What inspection adds to a scan's row."""

    kind: str = ""
    pixel_hash: str = ""
    length: float = np.nan
    reason: str = ""
    note: str = ""
    preview: str = ""
    file_hash: str = ""


def scans_of(table: pd.DataFrame) -> list[Scan]:
    """The rows of a table of scans."""
    rows = table.reindex(columns=["scan_id", "path", "microns_per_pixel"]).itertuples(index=False)
    return [Scan(scan_id, Path(path), microns) for scan_id, path, microns in rows]


def _inspect_raw(scan: Scan, tile_microns: float) -> tuple[Found, np.ndarray]:
    """What is recorded about a scan, and a strip of three small pictures of it."""
    path = scan.path
    if path.suffix == ".svs" or slide_file(path):
        slide = Slide(path, scan.microns_per_pixel)
        if not slide.tissue.any():
            raise UnusableScanError(path, "no tissue found")
        if not len(slide.tile_corners(tile_microns)):
            raise UnusableScanError(path, "no tile is mostly tissue")
        mask = np.repeat(slide.tissue[..., None], 3, 2)
        return Found(SLIDE, _hash(slide.overview)), _strip(
            [slide.overview, 255 * mask, np.where(mask, slide.overview, 0)]
        )
    from oncobench.imaging.volume import open_volume, upright_voxels  # SimpleITK is slow to import

    volume, note = open_volume(path)
    voxels = upright_voxels(volume)
    middles = [np.take(voxels, side // 2, axis)[:: -1 if axis else 1] for axis, side in enumerate(voxels.shape)]
    levels = np.percentile(middles[0].clip(-1024), [1, 99.5]) + [0, 1e-6]
    pictures = [np.repeat(np.interp(middle, levels, [0, 255])[..., None], 3, 2) for middle in middles]
    return Found(VOLUME, _hash(voxels), note=note), _strip(pictures)


def _hash(array: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(array).data)


def _strip(pictures: list[np.ndarray]) -> np.ndarray:
    return np.hstack(
        [cv2.resize(picture.astype(np.uint8), (PREVIEW, PREVIEW), interpolation=cv2.INTER_AREA) for picture in pictures]
    )


def inspect_shard(job: InspectScans, trace: Trace) -> None:
    """Raw scans get a strip of pictures in `previews/`, and are opened again only when their files change."""
    table = read_csv(job.listed)
    table = table[in_shard(table.scan_id, job.shard, job.shards)].sort_values("scan_id", ignore_index=True)
    reasons = table.get("reason", [""] * len(table))
    scans, folder = tqdm(scans_of(table), "scans", disable=None, leave=False), job.inspected.parent / "previews"
    found = [
        Found(reason=reason) if reason else _inspect_once(scan, job.tile_microns, folder, trace)
        for scan, reason in zip(scans, reasons, strict=True)
    ]
    table = table.drop(columns="reason", errors="ignore").join(pd.DataFrame(found, columns=list(Found._fields)))
    # A patient stays in the cohort whatever becomes of their scans.
    write_csv(table.assign(excluded="", shard=job.shard), job.inspected)
    write_csv(table, job.lesions_or_scans)


def _inspect_once(scan: Scan, tile_microns: float, folder: Path, trace: Trace) -> Found:
    content = fingerprint([trace.read(file) for file in scan_files(scan.path)], scan.microns_per_pixel)
    if is_feature_file(scan.path):
        try:
            features = read_tiles(scan.path).features
        except UnusableScanError as error:
            return Found(reason=error.reason, file_hash=content)
        return Found(VECTOR, _hash(features), features.shape[1], file_hash=content)
    preview = folder / f"{fingerprint(scan.scan_id)}.npy"

    def inspect() -> Found:
        try:
            found, strip = _inspect_raw(scan, tile_microns)
        except UnusableScanError as error:
            return Found(reason=error.reason)
        with atomic(preview) as scratch:
            np.save(scratch, strip)
        return found._replace(preview=preview.name)

    return Found(*trace.reuse(preview, content, inspect))._replace(file_hash=content)


def scan_files(path: Path) -> list[Path]:
    """A scan's file or folder, with what lies below it. Some formats keep their pixels beside the named file."""
    beside = [] if is_feature_file(path) else [path.with_suffix(suffix) for suffix in COMPANIONS]
    return [file for start in dict.fromkeys([path, *filter(Path.exists, beside)]) for file in tree(start)]
