"""A flow's version: twelve hex digits that change with whatever changes its behaviour.

The first six are a hash of its content, the files and plugins it names, and the flows it calls.
The last six are a hash of its structure alone: its nodes, their edges, and what they read and give.
If those equal a run's, no edit since it began can have removed a node or value that it needs.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN
from agents_stream.core.source import Text, fill_variables, split_code
from agents_stream.flow.credentials import (
    DATABASE_LOGIN,
    Keys,
    holds_credential,
    is_credential_variable,
    items_of,
    without_credentials,
)
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow
from agents_stream.tools.base import Tool, ToolDefinitions
from agents_stream.tools.plugin import ROUTING_KEYS


class Content:
    """Reduces a flow file to what is hashed: variables filled in, credentials left out."""

    def __init__(self, environment: Mapping[str, str], file_names: Collection[str]) -> None:
        """`file_names` are hashed as written, since a file's content counts, not its path."""
        self._environment = environment
        self._file_names = file_names

    def of(self, value: Json, keys: Keys = ()) -> Json:
        """The value as it is hashed."""
        if isinstance(value, dict):
            return [[key, self.of(item, inner)] for key, inner, item in items_of(value, keys)]
        if isinstance(value, list):
            return [self.of(item, inner) for _, inner, item in items_of(value, keys)]
        if not isinstance(value, Text):
            return HIDDEN if holds_credential(keys, value) else value
        if value.is_script:
            return value.written
        literal, code = split_code(value.written)
        if holds_credential(keys, value):
            return [HIDDEN, *code]
        # Before filling in too, since a password may hold any character that would end it.
        literal = without_credentials(literal)
        if value not in self._file_names and keys[0] != "monitor":  # no run depends on that
            literal = fill_variables(literal, partial(self._value, keys[-1]))
        return [without_credentials(DATABASE_LOGIN.sub("", literal)), *code]

    def _value(self, key: str, name: str, fallback: str | None) -> str:
        if is_credential_variable(key, name):
            return HIDDEN
        return self._environment.get(name) or fallback or ""


_DIGITS = 6


def version_of(flow: Flow, content_hashes: Sequence[str]) -> str:
    """The flow's version. `content_hashes` are its own, then those of all flows that it calls."""
    nodes = [
        (name, flow.nodes[name].type, vertex.loop, vertex.exits, flow.promised_fields(name))
        for name, vertex in flow.graph.vertices.items()
    ]
    reads = {
        reader or "": sorted({(read.text, read.quoted, read.has_fallback) for read in found})
        for reader, found in flow.reads.items()
        if found
    }
    structure = stable_id(nodes, list(flow.input_shape.fields), reads)
    return stable_id(content_hashes)[:_DIGITS] + structure[:_DIGITS]


def have_same_structure(version: str, other: str) -> bool:
    return version[_DIGITS:] == other[_DIGITS:]


def input_hashes(document: Document) -> dict[str, str]:
    """A hash of each key that decides what an event is, and which conversation it is in."""
    root, content = document.root, Content(document.environment, ())
    parts = {("input", key): value for key, value in (root.get("input") or {}).items()}
    for section, key in (("conversation", "key"), ("agent", "inputs")):
        parts[section, key] = (root.get(section) or {}).get(key)
    given = {keys: value for keys, value in parts.items() if value is not None}
    return {
        ".".join(keys): stable_id(content.of(value, keys))[:12] for keys, value in given.items()
    }


def tool_definitions(flow: Flow) -> ToolDefinitions:
    """Hash what each tool sends, and where to. Variables' values may differ between machines."""
    apart = {*Tool.known_keys(), *ROUTING_KEYS, "parameters", "retry_for", "parallel"} - {"type"}
    found, content = ToolDefinitions(), Content({}, ())
    for name, node in flow.nodes.items():
        for path, tool in node.all_tools():
            given = flow.document.root if flow.document else None
            for key in (*flow.graph.vertices[name].path, *path):
                given = given.get(key) if isinstance(given, dict) else None
            if isinstance(given, dict):  # an index's search is not, and only reads
                keys = sorted(k for k in given if k not in apart and not k.startswith("max_"))
                found[id(tool)] = stable_id(content.of({key: given[key] for key in keys}))[:8]
    return found
