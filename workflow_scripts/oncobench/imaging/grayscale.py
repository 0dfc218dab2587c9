"""The DICOM grayscale pipeline (PS3.3 C.11), as one look-up table over all stored values."""

import numpy as np
from pydicom import Dataset

from oncobench.imaging.dicom import first, values
from oncobench.imaging.levels import is_negative, misses_the_tissue, stretch

REPLACED_WINDOW = "own range, as the window misses the tissue"
NEGATIVE = "read as a negative"


def display_table(dataset: Dataset, stored: np.ndarray) -> tuple[np.ndarray, str]:
    """Brightness in [0, 1] for each bit pattern of `stored`, and which VOI transform gave it."""
    patterns = stored.view(f"u{stored.itemsize}")
    levels = np.arange(256**stored.itemsize, dtype=patterns.dtype).view(stored.dtype).astype(np.float64)
    padding = is_padding(dataset, levels)
    real = modality_values(dataset, levels)
    table, name = _declared_voi(dataset, real)
    # MONOCHROME1 and an INVERSE presentation shape describe the same single inversion.
    inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1"
    if table is None or misses_the_tissue(table, real, patterns, padding, inverted):
        table, name = stretch(real, patterns, padding), "own range" if table is None else REPLACED_WINDOW
    table = table.clip(0, 1)
    if inverted:
        table = 1 - table
    table[padding] = 0
    if is_negative(table, patterns):
        table, name = np.where(padding, 0, 1 - table), f"{name}, {NEGATIVE}"
    return table.astype(np.float32), name


def _declared_voi(dataset: Dataset, real: np.ndarray) -> tuple[np.ndarray | None, str]:
    if dataset.get("VOILUTSequence"):
        entries, bits = _look_up(dataset, dataset.VOILUTSequence[0], real)
        needed = max(1, int(entries.max()).bit_length())
        # A table may stop short of white, but one that stays below a quarter was declared with the wrong depth.
        return entries / (2 ** (bits if bits - 1 <= needed <= bits else needed) - 1), "VOI LUT"
    if values(dataset, "WindowCenter") and float(first(dataset, "WindowWidth", 0)) > 0:
        name = str(first(dataset, "VOILUTFunction", "LINEAR")).upper()
        return window(real, float(first(dataset, "WindowCenter")), float(first(dataset, "WindowWidth")), name), name
    return None, ""


def window(real: np.ndarray, centre: float, width: float, function: str) -> np.ndarray:
    """One of the standard's three window functions, onto [0, 1]."""
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (real - centre) / width)
    if function == "LINEAR_EXACT":
        return ((real - centre) / width + 0.5).clip(0, 1)
    if width <= 1:
        return (real > centre - 0.5).astype(float)
    return ((real - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)


def is_padding(dataset: Dataset, levels: np.ndarray) -> np.ndarray:
    """Which stored values the header declares to be no part of the image."""
    ends = values(dataset, "PixelPaddingValue")
    if not ends:
        return np.zeros(levels.shape, bool)
    ends = [_signed(dataset, end % 65536) for end in ends + values(dataset, "PixelPaddingRangeLimit")]
    return (levels >= min(ends)) & (levels <= max(ends))


def _signed(dataset: Dataset, value: int) -> int:
    """Elements of VR 'US or SS' are often written unsigned in a signed image."""
    return value - 65536 if dataset.get("PixelRepresentation") == 1 and value > 32767 else value


def modality_values(dataset: Dataset, levels: np.ndarray) -> np.ndarray:
    """Stored values in the modality's own units, such as Hounsfield's."""
    if dataset.get("ModalityLUTSequence"):
        return _look_up(dataset, dataset.ModalityLUTSequence[0], levels)[0]
    slope, intercept = first(dataset, "RescaleSlope", 1), first(dataset, "RescaleIntercept", 0)
    return levels * float(slope) + float(intercept)


def _look_up(dataset: Dataset, item: Dataset, inputs: np.ndarray) -> tuple[np.ndarray, int]:
    count, start, bits = item.LUTDescriptor
    count = count % 65536 or 65536
    if isinstance(item.LUTData, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(item.LUTData, f"{order}u{2 if len(item.LUTData) >= 2 * count else 1}")
    else:
        entries = np.array(values(item, "LUTData"))
    positions = (np.rint(inputs) - _signed(dataset, start)).clip(0, min(count, len(entries)) - 1)
    return entries[positions.astype(np.int64)].astype(np.float64), bits
