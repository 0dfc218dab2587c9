"""A small network's whole training in a fresh process, as a job is: with `torch.optim.AdamW`, and with ours."""

import torch

from benchmarks.common import timed
from oncobench.kidney.base import layers
from oncobench.training.model import Group, Phase
from oncobench.training.optimisers import Optimiser

STEPS = 500


def prepare(folder):
    return f"{STEPS} steps of a small network, start-up of the optimiser included"


def train(make_step):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network, inputs = layers(512, 128, 128, 1), torch.randn(14, 512)

    def work():
        step = make_step(network)
        for _ in range(STEPS):
            (network(inputs)[:, 0] - inputs[:, 0]).square().mean().backward()
            step()
        return network(inputs).detach().numpy()

    return timed(work)


def baseline(folder):
    def make_step(network):
        optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0, fused=True)
        return lambda: (optimiser.step(), optimiser.zero_grad())

    return train(make_step)


def product(folder):
    def make_step(network):
        optimiser = Optimiser(Phase("", 1, [Group(network, 1e-4)], None, 14, optimiser="adamw"), None)
        return lambda: optimiser.step([1e-4])

    return train(make_step)
