"""The stages that handle tables, at ten times the usual size, and the commands' start-up."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tests.commands import oncobench
from tests.stages import KidneyCohort

from benchmarks.common import timed
from oncobench.config.loading import load_config
from oncobench.imaging.copies import BITS, pack_signature
from oncobench.mammography.study import ACQUISITION
from oncobench.plan import Plan
from oncobench.storage.tables import read_csv, write_csv
from oncobench.workflow.keys import Trace

IMAGES, PATIENTS = 200_000, 6000


def show(name, work):
    seconds, result = timed(work)
    print(f"| {name} | {seconds:.2g} s |" if seconds < 10 else f"| {name} | {seconds:.0f} s |", flush=True)
    return result


def mammography(folder):
    rng, numbers = np.random.default_rng(0), np.arange(IMAGES)
    (folder / "image").touch()
    columns = {
        "sample_id": numbers,
        "path": "image",
        "patient_id": numbers // 4,
        "label": (rng.random(IMAGES) < 0.05) * 1,
    }
    pd.DataFrame(columns).assign(side=np.array(list("LLRR"))[numbers % 4], density=rng.integers(1, 5, IMAGES)).to_csv(
        folder / "cohort.csv", index=False
    )
    theirs = {"name": "theirs", "predictions": str(folder / "theirs.csv")}
    cohort = {"source": "mammography-table", "path": str(folder / "cohort.csv"), "models": [theirs]}
    plan = Plan(load_config({"run": "big", "results": str(folder / "results"), "cohorts": {"big": cohort}}))
    jobs, files = {job.rule: job for job in plan.jobs}, plan.cohorts["big"]

    def run(*rules):
        for rule in rules:
            Trace(jobs[rule]).bring_up_to_date()

    show(f"{IMAGES:,} images: reading the table", lambda: run("index_dataset"))
    show("manifest", lambda: run("write_manifest"))
    # No image is opened: what that would find is made up.
    found = {"sample_id": numbers, "pixel_hash": numbers, "excluded": "", "doubt": "", **dict.fromkeys(ACQUISITION, 1)}
    found["signature"] = [pack_signature(bits) for bits in rng.integers(2, size=(IMAGES, BITS), dtype=bool)]
    write_csv(pd.DataFrame(found), files.store.inspected)
    write_csv(pd.DataFrame(columns=["sample_id", "note"]), files.store.lesions_or_scans)
    show("split", lambda: run("split_patients"))
    show("audit and approval", lambda: run("audit_cohort", "approve_cohort"))
    held_out = read_csv(files.splits).query("split != 'train'")
    write_csv(held_out[["sample_id"]].assign(probability=rng.random(len(held_out))), folder / "theirs.csv")
    run("import_predictions")
    show("metrics, per model and seed", lambda: run("compute_metrics"))


def kidney(folder):
    rng = np.random.default_rng(0)
    risk, scans = (
        rng.normal(size=PATIENTS),
        [(patient, "wsi", f"{patient}-{copy}.npy") for patient in range(PATIENTS) for copy in range(3)],
    )
    for patient, _, name in scans:
        np.save(folder / name, (rng.normal(size=1024) + risk[patient] / 20).astype("f4"))
    pd.DataFrame(scans, columns=["patient_id", "modality", "path"]).to_csv(folder / "scans.csv", index=False)
    pd.DataFrame(
        {"patient_id": range(PATIENTS), "label": (risk > 1.2) * 1, "age": risk + rng.normal(size=PATIENTS)}
    ).to_csv(folder / "cohort.csv", index=False)
    cohort = show(
        f"{PATIENTS:,} patients, {len(scans):,} vectors: manifest to audit",
        lambda: KidneyCohort(folder, folder / "cohort.csv", predictors=["age"], scans="scans.csv"),
    )
    show("features", lambda: cohort.make("features"))
    show("scan selection, a tenth of the epochs", lambda: cohort.build("early-mean"))
    run = show("`early-mean`, a tenth of the epochs", lambda: cohort.train("early-mean"))
    show("predict", lambda: cohort.predict(run))


def main():
    print("| Stage | Time |\n|---|---|")
    for study in (mammography, kidney):
        with tempfile.TemporaryDirectory() as folder:
            study(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        for command in ("--help", "init", "doctor"):
            show(f"`oncobench {command}`", lambda command=command: oncobench(folder, command))
        show(
            "A dry run of all four datasets with every model",
            lambda: oncobench(folder, "run", "-n", "--config", "run=cbis-ddsm,cmmd,vindr-mammo,mmist-ccrcc"),
        )
