"""Scoring a table of patients who are in no cohort."""

from functools import partial
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from oncobench.cohorts.sources.multimodal_table import read_patients, read_scans
from oncobench.errors import InputError, UnusableScanError, suggest
from oncobench.kidney.extraction import NO_TILES, ScanEncoder
from oncobench.kidney.patients import Scans
from oncobench.kidney.pipeline import SELECTION
from oncobench.kidney.scans import inspect_scan
from oncobench.kidney.trained import score_patients
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import PREDICTOR
from oncobench.storage.user_table import read_table
from oncobench.training.predictions import averaged
from oncobench.training.runs import load_model

SCAN_COLUMNS = ["scan_id", "sample_id", "modality", "path", "chosen", "kind", "vector", "reason"]


def score_table(
    folder: Path, inputs: list[Path], scans: str | None, folds: list[int], file: str, device: str
) -> pd.DataFrame:
    if len(inputs) > 1:
        raise InputError(f"{folder}: this model takes one table of patients. Name their scans with --scans.")
    selection = load_model(folder / SELECTION, folds[0])
    coding = selection.context["coding"]
    patients = read_patients(
        read_table(inputs[0], ["patient_id", *coding]), {name: rule["numeric"] for name, rule in coding.items()}
    )
    codes = selection.settings["unknown_codes"]
    for name in coding:
        patients[PREDICTOR + name] = patients[PREDICTOR + name].mask(
            patients[PREDICTOR + name].isin(codes.get(name, codes.get("*", [])))
        )
    found = pd.DataFrame(columns=SCAN_COLUMNS)
    if selection.modalities and scans != "none":
        path = Path(scans or inputs[0].with_name("scans.csv"))
        if not path.is_file():
            raise InputError(
                f"{path}: this table of scans does not exist. Name one with --scans, or say `--scans none`."
            )
        found = _encode_scans(folder / SELECTION, path, patients.patient_id, device)
    usable = Scans(found[found.reason == ""].sort_values("scan_id"))
    probability, threshold = averaged(partial(score_patients, folder, file, device, usable), folds)(
        0, patients.assign(label=-1)
    )
    table = pd.DataFrame({"patient_id": patients.patient_id, "probability": probability})
    unused = (
        found[found.reason != ""]
        .groupby("sample_id")
        .reason.agg(lambda reasons: "scans set aside: " + ", ".join(sorted(set(reasons))))
    )
    return table.assign(
        prediction=(table.probability >= threshold).astype("Int64").where(table.probability.notna()),
        threshold=threshold,
        reason=table.patient_id.map(unused).astype("str").mask(table.probability.isna(), "lacks the model's modality"),
    )


def _encode_scans(folder: Path, path: Path, patients: pd.Series, device: str) -> pd.DataFrame:
    description, rows = read_description(folder), []
    weights = {file.name.partition("-")[0]: str(file) for file in folder.glob("*-encoder.*")}
    encode = ScanEncoder(description["settings"]["extraction"], weights, device)
    for scan in tqdm(read_scans(path, patients).to_dict("records"), unit="scan", disable=None, leave=False):
        if scan["modality"] not in description["kinds"]:
            raise InputError(
                f"{path}: the model knows no modality '{scan['modality']}'. "
                f"{suggest(scan['modality'], description['kinds'])}"
            )
        try:
            if scan["tissue"] == "normal" and not description["settings"]["normal_tissue"]:
                raise UnusableScanError(scan["path"], "normal tissue")
            scan |= inspect_scan(Path(scan["path"]), scan["microns_per_pixel"])[0]
            if scan["kind"] != (known := description["kinds"][scan["modality"]]):
                raise InputError(
                    f"{scan['path']}: this is a {scan['kind']}, "
                    f"but the model learnt '{scan['modality']}' from {known}s."
                )
            vector = encode(scan)
            rows.append(scan | {"vector": vector, "reason": "" if len(vector) else NO_TILES})
        except UnusableScanError as error:
            rows.append(scan | {"reason": error.reason})
    return pd.DataFrame(rows, columns=SCAN_COLUMNS)
