"""Reading Python files without importing them: their settings, and a digest of what they do."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from oncobench.errors import InputError
from oncobench.storage.files import fingerprint

PACKAGE = Path(__file__).parents[1]


@cache
def module_file(module: str) -> Path:
    return PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _syntax(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except OSError:
        raise InputError(f"{file}: this Python file does not exist.") from None
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None


def constant(file: Path, name: str, default: Any) -> Any:
    """The value of a top-level `NAME = literal`."""
    for node in _syntax(file).body:
        match node:
            case ast.Assign([ast.Name(found)], value) | ast.AnnAssign(ast.Name(found), _, ast.expr() as value) if (
                found == name
            ):
                try:
                    return ast.literal_eval(value)
                except ValueError:
                    raise InputError(f"{file}: {name} must be written out as a plain literal.") from None
    return default


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk` without the expressions, which are most of a tree and hold no import."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield from _statements(child)


@cache
def _meaning_and_imports(file: Path) -> tuple[str, frozenset[Path]]:
    candidates: set[Path] = set()
    tree = _syntax(file)
    for node in _statements(tree):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        candidates |= {module_file(name) for name in modules if name.startswith("oncobench.")}
        if modules and not file.is_relative_to(PACKAGE.parent):
            candidates |= {file.with_name(f"{name}.py") for name in modules}
    return fingerprint(ast.unparse(tree)), frozenset(filter(Path.is_file, candidates))


@cache
def code_digest(*files: Path) -> str:
    """Changes with the code of these files or of any module they import, but not with comments."""
    seen, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            waiting += _meaning_and_imports(file)[1]
    return fingerprint(sorted(_meaning_and_imports(file)[0] for file in seen))
