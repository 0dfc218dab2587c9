"""Placing voxels in the patient, on a grid whose axes are square to each other."""

from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from oncobench.errors import InputError

MAX_VOXELS = 2_000_000_000
HARMLESS_SHEAR = 0.5  # in voxels, from one end of the volume to the other


def require_sane_volume(path: Path, voxels: float) -> None:
    """Refuse a volume before it is made, if it would not fit in memory."""
    if voxels > MAX_VOXELS:
        raise InputError(f"{path}: the header claims {voxels:,.0f} voxels; the limit is {MAX_VOXELS:,}.")


def placed(path: Path, voxels: np.ndarray, origin: np.ndarray, steps: np.ndarray) -> sitk.Image:
    """Voxels indexed [z, y, x]. The columns of `steps` lead to the next voxel along x, y and z."""
    spacing = np.linalg.norm(steps, axis=0)
    if not np.isfinite(steps).all() or not spacing.all() or abs(np.linalg.det(steps / spacing)) < 0.1:
        raise InputError(f"{path}: the header's spacing and orientation do not describe a volume.")
    volume = sitk.GetImageFromArray(voxels)
    volume.SetOrigin(origin.tolist())
    volume.SetSpacing(spacing.tolist())
    volume.SetDirection((steps / spacing).ravel().tolist())
    return volume


def unsheared(path: Path, volume: sitk.Image) -> sitk.Image:
    """The same slice planes, shifted so that they stack square. A square volume is returned itself."""
    steps = np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing()
    axes, square_steps = np.linalg.qr(steps)
    spacing = np.diag(square_steps)
    corners = np.array(list(product(*((0, side - 1) for side in volume.GetSize())))).T
    moved = square_steps @ corners / spacing[:, None]
    if np.abs(moved - corners).max() < HARMLESS_SHEAR:
        return volume
    start, end = np.floor(moved.min(1) + 1e-6), np.ceil(moved.max(1) - 1e-6)
    require_sane_volume(path, float(np.prod(end - start + 1)))
    return sitk.Resample(
        volume,
        size=(end - start + 1).astype(int).tolist(),
        outputOrigin=(volume.GetOrigin() + axes @ (start * spacing)).tolist(),
        outputSpacing=np.abs(spacing).tolist(),
        outputDirection=(axes * np.sign(spacing)).ravel().tolist(),
        defaultPixelValue=float(sitk.GetArrayViewFromImage(volume).min()),
    )
