"""The training loop. Each epoch is seeded by its number, so a resumed run equals an unbroken one."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from oncobench.errors import CollapseError, ModelError
from oncobench.storage.files import Json, atomic
from oncobench.tasks.base import Columns
from oncobench.training.model import Model, Phase
from oncobench.training.optimisers import Optimiser, State
from oncobench.training.samples import Batch, Data, Samples, TensorSamples, collect

# Epochs of a few milliseconds are cheaper to repeat than to save.
SECONDS_BETWEEN_CHECKPOINTS = 1.0
WORK_PER_CHECKPOINT = 20  # times as long as saving the last one took
BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d


def seed_everything(*seed: int) -> np.random.Generator:
    """Seed torch, and return NumPy's generator for the same seed."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**62)))
    return rng


def scores_of(model: Model, samples: Samples) -> Columns:
    """The task's scores for each sample, without augmentation."""
    found = collect(samples, model.eval().score_batch)
    return {name: values.double().numpy() for name, values in found.items()}


@dataclass
class Progress:
    """All that must survive a kill, besides the weights."""

    phase: int = 0
    epoch: int = 0
    history: list[Json] = field(default_factory=list)
    test_by_epoch: list[torch.Tensor] = field(default_factory=list)
    optimisers: dict[str, State] = field(default_factory=dict)
    best_score: tuple[float, float] = (-math.inf, -math.inf)
    best_epoch: int = 0
    best_state: dict[str, torch.Tensor] | None = None


class Trainer:
    """Takes one model through its phases on one fold."""

    def __init__(
        self, model: Model, data: Data, seed: tuple[int, ...], title: str, checkpoint: Path | None = None
    ) -> None:
        self.model, self.data, self.seed, self.title, self.checkpoint = model, data, seed, title, checkpoint
        self.progress = Progress()
        self.saved_at, self.saving_took = time.monotonic(), 0.0

    def fit(self) -> Progress:
        """Run every phase, then leave the model in the state that did best on validation."""
        phases = self.checked_phases()
        self._resume()
        progress = self.progress
        self.epochs = sum(phase.epochs for phase in phases)
        with tqdm(
            total=self.epochs, initial=len(progress.history), desc=self.title, unit="epoch", disable=None, leave=False
        ) as bar:
            for phase in phases[progress.phase :]:
                if phase.epochs:
                    self._run_phase(phase, bar)
                progress.phase, progress.epoch = progress.phase + 1, 0
        if progress.best_state is not None:
            self.model.load_state_dict(progress.best_state)
        for row in progress.history:
            row["selected"] = int(row["epoch"] == (progress.best_epoch or len(progress.history)))
        seed_everything(*self.seed)
        self.model.eval().finish(self.data)
        return progress

    def _run_phase(self, phase: Phase, bar: tqdm) -> None:
        progress = self.progress
        data, optimiser = self.enter(phase, starting=progress.epoch == 0)
        while progress.epoch < phase.epochs and not self._out_of_patience(phase):
            started = time.monotonic()
            rng = seed_everything(*self.seed, len(progress.history))
            loss = self.run_steps(phase, data.train, optimiser, self.chunks(phase, data.train, rng))
            if phase.after_epoch:
                self.model.eval()
                phase.after_epoch(self.data)
            row = {"epoch": len(progress.history) + 1, "phase": phase.name, "loss": loss}
            if phase.validated:
                row |= self._validate(data, phase.selectable)
            progress.history.append(row | {"seconds": time.monotonic() - started})
            progress.epoch += 1
            progress.optimisers[phase.name] = optimiser.state_dict()
            self._save()
            scores = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in list(row.items())[2:])
            logging.info("%s epoch %d of %d (%s), %s", self.title, row["epoch"], self.epochs, phase.name, scores)
            bar.set_postfix(phase=phase.name, loss=loss, refresh=False)
            bar.update()

    def checked_phases(self) -> list[Phase]:
        """The model's phases, unless they could not leave it trained."""
        phases, own = list(self.model.phases(self.data)), set(self.model.parameters())
        for phase in phases:
            if not own.issuperset(phase.parameters()):
                raise ModelError(
                    f"the phase '{phase.name}' trains parameters that are not part of the Network, so they would not "
                    "be stored. Hold layers in an nn.ModuleList, not in a list."
                )
        if own and type(self.model).finish is Model.finish and not any(phase.epochs for phase in phases):
            raise ModelError("its phases have no epoch, so its weights would stay as they began.")
        return phases

    def enter(self, phase: Phase, starting: bool) -> tuple[Data, Optimiser]:
        """Let only the phase's groups learn."""
        self.model.eval().requires_grad_(False)
        if starting and phase.before:
            phase.before(self.data)
        data = replace(self.data, train=self.samples_of(phase))
        if phase.precompute:
            train, validation = (_precomputed(samples, phase.precompute) for samples in (data.train, data.validation))
            data = Data(train, validation, data.unlabelled_test)
        for parameter in phase.parameters():
            parameter.requires_grad_(True)
        return data, Optimiser(phase, self.progress.optimisers.get(phase.name))

    def samples_of(self, phase: Phase) -> Samples:
        """What the phase trains on."""
        return phase.samples(self.data.train) if phase.samples else self.data.train

    def chunks(self, phase: Phase, samples: Samples, rng: np.random.Generator) -> list[np.ndarray]:
        order = phase.draw(samples.labels, rng)
        if not len(order):
            raise ModelError(f"the draw of the phase '{phase.name}' gives no sample.")
        # A lone last sample joins the batch before it: batch norm cannot train on one.
        return np.split(order, range(phase.batch_size, len(order) - 1, phase.batch_size))

    def run_steps(self, phase: Phase, samples: Samples, optimiser: Optimiser, chunks: list[np.ndarray]) -> float:
        self._train_mode()
        spent = sum(row["phase"] == phase.name for row in self.progress.history)
        total = torch.zeros((), device=samples.device)
        batches = tqdm(
            samples.batches(chunks, training=True), total=len(chunks), unit="step", disable=None, leave=False, delay=5
        )
        for step, batch in enumerate(batches):
            loss = phase.loss(batch)
            if not loss.requires_grad:
                raise ModelError(f"the loss of the phase '{phase.name}' does not depend on its groups' parameters.")
            loss.backward()
            optimiser.step(
                [
                    group.rate * (group.factor(spent + step / len(chunks)) if group.factor else 1)
                    for group in phase.groups
                ]
            )
            if phase.after_step:
                phase.after_step()
            total += loss.detach()
            # Reading the loss stalls a GPU, so it is checked only now and then.
            if step % 50 == 0:
                self._require_finite(total, phase)
        self._require_finite(total, phase)
        return float(total) / len(chunks)

    def _train_mode(self) -> None:
        for module in self.model.train().modules():
            if isinstance(module, BATCH_NORMS) and module.affine and not module.weight.requires_grad:
                module.eval()

    def _require_finite(self, loss: torch.Tensor, phase: Phase) -> None:
        if not loss.isfinite():
            epoch = len(self.progress.history) + 1
            raise CollapseError(
                f"the loss is not finite in epoch {epoch} (phase {phase.name}). Lower the learning rate."
            )

    def _validate(self, data: Data, selectable: bool) -> dict[str, float]:
        progress, task = self.progress, self.model.outcome_task
        if data.unlabelled_test:
            progress.test_by_epoch.append(torch.from_numpy(scores_of(self.model, data.unlabelled_test)[task.scores[0]]))
        if not data.validation:
            return {}
        scores = scores_of(self.model, data.validation)
        if broken := sum(int((~np.isfinite(values)).sum()) for values in scores.values()):
            raise CollapseError(
                f"{broken} validation scores are not finite (NaN) in epoch {len(progress.history) + 1}."
            )
        score, loss = task.validate(data.validation.targets, scores)
        # Where the score is undefined, as with one class, the loss would reward always answering that class.
        if selectable and not math.isnan(score) and (score, -loss) > progress.best_score:
            progress.best_score, progress.best_epoch = (score, -loss), len(progress.history) + 1
            progress.best_state = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
        return {f"validation_{task.lead}": score, "validation_loss": loss}

    def _out_of_patience(self, phase: Phase) -> bool:
        if not phase.patience:
            return False
        losses = [
            row["validation_loss"]
            for row in self.progress.history
            if row["phase"] == phase.name and "validation_loss" in row
        ]
        return bool(losses) and len(losses) - 1 - int(np.argmin(losses)) >= phase.patience

    def _save(self) -> None:
        started, pause = time.monotonic(), max(SECONDS_BETWEEN_CHECKPOINTS, WORK_PER_CHECKPOINT * self.saving_took)
        if self.checkpoint and started - self.saved_at >= pause:
            with atomic(self.checkpoint) as scratch:
                torch.save({"model": self.model.state_dict(), "progress": vars(self.progress)}, scratch)
            self.saved_at, self.saving_took = time.monotonic(), time.monotonic() - started

    def _resume(self) -> None:
        if self.checkpoint and self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            self.model.load_state_dict(saved["model"])
            self.progress = Progress(**saved["progress"])
            logging.info("%s resumes after epoch %d", self.title, len(self.progress.history))


def _precomputed(samples: Samples, compute: Callable[[Batch], Batch]) -> Samples:
    if not samples:
        return samples
    targets = {name: torch.from_numpy(values) for name, values in samples.targets.items()}
    return TensorSamples(targets | collect(samples, compute), samples.device)
