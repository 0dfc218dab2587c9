"""Reading a mammogram from DICOM or an ordinary image file, told apart by content."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash
from PIL import Image, UnidentifiedImageError
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.dicom import first, is_dicom, opened, read_dataset, require_sane_size, values
from oncobench.imaging.grayscale import display_table

Image.MAX_IMAGE_PIXELS = None  # require_sane_size applies one limit to every format


@dataclass
class Mammogram:
    """Stored values and their brightness table: only the pixels in use need converting."""

    stored: np.ndarray
    table: np.ndarray
    bits: int
    window: str
    manufacturer: str = ""

    def brightness(self) -> np.ndarray:
        return self.table[self.stored]

    def pixel_hash(self) -> str:
        return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(self.stored).data)


def read_mammogram(path: str | Path) -> np.ndarray:
    """The uncropped image as float32 in [0, 1], tissue bright."""
    return open_mammogram(path).brightness()


def open_mammogram(path: str | Path) -> Mammogram:
    with opened(path) as stream:
        dataset, stored = _dicom_pixels(path, stream) if is_dicom(stream) else _picture(path, stream)
        if stored.dtype.kind not in "iu" or stored.itemsize > 2:
            raise InputError(f"{path}: pixels of type {stored.dtype} are not supported; use 8 to 16 bits.")
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        table, window = display_table(dataset, stored)
        bits = int(first(dataset, "BitsStored", 8 * stored.itemsize))
        manufacturer = str(first(dataset, "Manufacturer", ""))
        return Mammogram(stored.view(f"u{stored.itemsize}"), table, bits, window, manufacturer)


def _dicom_pixels(path: str | Path, stream: IO[bytes]) -> tuple[Dataset, np.ndarray]:
    header = read_dataset(stream, pixels=False)
    if "Rows" not in header:
        raise InputError(f"{path}: this DICOM file holds no image; it may be cut short.")
    require_sane_size(path, header.Rows * header.Columns)
    if reason := _why_unusable(header):
        raise UnusableScanError(path, reason)
    dataset = read_dataset(stream, pixels=True)
    decoder = get_decoder(dataset.file_meta.TransferSyntaxUID)
    options: dict[str, Any] = {"view_only": not decoder.is_encapsulated, "correct_unused_bits": False}
    stored, _ = decoder.as_array(dataset, **options)
    return dataset, _without_unused_bits(stored, dataset.BitsStored)


def _without_unused_bits(stored: np.ndarray, bits: int) -> np.ndarray:
    """Clear overlay bits and extend the sign. Most files need neither, and are not copied."""
    unused = 8 * stored.itemsize - bits
    if unused <= 0 or (stored.dtype.kind == "u" and stored.max() < 2**bits):
        return stored
    return (stored << unused) >> unused


def _why_unusable(header: Dataset) -> str:
    sop_class = header.get("SOPClassUID")
    if (
        sop_class == uid.BreastTomosynthesisImageStorage
        or int(first(header, "NumberOfFrames", 1)) > 1
        or {"TOMOSYNTHESIS", "TOMO_PROJ"} & set(values(header, "ImageType"))
    ):
        return "tomosynthesis or multi-frame image"
    if (
        sop_class == uid.DigitalMammographyXRayImageStorageForProcessing
        or header.get("PresentationIntentType") == "FOR PROCESSING"
    ):
        return "raw FOR PROCESSING image"
    if not str(header.get("PhotometricInterpretation")).startswith("MONOCHROME"):
        return "colour image"
    return ""


def _picture(path: str | Path, stream: IO[bytes]) -> tuple[Dataset, np.ndarray]:
    try:
        picture = Image.open(stream, formats=["PNG", "TIFF", "JPEG", "PPM"])
    except UnidentifiedImageError:
        raise InputError(f"{path}: this is not a DICOM, PNG, TIFF, JPEG or PGM image.") from None
    require_sane_size(path, picture.width * picture.height)
    if picture.format == "TIFF" and getattr(picture, "n_frames", 1) > 1:
        raise UnusableScanError(path, "tomosynthesis or multi-frame image")
    pixels = np.asarray(picture if picture.mode[0] in "IF" else picture.convert("L"))
    # Pillow widens 16-bit PGM to 32 bits.
    return Dataset(), pixels.astype(np.uint16) if picture.format == "PPM" and picture.mode == "I" else pixels
