"""The GPU path against the CPU's."""

import copy

import numpy as np
import pytest
import timm
import torch
from sklearn.metrics import roc_auc_score

from oncobench.config.registry import MODELS
from oncobench.features.backbone import Backbone
from oncobench.mammography.base import MammographyModel
from oncobench.training.loop import scores_of
from oncobench.training.networks import load_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", MODELS["mammography"])
def test_a_model_learns_on_the_gpu_and_scores_alike_on_the_cpu(phantoms, name, precision):
    options = {"precision": precision, "top": {"device": "cuda"}}
    on_cpu, on_gpu = phantoms.build(name)[1].validation, phantoms.build(name, **options)[1].validation
    model = load_model(phantoms.train(name, f"{name}-{precision}", **options) / "model", 0, MammographyModel)
    expected = scores_of(model, on_cpu)["probability"]
    assert roc_auc_score(on_cpu.labels, expected) > 0.8
    assert np.abs(scores_of(model.to(on_gpu.device), on_gpu)["probability"] - expected).max() < 0.02


def test_compiled_bfloat16_gives_float32s_features_and_gradients():
    torch.manual_seed(0)
    exact = Backbone("convnext_tiny", net=timm.create_model("convnext_tiny", ls_init_value=0.5)).cuda()
    fast, images = copy.deepcopy(exact), torch.rand(3, 1, 384, 192).cuda()
    fast.speed_up(torch.device("cuda"), bfloat16=True, pixels=np.inf)
    direction, results = torch.randn_like(exact(images)), []
    for backbone in (exact, fast):
        features, learning = backbone(images), [*backbone.net.stem.parameters(), *backbone.net.stages.parameters()]
        results.append([features, *torch.autograd.grad(features, learning, direction)])
    assert max((found - expected).norm() / expected.norm() for expected, found in zip(*results, strict=True)) < 0.05
