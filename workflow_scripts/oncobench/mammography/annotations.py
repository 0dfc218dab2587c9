"""Training lesions as tensors, for models that learn from them."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from oncobench.mammography.lexicon import TYPE, categories
from oncobench.storage.tables import BOX
from oncobench.training.samples import Batch


def annotate(rows: pd.DataFrame, lesions: pd.DataFrame) -> tuple[Batch, list[dict[str, Any]]]:
    """Each image's boxes with their kinds, and the kinds: a category with a label, commonest first."""
    own = lesions[lesions.sample_id.isin(rows.sample_id)].dropna(subset="x0")
    names = categories(own)
    own = own.assign(category=names.where(names != "", own[TYPE]).replace("", "lesion"), label=own.label.astype(int))
    kinds = own.groupby(["category", "label"]).sample_id.nunique().rename("images").reset_index()
    kinds = kinds.sort_values("images", ascending=False, kind="stable", ignore_index=True)
    own = own.merge(kinds.reset_index(names="kind"), on=["category", "label"])
    slots = own.groupby("sample_id").cumcount().to_numpy()
    where = pd.Index(rows.sample_id).get_indexer(own.sample_id), slots
    shape = len(rows), slots.max(initial=0) + 1
    boxes, box_kinds = np.zeros((*shape, 4), np.float32), np.full(shape, -1)
    boxes[where], box_kinds[where] = own[BOX].to_numpy(np.float32), own.kind.to_numpy(int)
    normal = (rows.get("normal", pd.Series(0, rows.index)) == 1).to_numpy()
    # Outside its boxes an image is normal tissue only if all of its lesions are boxed.
    unboxed = rows.sample_id.isin(lesions.sample_id[lesions.x0.isna()]).to_numpy()
    explained = rows.label.to_numpy() <= rows.sample_id.map(own.groupby("sample_id").label.max()).fillna(-1).to_numpy()
    tensors = {"boxes": boxes, "box_kinds": box_kinds, "outlined": normal | (explained & ~unboxed)}
    return {name: torch.from_numpy(value) for name, value in tensors.items()}, kinds.to_dict("records")
