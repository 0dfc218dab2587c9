"""bfloat16 against float32. A processor without it emulates it."""

import pytest
import timm
import torch

from oncobench.features.backbone import Backbone
from oncobench.features.medicalnet import MedicalNet


def test_faint_texture_survives_bfloat16():
    """As in a trained network, the first filters answer to differences and not to brightness."""
    torch.manual_seed(0)
    net = timm.create_model("convnext_atto", ls_init_value=0.5)
    net.stem[0].weight.data -= net.stem[0].weight.data.mean((2, 3), keepdim=True)
    backbone, tissue = Backbone("convnext_atto", net=net).eval(), (220 + torch.randint(3, (1, 1, 64, 64))) / 255
    with torch.no_grad():
        exact, backbone.in_bfloat16 = backbone(tissue), True
        assert 0 < (backbone(tissue) - exact).norm() / exact.norm() < 0.03


@pytest.mark.parametrize("name", ["resnet18", "tf_efficientnet_b0", "medicalnet"])
def test_each_kind_of_first_convolution_stays_exact(name):
    net, axes = (MedicalNet(), (1, 8, 8, 8)) if name == "medicalnet" else (Backbone(name).net, (3, 8, 8))
    first, images = next(net.children()), torch.rand(1, *axes)
    exact = first(images)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(first(images), exact)
