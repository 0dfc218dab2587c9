"""Checks for leakage and weak evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import pandas as pd

from oncobench.cohorts.findings import NOTE, STOP, WARNING, Finding, about, remark
from oncobench.cohorts.jobs import AuditCohort
from oncobench.cohorts.shortcuts import Shortcut, find_shortcuts
from oncobench.cohorts.study import Study, study_named
from oncobench.cohorts.twins import pictures, respelt, shared_pictures
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import Task, task_named, task_of

ENOUGH_PATIENTS = 10
RECORDED = ["site", "side", "view", "density"]


@dataclass
class AuditRules:
    """What the audit needs to know besides the tables."""

    study: Study[Any]
    strict: bool = True
    accept: Sequence[str] = ()
    sides: Sequence[str] = ("train", "test")
    task: Task = field(default_factory=lambda: task_named("binary"))


def write_audit(job: AuditCohort) -> None:
    """Audit a cohort, with the task's strata as its labels."""
    manifest, splits = read_csv(job.manifest), read_csv(job.splits)
    task = task_of(job.task, manifest)
    manifest["label"] = task.strata(manifest)
    inspected, lesions_or_scans = read_csv(job.store.inspected), read_csv(job.store.lesions_or_scans)
    on_reading = map(Finding._make, read_csv(job.on_reading).itertuples(index=False))
    rules = AuditRules(study_named(job.study), job.protocol == "strict", job.accept, job.sides, task)
    write_csv(audit_cohort(manifest, inspected, lesions_or_scans, splits, rules, on_reading), job.audit)


def audit_cohort(
    manifest: pd.DataFrame,
    inspected: pd.DataFrame,
    lesions_or_scans: pd.DataFrame,
    splits: pd.DataFrame,
    rules: AuditRules,
    on_reading: Iterable[Finding] = (),
) -> pd.DataFrame:
    """A row per finding, the gravest first."""
    labelled = manifest[manifest.label.notna()]
    in_use = labelled[labelled.sample_id.isin(splits.sample_id[splits.split != "excluded"])]
    concerns = rules.task.concerns(in_use) if len(in_use) else ()
    if "train" not in rules.sides:
        labelled = labelled.assign(split="")
    findings = [
        *_leaks(labelled, inspected, splits, rules.strict),
        *_left_out(splits, lesions_or_scans),
        *(remark("follow_up", STOP if concern.stops else WARNING, concern.text) for concern in concerns),
        *_class_sizes(splits.merge(labelled[["sample_id", "label"]]), rules),
        *rules.study.findings(labelled, inspected, splits),
        *_shortcuts(labelled, inspected, splits, rules),
    ]
    findings = sorted([*on_reading, *findings], key=lambda found: [STOP, WARNING, NOTE].index(found.severity))
    return pd.DataFrame(findings, columns=list(Finding._fields)).rename(columns={"number": "count"})


def _leaks(samples: pd.DataFrame, inspected: pd.DataFrame, splits: pd.DataFrame, strict: bool) -> Iterator[Finding]:
    def outcome(under_strict: str) -> str:
        return under_strict if strict else "The published protocol keeps them."

    together = outcome("They never lie on both sides of a split.")
    if splits.fold.max() == 0:
        sides = samples.groupby("patient_id").split.transform("nunique")
        text = f"Patients on both sides of the given split: {{}}. {outcome('Their training samples were left out.')}"
        yield from about("patient_overlap", WARNING, samples.patient_id[sides > 1], text)
    text = f"IDs that may be one patient's, spelt in two ways: {{}}. {together}"
    yield from about("id_spelling", WARNING, respelt(samples.patient_id).patient_id, text)
    files = pictures(inspected)
    twins = shared_pictures(samples, files)
    text = f"Patients who share an image or scan with another, identical or saved again: {{}}. {together}"
    yield from about("duplicate_pixels", WARNING, twins.patient_id, text)
    text = f"Samples with another patient's pixels and the opposite label: {{}}. {outcome('They were left out.')}"
    yield from about("conflicting_labels", NOTE if strict else WARNING, twins.sample_id[twins.conflict], text)
    own = samples.merge(files[["sample_id", "picture"]])
    labels = own.groupby(["patient_id", "picture"]).label.transform("nunique")
    text = "Copies of one patient's image with different labels: {}. They are kept."
    yield from about("conflicting_labels", WARNING, own.sample_id[labels > 1], text)
    copies = "identical or re-saved images" if "signature" in inspected else "identical scans"
    yield remark(
        "checks",
        NOTE,
        f"The audit looked for patients in two splits, IDs spelt in two ways, {copies} under two patients, "
        "and single columns that predict the label too well. It cannot see one person under two unrelated IDs.",
        number=0,
    )


def _left_out(splits: pd.DataFrame, lesions_or_scans: pd.DataFrame) -> Iterator[Finding]:
    for reason, rows in splits[splits.reason != ""].groupby("reason"):
        yield from about(
            "excluded",
            WARNING if "download" in str(reason) else NOTE,
            rows.sample_id,
            f"Samples left out ({reason}): {{}}.",
        )
    if "scan_id" in lesions_or_scans:
        for reason, rows in lesions_or_scans[lesions_or_scans.reason != ""].groupby("reason"):
            yield from about("scan_set_aside", WARNING, rows.scan_id, f"Scans set aside ({reason}): {{}}.")
    for note, rows in lesions_or_scans[lesions_or_scans.note != ""].groupby("note"):
        background = "background" in str(note)
        kind = "box_on_background" if background else "annotation"
        yield from about(
            kind, WARNING if background else NOTE, rows.sample_id, f"Samples where this holds ({note}): {{}}."
        )


def _class_sizes(samples: pd.DataFrame, rules: AuditRules) -> Iterator[Finding]:
    patients = samples.groupby(["fold", "split", "label"]).patient_id.nunique()
    for split, (label, word) in product(rules.sides, rules.task.needed_strata.items()):
        counts = [patients.get((fold, split, label), 0) for fold in samples.fold.unique()] or [0]
        count = sum(counts) if split == "test" else min(counts)
        if count == 0:
            text = (
                f"The {split} split has no {word} sample, so it holds one class at most. "
                "Add patients or change the split."
            )
            yield remark("one_class", STOP, text, 0)
        elif count < ENOUGH_PATIENTS:
            text = f"The {split} split has too few {word} patients to judge a model by: {count}."
            yield remark("few_positives", WARNING, text, count)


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
        yield remark("shortcut", severity, f"{shortcut}. {advice}", shortcut.size)
