"""CBIS-DDSM in any NBIA or Imaging Data Commons layout, or as the Kaggle JPEG edition."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from oncobench.cohorts.sources.common import (
    NOT_DOWNLOADED,
    SIDES,
    Index,
    categories,
    dicom_headers,
    find_named,
    require_folder,
)
from oncobench.imaging.dicom import opened
from oncobench.imaging.masks import read_mask
from oncobench.storage.files import tree
from oncobench.storage.tables import LEXICON
from oncobench.storage.user_table import read_table

TABLES = {f"{kind}_case_description_{split}_set.csv": split for kind in ("mass", "calc") for split in ("train", "test")}
PATHOLOGY = {"malignant": 1, "benign": 0, "benign_without_callback": 0}
DESCRIPTORS = ["abnormality_type", "mass_shape", "mass_margins", "calc_type", "calc_distribution"]
SERIES = {
    "image_series": "image_file_path",
    "crop_series": "cropped_image_file_path",
    "mask_series": "roi_mask_file_path",
}


class Picture(NamedTuple):
    """A file of a series. The largest sorts last."""

    rows: int
    columns: int
    path: str


def read_masses(path: Path) -> Index:
    """The films with a mass, in the official split."""
    return read(path, "mass")


def read(path: Path, kind: str = "") -> Index:
    """Join the tables to the files by series UID. A `kind` keeps one type of lesion."""
    require_folder(path, "CBIS-DDSM")
    files = tree(path)
    lesions = read_lesions(files, path)
    lesions = lesions[lesions.lesion_type.str.startswith(kind)].reset_index(drop=True)
    series = _pictures_by_series(files)
    images = {uid: max(series[uid]) for uid in lesions.image_series if series[uid]}
    lesions["path"] = [images[uid].path if uid in images else "" for uid in lesions.image_series]
    lesions["mask"] = [
        _find_mask({*series[crop], *series[mask]}, images[image]) if image in images else ""
        for image, crop, mask in lesions[list(SERIES)].to_numpy()
    ]
    lesions["note"] = (lesions["mask"] == "").map({True: f"mask {NOT_DOWNLOADED}", False: ""})
    samples = lesions.groupby("sample_id", as_index=False).agg(
        {"patient_id": "first", "label": "max"} | dict.fromkeys(["path", "split", "side", "view", "density"], "first")
    )
    samples["exam_id"] = samples.patient_id
    samples["excluded"] = (samples.path == "").map({True: NOT_DOWNLOADED, False: ""})
    return Index(samples, lesions[["sample_id", "label", "mask", "note", *LEXICON]], files)


def read_lesions(files: list[Path], root: Path) -> pd.DataFrame:
    """The four tables as one, a row per lesion."""
    parts = []
    for name, split in TABLES.items():
        table = read_table(find_named(files, name, root), ["patient_id", "pathology", *SERIES.values()])
        columns = {
            # 71 views are listed as both mass and calcification; the folder name tells them apart.
            "sample_id": table.filled("image_file_path").str.split("/").str[0],
            "patient_id": table.filled("patient_id"),
            "label": table.choice("pathology", PATHOLOGY),
            "split": split,
            "side": table.choice("left_or_right_breast", SIDES),
            "view": table.text("image_view"),
            "density": table.text("breast_density").replace("0", ""),
            **{ours: categories(table, theirs) for ours, theirs in zip(LEXICON, DESCRIPTORS, strict=True)},
            **{ours: table.filled(theirs).str.split("/").str[2] for ours, theirs in SERIES.items()},
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _pictures_by_series(files: list[Path]) -> dict[str, list[Picture]]:
    series = defaultdict(list)
    for file, header in dicom_headers(files):
        series[str(header.SeriesInstanceUID)].append(
            Picture(header.get("Rows", 0), header.get("Columns", 0), str(file))
        )
    in_dicom = set(series)
    for file in files:
        # The JPEG edition has no headers, but names each folder after its series.
        if file.suffix.lower() in (".jpg", ".jpeg") and file.parent.name not in in_dicom:
            with opened(file) as stream:
                width, height = Image.open(stream).size
            series[file.parent.name].append(Picture(height, width, str(file)))
    return series


def _find_mask(candidates: set[Picture], image: Picture) -> str:
    """Neither names nor the tables tell a mask from a crop. A mask is two-valued and near full size."""
    large = [
        path for rows, columns, path in sorted(candidates) if 2 * rows > image.rows and 2 * columns > image.columns
    ]
    if len(large) > 1:
        large = [path for path in large if read_mask(path) is not None]
    return large[-1] if large else ""
