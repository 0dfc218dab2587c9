"""A DICOM file's pixel data as stored values."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder

JPEG_SYNTAXES = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1}


def decode(dataset: Dataset) -> np.ndarray:
    """Every allocated bit, in native byte order. The array may be read-only."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in JPEG_SYNTAXES and _is_cut_short(dataset.PixelData):
        raise ValueError("its JPEG stream is cut short")
    decoder = get_decoder(syntax)
    options: dict[str, Any] = {"view_only": not decoder.is_encapsulated, "correct_unused_bits": False}
    try:
        stored, _ = decoder.as_array(dataset, **options)
    except RuntimeError:
        if syntax not in JPEG_SYNTAXES:
            raise
        stored = _decode_with_gdcm(dataset)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)


def without_unused_bits(stored: np.ndarray, bits: int) -> np.ndarray:
    """Clear overlay bits and extend the sign. Most files need neither, and are not copied."""
    unused = 8 * stored.itemsize - bits
    if unused <= 0 or stored.dtype.kind == "f" or (stored.dtype.kind == "u" and stored.max() < 2**bits):
        return stored
    return (stored << unused) >> unused


def _is_cut_short(jpeg: bytes) -> bool:
    """Whether the last image lacks its end marker. Decoders would make up the rest."""
    return b"\xff\xd8\xff" in jpeg[jpeg.rfind(b"\xff\xd9") + 1 :]


def _decode_with_gdcm(dataset: Dataset) -> np.ndarray:
    """GDCM accepts the slightly irregular streams of older JPEG encoders, which pydicom's plugins refuse."""
    import SimpleITK as sitk  # slow to import, and seldom needed for a mammogram

    # Only the description of the pixels goes along, so GDCM neither rescales nor inverts, and no name reaches the disk.
    bare = Dataset()
    for keyword in ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"):
        bare[keyword] = dataset[keyword]
    bare["PixelData"], bare.HighBit = dataset["PixelData"], dataset.BitsStored - 1
    bare.NumberOfFrames = dataset.get("NumberOfFrames") or 1
    bare.PhotometricInterpretation = dataset.PhotometricInterpretation.replace("MONOCHROME1", "MONOCHROME2")
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        try:
            frames = sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO="GDCMImageIO"))
        except RuntimeError:
            raise ValueError("no decoder accepts its JPEG stream") from None
    return frames[0] if len(frames) == 1 else frames
