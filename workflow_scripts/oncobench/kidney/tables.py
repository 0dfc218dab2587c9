"""What the audit, the metrics and the report learn about a cohort's scans."""

from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.cohorts.manifest import joined
from oncobench.cohorts.study import Table
from oncobench.storage.tables import read_csvs


def scan_columns(samples: pd.DataFrame, inspected: pd.DataFrame) -> tuple[pd.DataFrame, set[str]]:
    """Which scans each patient has and how many, and the columns that say what models can see of that."""
    scans, columns = inspected[inspected.reason == ""], samples[[]].copy()
    for modality, rows in scans.groupby("modality"):
        columns[f"{modality}_scan"] = np.where(samples.sample_id.isin(rows.sample_id), 1, np.nan)
        columns[f"{modality}_scan_count"] = samples.sample_id.map(rows.sample_id.value_counts()).fillna(0)
    columns["modalities"] = samples.sample_id.map(joined(scans, "modality")).astype("str")
    return columns, {f"{modality}_scan" for modality in scans.modality}


def modality_subgroups(tested: pd.DataFrame, scans: pd.DataFrame) -> pd.DataFrame:
    """Who has each modality, and each patient's combination of them."""
    scans = scans[scans.reason == ""]
    has = {f"has {name}": tested.sample_id.isin(rows.sample_id) for name, rows in scans.groupby("modality")}
    combination = tested.sample_id.map(joined(scans, "modality")).astype("str").fillna("no scans")
    return tested[[]].assign(**has, modalities=combination)


def scans_left_out(tables: list[Path], normal_tissue: bool) -> list[str]:
    """A line per reason."""
    scans = read_csvs(tables)
    reasons = scans.reason.mask((scans.tissue == "normal") & (not normal_tissue), "normal tissue")
    counts = reasons[reasons != ""].value_counts()
    return [f"{number:,} scans, but not their patients: {reason}" for reason, number in counts.items()]


def reconstruction_table(seeds: list[Path]) -> Table:
    """Each filling's error, averaged over seeds."""
    errors = read_csvs(seeds).groupby("modality").mean()
    scores = {f"Filled by {how}": errors[how].map("{:.4g}".format) for how in ("reconstruction", "mean", "zero")}
    return Table(
        "reconstruction",
        "Filling in a missing modality",
        "Mean squared error on test patients' real vectors, each hidden in turn. Lower is better.",
        pd.DataFrame({"Modality": errors.index, "Patients": errors.n.map("{:.0f}".format), **scores}),
    )
