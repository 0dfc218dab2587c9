"""What the audit, the metrics and the report learn about a cohort's scans."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.cohorts.findings import STOP, WARNING, Finding, about, remark
from oncobench.cohorts.manifest import joined
from oncobench.cohorts.study import Cell, Table
from oncobench.errors import listed
from oncobench.kidney.columns import RAREST_LEVEL
from oncobench.storage.tables import predictors_of, read_csvs

POOLING = {
    "mil": "one scan per modality was selected by multiple-instance learning (Mota et al. 2024, arXiv:2405.01658)",
    "mean": "each modality's scans were averaged",
    "given": "the scans that the cohort marks as chosen were used",
    "attention": "tiles were pooled by gated attention (Ilse et al. 2018, arXiv:1802.04712)",
}


def scan_columns(samples: pd.DataFrame, inspected: pd.DataFrame) -> tuple[pd.DataFrame, set[str]]:
    """Which scans each patient has and how many, and the columns that say what models can see of that."""
    scans, columns = inspected[inspected.reason == ""], samples[[]].copy()
    for modality, rows in scans.groupby("modality"):
        columns[f"{modality}_scan"] = np.where(samples.sample_id.isin(rows.sample_id), 1, np.nan)
        columns[f"{modality}_scan_count"] = samples.sample_id.map(rows.sample_id.value_counts()).fillna(0)
    columns["modalities"] = samples.sample_id.map(joined(scans, "modality")).astype("str")
    return columns, {f"{modality}_scan" for modality in scans.modality}


def weak_predictors(samples: pd.DataFrame, splits: pd.DataFrame) -> Iterator[Finding]:
    """The listed predictors that training could use in part or not at all."""
    columns = predictors_of(samples[samples.sample_id.isin(splits.sample_id[splits.split == "train"])])
    for name, values in columns.items() if len(columns) else ():
        counts = values.value_counts()
        rare = 0 if pd.api.types.is_numeric_dtype(values) else int(counts[counts < RAREST_LEVEL].sum())
        ignored = f"{rare:,} of {counts.sum():,} training patients have a word that fewer than {RAREST_LEVEL} share"
        if rare > counts.sum() / 2:
            advice = "Models would ignore it. Recode it as numbers or a few categories, or drop it from `predictors`."
            yield remark("predictor", STOP, f"{name}: {ignored}. {advice}", rare)
        elif rare:
            yield remark("predictor", WARNING, f"{name}: {ignored}. Models ignore those words.", rare)
        elif values.nunique(dropna=False) < 2:
            yield remark("predictor", WARNING, f"{name} is the same, or blank, for every training patient.")


def normal_slides(inspected: pd.DataFrame) -> Iterator[Finding]:
    """A slide of normal tissue says little about the tumour."""
    slides = inspected[inspected.reason == ""]
    normal = slides[slides.tissue == "normal"]
    chosen = slides[(slides.chosen == 1) & slides.modality.isin(normal.modality)]
    among = f" They are {normal.chosen.sum():,.0f} of the {len(chosen):,} chosen ones." if normal.chosen.any() else ""
    text = f"Listed slides of normal tissue: {{}}.{among} They are used unless `normal_tissue` is false."
    yield from about("normal_tissue", WARNING, normal.scan_id, text)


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


def scan_counts(tables: list[Path], samples: pd.Series) -> list[str]:
    """The usable scans of these patients."""
    scans = read_csvs(tables)
    counts = scans.modality[(scans.reason == "") & scans.sample_id.isin(samples)].value_counts().sort_index()
    return ["Scans: " + ", ".join(f"{count:,} {modality}" for modality, count in counts.items())] * bool(len(counts))


def scan_methods(tables: list[Path], encoders: dict[str, str], pooling: dict[str, str]) -> Iterator[str]:
    """An encoder ran only if a scan of its kind came raw, and a choice only if someone had two scans."""
    scans = read_csvs(tables).query("reason == ''")
    for kind, modalities in scans.groupby("kind").modality.unique().items():
        how = f"were encoded by {encoders[kind]}" if kind in encoders else "came as features"
        yield f"The scans of {listed(modalities)} {how}."
    several = scans.duplicated(["sample_id", "modality"]).any()
    for way, sentence in POOLING.items():
        if (models := [model for model in pooling if pooling[model] == way]) and (several or way == "attention"):
            yield f"For {listed(models)}, {sentence}."


def reconstruction_table(seeds: list[Path]) -> Table:
    """Each filling's error, averaged over seeds."""
    errors = read_csvs(seeds).groupby("modality").mean()
    scores = {
        f"Filled by {how}": [Cell(f"{error:.4g}", {"": error}) for error in errors[how]]
        for how in ("reconstruction", "mean", "zero")
    }
    return Table(
        "reconstruction",
        "Filling in a missing modality",
        "Mean squared error on test patients' real vectors, each hidden in turn. Lower is better.",
        pd.DataFrame({"Modality": errors.index, "Patients": errors.n.astype(int), **scores}),
    )
