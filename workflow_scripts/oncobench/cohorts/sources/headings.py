"""Optional columns under another heading. One that went unnoticed would mean a redrawn split, or no boxes."""

from collections.abc import Collection
from difflib import get_close_matches

from oncobench.cohorts.findings import NOTE, WARNING, Finding, remark
from oncobench.cohorts.sources.common import SPLITS
from oncobench.errors import InputError, some
from oncobench.storage.user_table import UserTable

SYNONYMS = {
    "side": ["laterality", "image_laterality", "imagelaterality", "breast_side", "left_or_right_breast", "leftright"],
    "view": ["view_position", "viewposition", "image_view", "projection"],
    "density": ["breast_density"],
    "site": ["hospital", "centre", "center", "institution"],
    "x0": ["xmin", "x_min", "x_0"],
    "y0": ["ymin", "y_min", "y_0"],
    "x1": ["xmax", "x_max", "x_1"],
    "y1": ["ymax", "y_max", "y_1"],
    "mask": ["mask_path", "mask_file", "roi_mask"],
    "lesion_type": ["abnormality_type", "lesiontype"],
    "shape": ["mass_shape"],
    "margin": ["margins", "mass_margin", "mass_margins"],
    "morphology": ["calc_type"],
    "distribution": ["calc_distribution"],
    "microns_per_pixel": ["mpp", "um_per_pixel"],
    "tissue": ["tissue_type"],
}
# These may mean something else, so they are only pointed out.
HINTS = {"x0": ["x", "left", "bbox", "box"], "exam_id": ["study_id", "accession"], "split": ["fold", "partition"]}


def adopt_headings(table: UserTable, optional: Collection[str], taken: Collection[str]) -> list[Finding]:
    """Rename the columns that can only be one of the `optional` ones, and point out those that may be."""
    findings = []
    for name in (name for name in optional if name not in table):
        free = [column for column in table.cells if column not in {*optional, *taken}]
        same = [column for column in free if column in SYNONYMS.get(name, []) or _is_split(table, column, name)]
        if len(same) > 1:
            raise InputError(f"{table.path}: the columns {some(same)} could each be '{name}'. Give one that heading.")
        alike = get_close_matches(name, free, cutoff=0.8) + [column for column in free if column in HINTS.get(name, [])]
        if same:
            table.rename(same[0], name)
            findings.append(remark("column", NOTE, f"The column '{same[0]}' was read as '{name}'."))
        elif alike:
            text = f"The column '{alike[0]}' was not used. If it is meant as '{name}', give it that heading and form."
            findings.append(remark("column", WARNING, text))
    return findings


def _is_split(table: UserTable, column: str, name: str) -> bool:
    words = table.text(column).str.lower()
    return name == "split" and words[words != ""].isin(list(SPLITS)).mean() > 0.5
