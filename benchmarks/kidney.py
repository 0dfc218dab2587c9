"""The ten published kidney models with three seeds, on synthetic vectors of the release's shapes.

Both sides train the same networks on the same batches, for a twentieth of the published epochs. The
baseline is the usual script: one eager loop per model and seed, with a DataLoader and torch.optim.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product as pairs
from multiprocessing import get_context

import numpy as np
import torch

from benchmarks.common import timed
from oncobench.config.keys import ModelSpec
from oncobench.config.loading import load_config
from oncobench.features.device import pick_device
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.pipeline import rows_where
from oncobench.kidney.study import RECONSTRUCTION_SETTINGS
from oncobench.tasks.roc import auc
from oncobench.training.loop import Trainer, seed_everything
from oncobench.training.networks import network_class
from oncobench.training.samples import Data, TensorSamples

SCHEDULE, SEEDS = 0.05, [8, 24, 80]
SHAPES = {"ct": (512, 0.39), "mri": (512, 0.1), "wsi": (1024, 1), "clingen": (17, 1)}
ENTRIES = [entry.spec for entry in load_config({"run": "mmist-ccrcc"}).cohorts["mmist-ccrcc"].entries.values()][:10]
REBUILDING = ModelSpec("oncobench.kidney.reconstruction", "", RECONSTRUCTION_SETTINGS)


def prepare(folder):
    torch.manual_seed(0)
    risk = torch.randn(600)
    patients = {"label": (risk > 1.2).long()}
    for name, (width, share) in SHAPES.items():
        present = torch.rand(600) < share
        patients |= {
            name: (torch.randn(600, width) + risk[:, None] * 2 / width**0.5) * present[:, None],
            f"{name}.present": present,
        }
    torch.save(patients, folder / "patients.pt")
    return "The ten kidney models, three seeds, a twentieth of the epochs"


def run(fit, folder, seed, entries):
    """Train models that need the same filling, and give their AUC on held-out patients."""
    patients = torch.load(folder / "patients.pt")
    part = torch.bucketize(torch.arange(600), torch.tensor([435, 483]))

    def trained(spec):
        network, settings = network_class(
            replace(spec, settings=spec.settings | {"schedule": SCHEDULE}), MultimodalModel
        )
        seed_everything(seed)
        context = {
            "widths": {name: width for name, (width, _) in SHAPES.items()},
            "class_counts": patients["label"][part == 0].bincount().tolist(),
        }
        model = network(settings, context)
        train, validation = (
            TensorSamples(rows_where(patients, (part == n) & model.applies_to(patients)), torch.device("cpu"))
            for n in (0, 1)
        )
        fit(model, Data(train, validation), seed)
        return model.eval().requires_grad_(False)

    if entries[0].settings["fill"] == "reconstruction":
        for name, rebuilt in trained(REBUILDING).rebuild(patients).items():
            present = patients[f"{name}.present"]
            patients |= {
                name: torch.where(present[:, None], patients[name], rebuilt),
                f"{name}.present": present | True,
            }
    scores = []
    for entry in entries:
        model = trained(entry)
        test = rows_where(patients, (part == 2) & model.applies_to(patients))
        scores.append(auc(test["label"].numpy(), model(test).numpy()))
    return scores


def plain_fit(model, data, seed):
    (phase,) = model.phases(data)
    (group,) = phase.groups
    kind = partial(torch.optim.SGD, momentum=0.9) if phase.optimiser == "sgd" else torch.optim.AdamW
    optimiser = kind(model.parameters(), group.rate, weight_decay=group.weight_decay)
    patients = torch.utils.data.StackDataset(**data.train.tensors)
    best, kept = -1, None
    for epoch in range(phase.epochs):
        order = phase.draw(data.train.labels, seed_everything(seed, epoch)).tolist()
        optimiser.param_groups[0]["lr"] = group.rate * (group.factor(epoch) if group.factor else 1)
        model.train()
        for batch in torch.utils.data.DataLoader(
            patients, phase.batch_size, sampler=order, drop_last=len(order) % phase.batch_size == 1
        ):
            optimiser.zero_grad()
            phase.loss(batch).backward()
            optimiser.step()
        if phase.validated:
            model.eval().after_epoch(data)
            score = auc(data.validation.labels, model(data.validation.tensors).detach().numpy())
            if score > best:
                best, kept = score, {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(kept or model.state_dict())


def our_fit(model, data, seed):
    pick_device("cpu")
    torch.set_num_threads(1)
    Trainer(model, data, (seed,), "").fit()


def baseline(folder):
    return timed(lambda: np.nanmean([run(plain_fit, folder, seed, [entry]) for seed, entry in pairs(SEEDS, ENTRIES)]))


def product(folder):
    """As Snakemake runs it: a single-threaded job per core, and one reconstruction per seed."""

    def work():
        with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
            jobs = [
                pool.submit(run, our_fit, folder, seed, entries)
                for entries, seed in pairs([ENTRIES[8:], ENTRIES[:8]], SEEDS)
            ]
            return np.nanmean(np.concatenate([job.result() for job in jobs]))

    return timed(work)
