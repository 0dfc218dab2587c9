"""A kidney-like cohort with raw scans. One hidden risk shows in the columns, the volumes and the slides."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import SimpleITK as sitk
import tifffile

from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.storage.tables import write_csv

DEATHS = 0.12
SHARE_WITH = {"ct": 0.4, "mri": 0.12, "wsi": 0.95}
VOLUME, SLIDE = (6, 32, 32), 128


def write_kidneys(patients: int, seed: int, table: Path) -> list[Path]:
    """Returns the files and folders written besides the table."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=patients)

    def seen(noise: float) -> np.ndarray:
        return risk + rng.normal(0, noise, patients)

    fate = seen(0.35)
    cohort = pd.DataFrame(
        {
            "patient_id": [f"phantom-{number:05d}" for number in range(patients)],
            "label": np.where(fate > np.quantile(fate, 1 - DEATHS), "died", "survived"),
            "site": rng.choice(["north", "south"], patients),
            "age": (61 + 6 * seen(1.5)).round().clip(25, 95),
            "sex": rng.choice(["female", "male"], patients),
            "stage": np.digitize(seen(0.55), [0, 0.6, 1.2]) + 1,
            "grade": np.digitize(seen(0.8), [-1, 0.2, 1.2]) + 1,
            "mutation": np.where(rng.random(patients) < 0.25, np.nan, seen(2) > 0),
        }
    )
    scans = []
    for modality, write in (("ct", _write_ct), ("mri", _write_mri), ("wsi", _write_slide)):
        for patient, severity in zip(cohort.patient_id, 1 / (1 + np.exp(-seen(0.5))), strict=True):
            for copy in range((rng.random() < SHARE_WITH[modality]) * (1 + (rng.random() < 0.2))):
                stem = table.parent / modality / f"{patient}-{copy}"
                stem.parent.mkdir(parents=True, exist_ok=True)
                scans.append(
                    {
                        "patient_id": patient,
                        "modality": modality,
                        "path": f"{modality}/{write(stem, severity, rng).name}",
                    }
                )
    write_csv(pd.DataFrame(scans), table.with_name("scans.csv"))
    death, last_seen = 3000 * np.exp(-1.2 * risk) * rng.exponential(size=patients), rng.uniform(200, 4000, patients)
    write_csv(cohort.assign(time=np.ceil(np.minimum(death, last_seen)), event=(death <= last_seen) * 1), table)
    return [table.parent / name for name in ["scans.csv", *(scan["path"] for scan in scans)]]


def _abdomen(severity: float, rng: np.random.Generator) -> np.ndarray:
    """Hounsfield units of a body with a tumour that grows with the risk."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in VOLUME), indexing="ij")
    tumour = (x - 0.3) ** 2 + y**2 + (z / 3) ** 2 < (0.1 + 0.4 * severity) ** 2
    return np.where(x**2 + (1.2 * y) ** 2 < 0.85, 40 + 160 * tumour + rng.normal(0, 12, VOLUME), -1000)


def _write_ct(folder: Path, severity: float, rng: np.random.Generator) -> Path:
    for position, pixels in enumerate(_abdomen(severity, rng) + 1024):
        geometry = {
            "ImagePositionPatient": [0, 0, 5 * position],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [10, 10],
        }
        units = {
            "SOPClassUID": "1.2.840.10008.5.1.4.1.1.2",
            "Modality": "CT",
            "RescaleSlope": 1,
            "RescaleIntercept": -1024,
        }
        write_dicom(folder / f"{position}.dcm", pixels.astype(np.uint16), **geometry, **units)
    return folder


def _write_mri(stem: Path, severity: float, rng: np.random.Generator) -> Path:
    path = stem.with_suffix(".nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray((_abdomen(severity, rng) + 100).clip(0).astype(np.int16)), path)
    return path


def _write_slide(stem: Path, severity: float, rng: np.random.Generator) -> Path:
    """Pink tissue whose nuclei crowd as the risk grows, beside a pen stroke."""
    picture = np.full((SLIDE, SLIDE, 3), 244, np.uint8)
    cv2.ellipse(picture, (56, 64), (52, 58), 0, 0, 360, (228, 160, 198), -1)
    for centre in rng.normal((56, 64), 22, (int(20 + 220 * severity), 2)).clip(12, 104):
        cv2.circle(picture, centre.astype(int).tolist(), 2, (105, 60, 150), -1)
    cv2.line(picture, (120, 5), (118, 120), (30, 130, 70), 5)
    path = stem.with_suffix(".tiff")
    tifffile.imwrite(
        path, picture, tile=(64, 64), compression="zlib", resolution=(10_000, 10_000), resolutionunit="CENTIMETER"
    )
    return path
