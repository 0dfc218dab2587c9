"""From the values of a YAML file or a command line to the types that the config declares."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from oncobench.errors import InputError, suggest

Keys = TypeVar("Keys")
Written = Mapping[str, Any]  # keys as a user wrote them, before any check
WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def config_error(where: str, problem: str) -> InputError:
    """The error for a key, which `where` names by its dotted path."""
    return InputError(f"In the config, {where.removeprefix('.')}: {problem}")


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def types_of(kind: Any) -> dict[str, Any]:
    """A class's annotations with their ranges, inherited ones included."""
    return _hints(kind)


def keys_of(kind: Any) -> list[str]:
    """The keys that a user may write for a dataclass."""
    return [field.name for field in fields(kind) if field.init]


def build(kind: type[Keys], written: object, where: str) -> Keys:
    """A dataclass from its keys. An empty value stands for the default."""
    given = conform_keys(written, {name: types_of(kind)[name] for name in keys_of(kind)}, where)
    for field in fields(kind):  # type: ignore[arg-type]
        if field.init and field.name not in given and field.default is field.default_factory is MISSING:
            raise config_error(where, f"the key '{field.name}' is missing.")
    return kind(**given)


def conform_keys(written: object, types: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The keys that have a value, each of its type."""
    given = {key: value for key, value in conform(written, dict, where).items() if value is not None}
    for key in given.keys() - types.keys():
        raise config_error(f"{where}.{key}", f"there is no such key. {suggest(key, types)}")
    return {key: conform(value, types[key], f"{where}.{key}") for key, value in given.items()}


def conform(value: Any, hint: Any, where: str) -> Any:
    """The value as that type. Nested `--config` values arrive as text, and a list of one may be written bare."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):  # only ever `X | None`
        return conform(value, arguments[0], where)
    if kind is Annotated:
        number = conform(value, arguments[0], where)
        if number not in arguments[1]:
            raise config_error(where, f"{value} is out of range. It must be {arguments[1]}.")
        return number
    if kind is Literal:
        if value not in arguments:
            raise config_error(where, f"'{value}' is unknown. {suggest(value, arguments)}")
        return value
    if kind in (list, tuple):
        return _sequence(value, kind, arguments or (Any,), where)
    if kind is dict:
        if not isinstance(value, Mapping):
            raise config_error(where, f"'{value}' is not a mapping of keys to values.")
        return {str(key): conform(item, (Any, *arguments)[-1], f"{where}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        return build(kind, value, where)
    return _scalar(value, kind, where) if kind in WORDS else value


def _sequence(value: Any, kind: type, arguments: tuple[Any, ...], where: str) -> Any:
    if isinstance(value, str):
        value = [item.strip() for item in value.split(",")]
    items = value if isinstance(value, list | tuple) else [value]
    hints = arguments if kind is tuple else arguments * len(items)
    if len(items) != len(hints):
        raise config_error(where, f"this needs {len(hints)} values.")
    return kind(conform(item, hint, where) for item, hint in zip(items, hints, strict=True))


def _scalar(value: Any, kind: type, where: str) -> Any:
    text = str(value)
    if kind is bool and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind is str and type(value) in (str, int):
        return text
    if kind in (int, float):
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    raise config_error(where, f"'{value}' is not {WORDS[kind]}.")
