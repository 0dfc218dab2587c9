"""Writing small but valid DICOM files."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from oncobench.storage.files import atomic


def seeded_uid(*parts: object) -> str:
    """A UID that is the same for the same parts."""
    return str(generate_uid(entropy_srcs=[str(part) for part in parts]))


def write_dicom(path: Path, pixels: np.ndarray, **elements: Any) -> None:
    """A mammogram, unless `elements` say otherwise."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.1.2"  # a mammogram for presentation
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = seeded_uid(*path.parts[-4:]), seeded_uid(*path.parts[-4:-1])
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False)
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    dataset.HighBit = dataset.BitsStored - 1
    with atomic(path) as scratch:
        dataset.save_as(scratch, enforce_file_format=True)
