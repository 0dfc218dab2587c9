"""bfloat16 against float32. A processor without it emulates it."""

import timm
import torch

from oncobench.features.backbone import Backbone


def test_faint_texture_survives_bfloat16():
    """As in a trained network, the first filters answer to differences and not to brightness."""
    torch.manual_seed(0)
    net = timm.create_model("convnext_atto", ls_init_value=0.5)
    net.stem[0].weight.data -= net.stem[0].weight.data.mean((2, 3), keepdim=True)
    backbone, tissue = Backbone("convnext_atto", net=net).eval(), (220 + torch.randint(3, (1, 1, 64, 64))) / 255
    with torch.no_grad():
        exact, backbone.in_bfloat16 = backbone(tissue), True
        assert 0 < (backbone(tissue) - exact).norm() / exact.norm() < 0.03
