"""Training lesions as tensors, for models that learn from them."""

import numpy as np
import pandas as pd
import torch

from oncobench.mammography.lexicon import TYPE, categories
from oncobench.storage.files import Json
from oncobench.storage.tables import BOX, LEXICON
from oncobench.training.samples import Batch

RARE_WORD = 0.01  # of the lesions
UNKNOWN = -1


def annotate(rows: pd.DataFrame, lesions: pd.DataFrame) -> tuple[Batch, Json]:
    """Each image's boxes with their labels, kinds and words, and what a model's context says about them.

    A kind is a category with a label. The commonest comes first.
    """
    own = lesions[lesions.sample_id.isin(rows.sample_id)].dropna(subset="x0")
    names = categories(own)
    own = own.assign(category=names.where(names != "", own[TYPE]).replace("", "lesion"), label=own.label.astype(int))
    own["border"] = (own[TYPE] + own.margin + own.morphology).where(names != "", "")
    kinds = own.groupby(["category", "label"]).agg(images=("sample_id", "nunique"), border=("border", "first"))
    kinds = kinds.reset_index().sort_values("images", ascending=False, kind="stable", ignore_index=True)
    own = own.merge(kinds[["category", "label"]].reset_index(names="kind"))
    words, slots = _words(own), own.groupby("sample_id").cumcount().to_numpy()

    def per_box(values: pd.DataFrame | pd.Series, kind: type, fill: int) -> np.ndarray:
        table: np.ndarray = np.full((len(rows), slots.max(initial=0) + 1, *values.shape[1:]), fill, kind)
        table[pd.Index(rows.sample_id).get_indexer(own.sample_id), slots] = values.to_numpy(kind)
        return table

    normal = (rows.get("normal", pd.Series(0, rows.index)) == 1).to_numpy()
    # Outside its boxes an image is normal tissue only if all of its lesions are boxed.
    unboxed = rows.sample_id.isin(lesions.sample_id[lesions.x0.isna()]).to_numpy()
    explained = rows.label.to_numpy() <= rows.sample_id.map(own.groupby("sample_id").label.max()).fillna(-1).to_numpy()
    arrays = {
        "boxes": per_box(own[BOX], np.float32, 0),
        "box_kinds": per_box(own.kind, int, UNKNOWN),
        "box_labels": per_box(own.label, int, UNKNOWN),
        "box_words": per_box(words, np.float32, UNKNOWN),
        "outlined": normal | (explained & ~unboxed),
    }
    context = {"kinds": kinds.to_dict("records"), "words": list(map(list, words.columns))}
    return {name: torch.from_numpy(value) for name, value in arrays.items()}, context


def _words(lesions: pd.DataFrame) -> pd.DataFrame:
    """Whether each word that tells lesions apart applies. CBIS-DDSM joins several with hyphens."""
    columns = {}
    for attribute in LEXICON:
        described = lesions[attribute] != ""
        for word, present in lesions[attribute].str.get_dummies("-").items():
            if RARE_WORD * len(lesions) <= present.sum() < described.sum():
                columns[attribute, word] = present.where(described, UNKNOWN)
    return pd.DataFrame(columns, lesions.index)
