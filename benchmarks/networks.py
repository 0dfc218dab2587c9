"""ConvNeXt-Tiny at 1536×768, as oncobench runs it and as a plain script would."""

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torchvision.transforms import v2

from benchmarks.common import timed
from oncobench.cohorts.phantoms.mammograms import KINDS, draw_mammogram
from oncobench.features.backbone import IMAGENET
from oncobench.features.device import pick_device
from oncobench.features.weights import fetch_weights
from oncobench.mammography.maps import use_bfloat16
from oncobench.mammography.models.classifier import Network, Settings
from oncobench.mammography.samples import Mammograms
from oncobench.training.loop import Trainer, scores_of
from oncobench.training.samples import Data

BACKBONE, SIZE = "convnext_tiny.fb_in1k", (1536, 768)


def prepare(folder, count):
    fetch_weights(BACKBONE, folder / "weights.safetensors")
    rng = np.random.default_rng(0)
    films = [
        Image.fromarray((255 * draw_mammogram(rng, KINDS[n % 6], "L", "CC", 2)[0]).astype("u1")).resize(SIZE[::-1])
        for n in range(count)
    ]
    for number, film in enumerate(films):
        film.save(folder / f"{number}.png")
    np.save(folder / "images.npy", np.stack(films))


def head_weights():
    return torch.randn(1, 768, generator=torch.Generator().manual_seed(0)) / 30


class Pictures(torch.utils.data.Dataset):
    def __init__(self, folder, augment):
        self.files = [folder / f"{number}.png" for number in range(len(list(folder.glob("*.png"))))]
        geometry = [v2.RandomHorizontalFlip(), v2.RandomAffine(15, (0.1, 0.1), (0.8, 1.6), 25)] * augment
        noise = [v2.GaussianNoise(sigma=0.005)] * augment
        self.transform = v2.Compose(
            [*geometry, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), *noise, v2.Normalize(*IMAGENET)]
        )

    def __len__(self):
        return len(self.files)

    def __getitem__(self, number):
        return self.transform(Image.open(self.files[number]).convert("RGB")), float(number % 2)


def plain(folder, device, batch, train):
    """Seconds per image, and the probabilities afterwards."""
    net = timm.create_model(
        BACKBONE, pretrained=True, num_classes=1, pretrained_cfg_overlay={"file": str(folder / "weights.safetensors")}
    )
    net.stages[-1].downsample[1].stride = (1, 1)
    net.head.fc.weight.data, net.head.fc.bias.data = head_weights(), torch.zeros(1)
    optimiser = torch.optim.Adam(net.to(device).parameters(), 1e-7, weight_decay=1e-5)

    def loader(augment):
        return torch.utils.data.DataLoader(Pictures(folder, augment), batch, num_workers=4 * (device == "cuda"))

    def epoch():
        for images, labels in loader(True):
            nn.functional.binary_cross_entropy_with_logits(
                net(images.to(device))[:, 0], labels.float().to(device)
            ).backward()
            optimiser.step()
            optimiser.zero_grad()
        return float(net.head.fc.bias.detach())  # waits for the device

    @torch.no_grad()
    def infer():
        return torch.cat([net(images.to(device))[:, 0].sigmoid() for images, _ in loader(False)]).cpu().numpy()

    seconds = timed(epoch if train else infer, warm_up=True)[0]
    return seconds / len(loader(False).dataset), infer()


def ours(folder, device, batch, train):
    """As in a long job, which is compiled where that helps. The compilation itself is not timed."""
    where, images = pick_device(device), np.load(folder / "images.npy", mmap_mode="r")
    settings = Settings({"backbone": BACKBONE, "rate": 1e-7})
    model = Network(settings, {"size": SIZE, "weights": str(folder / "weights.safetensors"), "class_counts": [1, 1]})
    model.head[-1].weight.data, model.head[-1].bias.data = head_weights(), torch.zeros(1)
    model.to(where).encoder.backbone.speed_up(where, use_bfloat16("auto", SIZE, where), np.inf)
    rows = np.arange(len(images))
    samples = Mammograms(rows, images.__getitem__, where, labels=rows % 2, augmentation="affine")
    if not train:
        seconds, scores = timed(lambda: scores_of(model, samples)["probability"], warm_up=True)
        return seconds / len(rows), scores
    trainer = Trainer(model, Data(samples, samples), (0,), "")
    (phase,) = model.phases(trainer.data)
    optimiser = trainer.enter(phase, starting=True)[1]
    seconds = timed(
        lambda: trainer.run_steps(phase, samples, optimiser, np.split(rows, len(rows) // batch)), warm_up=True
    )[0]
    model.encoder.backbone.compiled = None
    return seconds / len(rows), scores_of(model, samples)["probability"]
