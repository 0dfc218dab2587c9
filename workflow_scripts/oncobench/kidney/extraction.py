"""A vector for every usable scan. Raw scans are encoded once each and cached."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from oncobench.imaging.slide import Slide
from oncobench.imaging.volume import open_volume, upright_voxels
from oncobench.kidney.encoder_files import read_encoders
from oncobench.kidney.jobs import ExtractVectors
from oncobench.kidney.scans import SLIDE, VECTOR, VOLUME, Scan, read_vector, scans_of
from oncobench.kidney.settings import Extraction
from oncobench.storage.files import atomic, fingerprint
from oncobench.storage.tables import read_csv, write_csv
from oncobench.workflow.keys import Trace

if TYPE_CHECKING:
    from oncobench.features.encoders import PictureEncoder, VolumeEncoder

TILES_PER_BATCH = {"cpu": 8, "cuda": 256}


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

    def __call__(self, scan: Scan, kind: str) -> np.ndarray:
        """One vector, for a scan that inspection found usable."""
        if kind == VOLUME:
            return self._volumes(upright_voxels(open_volume(scan.path)[0]))
        slide, microns, most = (
            Slide(scan.path, scan.microns_per_pixel),
            self.extraction.tile_microns,
            self.extraction.max_tiles,
        )
        corners = slide.tile_corners(microns)
        if 0 < most < len(corners):
            corners = corners[np.linspace(0, len(corners) - 1, most).astype(int)]
        batch = TILES_PER_BATCH[self._slides.device.type]
        return self._slides.encode_tiles(
            slide.tiles(corners, microns, self.extraction.tile_pixels, batch, self.threads)
        )


def extract_vectors(job: ExtractVectors, trace: Trace) -> None:
    """A scan is known by the hash of its files, which inspection recorded."""
    usable = read_csv(job.inspected).query("shard == @job.shard and reason == ''").sort_values("scan_id")
    files = read_encoders(job.encoders)
    weights = {kind: str(file.path) for kind, file in files.items()}
    encode = ScanEncoder(job.extraction, weights, job.at.device, trace.threads)

    def store(scan: Scan, kind: str, cached: Path) -> bool:
        with atomic(cached) as scratch:
            np.save(scratch, encode(scan, kind))
        return True

    def vector_of(scan: Scan, kind: str, content: str) -> np.ndarray:
        if kind == VECTOR:
            return read_vector(scan.path)
        cached = job.vectors.parent / "cache" / f"{fingerprint(scan.scan_id)}.npy"
        trace.reuse(cached, (content, kind in files and files[kind].content), partial(store, scan, kind, cached))
        return np.asarray(np.load(cached))

    scans = tqdm(scans_of(usable), "features", unit="scan", disable=None, leave=False)
    found = list(map(vector_of, scans, usable.kind, usable.file_hash))
    with atomic(job.vectors) as scratch:
        np.save(scratch, np.concatenate([np.empty(0, np.float32), *found]))
    write_csv(usable.assign(length=list(map(len, found))), job.scans)
