"""A vector for every usable scan, and the tiles of those that have any. Each scan is encoded or converted once."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from oncobench.errors import InputError
from oncobench.imaging.slide import Slide
from oncobench.kidney.bags import store_tiles
from oncobench.kidney.encoder_files import read_encoders
from oncobench.kidney.jobs import ExtractVectors
from oncobench.kidney.scans import SLIDE, VECTOR, VOLUME, Scan, scans_of
from oncobench.kidney.settings import Extraction
from oncobench.kidney.tile_files import Tiles, read_tiles
from oncobench.storage.files import atomic, fingerprint
from oncobench.storage.tables import read_csv, write_csv
from oncobench.workflow.keys import Trace

if TYPE_CHECKING:
    from oncobench.features.encoders import PictureEncoder, VolumeEncoder

TILES_PER_BATCH = {"cpu": 8, "cuda": 256}
MEAN = "mean.npy"
SMALL_FILE = 100_000  # bytes; a plain vector is quicker to read again than to keep


class ScanEncoder:
    """Encodes raw scans. Each network, and torch itself, is loaded when the first scan needs it."""

    def __init__(self, extraction: Extraction, weights: dict[str, str], device: str, threads: int) -> None:
        self.extraction, self.weights, self.device, self.threads = extraction, weights, device, threads

    @cached_property
    def _volumes(self) -> "VolumeEncoder":
        from oncobench.features.device import pick_device
        from oncobench.features.encoders import VolumeEncoder

        name, stride = self.extraction.encoders()[VOLUME]
        weights, size = self.weights.get(VOLUME, ""), self.extraction.volume_size
        return VolumeEncoder(name, weights, size, pick_device(self.device), stride)

    @cached_property
    def _slides(self) -> "PictureEncoder":
        from oncobench.features.device import pick_device
        from oncobench.features.encoders import PictureEncoder

        name, stride = self.extraction.encoders()[SLIDE]
        return PictureEncoder(name, self.weights.get(SLIDE, ""), pick_device(self.device), stride)

    def __call__(self, scan: Scan, kind: str) -> Tiles:
        """For a scan that inspection found usable. A volume is one tile."""
        if kind == VECTOR:
            return read_tiles(scan.path)
        if kind == VOLUME:
            from oncobench.imaging.volume import open_volume, upright_voxels  # SimpleITK is slow to import

            return Tiles(self._volumes(upright_voxels(open_volume(scan.path)[0]))[None], np.full((1, 2), np.nan))
        slide, microns, most = (
            Slide(scan.path, scan.microns_per_pixel),
            self.extraction.tile_microns,
            self.extraction.max_tiles,
        )
        corners = slide.tile_corners(microns)
        if 0 < most < len(corners):
            corners = corners[np.linspace(0, len(corners) - 1, most).astype(int)]
        batch = TILES_PER_BATCH[self._slides.device.type]
        tiles = slide.tiles(corners, microns, self.extraction.tile_pixels, batch, self.threads)
        return Tiles(self._slides.encode_tiles(tiles), corners)


def extract_vectors(job: ExtractVectors, trace: Trace) -> None:
    """A scan is known by the hash of its files, which inspection recorded."""
    usable = read_csv(job.inspected).query("shard == @job.shard and reason == ''").sort_values("scan_id")
    files = read_encoders(job.encoders)
    weights = {kind: str(file.path) for kind, file in files.items()}
    encode = ScanEncoder(job.extraction, weights, job.at.device, trace.threads)

    def store(scan: Scan, kind: str, folder: Path) -> bool:
        """Returns whether the scan has tiles."""
        tiles = encode(scan, kind)
        if not np.isfinite(tiles.features).all():
            raise InputError(f"{scan.path}: the encoder gave values that are not finite. Check its weights.")
        with atomic(folder / MEAN) as scratch:
            np.save(scratch, tiles.features.mean(0, np.float64).astype(np.float32))
        if has_tiles := kind == SLIDE or len(tiles.features) > 1:
            store_tiles(tiles, folder)
        return has_tiles

    def extract(scan: Scan, kind: str, content: str) -> tuple[np.ndarray, str]:
        if (
            kind == VECTOR
            and scan.path.stat().st_size < SMALL_FILE
            and len((given := read_tiles(scan.path)).features) == 1
        ):
            return given.features[0], ""
        name = f"tiles/{fingerprint(scan.scan_id)}"
        folder = job.vectors.parent / name
        has_tiles = trace.reuse(
            folder, (content, kind in files and files[kind].content), partial(store, scan, kind, folder)
        )
        return np.load(folder / MEAN), name * has_tiles

    scans = tqdm(scans_of(usable), "features", unit="scan", disable=None, leave=False)
    found = list(map(extract, scans, usable.kind, usable.file_hash))
    with atomic(job.vectors) as scratch:
        np.save(scratch, np.concatenate([np.empty(0, np.float32), *(vector for vector, _ in found)]))
    write_csv(usable.assign(length=[len(vector) for vector, _ in found], tiles=[name for _, name in found]), job.scans)
