"""Checking a config against the schema, with its defaults filled in."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from oncobench.errors import InputError, suggest

SCHEMA = yaml.safe_load(Path(__file__).with_name("schema.yaml").read_text(encoding="utf-8"))


def config_error(where: str, problem: str) -> InputError:
    return InputError(f"In the config, {where}: {problem}")


def conform(value: Any, schema: dict[str, Any], where: str = "") -> Any:
    """Typed values with defaults. Nested `--config` values arrive as strings."""
    value = _typed(value, schema.get("type"))
    if isinstance(value, list) and "items" in schema:
        value = [conform(item, schema["items"], where) for item in value]
    elif isinstance(value, dict):
        value = _conform_mapping(value, schema, where)
    shallow = {key: rule for key, rule in schema.items() if key not in ("properties", "additionalProperties", "items")}
    if error := best_match(Draft202012Validator(shallow).iter_errors(value)):
        problem = f"'{value}' is unknown. {suggest(value, schema['enum'])}" if "enum" in schema else f"{error.message}."
        raise config_error(where, problem)
    return value


def _conform_mapping(mapping: dict[Any, Any], schema: dict[str, Any], where: str) -> dict[str, Any]:
    known = schema.get("properties", {})
    defaults = {key: deepcopy(rule["default"]) for key, rule in known.items() if "default" in rule}
    conformed = {}
    for key, value in (defaults | {str(key): value for key, value in mapping.items() if value is not None}).items():
        place = f"{where}.{key}".removeprefix(".")
        if known and key not in known:
            raise config_error(place, f"there is no such key. {suggest(key, known)}")
        conformed[key] = conform(value, known.get(key) or schema.get("additionalProperties", {}), place)
    return conformed


def _typed(value: Any, kind: Any) -> Any:
    if kind == "array" and isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    if kind == "array" and isinstance(value, int | tuple):
        return list(value) if isinstance(value, tuple) else [value]
    if kind == "string" and type(value) is int:
        return str(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    if kind in ("integer", "number") and type(value) in (str, int, float):
        try:
            number = float(value)
        except ValueError:
            return value
        return int(number) if kind == "integer" and number.is_integer() else number
    return value
