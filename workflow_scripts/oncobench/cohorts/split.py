"""Patient-wise splits. With a given split, no test label takes part in any choice."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncobench.storage.tables import FORMAT, read_csv, write_csv

RANK = {"train": 0, "validation": 1, "test": 2}
CONFLICT = "same pixels as another patient's sample with the opposite label"
LEAK = "the patient, or a copy of their pixels, is also held out"


@dataclass(frozen=True)
class SplitRules:
    protocol: str = "strict"
    folds: int = 1
    split_seed: int = 8
    test_share: float = 0.2
    validation_share: float = 0.1


def write_splits(manifest: Path, inspected: Path, rules: dict[str, Any], splits: Path) -> None:
    table = make_splits(read_csv(manifest), read_csv(inspected), SplitRules(**rules))
    write_csv(table.assign(format=FORMAT), splits)


def make_splits(manifest: pd.DataFrame, inspected: pd.DataFrame, rules: SplitRules) -> pd.DataFrame:
    samples = manifest[["sample_id", "patient_id", "label", "split"]].assign(group=manifest.patient_id)
    unusable = inspected[inspected.excluded != ""].set_index("sample_id").excluded
    samples["reason"] = manifest.excluded.where(
        manifest.excluded != "", manifest.sample_id.map(unusable).astype("str").fillna("")
    )
    given = rules.folds == 1 and (samples.split != "").any()
    if rules.protocol == "strict":
        twins = shared_pixels(samples[samples.reason == ""], inspected)
        samples["group"] = _merge_patients(samples.patient_id, twins)
        if given:
            rank = samples.split.map(RANK).where(samples.reason == "")
            samples.loc[rank < rank.groupby(samples.group).transform("max"), "reason"] = LEAK
        samples.loc[samples.sample_id.isin(twins.sample_id[twins.conflict]), "reason"] = CONFLICT
    kept = samples[samples.reason == ""]
    folds = []
    for fold, split in enumerate([kept.split] if given else _draw_test_sets(kept, rules)):
        if not (split == "test").any():
            split = split.mask(
                _draw(kept[split == "train"], rules.test_share, rules).reindex(split.index, fill_value=False), "test"
            )
        if not (split == "validation").any():
            split = split.mask(
                _draw(kept[split == "train"], rules.validation_share, rules).reindex(split.index, fill_value=False),
                "validation",
            )
        folds.append(samples.assign(fold=fold, split=split.reindex(samples.index, fill_value="excluded")))
    return pd.concat(folds, ignore_index=True)[["sample_id", "patient_id", "fold", "split", "reason"]]


def shared_pixels(samples: pd.DataFrame, inspected: pd.DataFrame) -> pd.DataFrame:
    """The samples whose pixels also occur under another patient, and whether their labels differ."""
    hashes = inspected.loc[inspected.pixel_hash != "", ["sample_id", "pixel_hash"]]
    table = samples[["sample_id", "patient_id", "label"]].merge(hashes)
    distinct = table.groupby("pixel_hash")[["patient_id", "label"]].transform("nunique")
    return table.assign(conflict=distinct.label > 1)[distinct.patient_id > 1]


def _merge_patients(patients: pd.Series, twins: pd.DataFrame) -> pd.Series:
    """Patients linked by any chain of shared pixels take the first of their IDs."""
    twins = twins.assign(group=twins.patient_id)
    while True:
        lowest = twins.groupby("pixel_hash").group.transform("min").groupby(twins.patient_id).transform("min")
        if (lowest == twins.group).all():
            return patients.map(twins.groupby("patient_id").group.first()).astype("str").fillna(patients)
        twins["group"] = lowest


def _shuffled_strata(samples: pd.DataFrame, seed: int, by: str) -> list[np.ndarray]:
    labels = samples.groupby("group").label.agg(by)
    strata = [labels.index[labels == label].to_numpy() for label in (0, 1)]
    return [groups[np.random.RandomState(seed).permutation(len(groups))] for groups in strata]


def _draw(samples: pd.DataFrame, share: float, rules: SplitRules) -> pd.Series:
    """Mark a share of each class's patients, never all of a class.

    The published procedure files a patient with any benign image under benign. That can leave a
    screening cohort, whose cancer patients have a healthy breast, without a positive to validate on.
    """
    strata = _shuffled_strata(samples, rules.split_seed, "min" if rules.protocol == "published" else "max")
    drawn = [groups[: min(math.ceil(round(share * len(groups), 9)), len(groups) - 1)] for groups in strata]
    return samples.group.isin(np.concatenate(drawn))


def _draw_test_sets(samples: pd.DataFrame, rules: SplitRules) -> list[pd.Series]:
    training = pd.Series("train", samples.index)
    if rules.folds == 1:
        return [training]
    groups = np.concatenate(_shuffled_strata(samples, rules.split_seed, "max"))
    return [training.mask(samples.group.isin(groups[fold :: rules.folds]), "test") for fold in range(rules.folds)]
