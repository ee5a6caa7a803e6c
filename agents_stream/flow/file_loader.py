"""Reads and checks one flow file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from agents_stream.core.component import LoadContext, check_name
from agents_stream.core.errors import Problem
from agents_stream.core.fields import Schema, object_of, to_schema
from agents_stream.core.hashes import fingerprint, stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import suggest
from agents_stream.expressions.expression import Script
from agents_stream.expressions.references import Reference
from agents_stream.expressions.templates import Template
from agents_stream.flow.conversation_check import conversation_errors, conversation_warnings
from agents_stream.flow.credential_check import credential_warnings
from agents_stream.flow.document import read_flow_document
from agents_stream.flow.expression_check import ExpressionCheck
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import DECISIONS, START, Graph, Vertex
from agents_stream.flow.input_check import input_problems
from agents_stream.flow.named_files import Named, named_files, plugin_releases
from agents_stream.flow.problems import explain
from agents_stream.flow.publish_check import publishing_problems
from agents_stream.flow.scopes import Scopes
from agents_stream.flow.settings import FlowSettings
from agents_stream.flow.settings_check import settings_problems
from agents_stream.flow.stored import StoredCopy
from agents_stream.flow.switch_check import switch_warnings
from agents_stream.flow.template_check import template_warnings
from agents_stream.flow.tool_check import tool_warnings
from agents_stream.flow.version import Content
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.nodes.types import read_node, target_keys
from agents_stream.tools.connector import ConnectorTool
from agents_stream.tools.flow import FlowTool


@dataclass(frozen=True)
class Draft:
    """What can be read of a flow file that may have errors."""

    root: Json
    scopes: Scopes
    code: Mapping[KeyPath, Template | Script]
    """Its templates, conditions and scripts."""
    errors: Mapping[KeyPath, str]


class FileLoader:
    """The flows that the file calls are only listed, in `children`."""

    def __init__(
        self,
        file: Path,
        environment: Mapping[str, str],
        text: str | None,
        stored: StoredCopy | None,
    ) -> None:
        # Before it is read, so that a watcher misses no edit.
        self._files = {file: fingerprint(file)}
        self.children: dict[str, Path] = {}
        """The files of the flows that it calls, by `path`."""
        self._environment = environment
        self._document = document = read_flow_document(file, environment, text)
        self._folder = file.parent.resolve()
        self._reading = LoadContext(
            self._folder, errors=document.errors, warnings=document.warnings
        )
        if stored:
            stored.redirect(document.root, self._folder)
            document.path = stored.original(file)
            self._reading.folder = document.path.parent
            self._reading.importer = stored.modules(self._folder).load
        self._nodes: dict[str, Node] = {}
        self._vertices: dict[str, Vertex] = {}
        self.content_hash = ""
        """The hash of this file and those that it names, but not of the flows that it calls."""

    def load(self, taken: Mapping[str, Path]) -> Flow | None:
        """Return the flow, still without its version and children, or None if it is invalid."""
        root = self._reading.mend_keys(self._document.root, FlowSettings.known_keys())
        self._read_nodes(root)
        settings = self._read_settings(root)
        graph = Graph(self._vertices)
        for path, problem in graph.errors:
            self._error(path, problem)
        for path, problem in graph.warnings:
            self._warn(path, problem)
        for name, node in self._nodes.items():
            for path, problem in (*node.warnings(), *switch_warnings(node), *tool_warnings(node)):
                self._warn((*self._vertices[name].path, *path), problem)
        self._check_names_used(root)
        references = self._check_expressions(self._scopes(graph, root))
        for path, problem in credential_warnings(self._document.root):
            self._warn(path, problem)
        is_declared = root.get("conversation") is not None
        for path, problem in conversation_errors(graph, self._nodes, is_declared=is_declared):
            self._error(path, problem)
        if settings is None:
            return None
        for path, problem, is_warning in settings_problems(settings, root):
            (self._warn if is_warning else self._error)(path, problem)
        for key, problem, is_warning in input_problems(settings, root.get("input", ())):
            (self._warn if is_warning else self._error)(("input", key), problem)
        if settings.conversation:
            reads = [read for found in references.values() for read in found]
            for path, problem in conversation_warnings(
                graph, self._nodes, settings.conversation, reads
            ):
                self._warn(path, problem)
        self._check_connectors(settings)
        named = named_files(root, [settings, *self._nodes.values()], self._reading.folder)
        self._hash_content(root, settings, named)
        flow = Flow(
            self._document.path,
            "",
            settings,
            self._nodes,
            graph,
            {
                reader: [r for r in found if r.name == "$vars"]
                for reader, found in references.items()
            },
            document=self._document,
            references=references,
            named=named,
            text_hash=stable_id(self._document.as_written())[:12],
            files=self._files,
        )
        if flow.name in taken:
            self._error(("name",), f"{taken[flow.name]} has this name too. Rename one")
        return flow

    def draft(self) -> Draft:
        reading = self._reading
        root = reading.mend_keys(self._document.root, FlowSettings.known_keys())
        self._read_nodes(root)
        self._read_settings(root)
        code = {script.place.path: script for script in reading.scripts} | reading.templates
        errors = {place.path: message for place, message in reading.errors}
        return Draft(self._document.root, self._scopes(Graph(self._vertices), root), code, errors)

    def _scopes(self, graph: Graph, root: dict[str, Json]) -> Scopes:
        return Scopes(graph, self._nodes, _event_schema(root), _state_fields(root))

    def problems(self) -> list[Problem]:
        unset = [
            (place, f"${{{name}}} is not set. Export {name}, or write ${{{name}:-a fallback}}")
            for text in self._document.texts
            for name, place in text.unset
        ]
        # What else is wrong with such a value only follows from that.
        spoiled = {place.path for place, _ in unset}
        errors = unset + [found for found in self._reading.errors if found[0].path not in spoiled]
        found = {self._document.problem(place, message) for place, message in errors}
        found |= {
            self._document.problem(place, message, warning=True)
            for place, message in self._reading.warnings
        }
        return sorted(found)

    def missing_arguments(self, written: str, child: Flow) -> Iterator[Problem]:
        """Report each required input that a node which calls this flow leaves out."""
        for name, node in self._nodes.items():
            for path, tool in node.all_tools():
                if not path and isinstance(tool, FlowTool) and tool.path == written:
                    place = self._document.place_of((*self._vertices[name].path, "args"))
                    for field in child.input_shape.schema["required"]:
                        if field not in tool.args:
                            yield self._document.problem(
                                place, f"{written} needs '{field}'. Add it under `args`"
                            )

    def called_conversation(self, written: str, child: Flow) -> Iterator[Problem]:
        """Report each call of a flow that has a conversation, which a child run is no part of."""
        for name, node in self._nodes.items():
            for key, kind, used in node.names_used():
                if child.settings.conversation and (kind, used) == ("flow", written):
                    place = self._document.place_of((*self._vertices[name].path, *key))
                    yield self._document.problem(
                        place,
                        f"{written} has a `conversation`, so it can't be a child flow. Keep "
                        "`remember`, `history` and `wait` in the flow that events start",
                    )

    def _hash_content(
        self, root: dict[str, Json], settings: FlowSettings, named: list[Named]
    ) -> None:
        paths = [path for each in named for path in each.paths]
        self._files |= {path: fingerprint(path) for path in paths}
        content = Content(self._environment, {*self.children, *(n.name for n in named if n.name)})
        fingerprints = [self._files[path] for path in paths]
        plugins = plugin_releases([settings, *self._nodes.values()])
        self.content_hash = stable_id(content.of(root), [*fingerprints, *plugins])

    def _error(self, path: KeyPath, message: str) -> None:
        self._reading.errors.append((self._document.place_of(path), message))

    def _warn(self, path: KeyPath, message: str) -> None:
        self._reading.warnings.append((self._document.place_of(path), message))

    def _read_settings(self, root: dict[str, Json]) -> FlowSettings | None:
        try:
            return FlowSettings.model_validate(root, context=self._reading)
        except ValueError as error:
            for path, problem in explain(error, ()):
                self._error(path, problem)
            return None

    def _read_nodes(self, root: dict[str, Json]) -> None:
        if isinstance(agent := root.get("agent"), dict):
            if "nodes" in root:
                self._error(("agent",), "a file has either `agent` or `nodes`. Remove one")
            self._read_node("agent", _standalone_agent(root, agent), ("agent",), None)
        elif not root.get("nodes"):
            self._error(("nodes",), "a flow needs `nodes`, with at least one node in it")
        else:
            self._read_group(root["nodes"], ("nodes",), None)

    def _read_group(self, group: Json, path: KeyPath, loop: str | None) -> None:
        for name, given in group.items() if isinstance(group, dict) else ():
            self._read_node(str(name), given, (*path, name), loop)

    def _read_node(self, name: str, given: Json, path: KeyPath, loop: str | None) -> None:
        try:
            check_name(name)
        except ValueError as error:
            self._error(path, str(error))
        if name in (START, DECISIONS):
            self._error(path, f"the name '{name}' is reserved. Choose another")
        if name in self._vertices:
            self._error(path, f"another node is named '{name}'. Each has a topic, so rename one")
            return
        keys = given if isinstance(given, dict) else {}
        try:
            self._nodes[name] = read_node(given, self._reading)
            exits = list(self._nodes[name].exits())
        except ValueError as error:
            for where, problem in explain(error, path):
                self._error(where, problem)
            exits = _exits_as_written(keys)
        self._vertices[name] = Vertex(path, loop, keys.get("type") == "merge", exits)
        if keys.get("type") == "for_each":
            self._read_group(keys.get("nodes"), (*path, "nodes"), name)

    def _check_names_used(self, root: dict[str, Json]) -> None:
        files = root.get("files") or {}
        for name, node in self._nodes.items():
            for key, kind, used in node.names_used():
                path = (*self._vertices[name].path, *key)
                if kind == "flow" and (self._folder / used).is_file():
                    self.children[used] = (self._folder / used).resolve()
                elif kind == "flow":
                    self._error(
                        path, f"there is no file '{used}'. Paths start at this file's folder"
                    )
                elif kind in ("model", "connection"):
                    known = root.get(f"{kind}s") or {}
                    if isinstance(known, dict) and used not in known:
                        fix = suggest(used, known) if known else f"Add it under `{kind}s`"
                        self._error(path, f"unknown {kind} '{used}'. {fix}")
                elif kind == "files" and isinstance(files, dict) and not files.get(used):
                    fix = f"Name a folder, as in `files: {{{used}: …}}`"
                    self._error(path, f"this tool needs `files.{used}`. {fix}")

    def _check_expressions(self, scopes: Scopes) -> dict[str | None, list[Reference]]:
        check = ExpressionCheck(self._reading, scopes)
        reads: dict[str | None, list[Reference]] = defaultdict(list)
        for script in self._reading.scripts:
            check.check(script)
            reads[scopes.owner_of(script.place.path)] += script.references
        for path, problem in template_warnings(self._reading.templates, scopes):
            self._warn(path, problem)
        return reads

    def _check_connectors(self, settings: FlowSettings) -> None:
        for name, node in self._nodes.items():
            for path, tool in node.all_tools():
                if isinstance(tool, ConnectorTool):
                    for key, problem in tool.misfits(settings.connections, as_node=not path):
                        self._error((*self._vertices[name].path, *path, key), problem)
                for key, problem, is_warning in publishing_problems(tool, settings):
                    report = self._warn if is_warning else self._error
                    report((*self._vertices[name].path, *path, key), problem)


def _standalone_agent(root: dict[str, Json], agent: dict[str, Json]) -> dict[str, Json]:
    """Turn an agent's file into a flow's only node, whose event holds the agent's inputs."""
    fields = agent.get("inputs")
    if not isinstance(fields, dict):
        return {"type": "agent", **agent}
    events = root.get("input")
    root["input"] = (events if isinstance(events, dict) else {}) | {"fields": fields}
    inputs = {
        name: {"type": field, "value": f"{{{{ $vars.start.output[{str(name)!r}] }}}}"}
        for name, field in fields.items()
    }
    return {"type": "agent", **agent, "inputs": inputs}


def _event_schema(root: dict[str, Json]) -> Schema:
    try:
        fields = {str(name): to_schema(field) for name, field in root["input"]["fields"].items()}
    except (KeyError, TypeError, AttributeError, ValueError):
        return {}
    if fields and isinstance(id_field := root["input"].get("id"), str):
        fields.setdefault(id_field, {})
        fields.setdefault(id_field.partition(".")[0], {})
    return object_of(fields, others=True)


def _state_fields(root: dict[str, Json]) -> list[str] | None:
    if (conversation := root.get("conversation")) is None:
        return None
    state = conversation.get("state") if isinstance(conversation, dict) else None
    return list(map(str, state)) if isinstance(state, dict) else []


def _exits_as_written(keys: dict[str, Json]) -> list[tuple[KeyPath, tuple[str, ...]]]:
    written: dict[KeyPath, Json] = {(k,): keys.get(k) for k in ("default", *target_keys(keys))}
    if isinstance(keys.get("cases"), list):
        for index, case in enumerate(keys["cases"]):
            written["cases", index, "next"] = isinstance(case, dict) and case.get("next")
    return [
        (key, tuple(map(str, targets if isinstance(targets, list) else [targets])))
        for key, targets in written.items()
        if targets
    ]
