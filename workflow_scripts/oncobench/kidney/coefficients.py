"""A linear model's ratios, from what its folder records."""

import numpy as np
import pandas as pd

from oncobench.kidney.jobs import ListCoefficients
from oncobench.storage.files import read_json
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import write_csv
from oncobench.training.jobs import model_folder

Z = 1.959964  # the normal distribution's 97.5th percentile
SIDES = {"ratio": 0, "ci_low": -1, "ci_high": 1}


def list_coefficients(job: ListCoefficients) -> None:
    """The interval is Wald's, for the ratio."""
    folder = model_folder(job.trained)
    rows = [
        (term, *estimate, fold)
        for fold in range(read_description(folder).folds)
        for term, estimate in read_json(folder / f"fold{fold}.json")["context"].get("coefficients", {}).items()
    ]
    table = pd.DataFrame(rows, columns=["term", "coefficient", "error", "fold"]).astype(
        {"coefficient": float, "error": float}
    )
    with np.errstate(over="ignore"):
        ratios = {name: np.exp(table.coefficient + side * Z * table.error) for name, side in SIDES.items()}
    write_csv(table[["term", "coefficient"]].assign(**ratios, fold=table.fold), job.coefficients)
