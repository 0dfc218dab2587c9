"""A dataset's samples as one protocol sees them."""

from pathlib import Path

import pandas as pd

from oncobench.cohorts.jobs import WriteManifest
from oncobench.cohorts.named_columns import add_named
from oncobench.storage.tables import read_csv, with_whole_numbers, write_csv

FIRST = ["sample_id", "patient_id", "label"]


def write_manifest(job: WriteManifest) -> None:
    """Write every listed sample, the excluded ones too."""
    samples = apply_protocol(read_csv(job.samples), read_csv(job.lesions_or_scans), job.protocol)
    write_csv(
        add_named(samples, job.columns, job.source, Path(job.table.path if job.table else job.source)), job.manifest
    )


def apply_protocol(samples: pd.DataFrame, lesions_or_scans: pd.DataFrame, protocol: str) -> pd.DataFrame:
    """The samples with that protocol's variant of each column."""
    table = _as_seen(samples, protocol)
    if protocol != "strict":
        table["strict_excluded"] = (_as_seen(samples, "strict").excluded != table.excluded).astype(int)
    if "lesion_type" in lesions_or_scans:
        table["lesion_type"] = table.sample_id.map(joined(lesions_or_scans, "lesion_type")).astype("str").fillna("")
    first = [name for name in FIRST if name in table]
    return with_whole_numbers(table[first + [name for name in table if name not in first]])


def _as_seen(samples: pd.DataFrame, protocol: str) -> pd.DataFrame:
    variants = [name for name in samples if name.endswith(("@strict", "@published"))]
    own = {name.rpartition("@")[0]: samples[name] for name in variants if name.endswith(f"@{protocol}")}
    table = samples.drop(columns=variants).assign(**own)
    return table.assign(**{name: "" for name in ("split", "excluded") if name not in table})


def joined(lesions_or_scans: pd.DataFrame, column: str) -> pd.Series:
    """Each sample's distinct values, such as 'ct + wsi'."""
    values = (
        lesions_or_scans.loc[lesions_or_scans[column] != "", ["sample_id", column]]
        .drop_duplicates()
        .sort_values(column)
    )
    return (
        (values[column].astype(object) + " + ").groupby(values.sample_id).sum().str[:-3]
        if len(values)
        else values[column]
    )
