"""A training step on the CPU, with loading and augmentation."""

from functools import partial

from benchmarks import networks

baseline = partial(networks.plain, device="cpu", batch=2, train=True)
product = partial(networks.ours, device="cpu", batch=2, train=True)


def prepare(folder):
    networks.prepare(folder, 2)
    return "A training step with loading and augmentation, per image"
