"""A fixed number of shards, chosen by hash, keeps the job graph small and known in advance."""

import zlib
from pathlib import Path

import pandas as pd

from oncobench.storage.tables import read_csvs, write_csv


def in_shard(ids: pd.Series, shard: int, shards: int) -> pd.Series:
    """Which of the IDs fall into this shard."""
    return ids.map(lambda name: zlib.crc32(name.encode()) % shards == shard).astype(bool)


def gather(shards: list[Path], gathered: Path) -> None:
    """Join the shards' tables, in the order of their samples."""
    write_csv(read_csvs(shards).sort_values("sample_id", kind="stable"), gathered)
