"""Trims `$vars` to what later nodes read, and tells when a changed flow can't go on with a run."""

from collections.abc import Collection, Iterable
from functools import cache

from agents_stream.core.jsonio import encode
from agents_stream.expressions.references import Reference
from agents_stream.flow.flow import Flow
from agents_stream.flow.version import have_same_structure
from agents_stream.steps.context import Branch, RunContext

# A smaller output is kept whole, so that a run survives an edit that reads one more field.
LARGE_OUTPUT_BYTES = 8 * 1024
# Only the first so many of an output's dropped fields are listed, in sorted order.
LISTED_FIELDS = 100


class Variables:
    """Knows what each node of a flow, and the nodes after it, read of `$vars`."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._readers = cache(self._find_readers)
        self._ahead = cache(self._find_reads_ahead)
        self._needs = cache(self._find_needs)
        self._upstream_reads = cache(self._find_upstream_reads)
        self._distinct_reads = cache(self._find_distinct_reads)
        self._certain = cache(flow.graph.always_before)

    def trim(self, context: RunContext, node: str) -> RunContext:
        """Drop what neither `node` nor anything after it reads."""
        needs = self._needs(node)
        if needs is None:
            return context
        if self._flow.graph.vertices[node].is_merge:
            needs = needs | dict.fromkeys(context.last)
        carried, dropped = {}, []
        kept = {name: fields for name, fields in context.kept.items() if name in needs}
        for name, entry in context.vars.items():
            if name not in needs:
                dropped.append(name)
                continue
            fields, output = needs[name], entry.get("output")
            unread = output.keys() - fields if fields is not None and type(output) is dict else ()
            if unread and len(encode(output)) > LARGE_OUTPUT_BYTES:
                dropped += [f"{name}.{field}" for field in sorted(unread)[:LISTED_FIELDS]]
                intact = [f for f in fields or () if not self._has_lost(context, name, [f])]
                kept[name] = tuple(sorted(intact))
                entry = entry | {"output": {k: v for k, v in output.items() if k not in unread}}
            carried[name] = entry
        if not dropped:
            return context
        return context.replace(vars=carried, dropped=(*context.dropped, *dropped), kept=kept)

    def stranding(self, context: RunContext, node: str) -> str | None:
        """Return why this flow can't go on with the run from `node`, or None if it can."""
        flow = self._flow
        if node not in flow.nodes:
            return f"the node '{node}' was removed"
        if context.flow_version == flow.text_hash or context.halt:
            return None
        if context.flow_version != flow.version and (why := self._lacks_beside_vars(context, node)):
            return why
        if have_same_structure(context.flow_version, flow.version):
            # A worker of another version may have trimmed it on the way.
            return self._trimmed_away(context, node)
        if (
            context.visit
            and context.visit.has_progress
            and context.visit.node_type != flow.nodes[node].type
        ):
            return f"'{node}' was a node of type {context.visit.node_type} when the run reached it"
        return (
            self._misplaced(context, node)
            or self._trimmed_away(context, node)
            or self._never_given(context, node)
        )

    def upstream_sources(self, node: str) -> set[str]:
        """The earlier nodes that this node and later ones read by name."""
        return {source for source, _, read in self._upstream_reads(node) if read.keys}

    def _lacks_beside_vars(self, context: RunContext, node: str) -> str | None:
        """Find a use of the conversation or of upstream's record, which the run does not carry."""
        flow, snapshot, readers = self._flow, context.conversation, self._readers(node)
        if missing := flow.upstream_fields_of(readers) - (context.upstream or {}).keys():
            return _not_carried(f"$metadata.{min(missing)}")
        fields = flow.conversation_fields_of(readers)
        if snapshot:
            lacks_events = "events" in fields and snapshot.events is None
            return _not_carried("$conversation.events") if lacks_events else None
        keys = {key for name in readers if name for key in flow.nodes[name].conversation_keys()}
        if fields or keys - {"history"}:
            return "the flow now needs a conversation, and this run began outside one"
        return None

    def _misplaced(self, context: RunContext, node: str) -> str | None:
        graph = self._flow.graph
        loop = context.iterations[-1].reply_to.node if context.iterations else None
        if loop != graph.vertices[node].loop:
            return f"'{node}' has moved into or out of a for_each"
        if context.frames and isinstance(branch := context.frames[-1], Branch):
            merges = {fork.merge for fork in graph.forks.values() if node in fork.inside}
            if branch.merge not in {node, *merges}:
                return f"'{node}' is no longer in the fork that '{branch.merge}' closes"
        return None

    def _trimmed_away(self, context: RunContext, node: str) -> str | None:
        """Find a read of something that was dropped, which would wrongly look absent."""
        if not context.dropped:
            return None
        trimmed = {name.partition(".")[0] for name in context.dropped}
        for (source, fields), read in self._distinct_reads(node).items():
            if source in trimmed and self._has_lost(context, source, fields):
                return _not_carried(read.text)
        if self._flow.graph.vertices[node].is_merge:
            for source in trimmed.intersection(context.last):
                if self._has_lost(context, source, None):
                    return _not_carried(f"$vars.{source}.output")
        return None

    def _has_lost(self, context: RunContext, source: str, fields: Collection[str] | None) -> bool:
        if source not in context.vars:
            return True
        # A stored context may lack `kept`. If it began under this flow, what that reads was kept.
        flow, version = self._flow, context.flow_version
        is_ours = version == flow.text_hash or have_same_structure(version, flow.version)
        listed_only = is_ours and source not in context.kept
        return may_have_lost(context, source, fields, listed_only=listed_only)

    def _never_given(self, context: RunContext, node: str) -> str | None:
        """Find a read of a new node or field, which the flow counts on and this run never had."""
        for source, field, read in self._upstream_reads(node):
            if not read.keys:
                continue
            if (entry := context.vars.get(source)) is None:
                lacking = source in self._certain(node) and 1 not in read.optional
            else:
                output = entry.get("output")
                absent = isinstance(output, dict) and field not in output
                promised = field in self._flow.promised_fields(source)
                lacking = absent and promised and not read.has_fallback
            if lacking:
                return _not_carried(read.text)
        return None

    def _find_upstream_reads(self, node: str) -> list[tuple[str, str | None, Reference]]:
        """List what this node and later ones read of earlier nodes, as (node, field, read)."""
        upstream, found = self._flow.graph.before(node), []
        for read in self._ahead(node):
            field = str(read.keys[2]) if read.keys[1:2] == ("output",) and read.keys[2:] else None
            sources = [name for name in upstream if not read.keys or name == read.keys[0]]
            found += [(source, field, read) for source in sources if not read.quoted]
        return found

    def _find_distinct_reads(
        self, node: str
    ) -> dict[tuple[str, tuple[str, ...] | None], Reference]:
        """The first upstream read of each node and output fields. None stands for all fields."""
        found: dict[tuple[str, tuple[str, ...] | None], Reference] = {}
        for source, field, read in self._upstream_reads(node):
            reads_output = read.keys[1:2] in ((), ("output",))
            fields = (field,) if field is not None else None if reads_output else ()
            found.setdefault((source, fields), read)
        return found

    def _find_reads_ahead(self, node: str) -> list[Reference]:
        return [read for reader in self._readers(node) for read in self._flow.reads.get(reader, ())]

    def _find_readers(self, node: str) -> list[str | None]:
        """The node and all that may run after it. None stands for the flow's `output`."""
        graph = self._flow.graph
        readers: list[str | None] = [] if graph.vertices[node].loop else [None]
        for name in sorted({node, *graph.after[node]}):
            readers += [name, *graph.within(name)]
        return readers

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


def _not_carried(read: str) -> str:
    return f"the flow now reads {read}, which this run does not carry"


def dropped_fields(context: RunContext, node: str) -> list[str]:
    """Return the fields of a node's output that the context lists as dropped."""
    prefix = f"{node}."
    return [name.removeprefix(prefix) for name in context.dropped if name.startswith(prefix)]


def may_have_lost(
    context: RunContext, node: str, fields: Collection[str] | None, *, listed_only: bool = False
) -> bool:
    """Whether trimming may be why the output lacks one of these fields. None stands for all."""
    output = context.vars[node].get("output")
    if not (isinstance(output, dict) and (listed := dropped_fields(context, node))):
        return False
    absent = [field for field in (listed if fields is None else fields) if field not in output]
    if any(field in listed for field in absent):
        return True
    if listed_only or len(listed) < LISTED_FIELDS:
        return False
    return fields is None or any(
        sum(name < field for name in listed) >= LISTED_FIELDS
        for field in absent
        if field not in context.kept.get(node, ())
    )


def join_trimming(
    branches: Iterable[RunContext],
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """Return `dropped` and `kept` for a context that has all that these branches carry."""
    carried: set[str] = set()
    whole: set[str] = set()
    dropped: dict[str, None] = {}
    kept: dict[str, tuple[str, ...]] = {}
    for branch in branches:
        carried |= branch.vars.keys()
        whole |= {node for node in branch.vars if not dropped_fields(branch, node)}
        dropped |= dict.fromkeys(branch.dropped)
        for node, fields in branch.kept.items():
            kept[node] = tuple(sorted({*kept.get(node, ()), *fields}))
    return (
        tuple(n for n in dropped if n not in carried and n.partition(".")[0] not in whole),
        {node: fields for node, fields in kept.items() if node not in whole},
    )
