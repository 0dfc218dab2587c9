"""Reading a mammogram from DICOM or an ordinary image file, told apart by content."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import xxhash
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.decoding import decode, without_unused_bits
from oncobench.imaging.dicom import first, frame_headers, is_dicom, opened, read_dataset, require_sane_size, terms
from oncobench.imaging.grayscale import display_table
from oncobench.imaging.picture import is_colourful, read_picture
from oncobench.imaging.subject import why_not_a_mammogram, why_unusable

IN_COLOUR = "not a mammogram: a colour image"


@dataclass
class Mammogram:
    """Stored values and their brightness table: only the pixels in use need converting."""

    stored: np.ndarray
    table: np.ndarray
    bits: int
    window: str
    manufacturer: str = ""
    declares_text: bool = False
    why_not_a_mammogram: str = ""

    def brightness(self) -> np.ndarray:
        """The whole image as float32 in [0, 1], tissue bright."""
        return self.table[self.stored]

    def pixel_hash(self) -> str:
        """Equal for files with the same stored values, whatever their headers and compression."""
        return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(self.stored).data)


def read_mammogram(path: str | Path) -> np.ndarray:
    """The uncropped image as float32 in [0, 1], tissue bright."""
    return open_image(path).brightness()


def open_mammogram(path: str | Path) -> Mammogram:
    """An image for a cohort or a prediction. One that shows something else is refused."""
    mammogram = open_image(path)
    if mammogram.why_not_a_mammogram:
        raise UnusableScanError(path, mammogram.why_not_a_mammogram)
    return mammogram


def open_image(path: str | Path) -> Mammogram:
    """Any single picture, be it a mammogram, a mask or something else."""
    with opened(path) as stream:
        if is_dicom(stream):
            header, stored = _dicom_pixels(path, stream)
            reason = why_not_a_mammogram(header)
        else:
            header, (stored, colourful) = Dataset(), read_picture(path, stream)
            reason = IN_COLOUR if colourful else ""
        if stored.dtype.kind not in "iu" or stored.itemsize > 2:
            raise InputError(f"{path}: pixels of type {stored.dtype} are not supported; use 8 to 16 bits.")
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        table, window = display_table(header, stored)
        return Mammogram(
            stored.view(f"u{stored.itemsize}"),
            table,
            bits=int(first(header, "BitsStored", 8 * stored.itemsize)),
            window=window,
            manufacturer=str(first(header, "Manufacturer", "")),
            declares_text="YES" in terms(header, "BurnedInAnnotation"),
            why_not_a_mammogram=reason,
        )


def _dicom_pixels(path: str | Path, stream: IO[bytes]) -> tuple[Dataset, np.ndarray]:
    header = next(frame_headers(read_dataset(stream, pixels=False)))
    if "Rows" not in header:
        raise InputError(f"{path}: this DICOM file holds no image; it may be cut short.")
    require_sane_size(path, header.Rows * header.Columns)
    if reason := why_unusable(header):
        raise UnusableScanError(path, reason)
    dataset = read_dataset(stream, pixels=True)
    stored = without_unused_bits(decode(dataset), dataset.BitsStored)
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.shape == (header.Rows, header.Columns):
        return header, stored
    if stored.shape != (header.Rows, header.Columns, 3):
        raise UnusableScanError(path, "tomosynthesis or multi-frame image")
    if is_colourful(stored):
        raise UnusableScanError(path, IN_COLOUR)
    # Windows and look-up tables apply to monochrome images only.
    header.WindowCenter = header.VOILUTSequence = None
    return header, cv2.cvtColor(np.ascontiguousarray(stored), cv2.COLOR_RGB2GRAY)
