"""Patients who are in no cohort. Their scans go through the same stages, into a scratch store."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oncobench.cohorts.sources.multimodal_table import SCAN_COLUMNS, read_patients, read_scans
from oncobench.cohorts.sources.predictors import read_predictor
from oncobench.cohorts.study import NewInputs
from oncobench.config.validation import build
from oncobench.errors import InputError, suggest
from oncobench.kidney import jobs, selection
from oncobench.kidney.doubts import column_doubts, in_words
from oncobench.kidney.explanations.coefficients import ratios
from oncobench.kidney.explanations.contributions import BASELINE
from oncobench.kidney.explanations.explain import Explanation
from oncobench.kidney.patients import Scans
from oncobench.kidney.settings import Extraction
from oncobench.kidney.trained import Applied, Trained
from oncobench.storage.files import set_aside, write_json
from oncobench.storage.model_folder import Description, read_description
from oncobench.storage.tables import predictors_of, read_csv, write_csv
from oncobench.storage.user_table import read_table
from oncobench.training.networks import load_model
from oncobench.training.predictions import NewSamples, StoredModel
from oncobench.workflow.job import Place
from oncobench.workflow.running import run_here

TERMS_NAMED = 3


class Explaining(Trained):
    """Keeps each fold's explanation of the patients that it scores."""

    def __init__(self, stored: StoredModel, vectors: list[jobs.VectorShard]) -> None:
        super().__init__(stored, vectors)
        self.parts: list[Explanation] = []

    def apply(self, fold: int, rows: pd.DataFrame) -> Applied:
        applied = super().apply(fold, rows)
        self.parts.append(Explanation.of(applied, rows))
        return applied


@dataclass
class NewPatients(NewSamples):
    """Adds what each score is made of, and the maps of a model that attends to tiles."""

    model_inputs: jobs.Patients
    folder: Path

    def scorer(self, model: StoredModel) -> Explaining:
        self._scorer = Explaining(model, self.model_inputs.vectors)
        return self._scorer

    def explanations(self, scores: pd.DataFrame) -> pd.DataFrame:
        if scores.empty:
            return scores[[]]
        if self.folder.exists():
            set_aside(self.folder)
        found, patients = Explanation.joined(self._scorer.parts), self.rows.patient_id[scores.index]
        write_csv(found.contributions, self.folder / "contributions.csv")
        if len(coefficients := ratios(self._scorer.stored)):
            write_csv(coefficients, self.folder / "coefficients.csv")
        if len(found.attention):
            write_csv(found.attention, self.folder / "attention.csv")
            for position, patient in patients.items():
                found.draw(patient, self._scorer, self.folder / f"{position + 1}.jpg")
        parts = found.contributions[(found.contributions.term != BASELINE) & (found.contributions.contribution != 0)]
        largest = parts.sort_values("contribution", key=abs, ascending=False).groupby("patient_id").head(TERMS_NAMED)
        words = (largest.term + largest.contribution.map(" {:+.2f}".format).astype("str")).groupby(largest.patient_id)
        return patients.map(words.agg("; ".join)).to_frame("explanation")


def prepare_patients(model: Path, given: NewInputs, device: str) -> NewSamples:
    """Columns are read as the model learnt them, and scans are encoded as its own were."""
    if len(given.paths) > 1:
        raise InputError(f"{model}: this model takes one table of patients. Name their scans with --scans.")
    if given.pixel_aspect is not None:
        raise InputError(f"{model}: this model reads no mammograms, so --pixel-aspect would have no effect.")
    folder = model / jobs.SELECTION
    description = read_description(folder)
    fitted = load_model(folder, 0, selection.Network)
    patients = _read_patients(given.paths[0], fitted)
    inspected, vectors = _encode(_read_scans(given, patients.patient_id, description), folder, given.scratch, device)
    scans, columns = Scans.load([vectors], fitted.settings.normal_tissue), predictors_of(patients)
    blank, scanned = columns.isna().all(axis=1), patients.sample_id.isin(scans.table.sample_id)
    doubts = column_doubts(columns, fitted.context["coding"])
    if len(columns.columns) > 1:
        doubts = {text: rows & ~blank for text, rows in doubts.items()} | {"every predictor is blank": blank}
    for modality, unlike in fitted.unlike_training(scans).groupby("modality"):
        doubts[f"a {modality} scan is unlike those in training"] = patients.sample_id.isin(unlike.sample_id)
    reason = _set_aside(read_csv(inspected), scans).reindex(patients.sample_id, fill_value="").set_axis(patients.index)
    empty = blank & ~scanned
    listed = patients[["patient_id"]].assign(
        doubt=in_words(doubts, patients.index).mask(empty, ""),
        reason=reason.mask(empty, ("no predictor and no usable scan; " + reason).str.removesuffix("; ")),
    )
    return NewPatients(listed, patients[~empty], jobs.Patients([vectors]), given.pictures)


def _set_aside(inspected: pd.DataFrame, used: Scans) -> pd.Series:
    unused = inspected[~inspected.scan_id.isin(used.table.scan_id)]
    reasons = unused.reason.replace("", "normal tissue").groupby(unused.sample_id)
    return reasons.agg(lambda own: f"scans set aside: {', '.join(sorted(set(own)))}").astype("str")


def _read_patients(path: Path, fitted: selection.Network) -> pd.DataFrame:
    coding, codes = fitted.context["coding"], fitted.settings["unknown_codes"]
    table = read_table(path, ["patient_id", *coding])
    readings = {name: read_predictor(table, name, rule["numeric"] or rule["levels"]) for name, rule in coding.items()}
    for name, reading in readings.items():
        reading.values = reading.values.mask(reading.values.isin(codes.get(name, codes.get("*", []))))
    return read_patients(table, readings).reset_index(drop=True)


def _read_scans(given: NewInputs, patients: pd.Series, description: Description) -> pd.DataFrame:
    known = description.details["kinds"]
    if not known or given.scans == "none":
        return pd.DataFrame(columns=SCAN_COLUMNS)
    path = Path(given.scans or given.paths[0].with_name("scans.csv"))
    if not path.is_file():
        raise InputError(f"{path}: this table of scans does not exist. Name one with --scans, or say `--scans none`.")
    scans = read_scans(path, patients)[0]
    for modality in sorted(set(scans.modality) - set(known)):
        raise InputError(f"{path}: the model knows no modality '{modality}'. {suggest(modality, known)}")
    return scans


def _encode(scans: pd.DataFrame, folder: Path, scratch: Path, device: str) -> tuple[Path, jobs.VectorShard]:
    description, at = read_description(folder), Place(scratch, "shard0", device)
    listed, encoders = scratch / "scans.csv", scratch / "encoders.json"
    write_csv(scans, listed)
    write_json({file.name.partition("-")[0]: (file.absolute(), "") for file in folder.glob("*-encoder*")}, encoders)
    extraction = build(Extraction, description.settings["extraction"], str(folder))
    inspect = jobs.InspectScans(at, listed, listed, 0, 1, extraction.tile_microns)
    run_here(inspect.outputs, [inspect], os.cpu_count() or 1)
    for scan in read_csv(inspect.inspected).query("reason == ''").itertuples():
        if scan.kind != (kind := description.details["kinds"][scan.modality]):
            raise InputError(
                f"{scan.path}: this is a {scan.kind}, but the model learnt '{scan.modality}' from {kind}s."
            )
    extract = jobs.ExtractVectors(at, inspect.inspected, encoders, extraction, 0)
    run_here(extract.outputs, [extract], os.cpu_count() or 1)
    return inspect.inspected, jobs.VectorShard(extract.scans, extract.vectors)
