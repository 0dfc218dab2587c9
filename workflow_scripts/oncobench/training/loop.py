"""The training loop. Each epoch is seeded by its number, so a resumed run equals an unbroken one."""

import logging
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from oncobench.errors import CollapseError
from oncobench.storage.files import atomic
from oncobench.tasks.roc import auc
from oncobench.training.model import Model, Phase
from oncobench.training.optimisers import Optimiser
from oncobench.training.samples import Data, Samples, TensorSamples, collect

# Epochs of a few milliseconds are cheaper to repeat than to save.
SECONDS_BETWEEN_CHECKPOINTS = 1.0


def seed_everything(*seed: int) -> np.random.Generator:
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**62)))
    return rng


def probabilities(model: Model, samples: Samples) -> np.ndarray:
    if not len(samples):
        return np.empty(0)
    model.eval()
    return collect(samples, lambda batch: {"p": model.probability(batch)})["p"].double().numpy()


@dataclass
class Progress:
    """All that must survive a kill, besides the weights."""

    phase: int = 0
    epoch: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    watched: list[torch.Tensor] = field(default_factory=list)
    optimisers: dict[str, Any] = field(default_factory=dict)
    best_score: tuple[float, float] = (-math.inf, -math.inf)
    best_epoch: int = 0
    best_state: dict[str, torch.Tensor] | None = None


class Trainer:
    def __init__(
        self, model: Model, data: Data, seed: tuple[int, ...], title: str, checkpoint: Path | None = None
    ) -> None:
        self.model, self.data, self.seed, self.title, self.checkpoint = model, data, seed, title, checkpoint
        self.progress = Progress()
        self.saved_at = time.monotonic()

    def fit(self) -> Progress:
        """Run every phase, then leave the model in the state that did best on validation."""
        phases = self.model.phases(self.data)
        self._resume()
        progress = self.progress
        total = sum(phase.epochs for phase in phases)
        with tqdm(
            total=total, initial=len(progress.history), desc=self.title, unit="epoch", disable=None, leave=False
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
            loss = self.run_steps(phase, data.train, optimiser, self.chunks(phase, rng))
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
            logging.info("%s %s", self.title, row)
            bar.set_postfix(phase=phase.name, loss=loss, refresh=False)
            bar.update()

    def enter(self, phase: Phase, starting: bool) -> tuple[Data, Optimiser]:
        self.model.eval().requires_grad_(False)
        if starting and phase.before:
            phase.before(self.data)
        data = self.data
        if phase.digest:
            train, validation = (self._digested(samples, phase) for samples in (data.train, data.validation))
            data = Data(train, validation, data.watched)
        for group in phase.groups:
            for parameter in group.parameters():
                parameter.requires_grad_(True)
        return data, Optimiser(phase, self.progress.optimisers.get(phase.name))

    @staticmethod
    def _digested(samples: Samples, phase: Phase) -> Samples:
        assert phase.digest
        if not len(samples):
            return samples
        return TensorSamples(
            collect(samples, phase.digest) | {"label": torch.from_numpy(samples.labels)}, samples.device
        )

    def chunks(self, phase: Phase, rng: np.random.Generator) -> list[np.ndarray]:
        order = phase.draw(self.data.train.labels, rng)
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
            if (
                isinstance(module, nn.modules.batchnorm._BatchNorm)
                and module.affine
                and not module.weight.requires_grad
            ):
                module.eval()

    def _require_finite(self, loss: torch.Tensor, phase: Phase) -> None:
        if not loss.isfinite():
            epoch = len(self.progress.history) + 1
            raise CollapseError(
                f"the loss is not finite in epoch {epoch} (phase {phase.name}). Lower the learning rate."
            )

    def _validate(self, data: Data, selectable: bool) -> dict[str, float]:
        progress = self.progress
        if data.watched is not None:
            progress.watched.append(torch.from_numpy(probabilities(self.model, data.watched)))
        labels, scores = data.validation.labels, probabilities(self.model, data.validation)
        if not len(labels):
            return {}
        surprise = -np.log(np.where(labels == 1, scores, 1 - scores).clip(1e-7))
        loss = float(np.mean([surprise[labels == label].mean() for label in np.unique(labels)]))
        area = auc(labels, scores)
        # One class gives no AUC, and its loss would reward always answering that class.
        if selectable and not math.isnan(area) and (area, -loss) > progress.best_score:
            progress.best_score, progress.best_epoch = (area, -loss), len(progress.history) + 1
            progress.best_state = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
        return {"validation_auc": area, "validation_loss": loss}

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
        if self.checkpoint and time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            with atomic(self.checkpoint) as scratch:
                torch.save({"model": self.model.state_dict(), "progress": vars(self.progress)}, scratch)
            self.saved_at = time.monotonic()

    def _resume(self) -> None:
        if self.checkpoint and self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            self.model.load_state_dict(saved["model"])
            self.progress = Progress(**saved["progress"])
            logging.info("%s resumes after epoch %d", self.title, len(self.progress.history))
