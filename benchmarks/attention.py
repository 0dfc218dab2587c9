"""Three seeds of attention on 1,000 slides, against the usual loop: one HDF5 file read for each step.

Both sides train the same network for as many epochs, validate after each, and score the test slides.
oncobench's time includes checking the files and converting them to its store.
"""

import os

import h5py
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from tests.bags import write_bags
from tests.stages import run_target
from torch.nn import functional as F

from benchmarks.common import timed
from oncobench.kidney.models.attention_mil import GatedAttention, Settings

SLIDES, TILES, WIDTH = int(os.getenv("SLIDES", 1000)), 5000, 768
SEEDS, EPOCHS = [8, 24, 80], Settings.epochs


def prepare(folder):
    table = pd.read_csv(write_bags(folder, SLIDES, WIDTH, (TILES, TILES)), index_col=0)
    table.assign(split=np.resize(["train"] * 7 + ["validation"] + ["test"] * 2, SLIDES)).to_csv(folder / "p.csv")
    return f"Attention on {SLIDES:,} slides of {TILES:,} tiles by {WIDTH} features, three seeds"


def baseline(folder):
    sides = dict(list(pd.read_csv(folder / "p.csv").groupby("split")))

    def score(network, patient):
        with h5py.File(folder / f"{patient}.h5") as file:
            return network(torch.from_numpy(file["features"][()]))[0]

    @torch.no_grad()
    def auc(network, side):
        return roc_auc_score(side.label, [float(score(network.eval(), patient)) for patient in side.patient_id])

    def train(seed):
        torch.manual_seed(seed)
        network, best = GatedAttention(WIDTH, Settings({})), (-1, {})
        optimiser = torch.optim.AdamW(network.parameters(), 5e-4, weight_decay=0.05, fused=True)
        for epoch in range(EPOCHS):
            for row in sides["train"].sample(frac=1, random_state=seed + epoch).itertuples():
                F.binary_cross_entropy_with_logits(
                    score(network.train(), row.patient_id), torch.tensor(row.label * 1.0)
                ).backward()
                optimiser.step()
                optimiser.zero_grad()
            if (found := auc(network, sides["validation"])) > best[0]:
                best = found, {name: value.clone() for name, value in network.state_dict().items()}
        network.load_state_dict(best[1])
        return auc(network, sides["test"])

    torch.set_flush_denormal(True)
    return timed(lambda: np.mean(list(map(train, SEEDS))))


def product(folder):
    cohort = {"source": "multimodal-table", "path": str(folder / "p.csv"), "scans": "scans.csv"}
    models = [{"name": "attention-mil", "params": {"steps": 1}}]
    config = {"run": "bags", "results": str(folder), "seeds": SEEDS, "cohorts": {"bags": cohort | {"models": models}}}
    seconds, _ = timed(lambda: run_target(config, "predict"))
    runs = map(pd.read_csv, folder.glob("bags/attention-mil/*/predictions.csv"))
    return seconds, np.mean([roc_auc_score(run.label, run.probability) for run in runs])
