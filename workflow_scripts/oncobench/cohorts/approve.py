"""The gate between the audit and training."""

from pathlib import Path

from oncobench.errors import InputError
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv


def approve(manifest: Path, splits: Path, audit: Path, path: str, blinded: Path) -> None:
    """Write the only table of samples that training reads. Its test labels are blank."""
    findings = read_csv(audit)
    stops = findings.detail[findings.severity == "stop"]
    if len(stops):
        raise InputError(f"{path}: {' '.join(stops)} See {audit}.")
    samples, folds = read_csv(manifest), read_csv(splits)
    answers = [name for name in ("label", "normal") if name in samples]
    predictors = [name for name in samples if name.startswith(PREDICTOR)]
    table = (
        folds[folds.split != "excluded"]
        .drop(columns=["reason", "format"])
        .merge(samples[["sample_id", *answers, *predictors]])
    )
    table[answers] = table[answers].mask(table.split == "test", axis=0)
    write_csv(table.sort_values(["fold", "sample_id"]), blinded)
