"""NIfTI-1 and NIfTI-2. ITK's reader fills up a truncated file, and takes `scan.nii` when asked for `scan.nii.gz`."""

import gzip
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
import SimpleITK as sitk

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.dicom import opened
from oncobench.imaging.grid import placed, require_sane_volume

PAIR_SUFFIXES = ".hdr", ".img", ".hdr.gz", ".img.gz"
MILLIMETRES = {1: 1000, 3: 0.001}  # to the units with these codes: metres and microns
RAS_TO_LPS = np.array([[-1], [-1], [1]])
SCANNER_COORDINATES = 1


def read_nifti(path: Path) -> sitk.Image | None:
    """The file's first volume, or None if it is not NIfTI."""
    with opened(path) as raw:
        compressed = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        stream: Any = gzip.GzipFile(fileobj=raw) if compressed else raw
        image = nibabel.load(path) if path.name.lower().endswith(PAIR_SUFFIXES) else _single_file(stream)
        if image is None:
            return None
        voxels = _first_volume(path, image)
        # Gzip checks its checksum only at the end.
        while compressed and stream.read(2**24):
            pass
        affine = _affine(image.header)
        return placed(path, voxels.T, affine[:, 3], affine[:, :3])


def _single_file(stream: IO[bytes]) -> Any:
    start = stream.read(348)
    stream.seek(0)
    if start[4:8] == b"n+2\0":
        return nibabel.Nifti2Image.from_stream(stream)  # type: ignore[arg-type]
    return nibabel.Nifti1Image.from_stream(stream) if start[344:] == b"n+1\0" else None  # type: ignore[arg-type]


def _first_volume(path: Path, image: Any) -> np.ndarray:
    shape = image.shape
    if len(shape) < 3 or min(shape[:3]) < 2 or np.prod(shape[4:]) > 1 or image.get_data_dtype().kind not in "iuf":
        raise UnusableScanError(path, "not a grey 3D volume, nor a tiled slide")
    require_sane_volume(path, float(np.prod(shape, dtype=float)))
    try:
        voxels = image.dataobj[(..., *[0] * (len(shape) - 3))]
        image.dataobj[(-1,) * len(shape)]  # the last voxel of the last volume must be there too
    except (OSError, EOFError, ValueError):
        raise InputError(f"{path}: this file is damaged or truncated; it lacks voxels that its header lists.") from None
    return np.nan_to_num(voxels.astype(np.float32), copy=False, posinf=0, neginf=0)


def _affine(header: Any) -> np.ndarray:
    """From voxel indices to DICOM's patient coordinates, in millimetres. As in ITK, the scanner's frame wins."""
    sform, qform = (int(header.get(code, 0)) for code in ("sform_code", "qform_code"))
    if sform == SCANNER_COORDINATES or (sform and not qform):
        affine = RAS_TO_LPS * header.get_sform()[:3]
    elif qform:
        affine = RAS_TO_LPS * header.get_qform()[:3]
    else:
        affine = np.eye(3, 4) * [*header.get_zooms()[:3], 1]
    return affine * MILLIMETRES.get(int(header.get("xyzt_units", 0)) % 8, 1)
