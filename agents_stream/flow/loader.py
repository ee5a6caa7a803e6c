"""Loads a flow with those that it calls, and reports all their problems at once."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agents_stream.core.errors import FlowError, Problem
from agents_stream.core.jsonio import Json
from agents_stream.flow.file_loader import Draft, FileLoader
from agents_stream.flow.flow import Flow
from agents_stream.flow.stored import StoredCopy
from agents_stream.flow.version import version_of

# Stands for the file's name, in the path and the problems of a flow that was given as a mapping.
MAPPING = "<mapping>"


def load_flow(
    path: str | Path | Mapping[str, Json],
    environment: Mapping[str, str] | None = None,
    *,
    text: str | None = None,
    folder: str | Path = ".",
) -> Flow:
    """Read and check a flow, and those that it calls. Raises FlowError with all their problems.

    `path` is the flow's file, or a mapping with a file's keys, whose relative paths then start at
    `folder`. `${VAR}` is read from `environment`, by default the process's own. `text` is read in
    place of the file, for an editor's draft.
    """
    environment = os.environ if environment is None else environment
    if not isinstance(path, Mapping):
        return _load(Path(path), environment, text)
    root = Path(folder, MAPPING)
    try:
        flow = _load(root, environment, _as_json(path, root))
    except FlowError as error:
        raise FlowError(_without_lines(error.problems, root)) from None
    flow.warnings[:] = _without_lines(flow.warnings, root)
    return flow


def load_stored(file: Path, environment: Mapping[str, str], stored: StoredCopy) -> Flow:
    """Read a deployed version from its copy. Raises FlowError."""
    return _load(file, environment, None, stored)


def read_draft(file: Path, content: Mapping[str, Json]) -> Draft:
    """Read this content in place of the file's, without the flows that it calls."""
    return FileLoader(file, os.environ, _as_json(content, file), None).draft()


def _as_json(mapping: Mapping[str, Json], root: Path) -> str:
    """JSON is YAML, so a mapping goes through the same reader and checks as a file."""

    def plain(value: object) -> Json:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.dumps(mapping, default=plain, allow_nan=False, indent=1)
    except (TypeError, ValueError, RecursionError) as error:
        fix = "Use only what a flow file can hold, and name a function as 'module:name'"
        raise FlowError(
            [Problem(str(root), 0, 0, f"the flow is not JSON: {error}. {fix}.")]
        ) from None


def _without_lines(problems: list[Problem], root: Path) -> list[Problem]:
    return [replace(p, line=0, column=0) if p.file == str(root) else p for p in problems]


def _load(
    root: Path, environment: Mapping[str, str], text: str | None, stored: StoredCopy | None = None
) -> Flow:
    loaders: dict[Path, FileLoader] = {}
    flows: dict[Path, Flow] = {}
    problems: list[Problem] = []
    pending = [root]
    for file in pending:
        if file.resolve() in loaders:
            continue
        loader = FileLoader(file, environment, text if file is root else None, stored)
        loaders[file.resolve()] = loader
        if flow := loader.load({each.name: each.path for each in flows.values()}):
            flows[file.resolve()] = flow
        problems += loader.problems()
        pending += [file.parent / written for written in loader.children]
    for file in flows:
        for written, child in loaders[file].children.items():
            if child in flows:
                problems += loaders[file].missing_arguments(written, flows[child])
                problems += loaders[file].called_conversation(written, flows[child])
    if root.resolve() not in flows or any(not problem.warning for problem in problems):
        raise FlowError(list(dict.fromkeys(problems)))
    main = _linked(flows, loaders, stored)[root.resolve()]
    main.warnings.extend(problems)
    return main


def _linked(
    flows: Mapping[Path, Flow], loaders: Mapping[Path, FileLoader], stored: StoredCopy | None
) -> dict[Path, Flow]:
    """Give each flow its version and its children. Flows may call each other in a circle."""
    linked = {}
    for file, flow in flows.items():
        family = [file]
        for member in family:
            called = dict.fromkeys(loaders[member].children.values())
            family += [child for child in called if child not in family]
        version = version_of(flow, [loaders[member].content_hash for member in family])
        if stored:  # it keeps its name, whatever packages this machine has
            version = stored.versions[flow.name]
        linked[file] = replace(flow, version=version, is_deployed=bool(stored))
    for file, flow in linked.items():
        flow.children.update({name: linked[to] for name, to in loaders[file].children.items()})
    return linked
