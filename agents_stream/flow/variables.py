"""Which of a run's variables are still needed, and whether a run from an older flow has them."""

from functools import cache

from agents_stream.core.jsonio import encode
from agents_stream.core.references import Reference
from agents_stream.core.token import Branch, Token
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START

# A smaller output is kept whole, so that a run survives an edit that reads one more field.
LARGE_OUTPUT_BYTES = 8 * 1024


class Variables:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._ahead = cache(self._find_reads_ahead)
        self._needs = cache(self._find_needs)
        self._certain = cache(flow.graph.always_before)

    def trim(self, token: Token, node: str) -> Token:
        """Drop what neither `node` nor anything after it reads."""
        needs = self._needs(node)
        if needs is None:
            return token
        if self._flow.graph.vertices[node].is_merge:
            needs = needs | dict.fromkeys(token.last)
        kept, dropped = {}, []
        for name, entry in token.vars.items():
            if name not in needs:
                dropped.append(name)
                continue
            fields, output = needs[name], entry.get("output")
            unread = output.keys() - fields if fields is not None and type(output) is dict else ()
            if unread and len(encode(output)) > LARGE_OUTPUT_BYTES:
                dropped += [f"{name}.{field}" for field in sorted(unread)[:100]]
                entry = entry | {"output": {k: v for k, v in output.items() if k not in unread}}
            kept[name] = entry
        return token.replace(vars=kept, dropped=(*token.dropped, *dropped)) if dropped else token

    def stranding(self, token: Token, node: str) -> str | None:
        """Why this flow can't take a token on from `node`, if it can't."""
        flow = self._flow
        if node not in flow.nodes:
            return f"the node '{node}' was removed"
        if token.flow_version == flow.version or token.halt:
            return None
        if (
            token.visit
            and token.visit.has_progress
            and token.visit.node_type != flow.nodes[node].type
        ):
            return f"'{node}' was a node of type {token.visit.node_type} when the run reached it"
        return self._misplaced(token, node) or self._lacking(token, node)

    def _misplaced(self, token: Token, node: str) -> str | None:
        graph = self._flow.graph
        loop = token.iterations[-1].reply_to.node if token.iterations else None
        if loop != graph.vertices[node].loop:
            return f"'{node}' has moved into or out of a for_each"
        if token.frames and isinstance(branch := token.frames[-1], Branch):
            merges = {fork.merge for fork in graph.forks.values() if node in fork.inside}
            if branch.merge not in {node, *merges}:
                return f"'{node}' is no longer in the fork that '{branch.merge}' closes"
        return None

    def _lacking(self, token: Token, node: str) -> str | None:
        upstream = self._flow.graph.before(node)
        for read in self._ahead(node):
            if read.quoted or not read.keys or (source := str(read.keys[0])) not in upstream:
                continue
            field = str(read.keys[2]) if read.keys[1:2] == ("output",) and read.keys[2:] else None
            entry = token.vars.get(source)
            if entry is None:
                expected = source in self._certain(node) and 1 not in read.optional
                lacking = source in token.dropped or expected
            else:
                output = entry.get("output")
                absent = field is not None and isinstance(output, dict) and field not in output
                was_dropped = f"{source}.{field}" in token.dropped
                expected = field in self._promised(source) and not read.has_fallback
                lacking = absent and (was_dropped or expected)
            if lacking:
                return f"the flow now reads {read.text}, which this run does not carry"
        return None

    def _promised(self, source: str) -> list[str]:
        flow = self._flow
        schema = flow.input_shape.schema if source == START else flow.nodes[source].output_schema()
        return list(schema.get("properties", ()))

    def _find_reads_ahead(self, node: str) -> list[Reference]:
        graph = self._flow.graph
        readers: list[str | None] = [] if graph.vertices[node].loop else [None]
        for name in sorted({node, *graph.after[node]}):
            readers += [name, *graph.within(name)]
        return [read for reader in readers for read in self._flow.reads.get(reader, ())]

    def _find_needs(self, node: str) -> dict[str, set[str] | None] | None:
        """The output fields needed of each node. None stands for all, at either level."""
        needs: dict[str, set[str] | None] = {}
        for read in self._ahead(node):
            if not read.keys:
                return None
            source = str(read.keys[0])
            fields = needs.setdefault(source, set())
            if len(read.keys) < 2 or read.keys[1:] == ("output",):
                needs[source] = None
            elif fields is not None and read.keys[1] == "output":
                fields.add(str(read.keys[2]))
        return needs
