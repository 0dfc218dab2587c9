"""A CT or MR volume in real units, from a DICOM folder, an enhanced multi-frame file or NIfTI."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.anatomy import choose_stack
from oncobench.imaging.decoding import decode, without_unused_bits
from oncobench.imaging.dicom import first, opened, read_dataset, read_header, values
from oncobench.imaging.grayscale import is_padding, modality_values
from oncobench.imaging.grid import placed, require_sane_volume, unsheared
from oncobench.imaging.nifti import read_nifti
from oncobench.imaging.series import FEWEST_SLICES, Slice, slices_of, stacks_of
from oncobench.storage.files import tree

SPACING_TOLERANCE = 0.05
LARGEST_GAP = 4.5  # in slice spacings
AIR = -1024, -1000  # in Hounsfield units; scanners use either


def read_volume(path: str | Path) -> sitk.Image:
    """Of several volumes in a folder, the anatomical one with the most slices."""
    return open_volume(Path(path))[0]


def open_volume(path: Path) -> tuple[sitk.Image, str]:
    """The volume, and a note on what was left out of it or done to it."""
    if not path.exists():
        raise InputError(f"{path}: this file or folder does not exist.")
    headers = {file: header for file in tree(path) if file.is_file() and (header := read_header(file)) is not None}
    volume, notes = _read_dicom(path, headers) if headers else (_read_other_format(path), [])
    square = unsheared(path, volume)
    return square, "; ".join(notes + ["tilted slices were resampled onto a square grid"] * (square is not volume))


def _read_dicom(path: Path, headers: dict[Path, Dataset]) -> tuple[sitk.Image, list[str]]:
    set_aside: Counter[str] = Counter()
    stacks = stacks_of([item for file, header in headers.items() for item in slices_of(file, header, set_aside)])
    volumes = [stack for stack in stacks if len(stack) >= FEWEST_SLICES]
    if not volumes:
        single = [f"{len(stacks)} separate series of a single slice" if len(stacks) > 1 else "a single slice"]
        raise UnusableScanError(path, " and ".join(sorted(set_aside) + single * bool(stacks)) or "no image")
    if len({str(stack[0].header.get("PatientID")) for stack in stacks}) > 1:
        raise InputError(f"{path}: this folder holds the scans of more than one patient.")
    stack, others = choose_stack(path, volumes)
    if len(stacks) > len(volumes):
        others.add("single slices")
    volume, interpolated = _assemble(path, stack)
    notes = [f"left out: {reason}" for reason in sorted({*set_aside, *others})]
    return volume, notes + ["unevenly spaced slices were interpolated"] * interpolated


def _read_other_format(path: Path) -> sitk.Image:
    if path.is_dir():
        raise InputError(f"{path}: this folder holds no DICOM files.")
    if (volume := read_nifti(path)) is not None:
        return volume
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    unknown = InputError(f"{path}: this is damaged, or is not a DICOM series, NIfTI volume, slide or feature vector.")
    # ITK would answer for a damaged NIfTI with its neighbour of the same stem.
    if path.name.lower().endswith((".nii", ".nii.gz")):
        raise unknown
    try:
        reader.ReadImageInformation()
        require_sane_volume(path, float(np.prod(reader.GetSize(), dtype=float)))
        volume = reader.Execute()
    except RuntimeError:
        raise unknown from None
    if volume.GetDimension() == 4:
        volume = volume[:, :, :, 0]
    if volume.GetDimension() != 3 or volume.GetNumberOfComponentsPerPixel() > 1:
        raise UnusableScanError(path, "not a grey 3D volume, nor a tiled slide")
    return sitk.Cast(volume, sitk.sitkFloat32)


def _assemble(path: Path, stack: list[Slice]) -> tuple[sitk.Image, bool]:
    header, depths = stack[0].header, np.array([item.depth for item in stack])
    require_sane_volume(path, len(stack) * header.Rows * header.Columns)
    voxels = np.empty((len(stack), header.Rows, header.Columns), np.float32)
    for file, members in groupby(enumerate(stack), lambda pair: pair[1].file):
        with opened(file) as stream:
            frames = decode(read_dataset(stream, pixels=True)).reshape(-1, header.Rows, header.Columns)
            for row, item in members:
                voxels[row] = _real_values(item.header, frames[item.frame])
    gaps = np.diff(depths)
    usual = float(np.median(gaps))
    if gaps.max() > LARGEST_GAP * usual:
        raise UnusableScanError(path, "a run of slices is missing")
    uneven = bool(np.abs(gaps - usual).max() > SPACING_TOLERANCE * usual)
    if uneven:
        voxels = _evenly_spaced(voxels, depths, usual)
    # From first to last position, which differs from the normal under a tilted gantry.
    step = (stack[-1].position - stack[0].position) / (len(voxels) - 1)
    between_rows, between_columns = map(float, values(header, "PixelSpacing") or [1, 1])
    along_row, along_column = (axis / np.linalg.norm(axis) for axis in stack[0].orientation.reshape(2, 3))
    steps = np.column_stack([between_columns * along_row, between_rows * along_column, step])
    return placed(path, voxels, stack[0].position, steps), uneven


def _evenly_spaced(voxels: np.ndarray, depths: np.ndarray, spacing: float) -> np.ndarray:
    even_depths = np.linspace(depths[0], depths[-1], round(np.ptp(depths) / spacing) + 1)
    wanted = np.interp(even_depths, depths, np.arange(len(depths)))
    below = np.minimum(wanted.astype(int), len(depths) - 2)
    share = (wanted - below).astype(np.float32)[:, None, None]
    return voxels[below] * (1 - share) + voxels[below + 1] * share


def _real_values(header: Dataset, frame: np.ndarray) -> np.ndarray:
    """One slice in the modality's units. Padding becomes air in CT, and zero elsewhere."""
    stored = without_unused_bits(frame, int(first(header, "BitsStored", 8 * frame.itemsize)))
    real = modality_values(header, stored)
    # The padding value may need more bits than the image's own values do.
    padding = is_padding(header, stored) | is_padding(header, frame)
    if not padding.any():
        return real
    measured = real[~padding]
    if measured.size:
        # Some scanners declare a value that tissue has too. That is padding only outside the field of view.
        padding &= (real < measured.min()) | (real > measured.max()) | _reaches_the_edge(padding)
    if header.get("Modality") == "CT":
        return np.where(padding & ((real < AIR[0]) | (real > AIR[1])), AIR[0], real)
    return np.where(padding, 0, real)


def _reaches_the_edge(mask: np.ndarray) -> np.ndarray:
    pieces = cv2.connectedComponents(np.pad(mask, 1, constant_values=True).view(np.uint8))[1]
    return pieces[1:-1, 1:-1] == pieces[0, 0]


def upright_voxels(volume: sitk.Image) -> np.ndarray:
    """Axial slices from feet to head, however they were acquired."""
    return sitk.GetArrayFromImage(sitk.DICOMOrient(volume, "LPS"))
