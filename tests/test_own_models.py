"""A mistake in a user's model is refused by name, and what is merely another spelling works."""

import numpy as np
import pandas as pd
import pytest
import timm
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from oncobench.errors import InputError
from oncobench.features.backbone import Backbone
from oncobench.workflow.content import content_hash
from oncobench.workflow.user_code import code_files
from tests.stages import KidneyCohort

MODEL = """
import torch
from oncobench.kidney.base import MultimodalModel
from oncobench.training.model import Group, Phase

SETTINGS = {{"dropout": 0.1}}

class Network({base}):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.score = torch.nn.Linear(1, 1, bias=False)
        self.spare = torch.nn.Linear(1, 1)
        self.loose = [torch.nn.Linear(1, 1)]
        torch.nn.init.zeros_(self.score.weight)

    def forward(self, batch):
        columns = self.vector(batch, "clingen")
        return {output}

    def phases(self, data):
        return [Phase("train", {epochs}, {groups}, self.loss, batch_size=30, optimiser="{optimiser}")]
"""
USUAL = {
    "base": "MultimodalModel",
    "output": "self.score(columns)[:, 0]",
    "epochs": 5,
    "groups": "[Group([self], 0.05)]",
    "optimiser": "sgd",
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The last five patients, who are test patients, have a size far below all others."""
    folder, labels = tmp_path_factory.mktemp("own"), np.arange(120) % 2
    size = np.append(10 + 3 * labels[:115] + np.random.default_rng(0).normal(size=115), [-9] * 5)
    split = np.repeat(["train", "validation", "test"], [60, 20, 40])
    pd.DataFrame({"patient_id": range(120), "label": labels, "size": size, "split": split}).to_csv(folder / "p.csv")
    return KidneyCohort(folder, folder / "p.csv", predictors=["size"])


def predictions(cohort, folder, params=None, **changes):
    (folder / "mine.py").write_text(MODEL.format(**USUAL | changes))
    return cohort.predict(cohort.train(folder / "mine.py", **params or {}))


@pytest.mark.parametrize(
    "spelling",
    [
        {"groups": "[Group(self.score.parameters(), 0.05)]"},
        {"groups": "[Group(self.score, 0.05)]"},
        {"groups": "(Group([self, self.score], 0.05) for _ in [1])"},
        {"optimiser": "SGD"},
    ],
    ids=str,
)
def test_another_spelling_trains_alike(cohort, tmp_path, spelling):
    usual, other = predictions(cohort, tmp_path), predictions(cohort, tmp_path, **spelling)
    assert roc_auc_score(usual.label[usual.probability > 0.01], usual.probability[usual.probability > 0.01]) > 0.8
    assert other.equals(usual)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"optimiser": "rmsprop"}, "no optimiser 'rmsprop'"),
        ({"groups": "[]"}, "hold no parameter"),
        ({"groups": "[Group(self.named_parameters(), 0.05)]"}, "not a tuple"),
        ({"groups": "[Group([self], -1)]"}, "not negative"),
        ({"groups": "[Group([self], 0.1), Group([self.score], 0.2)]"}, "in two groups"),
        ({"groups": "[Group([self.spare], 0.05)]", "output": "self.score(columns)[:, 0]"}, "does not depend on its"),
        ({"groups": "[Group([self, *self.loose], 0.05)]"}, "not part of the Network"),
        ({"output": "self.score(self.loose[0](columns))[:, 0]"}, "the stored model would not give"),
        ({"output": "self.score(torch.nn.functional.dropout(columns))[:, 0]"}, "dropout in training only"),
        ({"output": "self.score(columns)"}, r"one number for each of 30 samples, not \[30, 1\]"),
        ({"output": "self.score((columns + 6).log())[:, 0]"}, r"\(NaN\) for 5 of 40 samples: 115, 116, 117, 118, 119"),
        ({"epochs": 0}, "no epoch"),
        ({"base": "torch.nn.Module"}, "subclass of oncobench.kidney.base.MultimodalModel"),
        ({"params": {"dropout": 7}}, "out of range"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else value,
)
def test_a_mistake_is_refused(cohort, tmp_path, mistake, message):
    with pytest.raises(InputError, match=f"mine.*{message}"):
        predictions(cohort, tmp_path, **mistake)


@pytest.mark.parametrize("stride", [0, 16])
@pytest.mark.parametrize(("other", "fault"), [("convnext_atto", "lack"), ("resnet34", "also hold layer1.2")])
def test_weights_of_another_architecture_are_refused(tmp_path, other, fault, stride):
    for name in (other, "resnet18"):
        save_file(timm.create_model(name, num_classes=3).state_dict(), tmp_path / f"{name}.safetensors")
    Backbone("resnet18", str(tmp_path / "resnet18.safetensors"), stride)
    with pytest.raises(InputError, match=f"{other}.safetensors: .*another architecture's weights, and {fault}"):
        Backbone("resnet18", str(tmp_path / f"{other}.safetensors"), stride)


def test_a_models_code_is_all_that_it_imports_and_no_more(tmp_path, monkeypatch):
    files = {
        "model.py": "import os, torch, yaml\nfrom gear.deep import layers\ndef later():\n    import loose.tool",
        "gear/__init__.py": "",
        "gear/deep/__init__.py": "",
        "gear/deep/layers.py": "from .. import shared\nfrom .near import name",
        "gear/deep/near.py": "import importlib\nimportlib.import_module('by_name')",
        "gear/shared.py": "",
        "loose/tool.py": "",
        "by_name.py": "",
        "gear/plots.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    found = code_files(tmp_path / "model.py", {"torch"})
    own = {str(file.relative_to(tmp_path)) for file in found if file.is_relative_to(tmp_path)}
    assert own == files.keys() - {"gear/plots.py"}
    assert {file.parent.name for file in found if not file.is_relative_to(tmp_path)} == {"yaml"}


def test_comments_and_layout_are_not_content(tmp_path):
    def content(text):
        (tmp_path / "code.py").write_text(text)
        return content_hash(tmp_path / "code.py")

    assert content("x = 1") == content('"""Words."""\n\nx = (1)  # why') != content("x = 2")
