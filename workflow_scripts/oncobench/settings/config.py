"""The validated config: the only one that rules read."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from oncobench.errors import suggest
from oncobench.settings.entries import Entry, resolve_entry
from oncobench.settings.registry import DEFAULT_MODELS, KIDNEY, MAMMOGRAPHY, SOURCES
from oncobench.settings.validation import SCHEMA, config_error, conform
from oncobench.storage.files import fingerprint

BUILT_IN = yaml.safe_load(Path(__file__).with_name("cohorts.yaml").read_text(encoding="utf-8"))
NAME = r"[^\W_][\w.-]{0,79}"
FOLDERS_IN_USE = {"stores", "logs", "weights", "phantoms", "figures", "tables", "pilot", "selection", "reconstruction"}
SOURCE_OPTIONS = {"multimodal-table": ["predictors", "scans", "horizon_days"], "mmist-ccrcc": ["raw_scans"]}


@dataclass
class Cohort:
    name: str
    study: str
    path: str
    keys: dict[str, Any]
    entries: dict[str, Entry]

    def __getitem__(self, key: str) -> Any:
        return self.keys[key]

    def pick(self, *keys: str) -> dict[str, Any]:
        return {key: self.keys[key] for key in keys}

    @property
    def source_options(self) -> dict[str, Any]:
        return self.pick(*SOURCE_OPTIONS.get(self["source"], []))

    @cached_property
    def dataset(self) -> str:
        """Cohorts that read the same files in the same way share this folder under `stores`."""
        return f"{self['source']}-{fingerprint(self.path, self.source_options)[:8]}"

    @cached_property
    def store(self) -> str:
        content = "{}x{}".format(*self["image_size"]) if self.study == MAMMOGRAPHY else "scans"
        return f"{self.dataset}/{content}-{self['shards']}"


@dataclass
class Config:
    keys: dict[str, Any]
    cohorts: dict[str, Cohort]  # those in `run`, and those whose models they borrow

    def __getitem__(self, key: str) -> Any:
        return self.keys[key]

    @property
    def run(self) -> list[Cohort]:
        return [self.cohorts[name] for name in self["run"]]

    def seeds_of(self, entry: Entry) -> list[int]:
        """One table is one run: repeating it under each seed would fake a deviation of zero."""
        single = entry.predictions and "{seed}" not in entry.predictions
        return list(self["seeds"][:1] if single else self["seeds"])


def load_config(given: dict[str, Any]) -> Config:
    own = given.get("cohorts") or {}
    if not isinstance(own, dict) or not all(isinstance(keys or {}, dict) for keys in own.values()):
        raise config_error("cohorts", "this must map each cohort's name to its keys.")
    written = merge(BUILT_IN, {str(name): keys or {} for name, keys in own.items()})
    keys = conform({**given, "cohorts": {name: _inherit(name, written, ()) for name in written}}, SCHEMA)
    cohorts: dict[str, Cohort] = {}
    waiting = list(keys["run"])
    while waiting:
        name = waiting.pop(0)
        if name not in keys["cohorts"]:
            raise config_error("run", f"there is no cohort '{name}'. {suggest(name, keys['cohorts'])}")
        cohorts[name] = _cohort(name, keys)
        lenders = {entry.trained_on for entry in cohorts[name].entries.values() if entry.trained_on}
        waiting += sorted(lenders - set(cohorts))
    for cohort in cohorts.values():
        _check_borrowed(cohort, cohorts)
    return Config(keys | {"cohorts": {name: cohort.keys for name, cohort in cohorts.items()}}, cohorts)


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def _inherit(name: str, written: dict[str, Any], heirs: tuple[str, ...]) -> dict[str, Any]:
    parent = written[name].get("like")
    if parent is None:
        return dict(written[name])
    if not isinstance(parent, str) or parent not in written or parent in heirs:
        raise config_error(f"cohorts.{name}.like", f"'{parent}' is not another cohort. {suggest(parent, written)}")
    return merge(_inherit(parent, written, (*heirs, name)), written[name])


def _check_name(name: str, where: str) -> None:
    if not re.fullmatch(NAME, name) or name in FOLDERS_IN_USE or name.endswith((".csv", ".html", ".json")):
        raise config_error(
            where,
            f"'{name}' cannot be a name. Use letters, digits, '.', '_' and '-', "
            f"and none of: {', '.join(sorted(FOLDERS_IN_USE))}.",
        )


def _cohort(name: str, config: dict[str, Any]) -> Cohort:
    where, keys = f"cohorts.{name}", config["cohorts"][name]
    _check_name(name, "cohorts")
    if "source" not in keys or not ("path" in keys or "phantoms" in keys):
        raise config_error(where, "a cohort needs a source and a path.")
    study = SOURCES[keys["source"]][0]
    if "path" in keys:
        keys.pop("phantoms", None)
        path = Path(config["data"], Path(keys["path"]).expanduser()).expanduser()
    else:
        path = Path(
            config["results"], "phantoms", "{}-{patients}-{seed}".format(study, **keys["phantoms"]), "cohort.csv"
        )
    if keys["source"] == "multimodal-table" and not (keys["predictors"] or keys["scans"]):
        raise config_error(where, "list the columns that models may read under predictors, or name a table of scans.")
    released = keys["source"] == "mmist-ccrcc" and not keys["raw_scans"]
    keys.setdefault(
        "selection", "given" if keys["source"] == "mmist-ccrcc" and keys["protocol"] == "published" else "mil"
    )
    keys.setdefault("shards", 1 if released else 8)
    # Each image costs three more passes through the backbone, which a frozen run otherwise avoids.
    keys.setdefault("faithfulness_images", 100 if keys["finetune"] else 6)
    entries: dict[str, Entry] = {}
    for given in keys.get("models", DEFAULT_MODELS[study]):
        entry = resolve_entry(given, study, keys, f"{where}.models")
        _check_name(entry.name, f"{where}.models")
        if entries.setdefault(entry.name, entry) is not entry:
            raise config_error(f"{where}.models", f"'{entry.name}' is listed twice.")
    _check_shared_params(keys["params"], study, entries, where)
    return Cohort(name, study, str(path), keys, entries)


def _check_shared_params(params: dict[str, Any], study: str, entries: dict[str, Entry], where: str) -> None:
    known = {key for entry in entries.values() for key in entry.settings}
    known |= {"schedule", "risk_factors"} if study == KIDNEY else {"schedule", "backbone"}
    for key in params.keys() - known:
        raise config_error(f"{where}.params.{key}", f"no model of this cohort has this key. {suggest(key, known)}")


def _check_borrowed(cohort: Cohort, cohorts: dict[str, Cohort]) -> None:
    for entry in cohort.entries.values():
        if not entry.trained_on:
            continue
        where, lender = f"cohorts.{cohort.name}.models.{entry.name}", cohorts[entry.trained_on]
        trained = [name for name, other in lender.entries.items() if other.trains]
        if lender is cohort or lender.study != cohort.study:
            raise config_error(where, "trained_on must name another cohort of the same study.")
        if entry.model not in trained:
            raise config_error(where, f"{lender.name} trains no '{entry.model}'. {suggest(entry.model, trained)}")
        shared = "image_size" if cohort.study == MAMMOGRAPHY else "extraction"
        if lender[shared] != cohort[shared]:
            raise config_error(where, f"both cohorts need the same {shared}.")
