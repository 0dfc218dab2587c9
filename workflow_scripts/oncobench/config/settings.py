"""A model's typed settings, read from its file without importing it: planning has no torch."""

import ast
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from oncobench.config.ranges import Count, Dropout, NonNegative
from oncobench.config.validation import types_of
from oncobench.errors import InputError

Values = dict[str, Any]  # settings as they are stored


class ModelSettings(Mapping[str, Any]):
    """Subclasses declare `name: Type = default`. A setting is read as `settings.name` or `settings["name"]`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(self.defaults(), **values)

    @classmethod
    def defaults(cls) -> Values:
        """Every declared setting with its default."""
        return {name: getattr(cls, name) for name in types_of(cls)}

    def idle(self, variant: str) -> dict[str, str]:
        """The settings that have no effect beside the others or in this variant, each with the reason."""
        return {}

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@cache
def _parse(source: bytes, file: Path) -> ast.Module:
    try:
        return ast.parse(source, str(file))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None


def syntax_of(file: Path) -> ast.Module:
    """A Python file's syntax tree, which callers must not change."""
    if not file.is_file():
        raise InputError(f"{file}: this Python file does not exist.")
    return _parse(file.read_bytes(), file)


def literal(file: Path, name: str) -> Values:
    """The value of a top-level `NAME = {...}`, which is empty if the file has none."""
    for node in syntax_of(file).body:
        match node:
            case ast.Assign([ast.Name(found)], value) | ast.AnnAssign(ast.Name(found), _, ast.expr() as value) if (
                found == name
            ):
                try:
                    return dict(ast.literal_eval(value))
                except (ValueError, TypeError):
                    raise InputError(f"{file}: {name} must be written out as a plain literal dict.") from None
    return {}


@cache
def declared_settings(file: Path) -> type[ModelSettings] | None:
    """The class `Settings` of a built-in model. Only it and the imports that it uses are run."""
    body = syntax_of(file).body
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name == "Settings":
            used = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            imports = [
                line for line in body if isinstance(line, ast.ImportFrom) and used & {item.name for item in line.names}
            ]
            namespace: dict[str, Any] = {"__name__": __name__}
            exec(compile(ast.Module([*imports, node], []), file, "exec"), namespace)
            return namespace["Settings"]
    return None


def type_of_default(name: str, default: object) -> Any:
    """The type of a setting in a user's `SETTINGS`, which states only its default."""
    if type(default) in (int, float) and default >= 0:  # type: ignore[operator]
        if name.endswith("dropout") and default < 1:  # type: ignore[operator]
            return Dropout
        return Count if type(default) is int else NonNegative
    return type(default) if type(default) in (bool, int, float, str, list, dict) else Any
