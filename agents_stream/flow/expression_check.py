"""Checks a flow's JavaScript: its syntax, and that what it reads will be there."""

import re
from collections.abc import Iterator
from contextlib import suppress

from agents_stream.core.component import LoadContext
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.wording import closest, suggest
from agents_stream.expressions.aliases import Aliases
from agents_stream.expressions.expression import Expression, Script
from agents_stream.expressions.javascript import syntax_error
from agents_stream.expressions.references import Reference
from agents_stream.expressions.syntax import Syntax
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.flow.pasted import look_alike_in
from agents_stream.flow.scopes import ERROR, Scopes
from agents_stream.flow.script_check import script_warnings
from agents_stream.nodes.base import KeyPath

_WHERE = {
    "$args": "only in a tool's own templates",
    "$inputs": "only in an agent that declares `inputs`",
    "$item": "only in the nodes of a for_each",
    "$index": "only in the nodes of a for_each",
    "$event": "only in `input.when` and in a wait's `when`",
    "$conversation": "only in the nodes and the `output` of a flow that has `conversation`",
    "$vars": "only once a run has begun. Here, the record is $event",
}


class ExpressionCheck:
    """What only a syntax tree shows is a warning, since flows with such faults have loaded."""

    def __init__(self, reading: LoadContext, scopes: Scopes) -> None:
        self._reading = reading
        self._scopes = scopes

    def check(self, script: Script) -> None:
        """Report the script's problems."""
        errors, warnings, place = self._reading.errors, self._reading.warnings, script.place
        if failure := syntax_error(script.body):
            errors.append((place.below(failure[0]), _explain_syntax(script, *failure)))
            return
        is_sound = True
        for reference in script.references:
            if not reference.quoted and (finding := self._follow(reference, place.path)):
                problem, certain = finding
                is_sound = is_sound and not certain
                report = errors if certain else warnings
                report.append((place.below(reference.line), f"{reference.text}: {problem}"))
        if isinstance(script, Expression) and script.is_path:
            return
        # QuickJS may know newer syntax than the parser, and take deeper nesting than Python.
        with suppress(RecursionError):
            if not (syntax := Syntax(script.body)).root.has_error:
                aliases = Aliases(syntax)
                found = [*script_warnings(script, syntax, aliases, self._scopes)]
                found += self._follow_aliases(script, aliases) if is_sound else ()
                warnings += [(place.below(line), problem) for line, problem in found]

    def _follow_aliases(self, script: Script, aliases: Aliases) -> Iterator[tuple[int, str]]:
        named = {reference.upstream_field for reference in script.references}
        faulty = {
            (each.name, each.keys)
            for each in script.references
            if self._follow(each, script.place.path)
        }
        for read in sorted(aliases.reads(), key=lambda read: len(read.keys)):
            starts = {(read.name, read.keys[:length]) for length in range(len(read.keys) + 1)}
            finding = self._follow(read, script.place.path)
            if read.upstream_field and read.upstream_field not in named:
                finding = "only code that spells this field out gets it. Write it in full", True
            if finding and (finding[1] or not read.has_fallback) and not starts & faulty:
                faulty.add((read.name, read.keys))
                yield read.line, f"{read.text}: {finding[0]}"

    def _follow(self, reference: Reference, path: KeyPath) -> tuple[str, bool] | None:
        scopes, owner = self._scopes, self._scopes.owner_of(path)
        if reference.name == "$vars" and owner != START:
            return self._follow_vars(reference, path) if reference.keys else None
        if owner in scopes.graph.vertices and owner not in scopes.nodes:
            return None  # the node has other errors, so its own names are unknown
        names = scopes.names_at(path)
        if reference.name not in names:
            # Flows that were written before these names meant anything must still load.
            may_be_own = reference.name in ("$conversation", "$event") and scopes.state is None
            certain = not may_be_own or owner in (START, CONVERSATIONS)
            return f"{reference.name} exists {_WHERE[reference.name]}", certain
        if reference.name == "$conversation" and (finding := self._follow_state(reference)):
            return finding
        return _walk(names[reference.name], reference, 0)

    def _follow_state(self, reference: Reference) -> tuple[str, bool] | None:
        declared, nodes = self._scopes.state or (), self._scopes.nodes
        if reference.keys[:1] != ("state",) or not reference.keys[1:]:
            return None
        if (field := str(reference.keys[1])) in declared:
            return None
        known = [*declared, *(name for node in nodes.values() for name in node.remember)]
        if field not in known:
            fix = suggest(field, known) if known else "Give it a value under `conversation.state`"
            is_certain = nodes.keys() == self._scopes.graph.vertices.keys()
            return (f"the state has no field '{field}'. {fix}", True) if is_certain else None
        if reference.has_fallback or 2 in reference.optional:
            return None
        return f"a new key has no '{field}'. Give it a value under `conversation.state`", False

    def _follow_vars(self, reference: Reference, path: KeyPath) -> tuple[str, bool] | None:
        scopes, source = self._scopes, str(reference.keys[0])
        graph, upstream = scopes.graph, scopes.upstream(path)
        if source != START and source not in graph.vertices:
            others = dict.fromkeys([*upstream, *scopes.top_level]) if graph.errors else upstream
            return f"there is no node '{source}'. {suggest(source, others)}", True
        # With a broken edge, what is upstream is unknown.
        if source not in upstream and not graph.errors:
            problem = f"'{source}' does not run before this. Upstream are: {', '.join(upstream)}"
            return problem, True
        parts = {"output": scopes.output_of(source)} | ({} if source == START else {"error": ERROR})
        node = scopes.nodes.get(source)
        if reference.keys[1:2] == ("error",) and node and not node.on_error:
            return f"'{source}' has no `on_error`, so its failure ends the run. Add one", True
        return _walk(object_of(parts), reference, 1) or self._follow_merge(reference)

    def _follow_merge(self, reference: Reference) -> tuple[str, bool] | None:
        graph, source = self._scopes.graph, str(reference.keys[0])
        is_merge = source != START and graph.vertices[source].is_merge
        if not is_merge or graph.errors or len(reference.keys) < 3:
            return None
        ends, key = graph.leading_to(source), str(reference.keys[2])
        if reference.keys[1] != "output" or key in ends or not ends:
            return None
        return f"no branch of '{source}' ends at '{key}'. {suggest(key, ends)}", False


def _explain_syntax(script: Script, line: int, cause: str) -> str:
    if not script.source.strip():
        return "the expression is empty. Write one, or remove it"
    problem = f"JavaScript syntax error: {cause.removeprefix('SyntaxError: ')}"
    written = "".join(script.body.split("\n")[line : line + 1])
    if odd := look_alike_in(written):
        return f"{problem}. This line has a {odd}. If that is not in a text, type it again plain"
    if re.search(r"\bawait\s", written):
        return f"{problem}. Nothing can be awaited here. Use a node or a tool for I/O"
    return f"{problem}. To compare, write `==`" if "invalid assignment" in cause else problem


def _walk(schema: Schema, reference: Reference, start: int) -> tuple[str, bool] | None:
    """Follow a reference through a schema. Returns a problem and whether it is certain, or None."""
    for key in reference.keys[start:]:
        fields = schema.get("properties")
        if isinstance(key, int):
            schema = items if isinstance(items := schema.get("items"), dict) else {}
        elif schema.get("type") in ("string", "number", "integer", "boolean", "array"):
            if key == "length":
                return None
            fix = "Did you mean 'length'?" if closest(key, ["length"], 0.75) else "Remove it"
            return f"a value of type {schema['type']} has no field '{key}'. {fix}", True
        elif not fields and schema.get("additionalProperties") is not False:
            return None
        elif key in (fields := fields or {}):
            schema = fields[key] if isinstance(fields[key], dict) else {}
        elif "output" in fields and start == 1 and key == reference.keys[1]:
            fix = ".output in place of n8n's .json" if key == "json" else f".output.{key}"
            return f"a node's fields are under `output`. Write {fix}", True
        elif schema.get("additionalProperties") is False:
            return f"there is no field '{key}'. {suggest(key, fields)}", True
        elif meant := closest(key, fields, cutoff=0.75):
            return f"'{key}' is not declared. Did you mean '{meant}'? If not, declare it", True
        else:
            return f"'{key}' is not declared, so it may be missing. Declare it to be sure", False
    return None
