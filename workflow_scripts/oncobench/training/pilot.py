"""A few real steps of each phase, to estimate what a whole training will cost."""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from oncobench.features.device import describe
from oncobench.storage.tables import write_csv
from oncobench.training.loop import Trainer, seed_everything
from oncobench.training.model import Phase
from oncobench.training.optimisers import Optimiser
from oncobench.training.runs import Run

TIMED_STEPS = 2


def pilot_run(run: Run, seeds: int, estimate: Path) -> None:
    rng = seed_everything(run.seed)
    model, data = run.build(0)
    device = data.train.device
    trainer = Trainer(model.to(device), data, (run.seed,), "pilot")
    per_sample = _seconds_per_evaluation(trainer)
    phases, per_step, seconds = model.phases(data), {}, 0.0
    for phase in phases:
        chunks = trainer.chunks(phase, rng)
        if phase.name not in per_step:
            per_step[phase.name] = 0.0 if phase.digest else _seconds_per_step(trainer, phase, chunks)
        passes = bool(phase.before) + bool(phase.digest) + phase.epochs * bool(phase.after_epoch)
        validations = 1 if phase.digest else phase.epochs * phase.validated
        seconds += phase.epochs * len(chunks) * per_step[phase.name]
        seconds += per_sample * (passes * len(data.train) + validations * len(data.validation))
    hours = seconds * run.folds / 3600
    row = {
        "cohort": estimate.parent.name,
        "model": estimate.stem,
        "device": describe(device),
        "epochs": sum(phase.epochs for phase in phases),
        "hours_per_seed": hours,
        "hours_in_all": hours * seeds,
        "memory_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024)
        / 1e9,
        "gpu_memory_gb": torch.cuda.max_memory_reserved(device) / 1e9 if device.type == "cuda" else None,
    }
    write_csv(pd.DataFrame([row]), estimate)


def _seconds_per_step(trainer: Trainer, phase: Phase, chunks: list[np.ndarray]) -> float:
    trainer.model.requires_grad_(False)
    for group in phase.groups:
        for parameter in group.parameters():
            parameter.requires_grad_(True)
    optimiser, timed = Optimiser(phase, None), chunks[:TIMED_STEPS]
    trainer.run_steps(phase, trainer.data.train, optimiser, chunks[:1])  # warms caches, and compiles
    started = time.perf_counter()
    trainer.run_steps(phase, trainer.data.train, optimiser, timed)
    return (time.perf_counter() - started) / len(timed)


@torch.no_grad()
def _seconds_per_evaluation(trainer: Trainer) -> float:
    samples = trainer.data.train
    rows = np.arange(min(len(samples), samples.evaluation_batch))
    for _ in range(2):
        started = time.perf_counter()
        trainer.model.eval().probability(next(samples.in_order(rows))).cpu()
    return (time.perf_counter() - started) / len(rows)
