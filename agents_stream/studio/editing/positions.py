"""Finds where each value of a YAML text begins and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ruamel.yaml import YAML, events

_DASH = re.compile(r"(?:\s|#.*|[&!%]\S*|---)*+-")


@dataclass
class YamlNode:
    """A scalar, alias, mapping or list, with its start and end as indexes into the text."""

    start: int
    end: int
    kind: type | None = None
    """`dict` or `list` for a collection, and None for a scalar or an alias."""
    inline: bool = True
    """False only for a block-style collection, which has an entry on each line."""
    style: str | None = None
    """A scalar's quote character, or `|` or `>` for a block scalar."""
    anchor: str | None = None
    alias: str | None = None
    """The anchor that an alias names."""
    entries: list["Entry"] = field(default_factory=list)

    @cached_property
    def has_references(self) -> bool:
        """Whether there is an anchor or an alias in it."""
        return bool(self.anchor or self.alias) or any(e.value.has_references for e in self.entries)


@dataclass
class Entry:
    """One key of a mapping or one item of a list, with its value."""

    key: str | int
    start: int
    """The index of its key or its dash."""
    slot: int
    """The index just after its colon or its dash."""
    value: YamlNode
    is_merge: bool = False


def parse_positions(text: str) -> YamlNode:
    """Return the root node of `text`, which must be valid YAML and not empty."""
    stream = iter(YAML(typ="safe", pure=True).parse(text))
    first = next(event for event in stream if isinstance(event, events.NodeEvent))
    return _read_node(text, first, stream, 0)


def _read_node(
    text: str, event: events.Event, stream: Iterator[events.Event], slot: int
) -> YamlNode:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, events.ScalarEvent):
        if not (event.value or event.style or event.anchor):
            return YamlNode(slot, slot)
        end = start + len(text[start:end].rstrip("\n"))
        return YamlNode(start, end, style=event.style, anchor=event.anchor)
    if not isinstance(event, events.CollectionStartEvent):
        return YamlNode(start, end, alias=text[start + 1 : end])
    kind = dict if isinstance(event, events.MappingStartEvent) else list
    node = YamlNode(start, slot, kind, bool(event.flow_style), anchor=event.anchor)
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        node.entries.append(entry := _read_entry(text, node, event, stream))
        node.end = entry.value.end
    if node.inline:
        node.end = event.end_mark.index
    return node


def _read_entry(
    text: str, parent: YamlNode, event: events.Event, stream: Iterator[events.Event]
) -> Entry:
    start = slot = event.start_mark.index
    if parent.kind is dict:
        key = _read_node(text, event, stream, start)
        slot = key.end + len(re.split(r"(?<=:)|[^ :]", text[key.end : key.end + 80])[0])
        name = getattr(event, "value", text[key.start : key.end])
        value = _read_node(text, next(stream), stream, slot)
        return Entry(name, start, slot, value, is_merge=name == "<<" and not key.style)
    if not parent.inline and (dash := _DASH.match(text, parent.end)):
        start, slot = dash.end() - 1, dash.end()
    return Entry(len(parent.entries), start, slot, _read_node(text, event, stream, slot))
