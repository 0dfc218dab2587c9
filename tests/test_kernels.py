"""The GPU's kernels, in Triton's interpreter. test_gpu.py runs them compiled."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import timm
import torch

from oncobench.features.backbone import Backbone

pytest.importorskip("triton")


def interpreted_error():
    from oncobench.features.kernels import convnext, depthwise

    depthwise.BAND = 4
    return convnext.largest_error(96, torch.device("cpu"), torch.float32, torch.float32)


def test_a_block_gives_timms_result_and_gradients(monkeypatch):
    """Triton reads the switch on import, hence the new process."""
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(interpreted_error).result() < 0.002


@pytest.mark.parametrize(
    ("name", "options", "fused"),
    [
        ("convnext_tiny", {}, 18),
        ("convnext_tiny", {"act_layer": "relu"}, 0),
        ("convnext_tiny", {"drop_path_rate": 0.1}, 1),
        ("convnext_tiny", {"kernel_sizes": 5}, 0),
        ("convnextv2_tiny", {}, 0),
        ("convnext_atto", {}, 0),
    ],
)
def test_only_the_usual_blocks_are_fused_and_the_weights_keep_their_names(name, options, fused, monkeypatch):
    from oncobench.features.kernels import convnext

    monkeypatch.setattr(convnext, "largest_error", lambda *_: 0)
    with torch.device("meta"):
        network = Backbone(name, net=timm.create_model(name, **options))
    names = list(network.state_dict())
    assert convnext.fuse(network, torch.device("meta")) == bool(fused) and list(network.state_dict()) == names
    assert sum(type(module) is convnext.FusedBlock for module in network.modules()) == fused


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.")


@pytest.mark.parametrize("check", [no_compiler, lambda *_: 0.1, lambda *_: float("nan")])
def test_a_job_goes_on_without_kernels_that_fail_or_are_wrong(check, monkeypatch, caplog):
    monkeypatch.setattr("oncobench.features.backbone.has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr("oncobench.features.kernels.convnext.largest_error", check)
    backbone = Backbone("convnext_tiny", stride=4)
    layers = list(map(type, backbone.modules()))
    backbone.speed_up(torch.device("cuda"), True, 1e9)
    assert list(map(type, backbone.modules())) == layers and "goes on uncompiled" in caplog.text
