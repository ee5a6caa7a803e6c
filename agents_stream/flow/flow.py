"""A flow that has been read and checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agents_stream.core.errors import Problem
from agents_stream.core.fields import Shape, object_of
from agents_stream.core.plugins import plugin_of
from agents_stream.expressions.references import Reference
from agents_stream.files.entries import Expected
from agents_stream.flow.conversation import KeySource
from agents_stream.flow.document import Document
from agents_stream.flow.graph import START, Graph
from agents_stream.flow.named_files import Named
from agents_stream.flow.settings import FlowSettings
from agents_stream.guardrails.guardrail import Guardrail
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import KeyPath, Node


@dataclass(frozen=True, eq=False)
class Flow:
    """A checked flow, as `load_flow` returns it."""

    path: Path
    version: str
    """A hash of all that decides its behaviour: its content, its variables' values, the files and
    plugins that it names and the flows that it calls. Credentials, comments, layout and location
    don't count."""
    settings: FlowSettings = field(repr=False)
    nodes: Mapping[str, Node] = field(repr=False)
    """All nodes by name, those inside loops included."""
    graph: Graph = field(repr=False)
    reads: Mapping[str | None, list[Reference]] = field(repr=False)
    """What each node reads of `$vars`; under None, what the flow's `output` does."""
    warnings: list[Problem] = field(default_factory=list, repr=False)
    children: dict[str, "Flow"] = field(default_factory=dict, repr=False)
    """The flows it calls, by `path`."""
    text_hash: str = field(default="", repr=False)
    """A hash of its own file as written, which stored runs may carry as their version."""
    files: Mapping[Path, str] = field(default_factory=dict, repr=False)
    """Its own file and those that it names, each with the fingerprint that it had when loaded."""
    references: Mapping[str | None, list[Reference]] = field(default_factory=dict, repr=False)
    """As `reads`, for all names. START has `input.when`, and CONVERSATIONS the key and
    the tenant."""
    document: Document | None = field(default=None, repr=False)
    """Its file, as it was read."""
    named: Sequence[Named] = field(default=(), repr=False)
    """The files that it names."""
    is_deployed: bool = field(default=False, repr=False)
    """It was loaded from a version in Kafka, so its runs stay on it."""

    @cached_property
    def name(self) -> str:
        return self.settings.prefix

    @cached_property
    def key_source(self) -> KeySource | None:
        """None unless the flow has a `conversation`."""
        return self.settings.key_source

    @property
    def has_tenants(self) -> bool:
        return self.settings.input.tenant is not None

    @cached_property
    def input_shape(self) -> Shape:
        return Shape(object_of(self.settings.input.fields, others=True))

    @property
    def expected_row(self) -> Expected:
        """The fields that the flow declares or reads, which an input file's rows should have."""
        events = self.settings.input
        reads = [read.keys for reads in self.reads.values() for read in reads if not read.quoted]
        read = [str(keys[2]) for keys in reads if keys[:2] == (START, "output") and keys[2:]]
        waits = (read for name in self.nodes for read in self.references.get(name, ()))
        read += [str(each.keys[0]) for each in waits if each.name == "$event" and each.keys]
        # A dotted ID is a column of that name, unless its first part is a field.
        if events.id and events.id.partition(".")[0] not in {*read, *events.fields} - {events.id}:
            read.append(events.id)
        return Expected(events.fields, tuple(dict.fromkeys(read)))

    @cached_property
    def upstream_fields(self) -> set[str]:
        """The fields of `$metadata` that hold upstream's data, and that any expression names."""
        return self.upstream_fields_of(self.references)

    @property
    def keeps_record_fields(self) -> bool:
        """Whether events queue with their key, headers and timestamp, for any version to read."""
        return self.is_deployed and bool(self.key_source or self.settings.input.dedupe)

    def upstream_fields_of(self, readers: Iterable[str | None]) -> set[str]:
        reads = (read for reader in readers for read in self.references.get(reader, ()))
        return {read.upstream_field for read in reads if read.upstream_field}

    def conversation_fields_of(self, readers: Iterable[str | None]) -> set[str]:
        """The fields of `$conversation` that these nodes read. None stands for the `output`."""
        reads = (read for reader in readers for read in self.references.get(reader, ()))
        return {
            str(key)
            for read in reads
            if read.name == "$conversation" and self.settings.conversation
            for key in read.keys[:1] or ("key", "state", "events")
        }

    def warning_at(self, path: KeyPath, message: str) -> Problem:
        assert self.document
        return self.document.problem(self.document.place_of(path), message, warning=True)

    def promised_fields(self, source: str) -> list[str]:
        """The output fields that a node, or `start`, declares."""
        schema = self.input_shape.schema if source == START else self.nodes[source].output_schema()
        return list(schema.get("properties", ()))

    def names_used(self, kind: str, node: str | None = None) -> list[str]:
        """The models, agents, topics or connections that a node names, or that any does."""
        nodes = [n for name, n in self.nodes.items() if node in (None, name)]
        return [name for n in nodes for _, used, name in n.names_used() if used == kind]

    def family(self) -> list["Flow"]:
        """This flow and all that it calls, however deeply."""
        found = [self]
        for flow in found:
            found += [
                child for child in dict.fromkeys(flow.children.values()) if child not in found
            ]
        return found

    def guardrails(self, nodes: Iterable[str]) -> list[Guardrail]:
        """The guardrails of these nodes and of their tools."""
        return [each for name in nodes for _, each in self.nodes[name].all_guardrails()]

    @property
    def may_escalate(self) -> bool:
        by_tool = any(kind in ("escalation", "flow", "agent") for kind in self._tool_types())
        return by_tool or any(each.action == "escalate" for each in self.guardrails(self.nodes))

    @property
    def has_memory(self) -> bool:
        return any(isinstance(node, AgentNode) and node.memory for node in self.nodes.values())

    @property
    def may_wait(self) -> bool:
        """Whether a run may wait for a person or a time. Any plugin's node may set a timer."""
        timed = (node.type in ("delay", "wait") or plugin_of(node) for node in self.nodes.values())
        return self.may_escalate or any(timed)

    def _tool_types(self) -> Iterator[str]:
        return (tool.type for node in self.nodes.values() for _, tool in node.all_tools())
