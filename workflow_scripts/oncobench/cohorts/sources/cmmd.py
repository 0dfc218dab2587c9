"""The Chinese Mammography Database: labels per breast, and images found by their headers."""

from pathlib import Path

import pandas as pd
from pydicom import Dataset

from oncobench.cohorts.sources.common import (
    NOT_DOWNLOADED,
    SIDES,
    Index,
    categories,
    dicom_headers,
    find_named,
    require_folder,
)
from oncobench.imaging.dicom import first
from oncobench.storage.files import tree
from oncobench.storage.user_table import read_table

WORKBOOK = "CMMD_clinicaldata_revision.xlsx"
LAST_PUBLISHED_TRAINING_PATIENT = "D2-0247"
VIEWS = {
    "399162004": "CC",
    "R-10242": "CC",
    "cranio-caudal": "CC",
    "399368009": "MLO",
    "R-10226": "MLO",
    "medio-lateral oblique": "MLO",
}
BREAST = ["patient_id", "side"]


def read(path: Path) -> Index:
    """Join the workbook to the images by patient and side."""
    require_folder(path, "CMMD")
    files = tree(path)
    breasts = read_breasts(find_named(files, WORKBOOK, path))
    images = _images(files)
    images = images[images.patient_id.isin(breasts.patient_id)]
    expected = breasts[BREAST].merge(pd.DataFrame({"view": ["CC", "MLO"]}), how="cross")
    samples = images.merge(expected, how="outer").merge(breasts, how="left").fillna({"path": "", "lesion_type": ""})
    names = samples.patient_id + "_" + samples.side + "_" + samples["view"]
    repeat = names.groupby(names).cumcount()
    samples["sample_id"] = names.where(repeat == 0, names + "_" + (repeat + 1).astype(str))
    samples["exam_id"] = samples.patient_id
    samples["excluded@published"] = (samples.path == "").map({True: NOT_DOWNLOADED, False: ""})
    samples["excluded"] = samples["excluded@published"].where(
        samples.label.notna(), "no label is listed for this breast"
    )
    samples["label@published"] = samples.label.fillna(0)
    samples["normal"] = samples.label.isna().astype(int)
    samples["split@published"] = (samples.patient_id <= LAST_PUBLISHED_TRAINING_PATIENT).map(
        {True: "train", False: "test"}
    )
    lesions = samples.loc[samples.label.notna(), ["sample_id", "label", "lesion_type"]]
    return Index(samples.drop(columns="lesion_type"), lesions, files)


def read_breasts(workbook: Path) -> pd.DataFrame:
    """A row per listed breast."""
    table = read_table(workbook, ["id1", "leftright", "classification"])
    return pd.DataFrame(
        {
            "patient_id": table.filled("id1"),
            "side": table.choice("leftright", SIDES),
            "label": table.choice("classification", {"malignant": 1, "benign": 0}),
            "lesion_type": categories(table, "abnormality"),
        }
    )


def _images(files: list[Path]) -> pd.DataFrame:
    by_instance = {
        str(header.get("SOPInstanceUID", file)): (str(header.get("PatientID")), _side(header), _view(header), str(file))
        for file, header in dicom_headers(files)
    }
    return pd.DataFrame(
        [by_instance[uid] for uid in sorted(by_instance)], columns=[*BREAST, "view", "path"], dtype="str"
    )


def _side(header: Dataset) -> str:
    return str(first(header, "ImageLaterality") or first(header, "Laterality", ""))


def _view(header: Dataset) -> str:
    code = (header.get("ViewCodeSequence") or [Dataset()])[0]
    coded = VIEWS.get(code.get("CodeValue", "")) or VIEWS.get(code.get("CodeMeaning", "").lower())
    return coded or str(first(header, "ViewPosition", ""))
