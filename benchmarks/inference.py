"""Inference on the CPU."""

from functools import partial

from benchmarks import networks

baseline = partial(networks.plain, device="cpu", batch=1, train=False)
product = partial(networks.ours, device="cpu", batch=1, train=False)


def prepare(folder):
    networks.prepare(folder, 3)
    return "Inference, ConvNeXt-Tiny at 1536×768, per image"
