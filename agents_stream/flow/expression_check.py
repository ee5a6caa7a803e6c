"""Checks a flow's JavaScript: its syntax, and that what it reads will be there."""

from collections.abc import Mapping

from agents_stream.core.component import LoadContext
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.wording import closest, suggest
from agents_stream.expressions.expression import Script
from agents_stream.expressions.javascript import syntax_error
from agents_stream.expressions.references import Reference
from agents_stream.flow.graph import START, Graph
from agents_stream.flow.pasted import look_alike_in
from agents_stream.nodes.base import Node
from agents_stream.steps.step import METADATA

_ERROR = object_of({name: {"type": "string"} for name in ("code", "message", "node")})
_WHERE = {
    "$args": "only in a tool's own templates",
    "$inputs": "only in an agent that declares `inputs`",
    "$item": "only in the nodes of a for_each",
    "$index": "only in the nodes of a for_each",
}


class ExpressionCheck:
    def __init__(
        self, reading: LoadContext, graph: Graph, nodes: Mapping[str, Node], event: Schema
    ) -> None:
        self._reading = reading
        self._graph = graph
        self._nodes = nodes
        self._event = event

    def check(self, script: Script, owner: str | None) -> None:
        """Report the script's problems. `owner` is its node, or None for the flow's `output`."""
        if failure := syntax_error(script.body):
            line, cause = failure
            problem = f"JavaScript syntax error: {cause.removeprefix('SyntaxError: ')}"
            if odd := look_alike_in("".join(script.body.split("\n")[line : line + 1])):
                problem += f". This line has a {odd}. If that is not in a text, type it again plain"
            self._reading.errors.append((script.place.below(line), problem))
            return
        for reference in script.references:
            if not reference.quoted and (finding := self._follow(reference, script, owner)):
                problem, certain = finding
                report = self._reading.errors if certain else self._reading.warnings
                report.append((script.place.below(reference.line), f"{reference.text}: {problem}"))

    def _follow(
        self, reference: Reference, script: Script, owner: str | None
    ) -> tuple[str, bool] | None:
        if reference.name == "$vars":
            return self._follow_vars(reference, owner) if reference.keys else None
        if owner is not None and owner not in self._nodes:
            return None  # the node has other errors, so its own names are unknown
        names: dict[str, Schema] = {}
        if owner is not None:
            vertex = self._graph.vertices[owner]
            names = self._nodes[owner].local_names(script.place.path[len(vertex.path) :])
            if vertex.loop:
                names |= {"$item": {}, "$index": {"type": "integer"}}
        metadata = [*METADATA, "idempotency_key"] if "$args" in names else METADATA
        names["$metadata"] = object_of({name: {} for name in metadata})
        if reference.name not in names:
            return f"{reference.name} exists {_WHERE[reference.name]}", True
        return _walk(names[reference.name], reference, 0)

    def _follow_vars(self, reference: Reference, owner: str | None) -> tuple[str, bool] | None:
        graph, source = self._graph, str(reference.keys[0])
        top_level = [name for name, vertex in graph.vertices.items() if not vertex.loop]
        upstream = graph.before(owner) if owner else [START, *top_level]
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
