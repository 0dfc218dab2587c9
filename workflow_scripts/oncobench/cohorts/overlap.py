"""Before one cohort's model is scored on another: the two must share nobody."""

from pathlib import Path

import pandas as pd

from oncobench.cohorts.twins import pictures
from oncobench.errors import InputError, some
from oncobench.storage.files import write_json
from oncobench.storage.identifiers import plain_spelling
from oncobench.storage.tables import read_csv


def require_disjoint(blinded: list[Path], inspected: list[Path], checked: Path) -> None:
    """Each list holds the scored cohort's file, then the training cohort's."""
    names = [path.parent.name for path in blinded]
    patients = [read_csv(path)[["sample_id", "patient_id"]].drop_duplicates() for path in blinded]
    files = [own.merge(read_csv(path)) for own, path in zip(patients, inspected, strict=True)]
    ids, shown = pd.concat(patients, keys=[True, False]), pictures(pd.concat(files, keys=[True, False]))
    for what, table, same in (
        ("patient IDs", ids, plain_spelling(ids.patient_id)),
        ("images or scans", shown, shown.picture),
    ):
        ours = table.index.get_level_values(0).to_numpy(bool)
        shared = table.patient_id[ours & same.isin(same[~ours])].unique()
        if len(shared):
            raise InputError(
                f"The cohorts {names[0]} and {names[1]} share {what} (patients {some(shared)}), "
                "so a model trained on one cannot be tested on the other. "
                "Remove those patients, or rename IDs that match only by chance."
            )
    write_json({"disjoint": names}, checked)
