"""Checks a flow's JavaScript: its syntax, and that what it reads will be there."""

import re
from collections.abc import Collection, Mapping

from agents_stream.core.component import LoadContext
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.wording import closest, suggest
from agents_stream.expressions.expression import Condition, Script
from agents_stream.expressions.javascript import syntax_error
from agents_stream.expressions.references import Reference
from agents_stream.flow.graph import CONVERSATIONS, START, Graph
from agents_stream.flow.pasted import look_alike_in
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.steps.step import METADATA

_ERROR = object_of({name: {"type": "string"} for name in ("code", "message", "node")})
_WHERE = {
    "$args": "only in a tool's own templates",
    "$inputs": "only in an agent that declares `inputs`",
    "$item": "only in the nodes of a for_each",
    "$index": "only in the nodes of a for_each",
    "$event": "only in `input.when` and in a wait's `when`",
    "$conversation": "only in the nodes and the `output` of a flow that has `conversation`",
    "$vars": "only once a run has begun. Here, the record is $event",
}
_ASSIGNS_TO_EVENT = re.compile(r"\$event(?:\??\.\w+)+\s*=(?![=>])")
_TEXT = {"type": "string"}
_UPSTREAM: dict[str, Schema] = {"key": _TEXT, "headers": {}, "timestamp": _TEXT, "envelope": {}}


class ExpressionCheck:
    def __init__(
        self,
        reading: LoadContext,
        graph: Graph,
        nodes: Mapping[str, Node],
        event: Schema,
        state: Collection[str] | None,
    ) -> None:
        """`state` has the fields of `conversation.state`, and is None without a conversation."""
        self._reading = reading
        self._graph = graph
        self._nodes = nodes
        self._event = event
        self._state = state

    def check(self, script: Script, owner: str | None) -> None:
        """Report the script's problems. `owner` is its node, or None for the flow's `output`.

        It is START for `input.when`, and CONVERSATIONS for `conversation.key` and `input.tenant`.
        """
        if failure := syntax_error(script.body):
            line, cause = failure
            problem = f"JavaScript syntax error: {cause.removeprefix('SyntaxError: ')}"
            if odd := look_alike_in("".join(script.body.split("\n")[line : line + 1])):
                problem += f". This line has a {odd}. If that is not in a text, type it again plain"
            self._reading.errors.append((script.place.below(line), problem))
            return
        if isinstance(script, Condition) and _ASSIGNS_TO_EVENT.search(script.source):
            self._reading.warnings.append((script.place, "`=` assigns. To compare, write `==`"))
        for reference in script.references:
            if not reference.quoted and (finding := self._follow(reference, script, owner)):
                problem, certain = finding
                report = self._reading.errors if certain else self._reading.warnings
                report.append((script.place.below(reference.line), f"{reference.text}: {problem}"))

    def _follow(
        self, reference: Reference, script: Script, owner: str | None
    ) -> tuple[str, bool] | None:
        if reference.name == "$vars" and owner != START:
            return self._follow_vars(reference, script, owner) if reference.keys else None
        if owner in self._graph.vertices and owner not in self._nodes:
            return None  # the node has other errors, so its own names are unknown
        names = self._names_for(script, owner)
        if reference.name not in names:
            # Flows that were written before these names meant anything must still load.
            may_be_own = reference.name in ("$conversation", "$event") and self._state is None
            certain = not may_be_own or owner in (START, CONVERSATIONS)
            return f"{reference.name} exists {_WHERE[reference.name]}", certain
        if reference.name == "$conversation" and (finding := self._follow_state(reference)):
            return finding
        return _walk(names[reference.name], reference, 0)

    def _names_for(self, script: Script, owner: str | None) -> dict[str, Schema]:
        if owner == START:
            return {"$event": {}, "$metadata": object_of(_UPSTREAM)}
        if owner == CONVERSATIONS:
            return {"$metadata": object_of(_UPSTREAM | {"event_id": {}})}
        names: dict[str, Schema] = {}
        if owner is not None:
            if (within := self._within(script, owner))[:1] != ("remember",):
                names = self._nodes[owner].local_names(within)
            if "$event" in names:
                names["$event"] = self._event
            if self._graph.vertices[owner].loop:
                names |= {"$item": {}, "$index": {"type": "integer"}}
        metadata = [*METADATA, "tenant", *["idempotency_key"] * ("$args" in names)]
        names["$metadata"] = object_of({name: {} for name in metadata} | _UPSTREAM)
        if self._state is not None:
            events = {"type": "array", "items": self._event}
            names["$conversation"] = object_of({"key": _TEXT, "state": {}, "events": events})
        return names

    def _follow_state(self, reference: Reference) -> tuple[str, bool] | None:
        declared = self._state or ()
        if reference.keys[:1] != ("state",) or not reference.keys[1:]:
            return None
        if (field := str(reference.keys[1])) in declared:
            return None
        known = [*declared, *(name for node in self._nodes.values() for name in node.remember)]
        if field not in known:
            fix = suggest(field, known) if known else "Give it a value under `conversation.state`"
            is_certain = self._nodes.keys() == self._graph.vertices.keys()
            return (f"the state has no field '{field}'. {fix}", True) if is_certain else None
        if reference.has_fallback or 2 in reference.optional:
            return None
        return f"a new key has no '{field}'. Give it a value under `conversation.state`", False

    def _within(self, script: Script, owner: str) -> KeyPath:
        return script.place.path[len(self._graph.vertices[owner].path) :]

    def _follow_vars(
        self, reference: Reference, script: Script, owner: str | None
    ) -> tuple[str, bool] | None:
        graph, source = self._graph, str(reference.keys[0])
        top_level = [name for name, vertex in graph.vertices.items() if not vertex.loop]
        if owner is None:
            upstream = [START, *top_level]
        elif owner == CONVERSATIONS:
            upstream = [START]
        else:
            remembers = self._within(script, owner)[:1] == ("remember",)
            upstream = [*graph.before(owner), *[owner] * remembers]
        if source != START and source not in graph.vertices:
            others = dict.fromkeys([*upstream, *top_level]) if graph.errors else upstream
            return f"there is no node '{source}'. {suggest(source, others)}", True
        # With a broken edge, what is upstream is unknown.
        if source not in upstream and not graph.errors:
            problem = f"'{source}' does not run before this. Upstream are: {', '.join(upstream)}"
            return problem, True
        if source == START:
            return _walk(object_of({"output": self._event}), reference, 1)
        node = self._nodes.get(source)
        parts = {"output": node.output_schema() if node else {}, "error": _ERROR}
        if reference.keys[1:2] == ("error",) and node and not node.on_error:
            return f"'{source}' has no `on_error`, so its failure ends the run. Add one", True
        return _walk(object_of(parts), reference, 1)


def _walk(schema: Schema, reference: Reference, start: int) -> tuple[str, bool] | None:
    """Follow a reference through a schema. Returns a problem and whether it is certain, or None."""
    for key in reference.keys[start:]:
        fields = schema.get("properties")
        if isinstance(key, int):
            schema = items if isinstance(items := schema.get("items"), dict) else {}
        elif schema.get("type") in ("string", "number", "integer", "boolean", "array"):
            if key == "length":
                return None
            return f"a value of type {schema['type']} has no field '{key}'. Remove it", True
        elif not fields and schema.get("additionalProperties") is not False:
            return None
        elif key in (fields := fields or {}):
            schema = fields[key] if isinstance(fields[key], dict) else {}
        elif "output" in fields and start == 1 and key == reference.keys[1]:
            return f"a node's fields are under `output`. Write .output.{key}", True
        elif schema.get("additionalProperties") is False:
            return f"there is no field '{key}'. {suggest(key, fields)}", True
        elif meant := closest(key, fields, cutoff=0.75):
            return f"'{key}' is not declared. Did you mean '{meant}'? If not, declare it", True
        else:
            return f"'{key}' is not declared, so it may be missing. Declare it to be sure", False
    return None
