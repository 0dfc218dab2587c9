"""The files that a user's model is made of."""

import ast
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from oncobench.config.settings import syntax_of

INSTALLED = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}


def code_files(file: Path, versioned: Collection[str]) -> list[Path]:
    """The file and all that it imports, but for the standard library and the `versioned` packages.

    The user's own packages are followed module by module. An installed package counts whole.
    """
    skipped = {*sys.stdlib_module_names, *versioned, "oncobench"}
    found, waiting = {file}, [file]
    while waiting:
        for spec in _imports(waiting.pop(), skipped):
            origin = Path(spec.origin or "")
            if INSTALLED & set(origin.parents):
                found |= {origin, *(origin.parent.rglob("*.py") if spec.submodule_search_locations else ())}
            elif origin.is_file() and origin not in found:
                found.add(origin)
                waiting += [origin] * (origin.suffix == ".py")
    return sorted(found)


def _imports(file: Path, skipped: set[str]) -> Iterator[ModuleSpec]:
    for node in ast.walk(syntax_of(file)):
        names, folder = [], None
        match node:
            case ast.Import(aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module, aliases, level):
                names = [f"{module or ''}.{alias.name}".lstrip(".") for alias in aliases]
                folder = file.parents[level - 1] if level else None
            case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name))]):
                names = [name]
        for name in names:
            if folder or name.partition(".")[0] not in skipped:
                yield from _along(name.split("."), folder)


def _along(names: list[str], folder: Path | None) -> Iterator[ModuleSpec]:
    """Each package on the way to a module, and the module. Nothing is imported."""
    spec = PathFinder.find_spec(names[0], [str(folder)]) if folder else _top_level(names[0])
    for name in [*names[1:], None]:
        if spec is None:
            return
        yield spec
        folders = _folders_of(spec)
        spec = PathFinder.find_spec(name, folders) if name and folders else None


def _top_level(name: str) -> ModuleSpec | None:
    with suppress(ValueError, ImportError):
        return find_spec(name)
    return None


def _folders_of(spec: ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or [])
