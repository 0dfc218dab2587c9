"""The GPU's kernels, in Triton's interpreter. test_gpu.py runs them compiled."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import timm
import torch
from timm.models.convnext import ConvNeXtBlock

from oncobench.features.backbone import Backbone

pytest.importorskip("triton")


def largest_error(width, shape):
    from oncobench.features.kernels import depthwise
    from oncobench.features.kernels.convnext import run_block

    depthwise.BAND = 4
    torch.manual_seed(0)
    block, images = ConvNeXtBlock(width), torch.randn(2, width, *shape, requires_grad=True)
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    direction, inputs = torch.randn_like(images), [images, *block.parameters()]
    expected, found = (
        [result, *torch.autograd.grad(result, inputs, direction)]
        for result in (block(images), run_block(block, images))
    )
    return max(((ours - exact).norm() / exact.norm()).item() for exact, ours in zip(expected, found, strict=True))


def test_a_block_gives_timms_result_and_gradients(monkeypatch):
    """No size is a multiple of a tile's. Triton reads the switch on import, hence the new process."""
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(largest_error, 96, (7, 5)).result() < 0.002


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

    monkeypatch.setattr(convnext, "run_block", lambda *_: None)
    with torch.device("meta"):
        network = timm.create_model(name, **options)
    names = list(network.state_dict())
    assert convnext.fuse(network, torch.device("meta")) == bool(fused) and list(network.state_dict()) == names
    assert sum(type(module) is convnext.FusedBlock for module in network.modules()) == fused


def test_a_job_goes_on_if_the_kernels_cannot_be_built(monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr("oncobench.features.backbone.has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr("oncobench.features.kernels.convnext.run_block", broken)
    backbone = Backbone("convnext_tiny", stride=4)
    layers = list(map(type, backbone.modules()))
    backbone.speed_up(torch.device("cuda"), True, 1e9)
    assert list(map(type, backbone.modules())) == layers and "goes on uncompiled" in caplog.text
