"""Finds the files and plugins that a flow names, since they count in its version.

Data that runs read or write does not count: databases, indexes and the file tools' folders.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from agents_stream.core.component import Component
from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import plugin_of
from agents_stream.functions.function import Function
from agents_stream.functions.sources import (
    sources_of_main_module,
    sources_of_module,
    sources_of_script,
)
from agents_stream.grounding.memory.settings import MemorySettings
from agents_stream.guardrails.detectors.classifier import Classifier
from agents_stream.guardrails.detectors.intellectual_property import IntellectualProperty
from agents_stream.models.settings import ModelSettings
from agents_stream.tools.mcp import McpTool
from agents_stream.tools.process import ProcessTool

# A command's other arguments may be files that it writes, which would change the version as it ran.
_SCRIPTS = (
    *(".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".ps1", ".rb", ".pl", ".php"),
    *(".r", ".lua", ".go", ".java", ".jar", ".awk", ".jq", ".robot"),
)


class Named(NamedTuple):
    """A name as the flow gives it, and the files or folders behind it."""

    name: str
    """Empty for a Python module."""
    paths: list[Path]
    kind: Literal["module", "program", "data", "model"]


def named_files(
    root: dict[str, Json], components: Iterable[Component], folder: Path
) -> list[Named]:
    """The files behind a flow. `root` is its content, and `components` were validated from it."""
    documents = [each.get("openapi") for each in root.get("connections", {}).values()]
    found = [Named(name, [folder / name], "data") for name in documents if name]
    return found + [named for part in _parts(list(components)) for named in _named_by(part, folder)]


def plugin_releases(components: Iterable[Component]) -> list[str]:
    """The name and version of each distribution that these components have a plugin from."""
    plugins = filter(None, map(plugin_of, _parts(list(components))))
    return sorted({f"{plugin.distribution} {plugin.version}" for plugin in plugins})


def _parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, Component):
        value = [getattr(value, name) for name in type(value).model_fields]
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)


def _named_by(part: object, folder: Path) -> Iterator[Named]:
    match part:
        case Function(reference=reference):
            yield Named("", sources_of_module(reference.partition(":")[0], folder), "module")
        case MemorySettings():
            yield from _existing(folder, part.examples, "data")
            yield from _existing(folder, part.embedding, "model")
        case IntellectualProperty():
            yield from _existing(folder, part.corpus, "data")
        case Classifier() | ModelSettings(provider="local"):
            yield from _existing(folder, part.model, "model")
        case McpTool():
            yield from _scripts(part.command, folder)
        case ProcessTool():
            yield from _scripts([each.prefix for each in part.command], folder)


def _existing(folder: Path, name: str | None, kind: Literal["data", "model"]) -> Iterator[Named]:
    """The name, if it is an existing path. Any other may be a model's name on the hub."""
    with suppress(OSError, RuntimeError):  # it is reported when the node opens
        if name and (path := folder / Path(name).expanduser()).exists():
            yield Named(name, [path], kind)


def _scripts(command: Sequence[str], folder: Path) -> Iterator[Named]:
    # An item may be a whole command, as after `sh -c`.
    words = [word for item in command for word in dict.fromkeys([item, *item.split()])]
    for before, word in pairwise(["", *words]):
        if before == "-m":
            yield Named("", sources_of_main_module(word, folder), "program")
        elif _is_script(word, folder, is_program=not before):
            yield Named(word, sources_of_script(folder / word), "program")


def _is_script(word: str, folder: Path, *, is_program: bool) -> bool:
    path = folder / word
    try:
        if not path.is_file():
            return False
        if path.suffix.lower() in _SCRIPTS:
            return True
        # A virtual environment's programs contain its path, which differs between machines.
        if not path.is_relative_to(folder) or (path.parent.parent / "pyvenv.cfg").exists():
            return False
        with path.open("rb") as file:
            return (is_program and "/" in word) or file.read(2) == b"#!"
    except (OSError, ValueError):
        return False
