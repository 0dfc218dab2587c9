"""PEF-Coh (Pathak et al. 2024): do prototypes stand for lesions, one kind each, and all kinds between them?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncobench.mammography.lexicon import FINER, TYPE, categories, category_of, hierarchy

Lesion = dict[str, Any]
Hits = Sequence[Sequence[Lesion | None]]  # per prototype and top image: the lesion that its patch hits
EXPLAINED_SHARE = 0.9


def _mean(values: Iterable[float]) -> float:
    known = pd.Series(list(values), dtype=float)
    return float(known.mean())


def describe_prototypes(hits: Hits, weights: np.ndarray, lesions: pd.DataFrame) -> pd.DataFrame:
    """A row per active prototype, with the values that its hits vote for and their purities."""
    levels, rows = hierarchy(lesions), []
    for prototype in np.flatnonzero(weights.any(0)).tolist():
        found = [lesion for lesion in hits[prototype] if lesion is not None]
        row = {
            "prototype": prototype,
            "benign_weight": weights[0, prototype],
            "malignant_weight": weights[1, prototype],
            "hits": len(found),
        }
        for name in [TYPE, *FINER]:
            value, votes = next(iter(Counter(lesion[name] for lesion in found if lesion[name]).most_common(1)), ("", 0))
            applies = found and (bool(levels) if name == TYPE else name in levels.get(row[TYPE], []))
            row |= {
                name: value if applies else "",
                f"{name}_purity": votes / len(hits[prototype]) if applies else np.nan,
            }
        rows.append(row | {"category": category_of(row, levels)})
    return pd.DataFrame(rows)


def coherence(prototypes: pd.DataFrame, lesions: pd.DataFrame) -> dict[str, float]:
    """`lesions` are all of the cohort's. They define the categories and each one's majority label."""
    if lesions.x0.isna().all():
        return {}
    relevant = prototypes[prototypes.hits > 0]
    labels = lesions.label.groupby(categories(lesions)).agg(["sum", "size"]).drop("", errors="ignore")
    lean = np.sign(2 * labels["sum"] - labels["size"])[(labels["sum"] > 0) & (labels["sum"] < labels["size"])]
    eligible = relevant[relevant.category.isin(lean.index)]
    leaning = np.sign(eligible.malignant_weight - eligible.benign_weight)
    purities = {
        f"specialization_{name.removeprefix('lesion_')}": _mean(relevant[f"{name}_purity"]) for name in [TYPE, *FINER]
    }
    return {
        "relevance": _mean(prototypes.hits > 0),
        "specialization": purities["specialization_type"],
        **purities,
        "uniqueness": _mean(~relevant.duplicated([TYPE, *FINER])) if len(labels) else np.nan,
        "coverage": _mean(labels.index.isin(relevant.category)),
        "class_specific": _mean((leaning != 0) & (leaning == eligible.category.map(lean))),
    }


def compactness(scores: np.ndarray, weights: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    """How much there is to read, in the model and in each decision."""
    contributions = scores * weights[classes]
    sizes = -np.sort(-np.abs(contributions), axis=1)
    needed = (sizes.cumsum(1) - sizes < EXPLAINED_SHARE * sizes.sum(1, keepdims=True)).sum(1)
    return {
        "active_prototypes": float(weights.any(0).sum()),
        "local_positive": float((contributions > 0).sum(1).mean()),
        "local_negative": float((contributions < 0).sum(1).mean()),
        "prototypes_per_decision": float(needed.mean()),
        "sparsity": float((weights == 0).mean()),
        "abstention": float(((scores @ weights.T) == 0).all(1).mean()),
    }
