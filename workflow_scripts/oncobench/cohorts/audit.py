"""Checks for leakage and weak evidence. `summary` is safe to share; `detail` names patients and files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oncobench.cohorts.manifest import joined
from oncobench.cohorts.shortcuts import Shortcut, find_shortcuts
from oncobench.cohorts.split import shared_pixels
from oncobench.errors import some
from oncobench.storage.tables import PREDICTOR, read_csv, write_csv
from oncobench.storage.user_table import column_key

STOP, WARNING, NOTE = "stop", "warning", "note"
ENOUGH_PATIENTS = 10
NAMED = 1000
ACQUISITION = ["rows", "columns", "bits", "window", "manufacturer"]
RECORDED = ["site", "side", "view", "density"]


class Finding(NamedTuple):
    kind: str
    severity: str
    number: int
    detail: str
    summary: str


def write_audit(
    manifest: Path, inspected: Path, parts: Path, splits: Path, protocol: str, accept: Sequence[str], audit: Path
) -> None:
    write_csv(
        audit_cohort(read_csv(manifest), read_csv(inspected), read_csv(parts), read_csv(splits), protocol, accept),
        audit,
    )


def audit_cohort(
    manifest: pd.DataFrame,
    inspected: pd.DataFrame,
    parts: pd.DataFrame,
    splits: pd.DataFrame,
    protocol: str,
    accept: Sequence[str] = (),
) -> pd.DataFrame:
    strict = protocol == "strict"
    labelled = manifest[manifest.label.notna()]
    findings = [
        *_leaks(labelled, inspected, splits, strict),
        *_left_out(splits, parts),
        *_class_sizes(splits.merge(labelled[["sample_id", "label"]])),
        *_shortcuts(labelled, inspected, splits, strict, {column_key(name) for name in accept}),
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


def _left_out(splits: pd.DataFrame, parts: pd.DataFrame) -> Iterator[Finding]:
    for reason, rows in splits[splits.reason != ""].groupby("reason"):
        yield _about(
            "excluded",
            WARNING if "download" in str(reason) else NOTE,
            rows.sample_id,
            f"Samples left out ({reason}): {{}}.",
        )
    if "scan_id" in parts:
        for reason, rows in parts[parts.reason != ""].groupby("reason"):
            yield _about("scan_set_aside", WARNING, rows.scan_id, f"Scans set aside ({reason}): {{}}.")
    for note, rows in parts[parts.note != ""].groupby("note"):
        background = "background" in str(note)
        kind = "box_on_background" if background else "annotation"
        yield _about(kind, WARNING if background else NOTE, rows.sample_id, f"Samples where this holds ({note}): {{}}.")


def _class_sizes(samples: pd.DataFrame) -> Iterator[Finding]:
    patients = samples.groupby(["fold", "split", "label"]).patient_id.nunique()
    for split, label, word in [
        (split, *kind) for split in ("train", "test") for kind in ((1, "positive"), (0, "negative"))
    ]:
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


def _candidates(samples: pd.DataFrame, inspected: pd.DataFrame) -> tuple[pd.DataFrame, set[str]]:
    """The columns to test, and those of them that models read."""
    predictors = [name for name in samples if name.startswith(PREDICTOR)]
    others = [name for name in samples if name in RECORDED or name.startswith("other:")]
    columns = samples[others + predictors].rename(columns=lambda name: name.partition(":")[2] or name)
    columns = columns.loc[:, ~columns.columns.duplicated(keep="last")]
    read = {name.removeprefix(PREDICTOR) for name in predictors}
    if "modality" not in inspected:
        acquired = inspected.set_index("sample_id").loc[samples.sample_id, ACQUISITION].set_axis(samples.index)
        return columns.assign(**{f"image_{name}": acquired[name] for name in ACQUISITION}), read
    scans = inspected[inspected.reason == ""]
    for modality, rows in scans.groupby("modality"):
        columns[f"{modality}_scan"] = np.where(samples.sample_id.isin(rows.sample_id), 1, np.nan)
        columns[f"{modality}_scan_count"] = samples.sample_id.map(rows.sample_id.value_counts()).fillna(0)
        read.add(f"{modality}_scan")
    columns["modalities"] = samples.sample_id.map(joined(scans, "modality")).astype("str")
    return columns, read


def _shortcuts(
    samples: pd.DataFrame, inspected: pd.DataFrame, splits: pd.DataFrame, strict: bool, accepted: set[str]
) -> Iterator[Finding]:
    def search(rows: pd.DataFrame) -> dict[str, Shortcut]:
        # A patient's images are not independent, so one stands for them all.
        chosen = rows.sample(frac=1, random_state=0).drop_duplicates("patient_id").index
        found = find_shortcuts(columns.loc[chosen], samples.label[chosen].to_numpy(int), read | {"density"})
        return {shortcut.column: shortcut for shortcut in found}

    if "modality" not in inspected:
        samples = samples[samples.sample_id.isin(inspected.sample_id[inspected.excluded == ""])]
    columns, read = _candidates(samples, inspected)
    in_use = samples.sample_id.isin(splits.sample_id[splits.split != "excluded"])
    remaining = search(samples[in_use])
    for name, shortcut in (({} if in_use.all() else search(samples)) | remaining).items():
        if name not in remaining:
            severity, advice = WARNING, "It disappears once the excluded samples are left out."
        elif not (shortcut.gives_away and name in read):
            severity, advice = WARNING, "A model could score by this and not by the disease."
        elif strict and name not in accepted:
            severity, advice = (
                STOP,
                "This all but gives the label away. Drop it from the cohort, "
                f"or list '{name}' under the cohort's key `accept`.",
            )
        else:
            severity, advice = WARNING, "This all but gives the label away, and models read it."
        text = f"{shortcut}. {advice}"
        yield Finding("shortcut", severity, shortcut.size, text, text)
