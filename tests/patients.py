"""Small tables of patients with follow-up."""

import numpy as np
import pandas as pd

PREDICTORS = ["size", "sex", "noise"]


def followed(count, seed=0):
    """The log hazard rises by 0.1 for each millimetre, and by 0.5 for men."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"size": rng.normal(40, 10, count).round(1), "sex": rng.choice(["female", "male"], count)})
    hazard = np.exp(0.1 * (table["size"] - 40) + 0.5 * (table.sex == "male")) / 2500
    death, leaving = np.ceil(rng.exponential(1 / hazard)), rng.integers(300, 2500, count)
    return table.assign(
        patient_id=[f"p{seed}-{number:04d}" for number in range(count)],
        noise=rng.normal(size=count),
        time=np.minimum(death, leaving),
        event=(death <= leaving) * 1,
    )


def with_scans(table, folder):
    """Most patients get a vector that shows their tumour's size."""
    rng, scanned = np.random.default_rng(1), table[table.index % 5 > 0]
    for patient, size in zip(scanned.patient_id, scanned["size"], strict=True):
        np.save(folder / f"{patient}.npy", size / 10 + rng.normal(size=8))
    scans = scanned[["patient_id"]].assign(modality="ct", path=scanned.patient_id + ".npy")
    scans.to_csv(folder / "scans.csv", index=False)
    return table
