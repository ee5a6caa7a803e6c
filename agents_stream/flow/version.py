"""A flow's version: twelve hex digits that change with whatever changes its behaviour.

The first six are a hash of its content, of the files that it names and of the flows that it calls.
The last six are a hash of its structure alone: its nodes, their edges, and what they read and give.
A run's version so tells whether it began under the same structure, which can't have stranded it.
"""

from collections.abc import Sequence

from agents_stream.core.ids import stable_id
from agents_stream.flow.flow import Flow

_DIGITS = 6


def version_of(flow: Flow, content_hashes: Sequence[str]) -> str:
    """`content_hashes`: the flow's own, then that of each flow that it calls, however deeply."""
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
