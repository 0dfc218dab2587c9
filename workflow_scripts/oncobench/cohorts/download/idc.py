"""DICOM series from the NCI Imaging Data Commons, found in the index that idc-index bundles."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import idc_index_data
import pandas as pd
from tqdm import tqdm

from oncobench.cohorts.download.transfer import CONNECTIONS, Remote, verify_object
from oncobench.errors import InputError
from oncobench.storage.files import require_space

COLUMNS = [
    "collection_id",
    "PatientID",
    "SeriesInstanceUID",
    "Modality",
    "SeriesDescription",
    "license_short_name",
    "aws_bucket",
    "crdc_series_uuid",
    "series_size_MB",
]
COMPLETE = ".complete"


def announce(message: str) -> None:
    """Say it in the log and on the terminal."""
    logging.info(message)
    print(message, file=sys.stderr)


def series_in(*collections: str) -> pd.DataFrame:
    """The bundled index's rows for these collections."""
    return pd.read_parquet(
        idc_index_data.IDC_INDEX_PARQUET_FILEPATH, columns=COLUMNS, filters=[("collection_id", "in", collections)]
    )


def fetch_series(series: pd.DataFrame, root: Path, remote: Remote) -> None:
    """Fetch the series that are not complete yet, after stating their size and licence."""
    folders = [root / row.collection_id / row.PatientID / row.SeriesInstanceUID for row in series.itertuples()]
    series = series.assign(folder=folders)
    waiting = series[[not (folder / COMPLETE).exists() for folder in folders]] if folders else series
    announce(
        f"{len(series):,} series, {series.series_size_MB.sum() / 1000:,.2f} GB, licence "
        f"{' and '.join(sorted(set(series.license_short_name)))}. {len(waiting):,} are still to fetch into {root}."
    )
    require_space(root, 1e6 * waiting.series_size_MB.sum(), "the download")
    # Some collections have one file per series and others hundreds, so the series share one pool for their files.
    with ThreadPoolExecutor(CONNECTIONS) as files, ThreadPoolExecutor(CONNECTIONS) as listings:
        fetched = listings.map(partial(_fetch_one, remote, files), waiting.itertuples())
        for _ in tqdm(fetched, total=len(waiting), unit="series", disable=None):
            pass


def _fetch_one(remote: Remote, pool: ThreadPoolExecutor, series: Any) -> None:
    bucket = f"https://s3.amazonaws.com/{series.aws_bucket}"
    objects = list(remote.list_bucket(bucket, f"{series.crdc_series_uuid}/"))
    if not objects:
        raise InputError(
            f"{bucket} does not hold the series {series.SeriesInstanceUID}. Upgrade the package idc-index-data."
        )

    def fetch(key: str, size: int, tag: str) -> None:
        target = series.folder / PurePosixPath(key).name
        remote.fetch(f"{bucket}/{key}", target, partial(verify_object, size=size, tag=tag))

    list(pool.map(fetch, *zip(*objects, strict=True)))
    (series.folder / COMPLETE).touch()
