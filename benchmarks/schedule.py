"""ProtoPNet's whole schedule at a fifth of its length, on small images, with and without cached distances."""

from dataclasses import replace

from tests.stages import MammographyCohort

from benchmarks.common import timed
from oncobench.training.loop import Trainer, scores_of, seed_everything

# Without augmentation the two sides do the same sums, so their results can be compared.
PARAMS = {"backbone": "convnext_atto", "pretrained": False, "schedule": 0.2, "augmentation": "none", "distinct": True}


def prepare(folder):
    MammographyCohort.generate(folder, patients=30)
    return "ProtoPNet's whole schedule, scaled down"


def train(folder, cached):
    seed_everything(0)
    model, data = MammographyCohort(folder, folder / "data/cohort.csv").build("protopnet", **PARAMS)
    phases = model.phases(data)
    model.phases = lambda _: phases if cached else [replace(phase, precompute=None) for phase in phases]
    return timed(Trainer(model, data, (0,), "").fit)[0], scores_of(model, data.validation)["probability"]


def baseline(folder):
    return train(folder, cached=False)


def product(folder):
    return train(folder, cached=True)
