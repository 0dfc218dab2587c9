"""ConvNeXt-Tiny at 1536×768, as oncobench runs it and as a script of one's own would."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from oncobench.cohorts.phantoms.mammograms import KINDS, draw_mammogram
from oncobench.features.backbone import IMAGENET
from oncobench.features.device import has_fast_bfloat16, pick_device
from oncobench.mammography.maps import use_bfloat16
from oncobench.mammography.models.classifier import Network, Settings
from oncobench.mammography.samples import Mammograms
from oncobench.training.loop import Trainer, scores_of
from oncobench.training.samples import Data

BACKBONE, SIZE, RATE = "convnext_tiny", (1536, 768), 1e-7


@dataclass
class Work:
    """One pass of each kind. Both wait for the device, and `infer` gives its results."""

    train: Callable[[], object] | None
    infer: Callable[[], np.ndarray]
    trained: int  # images in a pass
    inferred: int


def prepare(folder, count):
    """Random weights need no network. Their blocks count as much as trained ones do."""
    torch.manual_seed(0)
    save_file(timm.create_model(BACKBONE, ls_init_value=0.5).state_dict(), folder / "weights.safetensors")
    rng = np.random.default_rng(0)
    films = [cv2.resize(255 * draw_mammogram(rng, kind, "L", "CC", 2)[0], SIZE[::-1]).astype("u1") for kind in KINDS]
    np.save(folder / "images.npy", np.resize(films, (count, *SIZE)))


def head_weights():
    return torch.randn(1, 768, generator=torch.Generator().manual_seed(0)) / 30


def plain_network(folder):
    weights = {"file": str(folder / "weights.safetensors")}
    net = timm.create_model(BACKBONE, pretrained=True, num_classes=1, pretrained_cfg_overlay=weights)
    net.stages[-1].downsample[1].stride = (1, 1)
    net.head.fc.weight.data, net.head.fc.bias.data = head_weights(), torch.zeros(1)
    return net


def plain_inputs(folder, device):
    """No loader could beat this: the images are standardised and on the device before the clock starts."""
    mean, deviation = (torch.tensor(values, device=device).view(3, 1, 1) for values in IMAGENET)
    return (torch.from_numpy(np.load(folder / "images.npy")).to(device)[:, None] / 255 - mean) / deviation


def plain(folder, device, batch, tuned):
    """`tuned` adds channels-last, `torch.compile`, and autocast where the hardware has bfloat16."""
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if tuned else torch.contiguous_format
    net = plain_network(folder).to(device, memory_format=layout)
    images = plain_inputs(folder, device).contiguous(memory_format=layout)
    labels = torch.arange(len(images), device=device) % 2.0
    optimiser = torch.optim.Adam(net.parameters(), RATE, weight_decay=1e-5, fused=True)
    forward, bfloat16 = torch.compile(net) if tuned else net, tuned and has_fast_bfloat16(torch.device(device))

    def logits(some):
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            return forward(some)[:, 0].float()

    def train():
        net.train()
        for some, truth in zip(images.split(batch), labels.split(batch), strict=True):
            loss = nn.functional.binary_cross_entropy_with_logits(logits(some), truth)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    @torch.no_grad()
    def infer():
        net.eval()
        return torch.cat([logits(some) for some in images.split(batch)]).sigmoid().cpu().numpy()

    return Work(train, infer, len(images), len(images))


def ours(folder, device, batch):
    """As in a long job, with loading and augmentation."""
    where, images = pick_device(device), np.load(folder / "images.npy", mmap_mode="r")
    settings = Settings({"backbone": BACKBONE, "rate": RATE, "batch_size": batch})
    model = Network(settings, {"size": SIZE, "weights": str(folder / "weights.safetensors"), "class_counts": [1, 1]})
    model.head[-1].weight.data, model.head[-1].bias.data = head_weights(), torch.zeros(1)
    model.encoder.backbone.speed_up(where, use_bfloat16("auto", SIZE, where), np.inf)
    rows = np.arange(len(images))
    samples = Mammograms(rows, images.__getitem__, where, labels=rows % 2, augmentation="affine")
    return work_of(model, Data(samples, samples), len(rows) // batch)


def work_of(model, data, steps):
    """Some steps of the phase in which most of the model learns, and the scoring of as many images."""
    trainer = Trainer(model.to(data.train.device), data, (0,), "")
    phase = max(model.phases(data), key=lambda phase: sum(map(torch.numel, phase.parameters())))
    own, optimiser = trainer.enter(phase, starting=False)
    chunks = np.resize(np.arange(len(own.train)), (steps, phase.batch_size))
    return Work(
        lambda: trainer.run_steps(phase, own.train, optimiser, list(chunks)),
        lambda: scores_of(model, data.train)["probability"],
        chunks.size,
        len(data.train),
    )
