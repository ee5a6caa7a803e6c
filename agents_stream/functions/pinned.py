"""Imports the Python source of one deployed version, apart from that of every other.

Its modules live in a package of their own, so `import helpers` in `tools.py` gives this version's
`helpers`, even inside a function that runs after a later version was loaded.
"""

import builtins
import importlib
import sys
import uuid
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from agents_stream.functions.sources import INSTALLED


class PinnedModules:
    """The modules in `copy`, which is a version's copy of the flow's `folder`."""

    def __init__(self, copy: Path, folder: Path) -> None:
        self._copy = copy
        self._folder = folder
        self._package = f"_agents_stream_{uuid.uuid4().hex[:12]}"
        self._names = {each.name.removesuffix(".py") for each in copy.iterdir() if _is_module(each)}
        self._unshadowed = {name for name in self._names if not self._is_library(name)}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=lambda name: getattr(importlib, name), import_module=self._import_module
        )
        self._builtins = vars(builtins) | {"__import__": self._import}
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(copy)]
        sys.modules[self._package] = module_from_spec(spec)
        sys.meta_path.insert(0, self)
        # For what is imported by a computed name, or by a library such as importlib.resources.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))

    def load(self, name: str) -> ModuleType:
        """Import a module that the flow names: the version's own, or else an installed one."""
        is_own = name.partition(".")[0] in self._names
        return importlib.import_module(f"{self._package}.{name}" if is_own else name)

    def close(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in list(sys.modules) if name.startswith(self._package)]:
            del sys.modules[name]
        for path in [p for p in list(sys.path_importer_cache) if p.startswith(str(self._copy))]:
            del sys.path_importer_cache[path]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The import system's hook."""
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            # So that it finds the data beside it, and what it writes there is kept.
            file = self._folder / Path(spec.origin).relative_to(self._copy)
            names = {"__builtins__": self._builtins, "__file__": str(file)}
            spec.loader = _Loader(name, spec.origin, names)
        return spec

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._unshadowed:
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        is_own = name.partition(".")[0] in self._unshadowed
        return self.load(name) if is_own else importlib.import_module(name, package)

    def _is_library(self, name: str) -> bool:
        """A library wins over a user's file of the same name, as it does outside a deployment."""
        elsewhere = [entry for entry in sys.path if Path(entry).resolve() != self._folder]
        spec = PathFinder.find_spec(name, elsewhere)
        return name in sys.stdlib_module_names or bool(spec and spec.origin and _is_installed(spec))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, names: Mapping[str, Any]) -> None:
        super().__init__(name, path)
        self._names = names

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._names)
        super().exec_module(module)


def _is_module(path: Path) -> bool:
    """A link leads to the flow's folder, and so to nothing that the version holds."""
    is_code = path.suffix == ".py" or path.is_dir()
    return is_code and not path.is_symlink() and (path.is_file() or any(path.rglob("*.py")))


def _is_installed(spec: ModuleSpec) -> bool:
    return not INSTALLED.isdisjoint(Path(spec.origin or "").parts)
