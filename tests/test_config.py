import re
import tomllib
from typing import get_args

import pytest
import yaml

from oncobench.config.keys import Config, Download, Entry, Phantoms
from oncobench.config.loading import load_config
from oncobench.config.validation import keys_of, types_of
from oncobench.errors import InputError
from oncobench.kidney.settings import Extraction, KidneyCohort
from oncobench.mammography.settings import MammographyCohort
from oncobench.plan import Plan
from tests.commands import ROOT


def cohort(like, **keys):
    return {"run": "mine", "cohorts": {"mine": {"like": like, **keys}}}


def model(like, name, keys=None, **params):
    return cohort(like, models=[{"name": name, "params": params}], **keys or {})


def demo(**keys):
    return {"cohorts": {"demo-mammography": keys}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"seed": [1]}, "Did you mean 'seeds'"),
        ({"run": "cbis"}, "Did you mean 'cbis-ddsm'"),
        ({"device": "gpu"}, "'gpu' is unknown"),
        (demo(image_sise=[64, 32]), "image_sise: there is no such key. Did you mean 'image_size'"),
        (demo(folds="many"), "folds: 'many' is not a whole number"),
        (demo(models=["protonet"]), "Did you mean 'protopnet'"),
        (demo(models=[{"name": "protopnet", "params": {"prototyps": 4}}]), "Did you mean 'prototypes'"),
        (demo(params={"shedule": 0.5}), "Did you mean 'schedule'"),
        (demo(models=["gmic", "gmic"]), "listed twice"),
        (demo(models=[{"name": "$(reboot)", "model": "gmic"}]), r"'\$\(reboot\)' cannot be a name"),
        ({"run": "<b>", "cohorts": {"<b>": {"like": "cmmd"}}}, "'<b>' cannot be a name"),
        ({"seeds": [1, 1]}, "none twice"),
        (demo(image_size=[64]), "image_size: this needs 2 values"),
        (demo(folds=True), "'True' is not a whole number"),
        (demo(task="survivl"), "'survivl' is unknown"),
        (demo(models=[{"model": "gmic"}]), "the key 'name' is missing"),
        (demo(models=[{"name": "gmic", "trained_on": "cmd"}]), "Did you mean 'cmmd'"),
        (model("cmmd", "convnext", dropout=7), "dropout: 7 is out of range. It must be at least 0 and below 1"),
        (model("cmmd", "convnext", rate="nan"), "'nan' is not a number"),
        (model("cmmd", "gmic", top_share=2), "top_share: 2 is out of range"),
        (model("cmmd", "protopnet", rounds=0), "rounds: 0 is out of range"),
        (model("mmist-ccrcc", "early-mean", optimiser="lion"), "'lion' is unknown"),
        (cohort("mmist-ccrcc", params={"schedule": -1}), "schedule: -1 is out of range"),
        (cohort("cmmd") | {"weights": {"convnext_tiny": "a.safetensors"}}, "Did you mean 'convnext_tiny.fb_in1k'"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_fix(config, message):
    with pytest.raises(InputError, match=message):
        load_config(config)


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (cohort("mmist-ccrcc", predictors=["grade"]), "predictors"),
        (cohort("mmist-ccrcc", horizon_days=1825), "horizon_days"),
        (cohort("mmist-ccrcc", extraction={"max_tiles": 4}), "extraction"),
        (cohort("mmist-ccrcc", finetune=False), "finetune"),
        (cohort("cmmd", predictors=["age"]), "predictors"),
        (cohort("cmmd", folds=5, test_share=0.3), "test_share"),
        (cohort("cmmd", phantoms={"patients": 20}), "phantoms"),
        (cohort("demo-kidney", raw_scans=True), "raw_scans"),
        (cohort("demo-kidney", download={"patients": 3}), "download"),
        (cohort("demo-kidney", scans="", selection="mean"), "selection"),
        (cohort("cmmd", finetune=False, params={"augmentation": "flip"}), "params.augmentation"),
        (cohort("cmmd", split_seed=3, models=[{"name": "gmic", "trained_on": "cbis-ddsm"}]), "split_seed"),
        (model("cmmd", "convnext", {"finetune": False}, checkpointing="always"), "checkpointing"),
        (model("cmmd", "protopnet", {"finetune": False}, backbone_rate=0.1), "backbone_rate"),
        (model("cmmd", "convnext", channel_dropout=0.1), "channel_dropout"),
        (model("demo-mammography", "convnext", pretrained=False), "pretrained"),
        (model("demo-mammography", "convnext", layer_norm=False), "layer_norm"),
        (model("mmist-ccrcc", "logistic", scan_share=0.5), "scan_share"),
        (model("mmist-ccrcc", "stacked", epochs=5), "epochs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_key_without_effect_is_refused(config, key):
    with pytest.raises(InputError, match=rf"{key}: (this (would have|has) no effect|there is no such key)"):
        load_config(config)


def test_keys_that_are_inherited_or_serve_another_model_or_cohort_pass():
    shared = {"finetune": False, "folds": 3, "params": {"backbone_rate": 0.5}, "models": ["protopnet", "pipnet"]}
    config = load_config(cohort("demo-mammography", **shared) | {"weights": {"medicalnet": "m.pth"}})
    rates = [entry.spec.settings["backbone_rate"] for entry in config.cohorts["mine"].entries.values()]
    assert rates == [1e-5, 0.5]


def test_precision_takes_effect_on_a_frozen_backbone():
    plan = Plan(load_config(model("cmmd", "convnext", {"finetune": False, "shards": 1}, precision="float32")))
    assert [job.precision for job in plan.jobs if job.rule == "extract_maps"] == ["float32"]


def test_command_line_strings_become_typed_values():
    keys = demo(folds="5", finetune="false", image_size=["64", "32"], params={"schedule": "1e-1"})
    config = load_config({"run": "demo-mammography", "seeds": 3} | keys)
    own = config.cohorts["demo-mammography"]
    assert (config.seeds, own.folds, own.finetune, own.image_size) == ([3], 5, False, (64, 32))
    assert own.entries["convnext"].spec.settings["schedule"] == 0.1


def test_a_twin_follows_its_cohort_and_shares_its_store():
    config = load_config({"run": ["cmmd", "cmmd-published"], "cohorts": {"cmmd": {"path": "elsewhere"}}})
    strict, published = Plan(config).cohorts.values()
    assert (published.path, published.cohort.protocol, published.store) == ("data/elsewhere", "published", strict.store)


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
    assert Plan(load_config(given | {"run": list(given.get("cohorts") or given["run"])})).target("report")


def test_every_key_is_documented():
    def keys(kind):
        for name in keys_of(kind):
            yield name
            hint = types_of(kind)[name]
            for nested in {hint, *get_args(hint)} & {Phantoms, Download, Extraction}:
                yield from keys(nested)

    manual = (ROOT / "docs/config.md").read_text()
    names = {name for kind in (Config, Entry, MammographyCohort, KidneyCohort) for name in keys(kind)}
    assert [name for name in names if not re.search(rf"[`.]{name}`", manual)] == []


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
    launcher = {"snakemake", "snakemake-executor-plugin-slurm", "pyyaml", "rich"}
    assert pinned <= locked
    assert {name for name, _ in pinned} == declared - launcher
