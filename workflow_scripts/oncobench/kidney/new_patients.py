"""Patients who are in no cohort. Their scans go through the same stages, into a scratch store."""

import os
from pathlib import Path

import pandas as pd

from oncobench.cohorts.sources.multimodal_table import SCAN_COLUMNS, read_patients, read_scans
from oncobench.cohorts.study import NewInputs
from oncobench.config.validation import build
from oncobench.errors import InputError, suggest
from oncobench.kidney import jobs, selection
from oncobench.kidney.settings import Extraction
from oncobench.storage.files import write_json
from oncobench.storage.model_folder import Description, read_description
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv
from oncobench.storage.user_table import read_table
from oncobench.training.networks import load_model
from oncobench.training.predictions import NewSamples
from oncobench.workflow.job import Place
from oncobench.workflow.running import run_here


def prepare_patients(model: Path, given: NewInputs, device: str) -> NewSamples:
    """Columns are read as the model learnt them, and scans are encoded as its own were."""
    if len(given.paths) > 1:
        raise InputError(f"{model}: this model takes one table of patients. Name their scans with --scans.")
    folder = model / jobs.SELECTION
    description = read_description(folder)
    patients = _read_patients(given.paths[0], folder, description)
    vectors = _encode(_read_scans(given, patients.patient_id, description), folder, given.scratch, device)
    scans = read_csv(vectors.scans)
    reasons = scans.reason.mask(
        (scans.tissue == "normal") & (not description.settings["normal_tissue"]), "normal tissue"
    )
    unused = reasons[reasons != ""].groupby(scans.sample_id).agg(lambda own: ", ".join(sorted(set(own))))
    reason = ("scans set aside: " + patients.patient_id.map(unused).astype("str")).fillna("")
    listed = pd.DataFrame({"patient_id": patients.patient_id, "doubt": "", "reason": reason})
    return NewSamples(listed, patients, jobs.Patients([vectors]))


def _read_patients(path: Path, folder: Path, description: Description) -> pd.DataFrame:
    coding, codes = load_model(folder, 0, selection.Network).context["coding"], description.settings["unknown_codes"]
    table = read_table(path, ["patient_id", *coding])
    patients = read_patients(table, {name: rule["numeric"] for name, rule in coding.items()})
    for name in coding:
        values = patients[PREDICTOR + name]
        patients[PREDICTOR + name] = values.mask(values.isin(codes.get(name, codes.get("*", []))))
    return patients


def _read_scans(given: NewInputs, patients: pd.Series, description: Description) -> pd.DataFrame:
    known = description.details["kinds"]
    if not known or given.scans == "none":
        return pd.DataFrame(columns=SCAN_COLUMNS)
    path = Path(given.scans or given.paths[0].with_name("scans.csv"))
    if not path.is_file():
        raise InputError(f"{path}: this table of scans does not exist. Name one with --scans, or say `--scans none`.")
    scans = read_scans(path, patients)
    for modality in sorted(set(scans.modality) - set(known)):
        raise InputError(f"{path}: the model knows no modality '{modality}'. {suggest(modality, known)}")
    return scans


def _encode(scans: pd.DataFrame, folder: Path, scratch: Path, device: str) -> jobs.VectorShard:
    description, at = read_description(folder), Place(scratch, "shard0", device)
    listed, encoders = scratch / "scans.csv", scratch / "encoders.json"
    write_csv(scans, listed)
    write_json({file.name.partition("-")[0]: (file.absolute(), "") for file in folder.glob("*-encoder*")}, encoders)
    inspect = jobs.InspectScans(at, listed, listed, 0, 1)
    run_here(inspect.outputs, [inspect], os.cpu_count() or 1)
    for scan in read_csv(inspect.inspected).query("reason == ''").itertuples():
        if scan.kind != (kind := description.details["kinds"][scan.modality]):
            raise InputError(
                f"{scan.path}: this is a {scan.kind}, but the model learnt '{scan.modality}' from {kind}s."
            )
    extraction = build(Extraction, description.settings["extraction"], str(folder))
    extract = jobs.ExtractVectors(at, inspect.inspected, encoders, extraction, 0)
    run_here(extract.outputs, [extract], os.cpu_count() or 1)
    return jobs.VectorShard(extract.scans, extract.vectors)
