import re
import tomllib

import pytest
import yaml

from oncobench.errors import InputError
from oncobench.settings.code import code_digest
from oncobench.settings.config import load_config
from oncobench.settings.validation import SCHEMA
from tests.commands import ROOT


def demo(**keys):
    return {"cohorts": {"demo-mammography": keys}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"seed": [1]}, "Did you mean 'seeds'"),
        ({"run": "cbis"}, "Did you mean 'cbis-ddsm'"),
        ({"device": "gpu"}, "'gpu' is unknown"),
        (demo(image_sise=[64, 32]), "image_sise: there is no such key. Did you mean 'image_size'"),
        (demo(folds="many"), "folds: 'many' is not of type 'integer'"),
        (demo(models=["protonet"]), "Did you mean 'protopnet'"),
        (demo(models=[{"name": "protopnet", "params": {"prototyps": 4}}]), "Did you mean 'prototypes'"),
        (demo(params={"shedule": 0.5}), "Did you mean 'schedule'"),
        (demo(models=["gmic", "gmic"]), "listed twice"),
        (demo(models=[{"name": "$(reboot)", "model": "gmic"}]), r"'\$\(reboot\)' cannot be a name"),
        ({"run": "<b>", "cohorts": {"<b>": {"like": "cmmd"}}}, "'<b>' cannot be a name"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_fix(config, message):
    with pytest.raises(InputError, match=message):
        load_config(config)


def test_command_line_strings_become_typed_values():
    keys = demo(folds="5", finetune="false", image_size=["64", "32"], params={"schedule": "1e-1"})
    config = load_config({"run": "demo-mammography", "seeds": 3} | keys)
    (cohort,) = config.run
    assert (config["seeds"], cohort["folds"], cohort["finetune"], cohort["image_size"]) == ([3], 5, False, [64, 32])
    assert cohort.entries["convnext"].settings["schedule"] == 0.1


def test_a_twin_follows_its_cohort_and_shares_its_store():
    strict, published = load_config({"run": ["cmmd", "cmmd-published"], "cohorts": {"cmmd": {"path": "elsewhere"}}}).run
    assert (published.path, published["protocol"], published.store) == ("data/elsewhere", "published", strict.store)


@pytest.mark.parametrize(
    "file",
    [
        *ROOT.glob("configs/*.yaml"),
        ROOT / "config.yaml",
        ROOT / "workflow_scripts/oncobench/commands/starter/config.yaml",
    ],
    ids=str,
)
def test_the_shipped_configs_are_valid(file):
    given = yaml.safe_load(file.read_text())
    assert load_config(given | {"run": list(given.get("cohorts") or given["run"])}).run


def test_every_key_is_documented():
    def keys(schema):
        for name, rule in schema.get("properties", {}).items():
            yield name
            yield from keys(rule)
        for nested in filter(None, (schema.get("items"), schema.get("additionalProperties"))):
            yield from keys(nested)

    manual = (ROOT / "docs/config.md").read_text()
    assert [name for name in keys(SCHEMA) if not re.search(rf"[`.]{name}`", manual)] == []


def test_the_digest_follows_code_and_imports_but_not_comments(tmp_path):
    def digest(name, main, helper):
        (tmp_path / name).mkdir()
        (tmp_path / name / "helper.py").write_text(helper)
        (tmp_path / name / "main.py").write_text(main)
        return code_digest(tmp_path / name / "main.py")

    original = digest("a", "import helper\nx = 1", "y = 1")
    assert digest("b", '"""Words."""\nimport helper\n\nx = (1)  # why', "y = 1") == original
    assert digest("c", "import helper\nx = 1", "y = 2") != original


def test_the_environments_pin_what_the_lock_file_does():
    locked = {
        (package["name"], package["version"]) for package in tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    }
    pinned = {
        tuple(line.split("=="))
        for file in ROOT.glob("envs/*.yaml")
        for line in yaml.safe_load(file.read_text())["dependencies"][-1]["pip"]
    }
    declared = {
        re.match(r"[\w-]+", line)[0]
        for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    }
    launcher = {"snakemake", "snakemake-executor-plugin-slurm", "pyyaml", "jsonschema"}
    assert pinned <= locked
    assert {name for name, _ in pinned} == declared - launcher
