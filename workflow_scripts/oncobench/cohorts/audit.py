"""Checks for leakage and weak evidence. `summary` is safe to share; `detail` names patients and files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from oncobench.cohorts.jobs import AuditCohort
from oncobench.cohorts.shortcuts import Shortcut, find_shortcuts
from oncobench.cohorts.split import shared_pixels
from oncobench.cohorts.study import Study, study_named
from oncobench.errors import some
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import task_named

STOP, WARNING, NOTE = "stop", "warning", "note"
ENOUGH_PATIENTS = 10
NAMED = 1000
RECORDED = ["site", "side", "view", "density"]


@dataclass
class AuditRules:
    """What the audit needs to know besides the tables."""

    study: Study[Any]
    strict: bool = True
    accept: Sequence[str] = ()
    external: bool = False


class Finding(NamedTuple):
    """A row of `audit.csv`."""

    kind: str
    severity: str
    number: int
    detail: str
    summary: str


def write_audit(job: AuditCohort) -> None:
    """Audit a cohort, with the task's strata as its labels."""
    manifest, splits = read_csv(job.manifest), read_csv(job.splits)
    manifest["label"] = task_named(job.task).strata(manifest)
    inspected, lesions_or_scans = read_csv(job.store.inspected), read_csv(job.store.lesions_or_scans)
    rules = AuditRules(study_named(job.study), job.protocol == "strict", job.accept, job.external)
    write_csv(audit_cohort(manifest, inspected, lesions_or_scans, splits, rules), job.audit)


def audit_cohort(
    manifest: pd.DataFrame,
    inspected: pd.DataFrame,
    lesions_or_scans: pd.DataFrame,
    splits: pd.DataFrame,
    rules: AuditRules,
) -> pd.DataFrame:
    """A row per finding, the gravest first."""
    labelled = manifest[manifest.label.notna()]
    if rules.external:
        labelled = labelled.assign(split="")
    findings = [
        *_leaks(labelled, inspected, splits, rules.strict),
        *_left_out(splits, lesions_or_scans),
        *_class_sizes(
            splits.merge(labelled[["sample_id", "label"]]), ["test"] if rules.external else ["train", "test"]
        ),
        *_shortcuts(labelled, inspected, splits, rules),
    ]
    findings = sorted(
        (found for found in findings if found.number or found.kind == "one_class"),
        key=lambda found: [STOP, WARNING, NOTE].index(found.severity),
    )
    return pd.DataFrame(findings, columns=list(Finding._fields)).rename(columns={"number": "count"})


def _about(kind: str, severity: str, names: pd.Series, summary: str) -> Finding:
    distinct = sorted(set(names))
    sentence = summary.format(f"{len(distinct):,}")
    return Finding(kind, severity, len(distinct), f"{sentence} {some(distinct, NAMED)}", sentence)


def _leaks(samples: pd.DataFrame, inspected: pd.DataFrame, splits: pd.DataFrame, strict: bool) -> Iterator[Finding]:
    severity = NOTE if strict else WARNING
    if splits.fold.max() == 0:
        outcome = "Their training samples were left out." if strict else "The published protocol keeps them."
        sides = samples.groupby("patient_id").split.transform("nunique")
        yield _about(
            "patient_overlap",
            WARNING,
            samples.patient_id[sides > 1],
            f"Patients on both sides of the given split: {{}}. {outcome}",
        )
    twins = shared_pixels(samples, inspected)
    outcome = "They never lie on both sides of a split." if strict else "The published protocol keeps them."
    yield _about(
        "duplicate_pixels",
        WARNING,
        twins.patient_id,
        f"Patients who share identical pixels with another: {{}}. {outcome}",
    )
    outcome = "They were left out." if strict else "The published protocol keeps them."
    yield _about(
        "conflicting_labels",
        severity,
        twins.sample_id[twins.conflict],
        f"Samples with another patient's pixels and the opposite label: {{}}. {outcome}",
    )
    own = samples.merge(inspected.loc[inspected.pixel_hash != "", ["sample_id", "pixel_hash"]])
    labels = own.groupby(["patient_id", "pixel_hash"]).label.transform("nunique")
    yield _about(
        "conflicting_labels",
        WARNING,
        own.sample_id[labels > 1],
        "Copies of one patient's image with different labels: {}. They are kept.",
    )


def _left_out(splits: pd.DataFrame, lesions_or_scans: pd.DataFrame) -> Iterator[Finding]:
    for reason, rows in splits[splits.reason != ""].groupby("reason"):
        yield _about(
            "excluded",
            WARNING if "download" in str(reason) else NOTE,
            rows.sample_id,
            f"Samples left out ({reason}): {{}}.",
        )
    if "scan_id" in lesions_or_scans:
        for reason, rows in lesions_or_scans[lesions_or_scans.reason != ""].groupby("reason"):
            yield _about("scan_set_aside", WARNING, rows.scan_id, f"Scans set aside ({reason}): {{}}.")
    for note, rows in lesions_or_scans[lesions_or_scans.note != ""].groupby("note"):
        background = "background" in str(note)
        kind = "box_on_background" if background else "annotation"
        yield _about(kind, WARNING if background else NOTE, rows.sample_id, f"Samples where this holds ({note}): {{}}.")


def _class_sizes(samples: pd.DataFrame, sides: list[str]) -> Iterator[Finding]:
    patients = samples.groupby(["fold", "split", "label"]).patient_id.nunique()
    for split, label, word in [(split, *kind) for split in sides for kind in ((1, "positive"), (0, "negative"))]:
        counts = [patients.get((fold, split, label), 0) for fold in samples.fold.unique()] or [0]
        count = sum(counts) if split == "test" else min(counts)
        if count == 0:
            text = (
                f"The {split} split has no {word} sample, so it holds one class at most. "
                "Add patients or change the split."
            )
            yield Finding("one_class", STOP, 0, text, text)
        elif count < ENOUGH_PATIENTS:
            text = f"The {split} split has too few {word} patients to judge a model by: {count}."
            yield Finding("few_positives", WARNING, count, text, text)


def _candidates(samples: pd.DataFrame, inspected: pd.DataFrame, study: Study[Any]) -> tuple[pd.DataFrame, set[str]]:
    """The columns to test, and those of them that models read."""
    predictors = [name for name in samples if name.startswith(PREDICTOR)]
    others = [name for name in samples if name in RECORDED or name.startswith("other:")]
    columns = samples[others + predictors].rename(columns=lambda name: name.partition(":")[2] or name)
    of_files, read = study.audit_columns(samples, inspected)
    columns = pd.concat([columns, of_files], axis=1)
    read |= {name.removeprefix(PREDICTOR) for name in predictors}
    return columns.loc[:, ~columns.columns.duplicated(keep="last")], read


def _shortcuts(
    samples: pd.DataFrame, inspected: pd.DataFrame, splits: pd.DataFrame, rules: AuditRules
) -> Iterator[Finding]:
    def search(rows: pd.DataFrame) -> dict[str, Shortcut]:
        # A patient's images are not independent, so one stands for them all.
        chosen = rows.sample(frac=1, random_state=0).drop_duplicates("patient_id").index
        found = find_shortcuts(columns.loc[chosen], samples.label[chosen].to_numpy(int), read | {"density"})
        return {shortcut.column: shortcut for shortcut in found}

    samples = samples[~samples.sample_id.isin(inspected.sample_id[inspected.excluded != ""])]
    columns, read = _candidates(samples, inspected, rules.study)
    in_use = samples.sample_id.isin(splits.sample_id[splits.split != "excluded"])
    remaining = search(samples[in_use])
    for name, shortcut in (({} if in_use.all() else search(samples)) | remaining).items():
        if name not in remaining:
            severity, advice = WARNING, "It disappears once the excluded samples are left out."
        elif not (shortcut.gives_away and name in read):
            severity, advice = WARNING, "A model could score by this and not by the disease."
        elif rules.strict and name not in map(column_key, rules.accept):
            severity, advice = (
                STOP,
                "This all but gives the label away. Drop it from the cohort, "
                f"or list '{name}' under the cohort's key `accept`.",
            )
        else:
            severity, advice = WARNING, "This all but gives the label away, and models read it."
        text = f"{shortcut}. {advice}"
        yield Finding("shortcut", severity, shortcut.size, text, text)
