"""A cohort's model entries, with their settings resolved from the model's file and the config."""

import math
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from oncobench.config.keys import MOST_CANDIDATES, Cohort, Entry, ModelSpec
from oncobench.config.registry import MODELS, BuiltIn
from oncobench.config.settings import ModelSettings, Values, declared_settings, literal, type_of_default
from oncobench.config.validation import build, config_error, conform, conform_keys, types_of
from oncobench.errors import InputError, suggest


def resolve_entry(written: object, cohort: Cohort, where: str) -> Entry:
    """An item of `models`, which is a name or a mapping."""
    entry = build(Entry, written if isinstance(written, dict) else {"name": written}, where)
    where = f"{where}.{entry.name}"
    if sum(map(bool, [entry.file, entry.predictions, entry.trained_on, entry.column])) > 1:
        raise config_error(where, "give only one of file, predictions, trained_on and column.")
    if entry.patches and not (entry.predictions and cohort.takes_patches):
        raise config_error(where, "patches go with the predictions of a mammography model.")
    if entry.model and (entry.file or entry.predictions or entry.column):
        raise config_error(where, "model has no effect beside file, predictions or column.")
    entry.model = entry.model or entry.name
    if not (entry.predictions or entry.trained_on or entry.column):
        _resolve_settings(entry, cohort, where)
        _resolve_candidates(entry, cohort, where)
    elif entry.params or entry.conda or entry.tune:
        raise config_error(where, "tune, params and conda have no effect on a model that is not trained here.")
    return entry


def _resolve_candidates(entry: Entry, cohort: Cohort, where: str) -> None:
    """Each is checked as if it stood under `params`."""
    assert entry.spec
    if not entry.tune:
        return
    for key in entry.tune.keys() & entry.params.keys():
        raise config_error(f"{where}.params.{key}", "this would have no effect, as it is tuned.")
    if not 1 <= math.prod(map(len, entry.tune.values())) <= MOST_CANDIDATES:
        raise config_error(f"{where}.tune", f"the values must make between 1 and {MOST_CANDIDATES} combinations.")
    for values in product(*entry.tune.values()):
        candidate = replace(entry, params=entry.params | dict(zip(entry.tune, values, strict=True)))
        _resolve_settings(candidate, cohort, where)
        assert candidate.spec
        settings = candidate.spec.settings.items()
        entry.candidates.append(
            {key: new for key, new in settings if key in entry.tune or new != entry.spec.settings[key]}
        )


def _resolve_settings(entry: Entry, cohort: Cohort, where: str) -> None:
    if entry.file:
        file, module, kind = Path(entry.file), "", cohort.own_model_settings
        preset = literal(file, "SETTINGS")
    else:
        built_in = _built_in(entry.model, cohort, where)
        file, module, preset = _file_of(built_in.module), built_in.module, built_in.preset
        kind = declared_settings(file) or cohort.own_model_settings
    defaults = kind.defaults() | preset
    chosen = {key: value for key, value in cohort.params.items() if value is not None} | entry.params
    variant, shared = cohort.variant(defaults | chosen)
    defaults |= shared | literal(file, variant)
    types = {name: _type_of(kind, name, default) for name, default in defaults.items()}
    values = conform_keys(
        {key: value for key, value in chosen.items() if key in types or key in entry.params}, types, f"{where}.params"
    )
    idle = kind(defaults | values).idle(variant)
    for key in idle.keys() & entry.params.keys():
        raise config_error(f"{where}.params.{key}", f"this would have no effect, as {idle[key]}.")
    settings: Values = defaults | {key: value for key, value in values.items() if key not in idle}
    entry.spec, entry.active = ModelSpec(module, entry.file, settings), settings.keys() - idle.keys()


def _built_in(name: str, cohort: Cohort, where: str) -> BuiltIn:
    known = MODELS[cohort.study]
    if name not in known:
        raise config_error(where, f"there is no model '{name}'. {suggest(name, known)}")
    if cohort.task and known[name].tasks and cohort.task not in known[name].tasks:
        raise config_error(where, f"'{name}' cannot be trained for the task {cohort.task}.")
    return known[name]


def _file_of(module: str) -> Path:
    found = find_spec(module)
    assert found and found.origin
    return Path(found.origin)


def _type_of(kind: type[ModelSettings], name: str, default: object) -> Any:
    """A user's model may give a common name another meaning, which its default shows."""
    if name in types_of(kind):
        with suppress(InputError):
            conform(default, types_of(kind)[name], "")
            return types_of(kind)[name]
    return type_of_default(name, default)
