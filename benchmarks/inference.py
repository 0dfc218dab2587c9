"""Inference on the CPU."""

from functools import partial

import torch

from benchmarks import engines, networks
from benchmarks.common import timed

COUNT = 3


def prepare(folder):
    networks.prepare(folder, COUNT)
    return "Inference, ConvNeXt-Tiny at 1536×768, per image"


def plain(engine, folder):
    images = networks.plain_inputs(folder, "cpu").split(1)
    run = engine(torch.nn.Sequential(networks.plain_network(folder), torch.nn.Sigmoid()).eval(), images[0])
    seconds, probabilities = timed(lambda: [run(image)[0, 0] for image in images], repeats=2, warm_up=True)
    return seconds / COUNT, probabilities


def product(folder):
    seconds, probabilities = timed(networks.ours(folder, "cpu", 2).infer, repeats=2, warm_up=True)
    return seconds / COUNT, probabilities


baseline, compiled, onnxruntime, openvino = (partial(plain, engine) for engine in engines.ALL)
