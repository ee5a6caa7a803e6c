# ruff: noqa: PTH110, PTH111, PTH113
"""Finds what a valid flow needs and this machine lacks: indexes, programs, folders and packages.

It starts no program, loads no model and makes no request. `load_flow` leaves these warnings out,
since the workers may run on another machine.
"""

import os.path  # its tests, unlike pathlib's, raise for no path that a user can write
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from agents_stream.core.errors import Problem, SetupError
from agents_stream.core.wording import closest, describe
from agents_stream.files.roots import local_path, protocol_of
from agents_stream.flow.flow import Flow
from agents_stream.grounding.index.location import index_path, missing
from agents_stream.grounding.model_folder import locate
from agents_stream.guardrails.detectors.classifier import Classifier
from agents_stream.guardrails.detectors.intellectual_property import IntellectualProperty
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.tools.connections.database import Database
from agents_stream.tools.connections.settings import reveal
from agents_stream.tools.mcp import McpTool
from agents_stream.tools.process import ProcessTool

Lacks: TypeAlias = Iterator[tuple[KeyPath, str]]

_STOPS = "workers can't start on this machine."
_FAILS = "calls fail on this machine."
_INTERPRETER = re.compile(r"python[\d.]*|node|sh|bash|ruby|perl|php|Rscript|lua")


def all_warnings(flow: Flow) -> list[Problem]:
    """The flow's own warnings, then what this machine lacks for it and the flows that it calls."""
    lacking = [
        member.warning_at(path, problem)
        for member in flow.family()
        for find in (_in_nodes, _in_models, _in_connections, _in_files)
        for path, problem in find(member, member.path.parent.resolve())
    ]
    return flow.warnings + lacking


def _in_nodes(flow: Flow, folder: Path) -> Lacks:
    for name, node in flow.nodes.items():
        for path, problem in (*_in_tools(node, folder), *_in_checks_and_memory(node, folder)):
            yield (*flow.graph.vertices[name].path, *path), problem


def _in_tools(node: Node, folder: Path) -> Lacks:
    for path, kind, name in node.names_used():
        if kind == "index" and not os.path.exists(index := index_path(name)):
            yield path, f"{_STOPS} {missing(index)}"
    for path, tool in node.all_tools():
        if isinstance(tool, McpTool) and tool.command:
            search = tool.env["PATH"].get_secret_value() if "PATH" in tool.env else None
            if problem := _in_command(tool.command, folder, search):
                yield (*path, "command"), f"{_STOPS} {problem}"
        elif isinstance(tool, ProcessTool):
            words = [word.prefix * (len(word.parts) == 1) for word in tool.command]
            search = tool.env["PATH"].prefix if "PATH" in tool.env else None
            if problem := _in_command(words, folder, search):
                yield (*path, "command"), f"{_FAILS} {problem}"


def _in_command(command: Sequence[str], folder: Path, search: str | None) -> str | None:
    """`search` is the command's own PATH. A word that data decides is empty."""
    program, script = (*command, "")[:2]
    if not shutil.which(folder / program if "/" in program else program, path=search):
        if " " in program:
            return "`command` is run with no shell. Give each word as an item of its own"
        if os.path.isfile(folder / program):
            return f"'{program}' can't be run. Make it executable, and write its path with a /"
        return f"There is no program '{program}'. Install it, or give its path"
    is_script = _INTERPRETER.fullmatch(Path(program).name) and re.fullmatch(r"[^-].*\.\w+", script)
    return _absent(script, folder) if is_script else None


def _in_checks_and_memory(node: Node, folder: Path) -> Lacks:
    for path, guardrail in node.all_guardrails():
        match guardrail.settings:
            case IntellectualProperty(corpus=str(corpus)) if problem := _absent(corpus, folder):
                yield (*path, "corpus"), f"{_STOPS} {problem}"
            case Classifier(model=str(model)):
                yield from _refusal((*path, "model"), locate, model, folder)
    if isinstance(node, AgentNode) and node.memory and node.memory.embedding:
        yield from _refusal(("memory", "embedding"), locate, node.memory.embedding, folder)


def _in_models(flow: Flow, folder: Path) -> Lacks:
    declared, used = flow.settings.models, flow.names_used("model")
    for name in used:
        used += {declared[name].fallback or name} - {*used}
    for name in dict.fromkeys(used):
        model = declared[name]
        if model.provider == "local":
            yield from _refusal(("models", name, "model"), locate, model.model, folder)
            yield from _extra(("models", name, "provider"), "local", "mistralrs")
        if model.auth == "entra":
            yield from _extra(("models", name, "auth"), "azure", "azure.identity")


def _in_connections(flow: Flow, folder: Path) -> Lacks:
    def load_driver(name: str) -> None:
        Database(name, reveal(flow.settings.connections[name].database), folder).close()

    for name in dict.fromkeys(flow.names_used("connection")):
        if flow.settings.connections[name].database:
            yield from _refusal(("connections", name, "database"), load_driver, name)


def _in_files(flow: Flow, folder: Path) -> Lacks:
    access, used = flow.settings.files, flow.names_used("files")
    roots = access.roots if "roots" in used else []
    places: dict[KeyPath, str] = {("files", "roots", at): root for at, root in enumerate(roots)}
    if access.output and "output" in used:
        places["files", "output"] = access.output
    for path, written in places.items():
        if protocol := protocol_of(written):
            import fsspec

            try:
                fsspec.get_filesystem_class(protocol)
            except (ImportError, ValueError) as error:
                fix = f"Mend '{protocol}://', or install fsspec's package for it"
                yield path, f"{_STOPS} {describe(error).rstrip('.')}. {fix}"
        elif written != access.output and (why := _absent(local_path(written, folder), folder)):
            yield path, f"{_FAILS} {why}"


def _absent(name: str | Path, folder: Path) -> str | None:
    path = folder / os.path.expanduser(name)
    if os.path.exists(path):
        return None
    with suppress(OSError, ValueError):
        if near := closest(path.name, (other.name for other in path.parent.iterdir()), 0.75):
            return f"{path} does not exist. Did you mean '{near}'?"
    return f"{path} does not exist. Add it, or mend the path, which starts at the flow's folder"


def _extra(path: KeyPath, extra: str, module: str) -> Lacks:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        fix = f"In the project's folder, run: pip install '.[{extra}]'"
        yield path, f"{_STOPS} This needs the `{extra}` extra. {fix}"


def _refusal(path: KeyPath, prepare: Callable[..., object], *arguments: object) -> Lacks:
    """What a worker would say, from a step of its own start."""
    try:
        prepare(*arguments)
    except (SetupError, OSError, RuntimeError) as error:  # a path may be too long, or have a bad ~
        yield path, f"{_STOPS} {error}"
