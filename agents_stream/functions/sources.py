"""Finds the source files that a user's Python consists of, by reading its import statements.

Nothing is imported, so the answer doesn't depend on what this process has already loaded.
"""

import ast
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from agents_stream.core.hashes import fingerprint

INSTALLED = {"site-packages", "dist-packages"}


def sources_of_module(name: str, folder: Path) -> list[Path]:
    """Return the module's files, and all that they import from `folder` or beside the module.

    For an installed package only the module itself counts, and the standard library never does.
    """
    if own := _files_of(name, folder):
        return _with_imports(own, [folder])
    if name.partition(".")[0] not in sys.stdlib_module_names:
        for root in map(Path, sys.path):
            if files := _files_of(name, root.absolute()):
                is_installed = INSTALLED.intersection(root.parts)
                return files if is_installed else _with_imports(files, [root.absolute(), folder])
    return []


def sources_of_main_module(name: str, folder: Path) -> list[Path]:
    """Return the files in `folder` that `python -m name` would run or import."""
    return _with_imports(_files_of(f"{name}.__main__", folder), [folder])


def sources_of_script(script: Path) -> list[Path]:
    """Return the script, and all that it imports from its own folder."""
    return _with_imports([script], [script.parent])


def _with_imports(files: Iterable[Path], roots: Sequence[Path]) -> list[Path]:
    found = list(files)
    for file in found:
        for level, name in _imports(file, fingerprint(file)):
            if level:
                package = file.parents[min(level, len(file.parents)) - 1]
                imported = _files_of(name, package)
            elif name.partition(".")[0] == "agents_stream":
                continue  # a flow's folder may be a checkout of it
            else:
                imported = next(filter(None, (_files_of(name, root) for root in roots)), [])
            found += [each for each in imported if each not in found]
    return found


def _files_of(name: str, root: Path) -> list[Path]:
    """Return the files that importing this dotted name runs. It may end in an attribute's name."""
    files = []
    for part in filter(str.isidentifier, name.split(".")):
        if (package := root / part / "__init__.py").is_file():
            files.append(package)
        elif (module := root / f"{part}.py").is_file():
            return [*files, module]
        root /= part
    return files


@lru_cache(maxsize=4096)
def _imports(file: Path, _fingerprint: str) -> list[tuple[int, str]]:
    """Return a file's imports, even those in functions, as (number of leading dots, name)."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []  # importing the file will report the error
    return [found for node in ast.walk(tree) for found in _imported_by(node)]


def _imported_by(node: ast.AST) -> Iterator[tuple[int, str]]:
    match node:
        case ast.Import(names):
            yield from ((0, alias.name) for alias in names)
        case ast.ImportFrom(module, names, level):
            yield from ((level, f"{module or ''}.{alias.name}") for alias in names)
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
            [ast.Constant(str(name)), *_],
        ):
            yield len(name) - len(name.lstrip(".")), name
