"""Patients who are one person under two IDs, or who share a picture."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from oncobench.imaging.copies import find_copies
from oncobench.storage.identifiers import plain_spelling


def pictures(inspected: pd.DataFrame) -> pd.DataFrame:
    """A row per file that could be opened. `picture` is equal for identical pixels, and for a film saved again."""
    files = inspected[inspected.pixel_hash != ""]
    codes, hashes = pd.factorize(files.pixel_hash)
    distinct = files.drop_duplicates("pixel_hash")
    copies = find_copies(distinct.get("signature", []))
    return files.assign(picture=_components(copies[:, 0], copies[:, 1], len(hashes))[codes])


def shared_pictures(samples: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """The samples whose picture also occurs under another patient, and whether their labels differ."""
    table = samples[["sample_id", "patient_id", "label"]].merge(files[["sample_id", "picture"]])
    distinct = table.groupby("picture")[["patient_id", "label"]].transform("nunique")
    return table.assign(conflict=distinct.label > 1)[distinct.patient_id > 1]


def respelt(patients: pd.Series) -> pd.DataFrame:
    """The IDs that have the same plain `spelling` as another."""
    table = pd.DataFrame({"patient_id": patients.unique()})
    table["spelling"] = plain_spelling(table.patient_id)
    return table[table.spelling.duplicated(keep=False)]


def split_groups(patients: pd.Series, twins: pd.DataFrame) -> pd.Series:
    """Patients linked by any chain of spellings and shared pictures take the first of their IDs."""
    spellings = respelt(patients)
    links = pd.concat([spellings.spelling, "#" + twins.picture.astype("str")])
    (linked, ids), (link, names) = (
        pd.factorize(pd.concat([spellings.patient_id, twins.patient_id])),
        pd.factorize(links),
    )
    groups = _components(linked, len(ids) + link, len(ids) + len(names))[: len(ids)]
    return patients.map(pd.Series(ids, ids).groupby(groups).transform("min")).astype("str").fillna(patients)


def _components(these: np.ndarray, those: np.ndarray, count: int) -> np.ndarray:
    if not len(these):
        return np.arange(count)
    graph = coo_array((np.ones(len(these), bool), (these, those)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
