"""A fixed number of shards, chosen by hash, keeps the job graph small and known in advance."""

import zlib
from pathlib import Path

import pandas as pd

from oncobench.storage.tables import read_csvs, write_csv


def in_shard(ids: pd.Series, shard: int, shards: int) -> pd.Series:
    return ids.map(lambda name: zlib.crc32(name.encode()) % shards == shard).astype(bool)


def gather_shards(inspected_shards: list[Path], part_shards: list[Path], inspected: Path, parts: Path) -> None:
    for shards, gathered in ((inspected_shards, inspected), (part_shards, parts)):
        write_csv(read_csvs(shards).sort_values("sample_id", kind="stable"), gathered)
