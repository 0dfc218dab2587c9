"""Each published model at 1536 x 768. The weights are random, so no network is needed."""

import numpy as np
import pytest
import torch

from oncobench.config.registry import MODELS
from oncobench.training.loop import Trainer
from tests.stages import MammographyCohort


@pytest.fixture(scope="module")
def cohort(few_phantoms, tmp_path_factory):
    return MammographyCohort(
        tmp_path_factory.mktemp("full"),
        few_phantoms.path,
        image_size=[1536, 768],
        params={"pretrained": False, "backbone": None},
    )


@pytest.mark.parametrize("name", [name for name in MODELS["mammography"] if name not in ("cropnet", "lexiconnet")])
def test_a_training_step_and_an_evaluation(cohort, name, monkeypatch):
    monkeypatch.setattr("oncobench.features.backbone.PIXELS_WORTH_COMPILING", {"cpu": np.inf})
    # The prototype models have the backbone of `convnext`. A narrower one gives them the same grid far sooner.
    narrow = {"backbone": "convnext_atto"} if name.endswith(("protopnet", "pipnet")) else {}
    model, data = cohort.build(name, checkpointing="never", **narrow)
    trainer = Trainer(model, data, (0,), name)
    phase = max(
        (phase for phase in model.phases(data) if not phase.precompute),
        key=lambda phase: sum(len(group.parameters()) for group in phase.groups),
    )
    first_layer = next(model.encoder.parameters())
    before = first_layer.detach().clone()
    assert np.isfinite(trainer.run_steps(phase, data.train, trainer.enter(phase, starting=False)[1], [np.arange(1)]))
    assert not torch.equal(first_layer, before)
    with torch.no_grad():
        output = model.eval().explain(next(data.validation.in_order(np.arange(1))))
    assert 0 <= float(model.probability_of(output)) <= 1
    assert ((output.centres >= 0) & (output.centres <= torch.tensor([768, 1536]))).all()
