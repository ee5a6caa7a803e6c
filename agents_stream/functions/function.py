"""Imports a user's Python function from its `module:name` reference, and calls it.

A module whose source has changed is imported again, and blocking functions run in threads.
"""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from agents_stream.core.component import LoadContext
from agents_stream.core.hashes import fingerprint, stable_id
from agents_stream.core.threads import Threads
from agents_stream.core.wording import describe, suggest
from agents_stream.functions.sources import sources_of_module

# By flow folder: each source file's fingerprint when it was imported.
_imported: dict[Path, dict[Path, str]] = {}


def import_function(
    reference: str, folder: Path, importer: Callable[[str], ModuleType] | None = None
) -> Callable[..., Any]:
    """Import `module:name` from the flow's folder, or else a package. Raises ValueError.

    A deployed version gives an `importer`, for its own copy of the folder's modules.
    """
    module_name, _, name = reference.partition(":")
    if not (module_name and name):
        raise ValueError(f"'{reference}' must be written as module:name, such as tools:find_order")
    try:
        module = importer(module_name) if importer else _import(module_name, folder)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and module_name.startswith(error.name or "?"):
            file = module_name.replace(".", "/") + ".py"
            raise ValueError(f"there is no module '{module_name}'. Add {folder / file}") from None
        raise ValueError(f"importing '{module_name}' raised {describe(error)}") from None
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise ValueError(f"'{module_name}' has no function '{name}'. {suggest(name, known)}")
    return function  # type: ignore[no-any-return]


def _unload_if_edited(name: str, folder: Path) -> None:
    """Unload the folder's modules if any was edited, so that a reloaded flow runs the new code."""
    imported = _imported.setdefault(folder, {})
    now = {path: fingerprint(path) for path in sources_of_module(name, folder)}
    if any(imported.get(path, current) != current for path, current in now.items()):
        # Unload them all, since an unchanged module may hold functions from a changed one.
        files = set(map(str, imported))
        for key, module in list(sys.modules.items()):
            if key != "__main__" and getattr(module, "__dict__", {}).get("__file__") in files:
                del sys.modules[key]
        for file in files:
            # Python checks cached bytecode by size and whole seconds, so it can miss a quick edit.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(file)).unlink()
        imported.clear()
    imported |= now


def _import(name: str, folder: Path) -> ModuleType:
    _unload_if_edited(name, folder)
    # Last on the path, so that a user's `email.py` can't break the standard library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    top, dot, rest = name.partition(".")
    own = PathFinder.find_spec(top, [str(folder)])
    usual = importlib.util.find_spec(top)
    if not (own and own.origin) or (usual and usual.origin == own.origin):
        return importlib.import_module(name)
    # The name is taken, by a library or by another flow's module.
    alias = f"{top}_{stable_id(own.origin)[:8]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, own.origin)
        assert spec and spec.loader
        module = sys.modules[alias] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return importlib.import_module(alias + dot + rest)


# Threads start only as needed. The pool is large, since a call's timeout runs while it queues.
_THREADS = Threads(1024, "user-function")


class Function:
    """The type of a field that names a user's function. Validation imports the function."""

    def __init__(self, reference: str, target: Callable[..., Any]) -> None:
        self.reference = reference
        self.target = target
        self._is_async = inspect.iscoroutinefunction(target)

    async def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function: on the event loop if it is async, and otherwise in a thread."""
        bound = partial(self.target, *args, **kwargs)
        if self._is_async:
            return await bound()
        result = await _THREADS.run(partial(_call, bound))
        return await result if inspect.isawaitable(result) else result

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _source: Any, _handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_after_validator_function(cls._find, core_schema.str_schema())

    @classmethod
    def _find(cls, reference: str, info: core_schema.ValidationInfo) -> Self:
        context = info.context or LoadContext(Path.cwd())
        return cls(reference, import_function(reference, context.folder, context.importer))


def _call(bound: Callable[[], Any]) -> Any:
    try:
        return bound()
    except StopIteration as error:  # a future can't hold it, and would never finish
        raise RuntimeError("the function raised StopIteration") from error
