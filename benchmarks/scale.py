"""The stages that handle tables, at ten times the usual size, and the commands' start-up."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tests.commands import oncobench
from tests.stages import KidneyCohort

from benchmarks.common import timed
from oncobench.cohorts.approve import approve
from oncobench.cohorts.audit import ACQUISITION, write_audit
from oncobench.cohorts.index import index_dataset
from oncobench.cohorts.manifest import write_manifest
from oncobench.cohorts.split import write_splits
from oncobench.evaluation.metrics import write_metrics
from oncobench.storage.tables import read_csv, write_csv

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
    samples, parts, manifest, inspected, splits, audit = (
        folder / f"{name}.csv" for name in ("samples", "parts", "manifest", "inspected", "splits", "audit")
    )
    source = "oncobench.cohorts.sources.mammography_table"
    show(
        f"{IMAGES:,} images: reading the table",
        lambda: index_dataset(source, folder / "cohort.csv", {}, "", samples, parts),
    )
    show("manifest", lambda: write_manifest(samples, parts, "strict", manifest))
    write_csv(
        pd.DataFrame({"sample_id": numbers, "pixel_hash": numbers, "excluded": "", **dict.fromkeys(ACQUISITION, 1)}),
        inspected,
    )
    write_csv(read_csv(parts).assign(note=""), parts)
    show("split", lambda: write_splits(manifest, inspected, {}, splits))
    show(
        "audit and approval",
        lambda: (
            write_audit(manifest, inspected, parts, splits, "strict", [], audit),
            approve(manifest, splits, audit, "", folder / "blinded.csv"),
        ),
    )
    rows = (
        read_csv(splits)
        .merge(read_csv(manifest)[["sample_id", "label"]])
        .assign(probability=rng.random(IMAGES), prediction=1, threshold=0.5)
    )
    for name, split in (("predictions", "test"), ("validation", "validation")):
        write_csv(rows[rows.split == split], folder / f"model/seed8/{name}.csv")
    outputs = [folder / f"{name}.csv" for name in ("metrics", "summary", "comparisons")]
    show(
        "metrics, per model and seed",
        lambda: write_metrics(
            manifest, splits, parts, [folder / "model/seed8/predictions.csv"], [], "strict", 2000, 0.9, *outputs
        ),
    )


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
    show("features", cohort.extract)
    show("scan selection, a tenth of the epochs", lambda: cohort.plan("early-mean"))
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
