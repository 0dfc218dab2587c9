"""The shape that docs/architecture.md shows."""

import ast
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from oncobench.config.registry import STUDIES
from oncobench.storage.tables import read_csv
from tests.commands import ROOT, copy_workflow, snakemake, write_config

LIBRARY = ROOT / "workflow_scripts/oncobench"
LAYERS = [
    *("commands", "plan", "report", "evaluation", "mammography", "kidney", "cohorts", "training", "features"),
    *("imaging", "tasks", "workflow", "config", "storage", "errors"),
]
MODULES = [file for file in sorted(LIBRARY.rglob("*.py")) if file != LIBRARY / "__init__.py"]
TOY_REGISTRY = """
STUDIES["texts"] = "oncobench.toy.study:Texts"
TASKS["amount"] = "oncobench.toy.learning:Amount"
SOURCES["text-table"] = Source("texts", "oncobench.toy.learning:read", ("task",))
MODELS["texts"] = {"counts": BuiltIn("oncobench.toy.learning", tasks=())}
"""


def layer_of(file):
    return file.relative_to(LIBRARY).parts[0].removesuffix(".py")


def test_imports_point_down_the_layers_and_never_between_studies():
    wrong = [
        f"{file.relative_to(LIBRARY)} imports {imported}"
        for file in MODULES
        for imported in re.findall(r"^\s*(?:from|import) oncobench\.(\w+)", file.read_text(), re.MULTILINE)
        if LAYERS.index(imported) < LAYERS.index(layer_of(file)) or (imported in STUDIES and imported != layer_of(file))
    ]
    assert wrong == []


def test_public_classes_and_functions_have_a_docstring():
    bare = [
        f"{file.relative_to(LIBRARY)}: {node.name}"
        for file in MODULES
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert bare == []


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "from oncobench.config.loading import BUILT_IN, load_config; from oncobench.plan import Plan;"
            "import oncobench.workflow.rules; Plan(load_config({'run': list(BUILT_IN)}))",
            ["numpy", "pandas", "torch", "xxhash"],
        ),
        (
            "import oncobench.evaluation.metrics, oncobench.report.section, oncobench.imaging.volume,"
            "oncobench.mammography.explanations.gallery, oncobench.mammography.explanations.scores",
            ["torch"],
        ),
        ("import oncobench.kidney.new_patients, oncobench.kidney.extraction", ["SimpleITK", "nibabel", "timm"]),
    ],
    ids=["planning", "metrics and report", "patients without scans"],
)
def test_light_stages_import_nothing_heavy(code, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert set(absent) & set(loaded.split()) == set()


def test_a_study_and_a_task_need_only_their_modules_and_the_registry(tmp_path):
    """The new task serves the new study, and the multimodal study too."""
    workflow = copy_workflow(tmp_path / "code")
    shutil.copytree(ROOT / "tests/toy", workflow / "workflow_scripts/oncobench/toy")
    with (workflow / "workflow_scripts/oncobench/config/registry.py").open("a") as registry:
        registry.write(TOY_REGISTRY)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"text": ["".join(rng.choice(list("abc"), 30)) for _ in range(200)]}).rename_axis("patient_id")
    table["a"], table["b"] = table.text.str.count("a"), table.text.str.count("b")
    table.assign(amount=(table.a - table.b + rng.normal(0, 1.5, 200)) / 4).to_csv(tmp_path / "texts.csv")
    shared = {"path": "texts.csv", "task": "amount", "shards": 1}
    cohorts = {
        "texts": {"source": "text-table", **shared},
        "columns": {"source": "multimodal-table", "predictors": ["a", "b"], **shared}
        | {"models": [{"name": "clingen", "params": {"epochs": 5, "oversampling": 0}}]},
    }
    write_config(tmp_path, run=list(cohorts), data=".", seeds=8, resamples=100, cohorts=cohorts)
    snakemake(tmp_path, "metrics", workflow=workflow)
    summary = read_csv(tmp_path / "results/summary.csv").query("subset == 'all'")
    assert summary[["model", "metric"]].values.tolist() == [["counts", "r2"], ["clingen", "r2"]]
    for row in summary.itertuples():
        run = read_csv(tmp_path / f"results/{row.cohort}/{row.model}/seed8/predictions.csv")
        assert 0.6 < row.mean == pytest.approx(r2_score(run.amount, run.estimate))
        assert read_csv(tmp_path / f"results/{row.cohort}/blinded.csv").query("split == 'test'").amount.isna().all()
