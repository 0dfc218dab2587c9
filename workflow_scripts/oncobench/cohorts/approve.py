"""The gate between the audit and training."""

from oncobench.cohorts.jobs import ApproveCohort
from oncobench.errors import InputError
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv
from oncobench.tasks.base import task_named


def approve(job: ApproveCohort) -> None:
    """Write the only table of samples that training reads. Its test outcomes are blank."""
    findings = read_csv(job.audit)
    stops = findings.detail[findings.severity == "stop"]
    if len(stops):
        raise InputError(f"{job.path}: {' '.join(stops)} See {job.audit}.")
    samples, folds = read_csv(job.manifest), read_csv(job.splits)
    answers = [name for name in (*task_named(job.task).outcome, "normal") if name in samples]
    known = [name for name in samples if name.startswith(PREDICTOR) or name in ("exam_id", "side")]
    table = (
        folds[folds.split != "excluded"]
        .drop(columns=["reason", "format"])
        .merge(samples[["sample_id", *answers, *known]])
    )
    table[answers] = table[answers].mask(table.split == "test", axis=0)
    write_csv(table.sort_values(["fold", "sample_id"]), job.blinded)
