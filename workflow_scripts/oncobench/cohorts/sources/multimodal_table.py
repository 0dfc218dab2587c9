"""A user's multimodal cohort: a row per patient, and optionally a table of scans."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oncobench.cohorts.sources.common import Index, audit_columns, categories, file_paths, given_split
from oncobench.errors import InputError
from oncobench.storage.files import tree
from oncobench.storage.tables import PREDICTOR
from oncobench.storage.user_table import UserTable, column_key, read_table

OUTCOMES = {"died": 1, "dead": 1, "1": 1, "survived": 0, "alive": 0, "0": 0}
EVENTS = OUTCOMES | {"true": 1, "yes": 1, "false": 0, "no": 0, "censored": 0, "": float("nan")}
NEVER_PREDICTORS = {"patient_id", "label", "time", "event", "split"}
SCAN_COLUMNS = ["scan_id", "sample_id", "modality", "path", "microns_per_pixel", "tissue", "chosen"]
TISSUES = {"": "", "tumour": "tumour", "tumor": "tumour", "normal": "normal"}


def read(path: Path, predictors: Sequence[str], scans: str, horizon_days: float) -> Index:
    names = [column_key(name) for name in predictors]
    if barred := NEVER_PREDICTORS.intersection(names):
        raise InputError(f"{path}: '{min(barred)}' cannot be one of the predictors.")
    table = read_table(path, ["patient_id", *names])
    samples = read_patients(table, {name: table.looks_numeric(name) for name in names})
    samples = samples.assign(
        **_outcome(table, horizon_days),
        split=given_split(table),
        site=categories(table, "site"),
        **audit_columns(table, {*NEVER_PREDICTORS, "site", *names}),
    )
    if not scans:
        return Index(samples, pd.DataFrame(columns=SCAN_COLUMNS), [path])
    parts = read_scans(path.parent / scans, samples.patient_id)
    files = [file for scan in parts.path for file in tree(Path(scan))]
    return Index(samples, parts, [path, path.parent / scans, *files])


def read_patients(table: UserTable, numeric: dict[str, bool]) -> pd.DataFrame:
    patients = table.identifiers("patient_id")
    table.refuse(patients.duplicated(), "patient_id", "is listed twice")
    columns = {
        PREDICTOR + name: table.numbers(name) if is_number else categories(table, name).replace("", None)
        for name, is_number in numeric.items()
    }
    return pd.DataFrame({"sample_id": patients, "patient_id": patients, **columns})


def _outcome(table: UserTable, horizon_days: float) -> dict[str, pd.Series]:
    if "label" in table:
        return {"label": table.choice("label", OUTCOMES)}
    if "time" not in table or "event" not in table:
        raise InputError(f"{table.path}: the column 'label' is missing. Give it, or both 'time' and 'event'.")
    time, event = table.numbers("time"), table.choice("event", EVENTS)
    table.refuse(time < 0, "time", "is negative")
    excluded = pd.Series("", time.index)
    excluded[(event == 0) & (time < horizon_days)] = f"censored before day {horizon_days:g}"
    excluded[time.isna() | (event.isna() & (time <= horizon_days))] = "no follow-up recorded"
    died = (event == 1) & (time <= horizon_days)
    return {"label": died.astype(float).where(excluded == ""), "excluded": excluded}


def read_scans(path: Path, patients: pd.Series) -> pd.DataFrame:
    table = read_table(path, ["patient_id", "modality", "path"])
    table.refuse(~table.filled("patient_id").isin(patients), "patient_id", "is not in the table of patients")
    table.refuse(table.text("path") == "", "path", "is empty, but every row needs one")
    modality = table.filled("modality").map(column_key)
    table.refuse(modality == "clingen", "modality", "is the name of the clinical columns")
    table.refuse(~modality.str.fullmatch(r"\w{1,40}"), "modality", "may hold only letters, digits, spaces, '-' and '_'")
    resolution = table.numbers("microns_per_pixel")
    table.refuse(resolution <= 0, "microns_per_pixel", "must be above zero")
    scans = pd.DataFrame(
        {
            "scan_id": table.raw("patient_id") + "/" + modality + "/" + table.raw("path"),
            "sample_id": table.raw("patient_id"),
            "modality": modality,
            "path": file_paths(table, "path"),
            "microns_per_pixel": resolution,
            "tissue": table.choice("tissue", TISSUES),
            "chosen": table.choice("chosen", {"": 0, "0": 0, "no": 0, "1": 1, "yes": 1}),
        }
    )
    table.refuse(scans.scan_id.duplicated(), "path", "is listed twice")
    return scans
