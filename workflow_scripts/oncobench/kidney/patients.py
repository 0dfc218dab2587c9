"""Patients' columns and scan vectors, before anything is fitted to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xxhash

from oncobench.kidney.jobs import VectorShard
from oncobench.storage.files import fingerprint
from oncobench.storage.tables import read_csv


@dataclass
class Scans:
    """A row per usable scan, with its vector in the column `vector`."""

    table: pd.DataFrame

    @classmethod
    def load(cls, shards: list[VectorShard], normal_tissue: bool) -> "Scans":
        """Without `normal_tissue`, the slides known to be of normal tissue are left out."""
        tables = []
        for shard in shards:
            table, values = read_csv(shard.scans), np.load(shard.vectors)
            vectors = [
                values[end - length : end] for end, length in zip(table.length.cumsum(), table.length, strict=True)
            ]
            table["tiles"] = [name and str(shard.scans.parent / name) for name in table.tiles]
            tables.append(table.assign(vector=pd.Series(vectors, table.index, object)))
        table = pd.concat(tables).sort_values("scan_id", ignore_index=True)
        return cls(table if normal_tissue else table[table.tissue != "normal"])

    def of(self, modality: str, samples: pd.Series) -> pd.DataFrame:
        """The scans of these patients, with each patient's position among them as `row`."""
        own = self.table[self.table.modality == modality]
        own = own.assign(row=pd.Index(samples).get_indexer(own.sample_id))
        return own[own.row >= 0]

    def among(self, samples: pd.Series) -> "Scans":
        """The scans of these patients."""
        return Scans(self.table[self.table.sample_id.isin(samples)])

    def content_hash(self) -> str:
        """Of all that a model can learn from them."""
        content = xxhash.xxh3_64()
        for vector in self.table.vector:
            content.update(vector.tobytes())
        return fingerprint(
            content.hexdigest(), self.table[["sample_id", "modality", "chosen", "pixel_hash"]].to_csv(index=False)
        )
