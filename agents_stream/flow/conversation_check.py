"""Checks that `remember`, `history` and `wait` stand only where they can keep their promises."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from agents_stream.core.wording import closest
from agents_stream.expressions.references import Reference
from agents_stream.expressions.templates import Template
from agents_stream.flow.conversation import ConversationSettings
from agents_stream.flow.graph import Graph
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.nodes.wait import WaitNode

_BARE = re.compile(r"\s*!*\$(?:conversation|vars|metadata)\b")

Findings = Iterator[tuple[KeyPath, str]]


def conversation_errors(graph: Graph, nodes: Mapping[str, Node], *, is_declared: bool) -> Findings:
    for name, node in nodes.items():
        vertex = graph.vertices[name]
        for key in node.conversation_keys():
            what = "a `wait`" if key == "type" else f"`{key}`"
            if vertex.loop:
                why = "since its items run at once. Put it on or after"
                yield (*vertex.path, key), f"{what} can't be in a for_each, {why} '{vertex.loop}'"
            elif not is_declared:
                fix = 'Add `conversation: {key: "{{ $vars.start.output.… }}"}`'
                yield (*vertex.path, key), f"{what} needs a `conversation`. {fix}"
        for field, value in node.remember.items():
            if isinstance(text := value.tree, Template) and _BARE.match(text.prefix):
                problem = "this would be stored as text. Put the expression in {{ }}"
                yield (*vertex.path, "remember", field), problem
    involved = [name for name, node in nodes.items() if node.conversation_keys()]
    for one, other in combinations(involved, 2):
        if graph.are_parallel(one, other):
            yield from _clashes(one, nodes[one], nodes[other], graph.vertices[other].path)


def _clashes(name: str, node: Node, other: Node, path: KeyPath) -> Findings:
    if isinstance(node, WaitNode) and isinstance(other, WaitNode):
        why = "so either could take an event. Use one wait, and a switch after it"
        yield (*path, "type"), f"'{name}' waits in a parallel branch, {why}"
    for field in node.remember.keys() & other.remember.keys():
        why = "so one value would be lost. Set it after the merge"
        yield (*path, "remember", field), f"'{name}' sets '{field}' in a parallel branch, {why}"


def conversation_warnings(
    graph: Graph,
    nodes: Mapping[str, Node],
    settings: ConversationSettings,
    reads: Iterable[Reference],
) -> Findings:
    if settings.key.parts == [settings.key.prefix]:
        fix = "For a field, write {{ $vars.start.output.… }}"
        yield ("conversation", "key"), f"all events get this one key, and run in turn. {fix}"
    if settings.max_delay and settings.debounce and settings.max_delay < settings.debounce:
        problem = "this is shorter than `debounce`, which then has no effect. Swap them"
        yield ("conversation", "max_delay"), problem
    read = {r.keys[1] for r in reads if r.name == "$conversation" and r.keys[1:]}
    never_set = settings.state.keys() - {
        field for node in nodes.values() for field in node.remember
    }
    for name, node in nodes.items():
        for field in node.remember.keys() - settings.state.keys() - read:
            if meant := closest(field, never_set, cutoff=0.5):
                problem = f"'{field}' is not in `conversation.state`. Did you mean '{meant}'?"
                yield (*graph.vertices[name].path, "remember", field), problem
