"""The GPU path against the CPU's."""

import copy

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from oncobench.features.backbone import Backbone
from oncobench.mammography.train import plan_run
from oncobench.settings.registry import MODELS
from oncobench.training.loop import probabilities
from oncobench.training.runs import load_model, train_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", MODELS["mammography"])
def test_a_model_learns_on_the_gpu_and_scores_alike_on_the_cpu(phantoms, tmp_path, name, precision):
    on_cpu = phantoms.plan(name).build(0)[1].validation
    run = plan_run(
        phantoms.blinded, phantoms.inspected, [], [], phantoms.spec(name, {"precision": precision}), 8, "cuda", ""
    )
    train_run(run, tmp_path / "model/finished.json")
    model, on_gpu = load_model(tmp_path / "model", 0), run.build(0)[1].validation
    expected = probabilities(model, on_cpu)
    assert roc_auc_score(on_cpu.labels, expected) > 0.8
    assert np.abs(probabilities(model.to(on_gpu.device), on_gpu) - expected).max() < 0.02


def test_bfloat16_features_stay_close_to_the_cpus():
    torch.manual_seed(0)
    backbone, images = Backbone("convnext_tiny").eval(), torch.rand(1, 1, 384, 192)
    fast = copy.deepcopy(backbone).cuda()
    fast.speed_up(torch.device("cuda"), bfloat16=True, pixels=np.inf)
    with torch.no_grad():
        assert torch.cosine_similarity(fast(images.cuda()).cpu(), backbone(images)).min() > 0.99
