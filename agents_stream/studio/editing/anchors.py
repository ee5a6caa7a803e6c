"""Carries an edit of a YAML anchor's value over to its aliases, as a text editor would."""

from collections.abc import Iterator, Mapping

from agents_stream.core.jsonio import Json
from agents_stream.studio.editing.origins import ALIKE, EDGES, likeness, origins, same
from agents_stream.studio.editing.positions import YamlNode, parse_positions

_ABSENT = object()


def follow_anchors(text: str, old: Json, new: Json) -> Json:
    """Return `new`, with each unedited alias and inherited key as its anchor now has it.

    Edges don't follow: connecting one node must not connect those that inherit from it.
    """
    if "*" not in text:
        return new
    return _Follower().follow(parse_positions(text), old, new, is_original=True)


def inherited(merge: YamlNode, anchors: Mapping[str, Json], old: Json) -> dict[str, Json] | None:
    """Return the keys that `<<` gives the mapping `old`, or None if an anchor is missing."""
    keys: dict[str, Json] = {}
    for source in _sources(merge):
        value = anchors.get(source.alias) if source.alias else _written_in(source, old)
        if not isinstance(value, dict):
            return None
        keys = value | keys
    return keys


def defined_in(merge: YamlNode, old: Json) -> dict[str, Json]:
    """Return the anchors that `<<: &name {…}` defines, with their values."""
    return {each.anchor: _written_in(each, old) for each in _sources(merge) if each.anchor}


class _Follower:
    def __init__(self) -> None:
        self._before: dict[str, Json] = {}
        self._after: dict[str, Json] = {}

    def follow(self, node: YamlNode, old: Json, new: Json, *, is_original: bool) -> Json:
        """`is_original` is false within an entry that may be another one in the old one's place."""
        if node.alias in self._after:
            return _followed(old, new, self._before[node.alias], self._after[node.alias])
        if node.has_references and node.kind is type(new):
            new = self._entries(node, old, new, is_original)
        if node.anchor:
            self._before[node.anchor] = old
            self._after[node.anchor] = new if is_original else old
        return new

    def _entries(self, node: YamlNode, old: Json, new: Json, is_original: bool) -> Json:
        keys, new = {was: key for key, was in origins(old, new).items()}, new.copy()
        for entry in node.entries:
            if entry.is_merge:
                self._inherit(node, entry.value, old, new)
            elif (key := keys.get(entry.key)) is not None:
                was = old[entry.key]
                is_same = key == entry.key
                if node.kind is list:
                    is_same = likeness(was, new[key]) > ALIKE if entry.value.kind else is_same
                new[key] = self.follow(
                    entry.value, was, new[key], is_original=is_original and is_same
                )
        return new

    def _inherit(self, node: YamlNode, merge: YamlNode, old: Json, new: dict[str, Json]) -> None:
        before, after = (inherited(merge, each, old) for each in (self._before, self._after))
        if before is None or after is None:
            return
        own = {entry.key for entry in node.entries} | EDGES
        for key in [key for key in before | after if key not in own]:
            value = _followed(*(each.get(key, _ABSENT) for each in (old, new, before, after)))
            if value is _ABSENT:
                new.pop(key, None)
            else:
                new[key] = value


def _followed(old: Json, new: Json, before: Json, after: Json) -> Json:
    is_unedited = same(old, new) and same(old, before)
    return after if is_unedited and [*_edges(before)] == [*_edges(after)] else new


def _edges(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        yield from ((key, value[key]) for key in value if key in EDGES)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _edges(item)


def _sources(merge: YamlNode) -> list[YamlNode]:
    return [entry.value for entry in merge.entries] if merge.kind is list else [merge]


def _written_in(source: YamlNode, old: Json) -> dict[str, Json]:
    return {str(entry.key): old[entry.key] for entry in source.entries if entry.key in old}
