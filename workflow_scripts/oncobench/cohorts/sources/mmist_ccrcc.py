"""The MMIST-ccRCC release: its table with the released vectors, or with the raw scans it lists."""

import re
from pathlib import Path

import pandas as pd

from oncobench.cohorts.download.idc import series_in
from oncobench.cohorts.sources.common import (
    NOT_DOWNLOADED,
    Index,
    dicom_headers,
    find_named,
    given_split,
    require_folder,
)
from oncobench.errors import InputError
from oncobench.storage.files import tree
from oncobench.storage.tables import PREDICTOR
from oncobench.storage.user_table import read_table
from oncobench.tasks.base import Timing, task_named
from oncobench.tasks.outcomes import NO_FOLLOW_UP

CLINICAL = "clinical+genomic_split.csv"
SERIES_LISTS = {"ct": "patients_with_labels_CT_final.csv", "mri": "patients_with_labels_MR_final.csv"}
CHOICES = {"ct": "CT_patientfiles.csv", "mri": "MRI_patientfiles.csv", "wsi": "WSI_patientfiles.csv"}
FOLLOW_UP = "TCGA-CDR-SupplementalTableS1.xlsx"
STAGE = "ajcc_path_tumor_stage"
UNKNOWN, GRADE_NOT_ASSESSABLE = -1, 5
CPTAC_SERIES = {"HE tumor": "tumour", "HE normal": "normal"}
FIRST_CPTAC_SLIDE = "-21"  # a tumour's, even where the release lacks the patient's other slides
PATIENT = re.compile(r"TCGA-\w\w-\w{4}|C3[LN]-\d{5}")
TCGA_SLIDE = re.compile(r"TCGA-\w\w-\w{4}-(?P<sample>\d\d)\w?-\w\w-(?P<section>\w\w)")


def read(path: Path, raw_scans: bool) -> Index:
    """Scans that the folder lacks are listed with that reason."""
    require_folder(path, "MMIST-ccRCC")
    files = tree(path)
    samples, scans = read_release(files, path)
    if raw_scans:
        found, tissue = _raw_scans(files)
        scans["path"] = [found.get(key, "") for key in scans.raw_key]
        scans["tissue"] = scans.raw_key.map(tissue).astype("str").fillna(scans.tissue)
    scans["reason"] = (scans.path == "").map({True: NOT_DOWNLOADED, False: ""})
    return Index(samples, scans.drop(columns="raw_key").assign(released=int(not raw_scans)), files)


def read_survival(path: Path, raw_scans: bool, follow_up: str, **timing: float | None) -> Index:
    """The TCGA patients, with their overall survival from the TCGA Clinical Data Resource."""
    index, file = read(path, raw_scans), follow_up_table(path.parent / follow_up)
    if file is None:
        raise InputError(
            f"{path.parent / follow_up}: the table {FOLLOW_UP} is missing. Put it here; the target `download` does."
        )
    table = read_table(file, ["bcr_patient_barcode", "os", "os.time"])
    table.cells = table.cells[table.raw("bcr_patient_barcode").isin(index.samples.patient_id)]
    table.rename("os", "event")
    table.rename("os.time", "time")
    outcome = pd.DataFrame(task_named("survival").read_outcome(table, Timing(**timing)))
    samples = index.samples.drop(columns=["label", "split", "excluded@strict"])
    samples = samples.join(outcome.set_axis(table.identifiers("bcr_patient_barcode")), on="patient_id")
    samples["excluded"] = samples.excluded.fillna(NO_FOLLOW_UP)
    samples["site"] = samples.patient_id.str.extract(r"TCGA-(\w\w)")[0].fillna("cptac")
    return Index(samples, index.lesions_or_scans, [*index.searched, file])


def follow_up_table(place: Path) -> Path | None:
    """The file itself, or the table in that folder with CDR in its name."""
    tables = [file for file in tree(place) if file.is_file() and (file == place or "cdr" in file.name.lower())]
    return min(tables, default=None)


def read_release(files: list[Path], root: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The patients and their scans. The release also holds slides of patients outside the cohort."""
    samples, scans = _patients(find_named(files, CLINICAL, root)), _listed_scans(files, root)
    return samples, scans[scans.sample_id.isin(samples.sample_id)]


def _patients(path: Path) -> pd.DataFrame:
    table = read_table(path, ["case_id", "vital_status_12", "split", STAGE])
    patients = table.identifiers("case_id")
    samples = pd.DataFrame(
        {
            "sample_id": patients,
            "patient_id": patients,
            "label": table.choice("vital_status_12", {"0": 1, "1": 0}),  # the release codes survival as 1
            "split": given_split(table),
            "site": patients.str.startswith("TCGA").map({True: "tcga", False: "cptac"}),
        }
    )
    for name in table.cells.columns.drop(["case_id", "vital_status_12", "split"]):
        samples[PREDICTOR + name] = table.numbers(name).replace(UNKNOWN, float("nan"))
    samples[f"{PREDICTOR}grade@strict"] = table.numbers("grade").replace([UNKNOWN, GRADE_NOT_ASSESSABLE], float("nan"))
    # All of these patients are labelled dead, so the gap itself gives the label away.
    samples["excluded@strict"] = samples[PREDICTOR + STAGE].isna().map({True: "no recorded stage", False: ""})
    return samples


def _listed_scans(files: list[Path], root: Path) -> pd.DataFrame:
    """Every scan of the release. `raw_key` is a slide's name, or patient and last UID digits."""
    vectors = {(file.parent.name.split()[0].lower(), file.stem): str(file) for file in files if file.suffix == ".npz"}
    chosen = {
        name: set(read_table(find_named(files, table, root), ["chosen_exam"]).raw("chosen_exam"))
        for name, table in CHOICES.items()
    }
    rows = []
    for modality, listing in SERIES_LISTS.items():
        table = read_table(find_named(files, listing, root), ["case_id", "file"])
        numbers = table.cells.groupby("case_id").cumcount() + 1
        for patient, folder, number in zip(table.raw("case_id"), table.raw("file"), numbers, strict=True):
            rows.append(
                (modality, f"{patient}-{number}", patient, folder in chosen[modality], f"{patient}/{folder[-5:]}")
            )
    slides = {name for modality, name in vectors if modality == "wsi"} | {
        name.removesuffix(".npz") for name in chosen["wsi"]
    }
    for name in sorted(slides):
        if case := PATIENT.match(name):
            rows.append(("wsi", name, case[0], f"{name}.npz" in chosen["wsi"], name))
    scans = pd.DataFrame(rows, columns=["modality", "name", "sample_id", "chosen", "raw_key"])
    scans["path"] = [vectors.get(key, "") for key in zip(scans.modality, scans.name, strict=True)]
    barcode = scans.name.str.extract(TCGA_SLIDE).where(scans.modality == "wsi")
    # The sample code says tumour or normal; the suffix says only how the section was cut.
    scans["tissue"] = barcode["sample"].str[0].map({"0": "tumour", "1": "normal"})
    scans["tissue"] = scans.tissue.astype("str").fillna(_cptac_tissue(scans[scans.modality == "wsi"]))
    scans["section"] = barcode.section.map(lambda code: "diagnostic" if code == "DX" else "frozen", na_action="ignore")
    return scans.assign(scan_id=scans.modality + "/" + scans.pop("name"), chosen=scans.chosen.astype(int))


def _cptac_tissue(slides: pd.DataFrame) -> pd.Series:
    """The Imaging Data Commons says how many of a patient's slides are normal. Those are numbered last."""
    series = series_in("cptac_ccrcc").query("Modality == 'SM'")
    normal = series.SeriesDescription.map(CPTAC_SERIES).eq("normal").groupby(series.PatientID).sum()
    own = slides[slides.sample_id.isin(normal.index)].sort_values("name")
    is_last = own.groupby("sample_id").cumcount(ascending=False) < own.sample_id.map(normal)
    return (is_last & ~own.name.str.endswith(FIRST_CPTAC_SLIDE)).map({True: "normal", False: "tumour"})


def _raw_scans(files: list[Path]) -> tuple[dict[str, str], dict[str, str]]:
    """By `raw_key`: each scan's path, and the tissue of those slides whose header says it."""
    tissue = {}
    found = {file.name.split(".")[0]: str(file) for file in files if file.suffix == ".svs"}
    one_per_folder = {file.parent: file for file in files if file.suffix.lower() in (".dcm", "") and file.is_file()}
    for file, header in dicom_headers(list(one_per_folder.values())):
        if header.get("Modality") == "SM":
            name = str(header.get("ContainerIdentifier"))
            found.setdefault(name, str(file.parent))
            if described := CPTAC_SERIES.get(header.get("SeriesDescription", "")):
                tissue[name] = described
        else:
            found[f"{header.get('PatientID')}/{header.SeriesInstanceUID[-5:]}"] = str(file.parent)
    return found, tissue
