"""A few real steps of each phase, to estimate what a whole training will cost."""

import time

import numpy as np
import pandas as pd
import torch

from oncobench.features.device import describe
from oncobench.storage.tables import write_csv
from oncobench.training.jobs import Pilot
from oncobench.training.loop import Trainer, seed_everything
from oncobench.training.model import Phase
from oncobench.training.optimisers import Optimiser
from oncobench.training.runs import Training, naming_the_model, prepare_training
from oncobench.training.samples import collect
from oncobench.workflow.keys import Trace
from oncobench.workflow.logs import peak_memory

TIMED_STEPS = 2


def pilot(job: Pilot, trace: Trace) -> None:
    """Time the first fold, and scale up to all folds and seeds."""
    training, folds = prepare_training(job, trace)
    with naming_the_model(job.at.name):
        row = _estimate(training, job.seed, folds, job.seeds)
    cohort, model = job.at.name.split("/")
    write_csv(pd.DataFrame([{"cohort": cohort, "model": model, **row}]), job.estimate)


def _estimate(training: Training, seed: int, folds: int, seeds: int) -> dict[str, object]:
    rng = seed_everything(seed)
    model, data = training.build(0)
    device = data.train.device
    trainer = Trainer(model.to(device), data, (seed,), "pilot")
    per_sample = _seconds_per_evaluation(trainer)
    phases, per_step, seconds = trainer.checked_phases(), {}, 0.0
    for phase in (phase for phase in phases if phase.epochs):
        chunks = trainer.chunks(phase, trainer.samples_of(phase), rng)
        if phase.name not in per_step:
            per_step[phase.name] = 0.0 if phase.precompute else _seconds_per_step(trainer, phase, chunks)
        passes = bool(phase.before) + bool(phase.precompute) + phase.epochs * bool(phase.after_epoch)
        validations = 1 if phase.precompute else phase.epochs * phase.validated
        seconds += phase.epochs * len(chunks) * per_step[phase.name]
        seconds += per_sample * (passes * len(data.train) + validations * len(data.validation))
    hours = seconds * folds / 3600
    return {
        "device": describe(device),
        "epochs": sum(phase.epochs for phase in phases),
        "hours_per_seed": hours,
        "hours_in_all": hours * seeds,
        "memory_gb": peak_memory() / 1e9,
        "gpu_memory_gb": torch.cuda.max_memory_reserved(device) / 1e9 if device.type == "cuda" else None,
    }


def _seconds_per_step(trainer: Trainer, phase: Phase, chunks: list[np.ndarray]) -> float:
    trainer.model.requires_grad_(False)
    for parameter in phase.parameters():
        parameter.requires_grad_(True)
    optimiser, samples, timed = Optimiser(phase, None), trainer.samples_of(phase), chunks[:TIMED_STEPS]
    trainer.run_steps(phase, samples, optimiser, timed)  # warms caches, and compiles
    started = time.perf_counter()
    trainer.run_steps(phase, samples, optimiser, timed)
    return (time.perf_counter() - started) / len(timed)


def _seconds_per_evaluation(trainer: Trainer) -> float:
    samples = trainer.data.train
    rows = np.arange(min(len(samples), samples.evaluation_batch))
    for _ in range(2):
        started = time.perf_counter()
        collect(samples, trainer.model.eval().score_batch, rows)
    return (time.perf_counter() - started) / len(rows)
