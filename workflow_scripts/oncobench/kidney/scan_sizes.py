"""The largest volume of each shard, from headers alone, so that its jobs can ask for the memory that they need."""

import math
from contextlib import suppress
from pathlib import Path

import nibabel
import SimpleITK as sitk

from oncobench.cohorts.shards import in_shard
from oncobench.imaging.dicom import first, read_header
from oncobench.imaging.grid import MAX_VOXELS
from oncobench.kidney.jobs import MeasureScans
from oncobench.kidney.tile_files import is_feature_file
from oncobench.storage.files import tree, write_json
from oncobench.storage.tables import read_csv
from oncobench.workflow.keys import Trace

SLIDE_SUFFIXES = (".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif")


def measure_scans(job: MeasureScans, trace: Trace) -> None:
    """A scan beyond the limit is refused unread, and needs nothing."""
    scans = read_csv(job.listed).reindex(columns=["scan_id", "path"]).dropna().query("path != ''")
    trace.listed(map(Path, scans.path))
    sizes = [size * (size <= MAX_VOXELS) for size in map(_voxels, map(Path, scans.path))]
    shards = (scans.assign(size=sizes)[in_shard(scans.scan_id, shard, job.shards)] for shard in range(job.shards))
    write_json([int(max(shard["size"], default=0)) for shard in shards], job.largest)


def _voxels(path: Path) -> int:
    """Inspection says what is wrong with a scan that cannot be measured. Slides are read tile by tile."""
    with suppress(Exception):
        if is_feature_file(path):
            return path.stat().st_size // 2
        files = [file for file in tree(path) if file.is_file()]
        header = read_header(max(files, key=lambda file: file.stat().st_size))
        if header is not None and header.get("Modality") != "SM":
            frames = int(first(header, "NumberOfFrames", 1))
            return min(MAX_VOXELS, int(header.Rows * header.Columns) * max(frames, len(files)))
        if path.name.lower().endswith((".nii", ".nii.gz")):
            return math.prod(nibabel.load(path).shape[:3])  # type: ignore[attr-defined]
        if header is None and path.suffix.lower() not in SLIDE_SUFFIXES:
            reader = sitk.ImageFileReader()
            reader.SetFileName(str(path))
            reader.ReadImageInformation()
            return math.prod(reader.GetSize())
    return 0
