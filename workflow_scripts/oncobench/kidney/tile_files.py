"""Feature files: one vector, or a slide's tiles as CLAM, TRIDENT and STAMP save them."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oncobench.errors import InputError, UnusableScanError, some

FEATURES, CORNERS = ("features", "feats"), ("coords", "coordinates")
MOST_BYTES = 8 * 10**9
LARGEST = float(np.finfo(np.float16).max)  # tiles are stored in half precision


class Tiles(NamedTuple):
    """A row per tile. A plain vector is one tile."""

    features: np.ndarray
    corners: np.ndarray  # (x, y), or NaN where the file has none


def is_feature_file(path: Path) -> bool:
    """Going by its suffix."""
    return path.suffix.lower() in READERS


def read_tiles(path: Path) -> Tiles:
    """Finite float32 features."""
    try:
        _require_size(path, path.stat().st_size)
        arrays = READERS[path.suffix.lower()](path)
        features = np.asarray(_features(path, arrays), np.float32)
        corners = next((np.asarray(arrays[name], float) for name in CORNERS if name in arrays), None)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path}: this is not a readable file of features ({str(error)[:200]}).") from None
    if not features.size:
        raise UnusableScanError(path, "no tiles")
    sides = [side for side in features.shape if side > 1]
    if len(sides) > 2 or not np.isfinite(features).all():
        fault = f"has the shape {features.shape}" if len(sides) > 2 else "holds values that are not finite, such as NaN"
        raise InputError(f"{path}: expected one vector, or tiles by features, of finite numbers. This {fault}.")
    features = features.reshape(sides if len(sides) == 2 else (1, -1))
    if len(features) > 1 and np.abs(features).max() > LARGEST:
        raise InputError(f"{path}: tile features must lie within ±{LARGEST:,.0f}. Scale them down.")
    if corners is not None and corners.size != 2 * len(features):
        raise InputError(f"{path}: there are {len(features):,} tiles, but coordinates of the shape {corners.shape}.")
    return Tiles(features, np.full((len(features), 2), np.nan) if corners is None else corners.reshape(-1, 2))


def _require_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path}: features of over {MOST_BYTES // 10**9} GB for one scan are not supported.")


def _features(path: Path, arrays: Mapping[str, Any]) -> Any:
    names = [name for name in FEATURES if name in arrays] or [name for name in arrays if name not in CORNERS]
    if len(names) != 1:
        raise InputError(f"{path}: expected one array named 'features' or 'feats', and found {some(names) or 'none'}.")
    return arrays[names[0]]


def _numpy(path: Path) -> Mapping[str, Any]:
    loaded = np.load(path)
    return {"features": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _hdf5(path: Path) -> Mapping[str, Any]:
    import h5py

    # Locking fails on many clusters' file systems, and reading needs none.
    with h5py.File(path, locking=False) as file:
        arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        _require_size(path, sum(item.nbytes for item in arrays.values()))
        return {name: item[()] for name, item in arrays.items()}


def _torch(path: Path) -> Mapping[str, Any]:
    """The file is a pickle, so only tensors and NumPy's plain arrays are let through."""
    import torch

    rebuild: Any = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    try:
        with torch.serialization.safe_globals(allowed + [type(np.dtype(code)) for code in "efdbhilBHIL"]):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path}: this file is damaged or holds more than arrays, so it was not read.") from None
    arrays = loaded if isinstance(loaded, dict) else {"features": loaded}
    return {name: item.detach().float() if torch.is_tensor(item) else item for name, item in arrays.items()}


READERS = {".npy": _numpy, ".npz": _numpy, ".h5": _hdf5, ".hdf5": _hdf5, ".pt": _torch, ".pth": _torch}
