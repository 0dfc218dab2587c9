"""From the config as written to the validated one, which is all that planning reads."""

import re
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from oncobench.config.entries import resolve_entry
from oncobench.config.keys import Cohort, Config
from oncobench.config.registry import SOURCES, STUDIES, TASKS
from oncobench.config.validation import Written, build, config_error, conform, keys_of
from oncobench.errors import InputError, suggest

BUILT_IN = yaml.safe_load(Path(__file__).with_name("cohorts.yaml").read_text(encoding="utf-8"))
NAME = r"[^\W_][\w.-]{0,79}"
FOLDERS_IN_USE = {
    *("stores", "logs", "weights", "phantoms", "figures", "tables", "pilot"),
    *("selection", "reconstruction", "attention", "superseded", "sealed"),
}


def load_config(written: Written) -> Config:
    """Check every key, and fill in the defaults."""
    config = build(Config, {**written, "cohorts": None}, "")
    for key, values in (("run", config.run), ("seeds", config.seeds)):
        if not values or len(set(values)) < len(values):
            raise config_error(key, "this needs at least one value, and none twice.")
    if not re.fullmatch(r"[^{}]+", config.results):
        raise config_error("results", "this must name a folder, without braces.")
    own = {
        name: conform(keys or {}, dict, f"cohorts.{name}")
        for name, keys in conform(written.get("cohorts") or {}, dict, "cohorts").items()
    }
    waiting = [(name, "run") for name in config.run]
    for name, where in waiting:
        if name not in BUILT_IN | own:
            raise config_error(where, f"there is no cohort '{name}'. {suggest(name, BUILT_IN | own)}")
        if name not in config.cohorts:
            cohort = config.cohorts[name] = _cohort(name, own)
            lenders = {entry.trained_on for entry in cohort.entries.values() if entry.trained_on}
            waiting += [(lender, f"cohorts.{name}.models") for lender in sorted(lenders)]
    for cohort in config.cohorts.values():
        _check_borrowed(cohort, config.cohorts)
    _check_weights(config, own)
    return config


def merge(base: Written, changes: Written) -> dict[str, Any]:
    """Nested mappings are merged; all other values are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def _inherit(name: str, cohorts: Written, heirs: tuple[str, ...] = ()) -> Written:
    parent = cohorts[name].get("like")
    if parent is None:
        return cohorts[name]
    if not isinstance(parent, str) or parent not in cohorts or parent in heirs:
        raise config_error(f"cohorts.{name}.like", f"'{parent}' is not another cohort. {suggest(parent, cohorts)}")
    return merge(_inherit(parent, cohorts, (*heirs, name)), cohorts[name])


def _check_name(name: str, where: str) -> None:
    if not re.fullmatch(NAME, name) or name in FOLDERS_IN_USE or name.endswith((".csv", ".html", ".json")):
        raise config_error(
            where,
            f"'{name}' cannot be a name. Use letters, digits, '.', '_' and '-', "
            f"and none of: {', '.join(sorted(FOLDERS_IN_USE))}.",
        )


def _cohort(name: str, own: Written) -> Cohort:
    """Only the keys that the user wrote for this cohort must have an effect: `like` may bring others."""
    _check_name(name, "cohorts")
    where = f"cohorts.{name}"
    written = {key: value for key, value in _inherit(name, merge(BUILT_IN, own)).items() if value is not None}
    stated = own.get(name, {})
    if isinstance(written.get("split_by"), str):
        written["split_by"] = {"column": written["split_by"]}
    written = _from_lender(_typed(written, where), merge(BUILT_IN, own)) | written
    cohort = _typed(written, where)
    cohort.name, cohort.given, cohort.stated = name, set(written), written.keys() & stated.keys()
    if not (cohort.path or (cohort.phantoms and SOURCES[cohort.source].phantoms)):
        raise config_error(where, "a cohort needs a source and a path.")
    _settle_task(cohort, f"{where}.task")
    if cohort.models == []:
        raise config_error(f"{where}.models", "this needs at least one model.")
    cohort.settle(where)
    for item in cohort.models or cohort.default_models:
        entry = resolve_entry(item, cohort, f"{where}.models")
        _check_name(entry.name, f"{where}.models")
        if cohort.entries.setdefault(entry.name, entry) is not entry:
            raise config_error(f"{where}.models", f"'{entry.name}' is listed twice.")
    _check_sealing(cohort, f"{where}.score_on")
    _check_effect(cohort, set(stated.get("params") or {}), where)
    if cohort.path:
        cohort.phantoms = None
    return cohort


def _from_lender(cohort: Cohort, cohorts: Written) -> dict[str, Any]:
    """A cohort that only borrows models reads its table as their cohort read its own, unless it says otherwise."""
    items = [item if isinstance(item, dict) else {} for item in cohort.models or []]
    lenders = [item.get("trained_on") for item in items if "column" not in item]
    if not (lenders and all(isinstance(name, str) and name in cohorts for name in lenders)):
        return {}
    theirs = _inherit(str(lenders[0]), cohorts)
    return {key: theirs[key] for key in cohort.inherited if theirs.get(key) is not None}


def _settle_task(cohort: Cohort, where: str) -> None:
    """It stays empty where the table's columns decide. The published protocols are all for binary labels."""
    usual = SOURCES[cohort.source].task
    if cohort.task and cohort.task not in TASKS:
        raise config_error(where, f"'{cohort.task}' is unknown. {suggest(cohort.task, TASKS)}")
    if cohort.task not in ("", usual) and "task" not in cohort.source_options:
        raise config_error(where, f"the source {cohort.source} has {usual} labels only.")
    cohort.task = cohort.task or usual or ("binary" if cohort.protocol == "published" else "")


def _check_sealing(cohort: Cohort, where: str) -> None:
    has_folds = cohort.left_out_in_turn or (cohort.folds > 1 and not cohort.split_by)
    if cohort.score_on == "validation" and has_folds and not cohort.is_external:
        raise config_error(where, "with folds, every patient is a test patient in one of them, so none can be sealed.")


def _typed(written: Written, where: str) -> Cohort:
    if "source" not in written:
        raise config_error(where, "a cohort needs a source and a path.")
    if (source := str(written["source"])) not in SOURCES:
        raise config_error(f"{where}.source", f"'{source}' is unknown. {suggest(source, SOURCES)}")
    kinds = {study: resolve_name(code).keys for study, code in STUDIES.items()}
    kind = kinds[SOURCES[source].study]
    for study, other in kinds.items():
        for key in written.keys() & set(keys_of(other)) - set(keys_of(kind)):
            raise config_error(f"{where}.{key}", f"this would have no effect, as it is a key of the {study} study.")
    cohort: Cohort = build(kind, written, where)
    return cohort


def _check_effect(cohort: Cohort, params: set[str], where: str) -> None:
    idle = cohort.idle()
    for key in sorted(cohort.stated & idle.keys()):
        raise config_error(f"{where}.{key}", f"this would have no effect, as {idle[key]}.")
    active = cohort.shared_params()
    for key in sorted(params - active):
        known = any(entry.spec and key in entry.spec.settings for entry in cohort.entries.values())
        advice = "Remove it." if known or not active else suggest(key, active)
        raise config_error(f"{where}.params.{key}", f"this has no effect on any model of this cohort. {advice}")


def _check_borrowed(cohort: Cohort, cohorts: dict[str, Cohort]) -> None:
    for entry in cohort.entries.values():
        if not entry.trained_on:
            continue
        where, lender = f"cohorts.{cohort.name}.models.{entry.name}", cohorts[entry.trained_on]
        trained = [name for name, other in lender.entries.items() if other.spec]
        if lender is cohort or lender.study != cohort.study:
            raise config_error(where, "trained_on must name another cohort of the same study.")
        if entry.model not in trained:
            raise config_error(where, f"{lender.name} trains no '{entry.model}'. {suggest(entry.model, trained)}")
        for key, value in cohort.must_match_lender().items():
            if lender.must_match_lender()[key] != value:
                raise config_error(where, f"both cohorts need the same {key}.")


def _check_weights(config: Config, own: Written) -> None:
    """A misspelt name would leave the hub's weights in use. One that serves a cohort outside this run is fine."""
    known = {name for cohort in config.cohorts.values() for name in cohort.encoders()}
    for other in (BUILT_IN | own).keys() - config.cohorts.keys() if config.weights.keys() - known else ():
        with suppress(InputError):
            known |= _cohort(other, own).encoders()
    for name in config.weights.keys() - known:
        raise config_error(f"weights.{name}", f"no cohort uses an encoder of this name. {suggest(name, known)}")
