"""The names that an expression sees at each place in a flow file, with their declared types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from agents_stream.core.fields import Schema, object_of
from agents_stream.flow.graph import CONVERSATIONS, START, Graph
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.steps.step import METADATA

_TEXT = {"type": "string"}
ERROR = object_of(dict.fromkeys(("code", "message", "node"), _TEXT))
_UPSTREAM: dict[str, Schema] = {"key": _TEXT, "headers": {}, "timestamp": _TEXT, "envelope": {}}
# The readers that the expressions in these top-level keys count as.
_SECTIONS = {"input": START, "conversation": CONVERSATIONS}


@dataclass(frozen=True)
class Scopes:
    """The flow may have errors: a node with errors is in `graph`, but not in `nodes`."""

    graph: Graph
    nodes: Mapping[str, Node]
    event: Schema
    state: Collection[str] | None
    """The fields of `conversation.state`, or None without a conversation."""

    def owner_of(self, path: KeyPath) -> str | None:
        """The node that a path is in, or None for the flow's `output`.

        It is START for `input.when`, and CONVERSATIONS for `conversation.key` and `input.tenant`.
        """
        if not path:  # only a standalone agent's inputs stand nowhere in the file
            return "agent"
        if path[:2] == ("input", "tenant"):  # it sees what a conversation's key does
            return CONVERSATIONS
        around = [n for n, v in self.graph.vertices.items() if path[: len(v.path)] == v.path]
        return around[-1] if around else _SECTIONS.get(str(path[0]))

    def within(self, path: KeyPath) -> KeyPath:
        """The part of a path that is inside its node."""
        vertex = self.graph.vertices.get(self.owner_of(path) or "")
        return path[len(vertex.path) :] if vertex else ()

    def upstream(self, path: KeyPath) -> list[str]:
        """The nodes whose output may be in `$vars` at this path."""
        owner = self.owner_of(path)
        if owner is None:
            return [START, *self.top_level]
        if owner not in self.graph.vertices:
            return [START] * (owner == CONVERSATIONS)
        return [*self.graph.before(owner), *[owner] * (self.within(path)[:1] == ("remember",))]

    @property
    def top_level(self) -> list[str]:
        return [name for name, vertex in self.graph.vertices.items() if not vertex.loop]

    def output_of(self, source: str) -> Schema:
        return self._outputs.get(source, {})

    @cached_property
    def _outputs(self) -> dict[str, Schema]:
        return {name: node.output_schema() for name, node in self.nodes.items()} | {
            START: self.event
        }

    def names_at(self, path: KeyPath) -> dict[str, Schema]:
        """The schema of each name, such as `$vars` or `$args`, that is defined at this path."""
        owner = self.owner_of(path) or ""
        if owner == START:
            return {"$event": {}, "$metadata": object_of(_UPSTREAM)}
        outputs = {n: object_of({"output": self.output_of(n)}) for n in self.upstream(path)}
        names = {"$vars": object_of(outputs)}
        if owner == CONVERSATIONS:
            return names | {"$metadata": object_of(_UPSTREAM | {"event_id": {}})}
        if owner in self.nodes and (within := self.within(path))[:1] not in ((), ("remember",)):
            names |= self.nodes[owner].local_names(within)
        if "$event" in names:
            names["$event"] = self.event
        if owner in self.graph.vertices and self.graph.vertices[owner].loop:
            names |= {"$item": {}, "$index": {"type": "integer"}}
        metadata = [*METADATA, "tenant", *["idempotency_key"] * ("$args" in names)]
        names["$metadata"] = object_of({name: {} for name in metadata} | _UPSTREAM)
        if self.state is not None:
            events = {"type": "array", "items": self.event}
            names["$conversation"] = object_of({"key": _TEXT, "state": {}, "events": events})
        return names

    def previous(self, path: KeyPath) -> str:
        """The expression for the data that reaches this path's node, as far as one does."""
        owner, graph = self.owner_of(path) or "", self.graph
        if owner == START:
            return "$event"
        if (
            owner in graph.vertices
            and graph.vertices[owner].loop
            and owner in graph.entries.values()
        ):
            return "$item"
        upstream = self.upstream(path)
        last = [name for name in upstream[1:] if not graph.after[name] & set(upstream)]
        return f"$vars.{last[-1] if last else START}.output"
