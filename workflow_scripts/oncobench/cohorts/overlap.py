"""Before one cohort's model is scored on another: the two must share nobody, and mean the same things."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oncobench.cohorts.jobs import CheckOverlap
from oncobench.cohorts.twins import pictures
from oncobench.errors import InputError, some
from oncobench.storage.files import write_json
from oncobench.storage.identifiers import plain_spelling
from oncobench.storage.tables import UNIT, predictors_of, read_csv
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import task_for

ANOTHER_UNIT = 4  # times as large, at the median


def require_disjoint(blinded: list[Path], inspected: list[Path], checked: Path, accept: Sequence[str] = ()) -> None:
    """Unrelated cohorts may both number their patients from 1, so the user can waive the IDs, but never the pixels."""
    names = [path.parent.name for path in blinded]
    patients = [read_csv(path)[["sample_id", "patient_id"]].drop_duplicates() for path in blinded]
    files = [own.merge(read_csv(path)) for own, path in zip(patients, inspected, strict=True)]
    ids, shown = pd.concat(patients, keys=[True, False]), pictures(pd.concat(files, keys=[True, False]))
    checks = [("images or scans", shown, shown.picture, "")]
    if "patient_id" not in map(column_key, accept):
        by_chance = f" If the IDs match only by chance, give {names[0]} `accept: [patient_id]`."
        checks.insert(0, ("patient IDs", ids, plain_spelling(ids.patient_id), by_chance))
    for what, table, same, advice in checks:
        ours = table.index.get_level_values(0).to_numpy(bool)
        shared = table.patient_id[ours & same.isin(same[~ours])].unique()
        if len(shared):
            raise InputError(
                f"The cohorts {names[0]} and {names[1]} share {what} (patients {some(shared)}), "
                f"so a model trained on one cannot be tested on the other. Remove those patients.{advice}"
            )
    write_json({"disjoint": names}, checked)


def require_alike(job: CheckOverlap) -> None:
    """A model applied to another outcome, unit or vocabulary would give wrong scores without a sign."""
    ours, theirs = manifests = list(map(read_csv, job.manifests))
    name, lender = (path.parent.name for path in job.blinded)
    tasks = list(map(task_for, job.tasks, manifests))
    if tasks[0] != tasks[1]:
        raise InputError(f"The cohort {name} has the task {tasks[0]}, but {lender} trained its models for {tasks[1]}.")
    here, there = predictors_of(ours), predictors_of(theirs)
    for column in here.columns.intersection(there.columns).difference(list(map(column_key, job.accept))):
        units = [table[UNIT + column].iloc[0] for table in manifests if UNIT + column in table]
        clash = "is in {} here and in {} there".format(*units) if len(set(units)) > 1 else ""
        if clash := clash or _clash(here[column].dropna(), there[column].dropna()):
            raise InputError(
                f"The cohort {name} borrows a model from {lender}, but the predictor '{column}' {clash}. "
                f"Record it in the same way, or list it under `accept` if the difference is real."
            )


def _clash(here: pd.Series, there: pd.Series) -> str:
    if not (pd.api.types.is_numeric_dtype(here) and pd.api.types.is_numeric_dtype(there)):
        return "mostly has values here that it never has there" if len(there) and here.isin(there).mean() < 0.5 else ""
    sizes = [values[values != 0].abs().quantile([0.25, 0.5, 0.75]).to_numpy() for values in (here, there)]
    small, large = sorted(sizes, key=lambda quartiles: quartiles[1])
    if large[1] > ANOTHER_UNIT * small[1] and large[0] > small[2]:
        return f"is usually about {sizes[0][1]:.3g} here and {sizes[1][1]:.3g} there, which looks like another unit"
    return ""
