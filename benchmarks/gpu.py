"""Training and inference on a GPU."""

import torch

from benchmarks import networks

NEEDS = "a GPU"


def prepare(folder):
    if not torch.cuda.is_available():
        return None
    networks.prepare(folder, 120)
    return f"Training plus inference on {torch.cuda.get_device_name()}, per image"


def both(side, folder):
    (training, _), (inference, scores) = (side(folder, "cuda", 4, train) for train in (True, False))
    return training + inference, scores


def baseline(folder):
    return both(networks.plain, folder)


def product(folder):
    return both(networks.ours, folder)
