"""Ordinary image files: PNG, TIFF, JPEG and PGM."""

from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.dicom import require_sane_size

Image.MAX_IMAGE_PIXELS = None  # require_sane_size applies one limit to every format
PNG_DEPTH_OFFSET = 24
TIFF_DEPTH_TAG = 258
TINT = 0.13  # as far as the channels of a bluish film or a "bone" colour map differ, as a share of white
COLOURED_SHARE = 0.05  # marks drawn on a mammogram cover less


def read_picture(path: str | Path, stream: IO[bytes]) -> tuple[np.ndarray, bool]:
    """Grey values at the file's own depth, and whether the picture was in colour."""
    try:
        picture = Image.open(stream, formats=["PNG", "TIFF", "JPEG", "PPM"])
    except UnidentifiedImageError:
        raise InputError(f"{path}: this is not a DICOM, PNG, TIFF, JPEG or PGM image.") from None
    require_sane_size(path, picture.width * picture.height)
    if picture.format == "TIFF" and getattr(picture, "n_frames", 1) > 1:
        raise UnusableScanError(path, "tomosynthesis or multi-frame image")
    if picture.mode[0] in "IF":
        # Pillow widens 16-bit PGM to 32 bits.
        return np.asarray(picture, np.uint16 if picture.format == "PPM" and picture.mode == "I" else None), False
    if picture.mode in ("1", "L", "LA"):
        return np.asarray(picture.convert("L")), False
    if (deep := _deep_channels(picture, stream)) is not None:
        return cv2.cvtColor(deep, cv2.COLOR_RGB2GRAY), is_colourful(deep)
    rgb = picture.convert("RGB")
    return np.asarray(rgb.convert("L")), is_colourful(np.asarray(rgb))


def is_colourful(rgb: np.ndarray) -> bool:
    """False for a grey picture with three channels, even if it is tinted or has a few coloured marks."""
    step = max(1, min(rgb.shape[:2]) // 128)
    sample = rgb[::step, ::step]
    return bool((np.ptp(sample, axis=-1) > TINT * sample.max()).mean() > COLOURED_SHARE)


def _deep_channels(picture: Image.Image, stream: IO[bytes]) -> np.ndarray | None:
    """The channels of a 16-bit colour file, of which Pillow would keep the top eight bits."""
    stream.seek(0)
    content = np.frombuffer(stream.read(), np.uint8)
    if not (
        (picture.format == "PNG" and content[PNG_DEPTH_OFFSET] == 16)
        or 16 in getattr(picture, "tag_v2", {}).get(TIFF_DEPTH_TAG, ())
        or picture.format == "PPM"
    ):
        return None
    channels = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if channels is None:
        raise ValueError("its pixels are incomplete")
    return cv2.cvtColor(channels, cv2.COLOR_BGR2RGB) if channels.itemsize == 2 else None
