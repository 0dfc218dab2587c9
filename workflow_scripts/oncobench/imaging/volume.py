"""A CT or MR volume in real units, from a DICOM folder, an enhanced multi-frame file or NIfTI."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.dicom import first, opened, read_dataset, read_header, values
from oncobench.imaging.series import FEWEST_SLICES, Slice, slices_of, stacks_of
from oncobench.storage.files import tree

MAX_VOXELS = 2_000_000_000
SPACING_TOLERANCE = 0.05
LARGEST_GAP = 4.5  # in slice spacings


def read_volume(path: str | Path) -> sitk.Image:
    """Of several volumes in a folder, the one with the most slices."""
    return open_volume(Path(path))[0]


def open_volume(path: Path) -> tuple[sitk.Image, str]:
    """The volume, and a note on what was left out of it."""
    if not path.exists():
        raise InputError(f"{path}: this file or folder does not exist.")
    headers = {file: header for file in tree(path) if file.is_file() and (header := read_header(file)) is not None}
    if not headers:
        return _read_other_format(path), ""
    set_aside: Counter[str] = Counter()
    stacks = stacks_of([item for file, header in headers.items() for item in slices_of(file, header, set_aside)])
    if not stacks or len(stacks[0]) < FEWEST_SLICES:
        raise UnusableScanError(path, " and ".join(sorted(set_aside)) or "a single slice")
    if len({str(stack[0].header.get("PatientID")) for stack in stacks}) > 1:
        raise InputError(f"{path}: this folder holds the scans of more than one patient.")
    notes = [f"left out: {reason}" for reason in sorted(set_aside)] + ["left out: other volumes in the folder"] * (
        len(stacks) > 1
    )
    volume, interpolated = _assemble(path, stacks[0])
    return volume, "; ".join(notes + ["unevenly spaced slices were interpolated"] * interpolated)


def _require_sane_size(path: Path, voxels: float) -> None:
    if voxels > MAX_VOXELS:
        raise InputError(f"{path}: the header claims {voxels:,.0f} voxels; the limit is {MAX_VOXELS:,}.")


def _read_other_format(path: Path) -> sitk.Image:
    if path.is_dir():
        raise InputError(f"{path}: this folder holds no DICOM files.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        _require_sane_size(path, float(np.prod(reader.GetSize(), dtype=float)))
        volume = reader.Execute()
    except RuntimeError:
        raise InputError(
            f"{path}: this is damaged, or is not a DICOM series, NIfTI volume, slide or feature vector."
        ) from None
    if volume.GetDimension() == 4:
        volume = volume[:, :, :, 0]
    if volume.GetDimension() != 3 or volume.GetNumberOfComponentsPerPixel() > 1:
        raise UnusableScanError(path, "not a grey 3D volume, nor a tiled slide")
    return sitk.Cast(volume, sitk.sitkFloat32)


def _assemble(path: Path, stack: list[Slice]) -> tuple[sitk.Image, bool]:
    header, depths = stack[0].header, np.array([item.depth for item in stack])
    _require_sane_size(path, len(stack) * header.Rows * header.Columns)
    voxels = np.empty((len(stack), header.Rows, header.Columns), np.float32)
    for file, members in groupby(enumerate(stack), lambda pair: pair[1].file):
        with opened(file) as stream:
            frames = read_dataset(stream, pixels=True).pixel_array.reshape(-1, header.Rows, header.Columns)
        for row, item in members:
            voxels[row] = frames[item.frame] * float(first(item.header, "RescaleSlope", 1)) + float(
                first(item.header, "RescaleIntercept", 0)
            )
    gaps = np.diff(depths)
    usual = float(np.median(gaps))
    if gaps.max() > LARGEST_GAP * usual:
        raise UnusableScanError(path, "a run of slices is missing")
    uneven = bool(np.abs(gaps - usual).max() > SPACING_TOLERANCE * usual)
    if uneven:
        wanted = np.interp(
            np.linspace(depths[0], depths[-1], round(np.ptp(depths) / usual) + 1), depths, np.arange(len(depths))
        )
        below = np.minimum(wanted.astype(int), len(depths) - 2)
        share = (wanted - below).astype(np.float32)[:, None, None]
        voxels = voxels[below] * (1 - share) + voxels[below + 1] * share
    # From first to last position, which differs from the normal under a tilted gantry.
    step = (stack[-1].position - stack[0].position) / (len(voxels) - 1)
    between_rows, between_columns = map(float, values(header, "PixelSpacing") or [1, 1])
    volume = sitk.GetImageFromArray(voxels)
    volume.SetOrigin(stack[0].position.tolist())
    volume.SetSpacing([between_columns, between_rows, float(np.linalg.norm(step))])
    volume.SetDirection(
        np.column_stack([stack[0].orientation[:3], stack[0].orientation[3:], step / np.linalg.norm(step)])
        .ravel()
        .tolist()
    )
    return volume, uneven


def upright_voxels(volume: sitk.Image) -> np.ndarray:
    """Axial slices from feet to head, however they were acquired."""
    return sitk.GetArrayFromImage(sitk.DICOMOrient(volume, "LPS"))
