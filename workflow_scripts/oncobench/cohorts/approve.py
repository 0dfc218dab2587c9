"""Keeping test outcomes from training and, if they are sealed, from everything else."""

from oncobench.cohorts.jobs import ApproveCohort, SealTestSet
from oncobench.errors import InputError
from oncobench.storage.tables import PREDICTOR, read_csv, with_whole_numbers, write_csv
from oncobench.tasks.base import task_of

SEALED = "a test sample, which `score_on: validation` keeps sealed"


def approve(job: ApproveCohort) -> None:
    """Write the only table of samples that training reads. Its test outcomes are blank."""
    findings = read_csv(job.audit)
    stops = findings.detail[findings.severity == "stop"]
    if len(stops):
        raise InputError(f"{job.path}: {' '.join(stops)} See {job.audit}.")
    samples, folds = read_csv(job.manifest), read_csv(job.splits)
    answers = [name for name in (*task_of(job.task, samples).outcome, "normal") if name in samples]
    known = [name for name in samples if name.startswith(PREDICTOR) or name in ("exam_id", "side")]
    table = (
        folds[folds.split != "excluded"]
        .drop(columns=["reason", "format"])
        .merge(samples[["sample_id", *answers, *known]])
    )
    table[answers] = table[answers].mask(table.split == "test", axis=0)
    write_csv(table.sort_values(["fold", "sample_id"]), job.blinded)


def seal(job: SealTestSet) -> None:
    """Test samples lose their outcomes and are left out."""
    samples, folds = read_csv(job.whole_manifest), read_csv(job.whole_splits)
    if not (folds.split == "validation").any():
        raise InputError(
            f"{job.whole_splits}: `score_on: validation` needs validation patients. Raise `validation_share`."
        )
    outcome = list(task_of(job.task, samples).outcome)
    sealed = samples.sample_id.isin(folds.sample_id[folds.split == "test"])
    samples[outcome] = samples[outcome].mask(sealed, axis=0)
    folds.loc[folds.split == "test", ["split", "reason"]] = "excluded", SEALED
    write_csv(with_whole_numbers(samples), job.manifest)
    write_csv(folds.replace({"split": {"validation": "test"}}), job.splits)
