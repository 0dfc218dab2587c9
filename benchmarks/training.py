"""A training step on the CPU. Only oncobench's includes loading and augmentation."""

from benchmarks import networks
from benchmarks.common import timed

BATCH = 2


def prepare(folder):
    networks.prepare(folder, BATCH)
    return "A training step, ConvNeXt-Tiny at 1536×768, per image"


def step(work):
    return timed(work.train, warm_up=True)[0] / BATCH


def baseline(folder):
    work = networks.plain(folder, "cpu", BATCH, tuned=False)
    return step(work), work.infer()


def compiled(folder):
    return step(networks.plain(folder, "cpu", BATCH, tuned=True)), None


def product(folder):
    work = networks.ours(folder, "cpu", BATCH)
    return step(work), work.infer()
