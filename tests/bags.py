"""Synthetic bags of tile features, in which one tile in a hundred decides the outcome."""

import h5py
import numpy as np
import pandas as pd

PLANTED_SHARE = 0.01


def draw_bag(rng, severity, directions, tiles):
    """Tissue of four kinds under the slide's own stain, which hides the planted tiles from the bag's mean.

    They come first. Every slide has some, and their look says how severe the disease is.
    """
    width, planted = directions.shape[1], round(PLANTED_SHARE * tiles)
    features = rng.standard_normal((tiles, width), np.float32) + rng.normal(0, 0.3, width).astype(np.float32)
    features += 3 * directions[2 + rng.choice(4, tiles, p=rng.dirichlet([2] * 4))]
    features[:planted] += width**0.25 * (2.5 * directions[0] + severity * directions[1])
    return features


def write_bags(folder, patients, width=32, sizes=(500, 5000), seed=0):
    """A table with a label and follow-up, and an HDF5 file per patient. Returns the table's path."""
    rng = np.random.default_rng(seed)
    directions, severity = np.linalg.qr(rng.normal(size=(width, 6)))[0].T.astype(np.float32), rng.normal(size=patients)
    names = [f"p{number:04d}" for number in range(patients)]
    for name, own in zip(names, severity, strict=True):
        features = draw_bag(rng, own, directions, rng.integers(*sizes, endpoint=True))
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"], file["coords"] = features, 256 * np.column_stack(np.divmod(np.arange(len(features)), 70))
    death, leaving = 1000 * np.exp(-1.5 * severity + rng.normal(0, 0.15, patients)), rng.uniform(500, 6000, patients)
    table = pd.DataFrame({"patient_id": names, "label": (severity > 0) * 1, "noise": rng.normal(size=patients)})
    table.assign(time=np.ceil(np.minimum(death, leaving)), event=(death < leaving) * 1).to_csv(folder / "p.csv")
    table[["patient_id"]].assign(modality="wsi", path=table.patient_id + ".h5").to_csv(folder / "scans.csv")
    return folder / "p.csv"
