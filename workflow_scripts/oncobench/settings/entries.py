"""A cohort's model entries, with their settings resolved from the model's file and the config."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oncobench.errors import suggest
from oncobench.settings.code import constant, module_file
from oncobench.settings.registry import CHOICES, COMMON_SETTINGS, MAMMOGRAPHY, MODELS
from oncobench.settings.validation import config_error, conform

JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
AT_LEAST = {"schedule": 1e-6, "batch_size": 2, "prototypes": 2, "epochs": 1}


@dataclass
class Entry:
    """A model to train (`module` or `file`), a table to score, or another cohort's model."""

    name: str
    model: str
    module: str = ""
    file: str = ""
    conda: str = ""
    predictions: str = ""
    patches: str = ""
    trained_on: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def trains(self) -> bool:
        return bool(self.module or self.file)

    @property
    def code_file(self) -> Path:
        return Path(self.file).absolute() if self.file else module_file(self.module)

    @property
    def spec(self) -> dict[str, Any]:
        return {"module": self.module, "file": self.file, "settings": self.settings}


def resolve_entry(given: str | dict[str, Any], study: str, cohort: dict[str, Any], where: str) -> Entry:
    keys: dict[str, Any] = {"name": given} if isinstance(given, str) else dict(given)
    params = keys.pop("params", {})
    entry = Entry(**{"model": keys["name"], **keys})
    where = f"{where}.{entry.name}"
    if sum(map(bool, [entry.file, entry.predictions, entry.trained_on])) > 1:
        raise config_error(where, "give only one of file, predictions and trained_on.")
    if entry.patches and not (entry.predictions and study == MAMMOGRAPHY):
        raise config_error(where, "patches go with the predictions of a mammography model.")
    if entry.predictions or entry.trained_on:
        if params:
            raise config_error(where, "params have no effect on a model that is not trained here.")
        return entry
    preset: dict[str, Any] = {}
    if not entry.file:
        if entry.model not in MODELS[study]:
            raise config_error(where, f"there is no model '{entry.model}'. {suggest(entry.model, MODELS[study])}")
        stem, preset = MODELS[study][entry.model]
        entry.module = f"oncobench.{study}.models.{stem}"
    defaults = COMMON_SETTINGS[study] | constant(entry.code_file, "SETTINGS", {}) | preset
    chosen = {key: value for key, value in cohort["params"].items() if key in defaults} | params
    if study == MAMMOGRAPHY:
        defaults |= _variant(entry.code_file, cohort["finetune"], (defaults | chosen)["backbone"])
    rules = {key: _rule(key, value) for key, value in defaults.items()}
    entry.settings = conform(chosen, {"type": "object", "properties": rules}, f"{where}.params")
    return entry


def _variant(file: Path, finetune: bool, backbone: str) -> dict[str, Any]:
    """Published rates suit a pretrained backbone that is fine-tuned, and nothing else."""
    if not finetune:
        return {"channel_dropout": 0.35, **constant(file, "FROZEN", {}), "augmentation": "none"}
    return {"augmentation": "flip", **constant(file, "FROM_SCRATCH", {})} if backbone == "tiny" else {}


def _rule(key: str, default: Any) -> dict[str, Any]:
    rule = {"default": default}
    if type(default) in JSON_TYPES:
        rule["type"] = JSON_TYPES[type(default)]
    if default in CHOICES.get(key, []):
        rule["enum"] = CHOICES[key]
    if type(default) in (int, float) and default >= 0:
        rule["minimum"] = min(AT_LEAST.get(key, 0), default)
    return rule
