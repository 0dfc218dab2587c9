"""What each public dataset consists of. `patients` above 0 takes only the first so many."""

import zipfile
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from oncobench.cohorts.download.idc import announce, fetch_series, series_in
from oncobench.cohorts.download.transfer import Remote
from oncobench.cohorts.sources import cbis_ddsm, cmmd, mmist_ccrcc, vindr_mammo
from oncobench.config.keys import Download
from oncobench.errors import InputError
from oncobench.storage.files import atomic, require_space, tree
from oncobench.storage.user_table import read_table

TCIA = "https://www.cancerimagingarchive.net/wp-content/uploads"
CBIS_ROWS = dict(zip(cbis_ddsm.TABLES, [1318, 378, 1546, 326], strict=True))
CMMD_ROWS = 1872
MMIST_ARCHIVE = (
    "https://codeload.github.com/Multi-Modal-IST/multi-modal-ist.github.io/zip/c5c9a6359f93aadf1590faaf77a08f66a5528853"
)
TCGA_FOLLOW_UP, TCGA_PATIENTS = "https://api.gdc.cancer.gov/data/1b5f413e-a8d1-4d10-92eb-7c4ae739ed81", 11_160
MMIST_FOLDER = ("datasets", "ccRCC", "Code")


def fetch_cbis_ddsm(root: Path, download: Download) -> None:
    """The four tables, and the series that they name."""
    remote = Remote(download.mirror)
    fetch_series(cbis_series(root, remote, download.patients), root, remote)


def fetch_cmmd(root: Path, download: Download) -> None:
    """The workbook and the images."""
    remote = Remote(download.mirror)
    fetch_series(cmmd_series(root, remote, download.patients), root, remote)


def fetch_mmist_ccrcc(root: Path, download: Download, raw_scans: bool) -> None:
    """The release, and if asked for, the scans that it lists."""
    remote = Remote(download.mirror)
    fetch_mmist_release(root, remote)
    if raw_scans:
        fetch_series(mmist_series(root, download.patients), root, remote)


def fetch_mmist_survival(root: Path, download: Download, raw_scans: bool, follow_up: str, **timing: float) -> None:
    """The release, and beside it the follow-up of all TCGA patients."""
    fetch_mmist_ccrcc(root, download, raw_scans)
    if not mmist_ccrcc.follow_up_table(root.parent / follow_up):
        announce("TCGA Clinical Data Resource: 3 MB, open access. Cite Liu et al. 2018.")
        verify = partial(_verify_table, column="os.time", rows=TCGA_PATIENTS)
        Remote(download.mirror).fetch(TCGA_FOLLOW_UP, root.parent / follow_up / mmist_ccrcc.FOLLOW_UP, verify)


def require_vindr_mammo(root: Path, download: Download) -> None:
    """It needs a signed agreement, so the user must bring it."""
    if not any(file.suffix == ".zip" or file.name == vindr_mammo.BREASTS for file in tree(root)):
        raise InputError(f"{vindr_mammo.ACCESS} {root}.")


def _of_first(table: pd.DataFrame, column: str, patients: int) -> pd.DataFrame:
    return table[table[column].isin(sorted(set(table[column]))[: patients or None])]


def _verify_table(file: Path, column: str, rows: int) -> None:
    """By content, since the same table circulates in more than one byte size."""
    if (found := len(read_table(file, [column]).cells)) != rows:
        raise InputError(f"it has {found} rows instead of {rows}")


def cbis_series(root: Path, remote: Remote, patients: int) -> pd.DataFrame:
    """The index's rows for the images, crops and masks that the tables name."""
    for name, rows in CBIS_ROWS.items():
        remote.fetch(f"{TCIA}/{name}", root / name, partial(_verify_table, column="pathology", rows=rows))
    lesions = _of_first(cbis_ddsm.read_lesions([root / name for name in CBIS_ROWS], root), "patient_id", patients)
    index = series_in("cbis_ddsm")
    return index[index.SeriesInstanceUID.isin(lesions[list(cbis_ddsm.SERIES)].stack())]


def cmmd_series(root: Path, remote: Remote, patients: int) -> pd.DataFrame:
    """The index's rows for CMMD, after fetching its workbook."""
    remote.fetch(f"{TCIA}/{cmmd.WORKBOOK}", root / cmmd.WORKBOOK, partial(_verify_table, column="id1", rows=CMMD_ROWS))
    return _of_first(series_in("cmmd"), "PatientID", patients)


def _release_members(archive: zipfile.ZipFile) -> dict[str, PurePosixPath]:
    paths = {name: PurePosixPath(name).parts for name in archive.namelist() if not name.endswith("/")}
    return {
        name: PurePosixPath(*parts[4:])
        for name, parts in paths.items()
        if parts[1:4] == MMIST_FOLDER and ".." not in parts
    }


def _verify_release(file: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            whole = (
                archive.testzip() is None and PurePosixPath(mmist_ccrcc.CLINICAL) in _release_members(archive).values()
            )
    except zipfile.BadZipFile:
        whole = False
    if not whole:
        raise InputError("it is not an intact zip of the release")


def fetch_mmist_release(root: Path, remote: Remote) -> None:
    """Unpack the tables and vectors from the authors' repository."""
    announce("MMIST-ccRCC tables and vectors: 143 MB, from a repository under GPL-3.0. Cite Mota et al. 2024.")
    if (root / mmist_ccrcc.CLINICAL).exists():
        return
    require_space(root, 1e9, "the download")
    packed = root / ".release.zip"
    remote.fetch(MMIST_ARCHIVE, packed, _verify_release)
    with zipfile.ZipFile(packed) as archive:
        # The main table comes last, so its presence says that all else is there.
        for name, relative in sorted(
            _release_members(archive).items(), key=lambda item: item[1].name == mmist_ccrcc.CLINICAL
        ):
            if not (root / relative).exists():
                with atomic(root / relative) as scratch:
                    scratch.write_bytes(archive.read(name))
    packed.unlink()


def mmist_series(root: Path, patients: int) -> pd.DataFrame:
    """The listed CT and MR series, and the patients' slides."""
    scans = _of_first(mmist_ccrcc.read_release(tree(root), root)[1], "sample_id", patients)
    index = series_in("tcga_kirc", "cptac_ccrcc")
    listed = (index.PatientID + "/" + index.SeriesInstanceUID.str[-5:]).isin(scans.raw_key) & index.Modality.isin(
        ["CT", "MR"]
    )
    return index[listed | ((index.Modality == "SM") & index.PatientID.isin(scans.sample_id))]
