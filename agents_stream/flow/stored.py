"""A deployed version's files on a worker's disk, and how its flow is made to use them.

The flow keeps its own folder, for databases, files and all that it writes. Only what the version
holds is read from the copy.
"""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from agents_stream.core.jsonio import Json
from agents_stream.core.source import Text
from agents_stream.functions.pinned import PinnedModules
from agents_stream.functions.sources import sources_of_main_module

_FILE_KEYS = ("openapi", "examples", "corpus")
_RUN_MODULE = (
    "import runpy, sys; sys.path[0] = {folder!r}; "
    "runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
)


class StoredCopy:
    def __init__(
        self, copy: Path, folder: Path, versions: Mapping[str, str], programs: Collection[str]
    ) -> None:
        """`copy` stands for the flow's `folder`. `programs` are the scripts that commands name."""
        self.versions = versions
        """Of the flow and of those that it calls, by name."""
        self._copy = copy
        self._folder = folder
        self._programs = programs
        self._modules: dict[Path, PinnedModules] = {}

    def original(self, path: Path) -> Path:
        """Return the path in the flow's folder that a path in the copy stands for."""
        return Path(os.path.normpath(self._folder / os.path.relpath(path, self._copy)))

    def modules(self, folder: Path) -> PinnedModules:
        if folder not in self._modules:
            self._modules[folder] = PinnedModules(folder, self.original(folder))
        return self._modules[folder]

    def redirect(self, value: Json, folder: Path) -> None:
        """Change a flow file's content to name the copies of its files. `folder` is in the copy."""
        items = value.items() if isinstance(value, dict) else ()
        for key, item in items:
            if key in _FILE_KEYS and isinstance(item, Text) and _is_stored(folder, item):
                value[key] = Text.literal(str(folder / item), item.place)
            elif key == "command" and isinstance(item, list):
                self._redirect_command(item, folder)
            else:
                self.redirect(item, folder)
        for item in value if isinstance(value, list) else ():
            self.redirect(item, folder)

    def close(self) -> None:
        for modules in self._modules.values():
            modules.close()

    def _redirect_command(self, command: list[Json], folder: Path) -> None:
        def in_shell(found: re.Match[str]) -> str:
            if found["module"] and (code := _code_to_run(found["module"], folder)):
                return f"-c {shlex.quote(code)}"
            return shlex.quote(str(folder / found[0])) if found[0] in self._programs else found[0]

        def redirected(literal: str) -> str:
            if literal in self._programs:
                return str(folder / literal)
            return re.sub(r"-m\s+(?P<module>[\w.]+)|\S+", in_shell, literal)

        for index, item in enumerate(command):
            if not isinstance(item, Text):
                continue
            if index and command[index - 1] == "-m" and (code := _code_to_run(item, folder)):
                command[index - 1] = command[index - 1].with_literals(lambda _: "-c")
                command[index] = Text.literal(code, item.place)
                command[index].written = item.written
            else:
                command[index] = item.with_literals(redirected)


def _is_stored(folder: Path, name: str) -> bool:
    """Beside the copies lie links to what else the flow's folder holds."""
    path = os.path.normpath(folder / name)
    is_copy = os.path.lexists(path) and os.path.realpath(path) == path
    return bool(name.strip("./")) and not Path(name).is_absolute() and is_copy


def _code_to_run(module: str, folder: Path) -> str | None:
    """`python -m` would find the module in the flow's folder, which is the working directory."""
    is_stored = sources_of_main_module(module, folder)
    return _RUN_MODULE.format(folder=str(folder), module=str(module)) if is_stored else None
