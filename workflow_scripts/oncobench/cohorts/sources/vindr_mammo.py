"""VinDr-Mammo, unpacked or straight from its zip. BI-RADS 4 and 5 count as positive."""

from pathlib import Path, PurePath

import pandas as pd

from oncobench.cohorts.sources.common import NOT_DOWNLOADED, SIDES, Index, given_split
from oncobench.errors import InputError
from oncobench.imaging.dicom import open_archive, opened
from oncobench.storage.files import ARCHIVE_SEPARATOR, tree
from oncobench.storage.tables import BOX
from oncobench.storage.user_table import UserTable, read_table

BREASTS, FINDINGS = "breast-level_annotations.csv", "finding_annotations.csv"
EDGES = ["xmin", "ymin", "xmax", "ymax"]
GRADES = {f"{prefix}{grade}": grade for grade in range(1, 6) for prefix in ("", "bi-rads ", "birads ")}
ACCESS = (
    "VinDr-Mammo cannot be fetched automatically. Sign its data use agreement at "
    "https://physionet.org/content/vindr-mammo/1.0.0/ and put the zip (50 GB; no need to unpack it) in"
)


def read(path: Path) -> Index:
    """An exam stands for a patient."""
    inputs = tree(path)
    files = _files_by_name(inputs)
    table = _table(files, BREASTS, path, ["study_id", "image_id", "breast_birads", "split"])
    images = {PurePath(name).stem: file for name, file in files.items()}
    grades = table.choice("breast_birads", GRADES)
    table.refuse(table.filled("image_id").duplicated(), "image_id", "is listed twice")
    samples = pd.DataFrame(
        {
            "sample_id": table.raw("image_id"),
            "patient_id": table.filled("study_id"),  # the release has no patient IDs
            "exam_id": table.raw("study_id"),
            "label": (grades >= 4).astype(int),
            "normal": (grades == 1).astype(int),
            "path": table.raw("image_id").map(lambda name: images.get(name, "")),
            "split": given_split(table),
            "side": table.choice("laterality", SIDES),
            "view": table.text("view_position"),
            "density": table.text("breast_density").str[-1:].str.lower(),
        }
    )
    samples["excluded"] = (samples.path == "").map({True: NOT_DOWNLOADED, False: ""})
    findings = _table(files, FINDINGS, path, ["image_id", "finding_categories", *EDGES])
    return Index(samples, _lesions(findings, samples.set_index("sample_id").label), inputs)


def _files_by_name(inputs: list[Path]) -> dict[str, str]:
    files: dict[str, str] = {}
    for archive in (file for file in inputs if file.suffix == ".zip" and file.is_file()):
        with opened(archive):
            members = open_archive(str(archive)).namelist()
        files |= {
            PurePath(member).name: f"{archive}{ARCHIVE_SEPARATOR}{member}" for member in members if member[-1] != "/"
        }
    return files | {file.name: str(file) for file in inputs if file.is_file()}


def _table(files: dict[str, str], name: str, root: Path, required: list[str]) -> UserTable:
    if name not in files:
        raise InputError(f"{root}: the table {name} is missing. {ACCESS} {root}.")
    with opened(files[name]) as stream:
        return read_table(Path(files[name]), required, stream.read())


def _lesions(table: UserTable, image_labels: pd.Series) -> pd.DataFrame:
    grades = table.choice("finding_birads", GRADES | {"": 0})
    kinds = table.raw("finding_categories").str.lower().str.replace("suspicious calcification", "calcification")
    lesions = pd.DataFrame(
        {
            "sample_id": table.raw("image_id"),
            "label": (grades >= 4).astype(int).where(grades > 0, table.raw("image_id").map(image_labels)),
            **{ours: table.numbers(theirs) for ours, theirs in zip(BOX, EDGES, strict=True)},
            "lesion_type": kinds.str.findall(r"[a-z][a-z ]*").map(lambda names: " + ".join(sorted(names))),
        }
    )
    return lesions.dropna(subset=[*BOX, "label"])
