"""A linear model's odds or hazard ratios, from what its folder records."""

import numpy as np
import pandas as pd

from oncobench.storage.files import read_json
from oncobench.training.predictions import StoredModel

Z = 1.959964  # the normal distribution's 97.5th percentile
SIDES = {"ratio": 0, "ci_low": -1, "ci_high": 1}


def ratios(model: StoredModel) -> pd.DataFrame:
    """A row per fold and term, and none for a model that is not linear. The interval is Wald's, for the ratio."""
    rows = [
        (term, *estimate, fold)
        for fold in range(model.description.folds)
        for term, estimate in read_json(model.folder / f"fold{fold}.json")["context"].get("coefficients", {}).items()
    ]
    table = pd.DataFrame(rows, columns=["term", "coefficient", "error", "fold"])
    with np.errstate(over="ignore"):
        found = {
            name: np.exp((table.coefficient + side * Z * table.error).astype(float)) for name, side in SIDES.items()
        }
    return table[["term", "coefficient"]].assign(**found, fold=table.fold)
