"""Patient-wise splits. With a given split, no test label takes part in any choice."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from oncobench.cohorts.draws import draw_folds, draw_published_validation, draw_split
from oncobench.cohorts.jobs import SplitPatients, SplitRules
from oncobench.cohorts.named_columns import as_words, named
from oncobench.cohorts.split_by import tested_by
from oncobench.cohorts.twins import pictures, shared_pictures, split_groups
from oncobench.config.keys import SplitBy
from oncobench.errors import InputError
from oncobench.storage.files import set_aside
from oncobench.storage.identifiers import plain_spelling
from oncobench.storage.tables import FORMAT, read_csv, write_csv
from oncobench.storage.user_table import read_table
from oncobench.tasks.base import task_of
from oncobench.workflow.keys import Trace

RANK = {"train": 0, "validation": 1, "test": 2}
CONFLICT = "same pixels as another patient's sample with the opposite label"
LEAK = "the patient, or a copy of their pixels, is also held out"


def write_splits(job: SplitPatients, trace: Trace) -> None:
    """An earlier split that differs moves to `superseded/`."""
    manifest, earlier = read_csv(job.manifest), None
    if job.rules.splits and not (job.rules.external or job.rules.split_by):
        trace.read(job.rules.splits)
        earlier = read_earlier(Path(job.rules.splits), manifest, job.rules.folds)
    manifest["label"] = task_of(job.task, manifest).strata(manifest)
    table = make_splits(manifest, read_csv(job.inspected), job.rules, earlier).assign(format=FORMAT)
    write_csv(table, fresh := job.splits.with_name(".new-splits.csv"))
    if job.splits.exists() and job.splits.read_bytes() != fresh.read_bytes():
        logging.info("The earlier split was moved to %s", set_aside(job.splits))
    fresh.replace(job.splits)


def read_earlier(path: Path, manifest: pd.DataFrame, folds: int) -> pd.DataFrame:
    """Each sample's side (rows) in each fold (columns) of a `splits.csv`. A new sample follows its patient."""
    table = read_table(path, ["sample_id", "patient_id", "fold", "split"])
    manifest = manifest.assign(patient_id=plain_spelling(manifest.patient_id))
    table.refuse(table.numbers("format") > FORMAT, "format", "is from a later release. Upgrade oncobench")
    rows = pd.DataFrame(
        {
            "sample_id": table.filled("sample_id"),
            "patient_id": plain_spelling(table.identifiers("patient_id")),
            "fold": table.numbers("fold"),
            "split": table.choice("split", {name: name for name in [*RANK, "excluded"]}),
        }
    )
    table.refuse(rows.duplicated(["sample_id", "fold"]), "sample_id", "is listed twice in its fold")
    if set(rows.fold) != set(range(folds)):
        raise InputError(f"{path}: this split has {rows.fold.nunique()} folds, so the cohort needs as many `folds`.")
    rows = rows[rows.split != "excluded"]
    tested = rows[rows.split == "test"]
    table.refuse(tested.sample_id.duplicated(), "sample_id", "is a test sample in two folds")
    if not rows.patient_id.isin(manifest.patient_id).any():
        raise InputError(f"{path}: none of this split's patients is in the cohort.")
    sides = {}
    for fold, own in rows.groupby("fold"):
        by_patient = own.sort_values("split", key=lambda names: names.map(RANK)).groupby("patient_id").split.last()
        by_sample = own.set_index(["sample_id", "patient_id"]).split
        listed = manifest.join(by_sample.rename("earlier"), on=["sample_id", "patient_id"]).earlier
        sides[int(fold)] = listed.fillna(manifest.patient_id.map(by_patient)).fillna("")
    return pd.DataFrame(sides)


def make_splits(
    manifest: pd.DataFrame, inspected: pd.DataFrame, rules: SplitRules, earlier: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row per sample and fold. `earlier` has the sides that are already settled, and "" for the others."""
    if rules.split_by and not rules.external:
        return _split_by_column(manifest, inspected, rules, rules.split_by)
    samples = manifest[["sample_id", "patient_id", "label", "split"]].assign(group=manifest.patient_id)
    unusable = inspected[inspected.excluded != ""].set_index("sample_id").excluded
    samples["reason"] = manifest.excluded.where(
        manifest.excluded != "", manifest.sample_id.map(unusable).astype("str").fillna("")
    )
    if rules.external:
        samples["split"] = "test"
    elif rules.folds > 1:
        samples["split"] = ""
    elif earlier is None:
        _require_effect(samples.split, rules)
    if rules.protocol == "strict":
        twins = shared_pictures(samples[samples.reason == ""], pictures(inspected))
        samples["group"] = split_groups(samples.patient_id, twins)
        samples.loc[_leaks(samples, samples.split), "reason"] = LEAK
        samples.loc[samples.sample_id.isin(twins.sample_id[twins.conflict]), "reason"] = CONFLICT
    folds = []
    for fold, split in enumerate(_complete(samples[samples.reason == ""], rules)):
        rows = samples.assign(fold=fold, split=split.reindex(samples.index, fill_value="excluded"))
        if earlier is not None:
            rows["split"] = earlier[fold].where((earlier[fold] != "") & (rows.reason == ""), rows.split)
        if earlier is not None and rules.protocol == "strict":
            rows.loc[_leaks(rows, rows.split), ["split", "reason"]] = "excluded", LEAK
        folds.append(rows)
    return pd.concat(folds, ignore_index=True)[["sample_id", "patient_id", "fold", "split", "reason"]]


def _split_by_column(manifest: pd.DataFrame, inspected: pd.DataFrame, rules: SplitRules, by: SplitBy) -> pd.DataFrame:
    """Each fold is treated as a given test set, so a patient who is on both sides leaves the training side."""
    blank = (as_words(named(manifest, by.column)) == "") & (manifest.excluded == "")
    manifest = manifest.assign(
        excluded=manifest.excluded.mask(blank, f"no value for {by.column}, which decides the split")
    )
    given, folds = replace(rules, protocol="strict", folds=1, test_share=0, split_by=None, stated=()), []
    for fold, tested in enumerate(tested_by(manifest[manifest.excluded == ""], by)):
        sides = tested.map({True: "test", False: "train"}).reindex(manifest.index, fill_value="")
        folds.append(make_splits(manifest.assign(split=sides), inspected, given).assign(fold=fold))
    return pd.concat(folds, ignore_index=True)


def _require_effect(given: pd.Series, rules: SplitRules) -> None:
    sides = {"test_share": {"test"}, "validation_share": {"validation"}, "split_seed": {"test", "validation"}}
    for key in rules.stated:
        if key in sides and sides[key] <= set(given):
            raise InputError(
                f"The cohort's {key} would have no effect, as its data name their own "
                f"{' and '.join(sorted(sides[key]))} patients. Remove the key, or the column 'split'."
            )


def _leaks(samples: pd.DataFrame, split: pd.Series) -> pd.Series:
    """The samples whose patient, or a twin of theirs, is also in a part that is held out further."""
    rank = split.map(RANK).where(samples.reason == "")
    return rank < rank.groupby(samples.group).transform("max")


def _complete(samples: pd.DataFrame, rules: SplitRules) -> list[pd.Series]:
    """Each fold's sides, with whatever the data do not give drawn from their training patients."""
    if rules.external:
        return [samples.split]
    # The published procedure files a patient with any benign image under benign. That can leave a screening
    # cohort, whose cancer patients have a healthy breast, without a positive to validate on.
    published = rules.protocol == "published" and rules.folds == 1
    open_to_draw = samples[samples.split.isin(["", "train"])]
    labels = open_to_draw.groupby("group").label.agg("min" if published else "max")
    given = set(samples.split)
    if rules.folds > 1:
        draws = draw_folds(labels, rules.folds, rules.validation_share, rules.split_seed)
    elif published and "test" in given and "validation" not in given:
        draws = [draw_published_validation(labels, rules.validation_share, rules.split_seed)]
    else:
        shares = rules.test_share * ("test" not in given), rules.validation_share * ("validation" not in given)
        draws = [draw_split(labels, *shares, rules.split_seed)]
    return [open_to_draw.group.map(sides).astype("str").combine_first(samples.split) for sides in draws]
