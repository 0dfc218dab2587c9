"""A user's multimodal cohort: a row per patient, and optionally a table of scans."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oncobench.cohorts.findings import NOTE, Finding, remark
from oncobench.cohorts.sources.common import Index, audit_columns, categories, file_paths, given_split
from oncobench.cohorts.sources.headings import adopt_headings
from oncobench.cohorts.sources.predictors import Reading, read_predictor
from oncobench.errors import InputError
from oncobench.storage.tables import PREDICTOR, UNIT
from oncobench.storage.user_table import UserTable, column_key, read_table
from oncobench.tasks.base import Timing, task_named

NEVER_PREDICTORS = {"patient_id", "label", "time", "event", "split"}
SCAN_COLUMNS = ["scan_id", "sample_id", "modality", "path", "microns_per_pixel", "tissue", "chosen"]
TISSUES = {"": "", "tumour": "tumour", "tumor": "tumour", "normal": "normal"}


def read(
    path: Path,
    predictors: Sequence[str],
    scans: str,
    task: str,
    horizon_days: float | None,
    censor_at_days: float | None = None,
) -> Index:
    """The task reads the outcome. If none is stated, follow-up without a label means survival."""
    names = [column_key(name) for name in predictors]
    reserved = NEVER_PREDICTORS.union(task_named(task or "survival").outcome)
    if barred := reserved.intersection(names):
        raise InputError(f"{path}: '{min(barred)}' cannot be one of the predictors.")
    table = read_table(path, ["patient_id", *names])
    outcome = task_named(task or ("survival" if "label" not in table and "time" in table else "binary"))
    findings = adopt_headings(table, ["split", "site"], {*reserved, *names})
    readings = {name: read_predictor(table, name) for name in names}
    samples = read_patients(table, readings).assign(
        **outcome.read_outcome(table, Timing(horizon_days, censor_at_days)),
        **{UNIT + name: reading.unit for name, reading in readings.items() if reading.unit},
        split=given_split(table),
        site=categories(table, "site"),
        **audit_columns(table, {*reserved, "site", *names}),
    )
    findings += _how_read(readings)
    if not scans:
        return Index(samples, pd.DataFrame(columns=SCAN_COLUMNS), [path], findings)
    listed, on_scans = read_scans(path.parent / scans, samples.patient_id)
    return Index(samples, listed, [path, path.parent / scans, *map(Path, listed.path)], findings + on_scans)


def sample_ids(table: UserTable) -> pd.Series:
    """Each row's sample."""
    return table.raw("patient_id")


def _how_read(readings: dict[str, Reading]) -> list[Finding]:
    ways: dict[str, list[str]] = {}
    for name, reading in readings.items():
        ways.setdefault(reading.how, []).append(name)
    text = " ".join(f"Read as {how}: {', '.join(names)}." for how, names in ways.items())
    return [remark("predictors", NOTE, text, len(readings))] if readings else []


def read_patients(table: UserTable, predictors: dict[str, Reading]) -> pd.DataFrame:
    """IDs and predictors."""
    patients = table.identifiers("patient_id")
    table.refuse(patients.duplicated(), "patient_id", "is listed twice")
    columns = {PREDICTOR + name: reading.values for name, reading in predictors.items()}
    return pd.DataFrame({"sample_id": patients, "patient_id": patients, **columns})


def read_scans(path: Path, patients: pd.Series) -> tuple[pd.DataFrame, list[Finding]]:
    """A table of scans, each of which must belong to one of the patients."""
    table = read_table(path, ["patient_id", "modality", "path"])
    findings = adopt_headings(table, ["microns_per_pixel", "tissue", "chosen"], ["patient_id", "modality", "path"])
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
    return scans, findings
