"""What the training loop draws batches from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

Batch = dict[str, torch.Tensor]
Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Samples(ABC):
    """`targets` are the task's outcome columns. Labels are -1 where they are hidden."""

    targets: dict[str, np.ndarray]
    device: torch.device
    evaluation_batch = 4096

    @property
    def labels(self) -> np.ndarray:
        return self.targets["label"]

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def load(self, rows: np.ndarray) -> Batch:
        """These samples, on the CPU."""

    def prepare(self, batch: Batch, training: bool) -> Batch:
        """Work that is done on the device, such as augmentation."""
        return batch

    def batches(self, chunks: Sequence[np.ndarray], training: bool) -> Iterator[Batch]:
        for batch in self._prefetched(chunks) if self.device.type == "cuda" else map(self.load, chunks):
            yield self.prepare(batch, training)

    def in_order(self, rows: np.ndarray | None = None) -> Iterator[Batch]:
        rows = np.arange(len(self)) if rows is None else rows
        step = self.evaluation_batch
        return self.batches([rows[start : start + step] for start in range(0, len(rows), step)], training=False)

    def _prefetched(self, chunks: Sequence[np.ndarray]) -> Iterator[Batch]:
        def pinned(rows: np.ndarray) -> Batch:
            torch.cuda.set_device(self.device)
            return {name: value.pin_memory() for name, value in self.load(rows).items()}

        with ThreadPoolExecutor(2) as pool:
            coming = [pool.submit(pinned, rows) for rows in chunks[:2]]
            for position in range(len(chunks)):
                coming += [pool.submit(pinned, rows) for rows in chunks[position + 2 : position + 3]]
                yield {name: value.to(self.device, non_blocking=True) for name, value in coming.pop(0).result().items()}


class TensorSamples(Samples):
    """Samples that are held in memory."""

    def __init__(self, tensors: Batch, device: torch.device) -> None:
        self.tensors = {name: value.cpu() for name, value in tensors.items()}
        self.targets, self.device = {name: value.numpy() for name, value in self.tensors.items()}, device

    def load(self, rows: np.ndarray) -> Batch:
        positions = torch.from_numpy(rows)
        return {name: value.index_select(0, positions) for name, value in self.tensors.items()}


@torch.no_grad()
def collect(samples: Samples, compute: Callable[[Batch], Batch], rows: np.ndarray | None = None) -> Batch:
    """Apply `compute` to the samples in order, without augmentation, and join its results on the CPU."""
    results = [
        {name: value.to("cpu", non_blocking=True) for name, value in compute(batch).items()}
        for batch in samples.in_order(rows)
    ]
    if samples.device.type == "cuda":
        torch.cuda.synchronize(samples.device)
    return {name: torch.cat([result[name] for result in results]) for name in results[0]}


@dataclass
class Data:
    """One fold's samples."""

    train: Samples
    validation: Samples
    unlabelled_test: Samples | None = None  # scored after each epoch and never used to choose


def shuffled(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every sample once."""
    return rng.permutation(len(labels))


def balanced(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many draws as samples, with replacement, each class being equally likely."""
    chances = 1 / np.bincount(labels)[labels]
    return rng.choice(len(labels), len(labels), p=chances / chances.sum())


def oversampled(copies: int) -> Draw:
    """Every sample once, and each positive `copies` more times."""
    return lambda labels, rng: rng.permutation(np.repeat(np.arange(len(labels)), 1 + copies * labels))
