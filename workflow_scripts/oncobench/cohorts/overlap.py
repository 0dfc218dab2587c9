"""Before one cohort's model is scored on another: the two must share nobody."""

from pathlib import Path

from oncobench.errors import InputError, some
from oncobench.storage.files import write_json
from oncobench.storage.tables import read_csv


def require_disjoint(blinded: list[Path], inspected: list[Path], checked: Path) -> None:
    """Each list holds the scored cohort's file, then the training cohort's."""
    ours, theirs = (
        read_csv(rows).merge(read_csv(files)[["sample_id", "pixel_hash"]], how="left")
        for rows, files in zip(blinded, inspected, strict=True)
    )
    names = [path.parent.name for path in blinded]
    for column, what in (("patient_id", "patient IDs"), ("pixel_hash", "images or scans")):
        known = theirs[column].dropna()
        shared = ours.patient_id[ours[column].isin(known[known != ""])].unique()
        if len(shared):
            raise InputError(
                f"The cohorts {names[0]} and {names[1]} share {what} (patients {some(shared)}), "
                "so a model trained on one cannot be tested on the other. "
                "Remove those patients, or rename IDs that match only by chance."
            )
    write_json({"disjoint": names}, checked)
