"""Edits a YAML text to hold new content, and leaves every unchanged character as it is.

Loading and dumping would keep comments too, but would reflow and reindent the whole file.
"""

import re
from collections.abc import Iterator

from agents_stream.core.jsonio import Json
from agents_stream.studio.editing import formatting
from agents_stream.studio.editing.positions import Entry, YamlNode, parse_positions

MERGE = "<<"
_LONGEST_EXACT = 2**53

Match = tuple[str | int, Entry | None]
"""A key of the new value, and the entry of the text that it came from."""


def rewrite(text: str, old: Json, new: Json) -> str:
    """Return `text`, which holds `old`, edited to hold `new`. Both are mappings or lists."""
    if same(old, new):
        return text
    root, editor = parse_positions(text), _Editor(text)
    if root.inline:
        return text[: root.start] + editor.inline(root, old, new) + text[root.end :]
    start = root.entries[0].start
    rest = text[editor.end_of_line(root.end) :] or "\n"
    return text[:start] + editor.entries(root, start, old, new) + rest


def same(old: Json, new: Json) -> bool:
    """Compare two values, allowing that JavaScript rounds long numbers and sorts numeric keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        in_order = [k for k in old if not k.isdigit()] == [k for k in new if not k.isdigit()]
        return in_order and old.keys() == new.keys() and all(same(old[k], new[k]) for k in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    if type(old) is int and type(new) in (int, float) and abs(old) > _LONGEST_EXACT:
        return float(old) == float(new)
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text

    def end_of_line(self, index: int) -> int:
        found = self._text.find("\n", index)
        return found if found >= 0 else len(self._text)

    def entries(self, node: YamlNode, start: int, old: Json, new: Json) -> str:
        """Rewrite a block collection from `start`. The comments above an entry move with it."""
        text, first = self._text, node.entries[0].start
        column = first - text.rfind("\n", 0, first) - 1
        ends = [start, *(self.end_of_line(entry.value.end) for entry in node.entries)]
        leads = {e.key: text[end : e.start] for e, end in zip(node.entries, ends, strict=False)}
        margin = "\n" + " " * column
        has_blank_lines = len(leads) > 1 and all(
            lead[:2] == "\n\n" for lead in [*leads.values()][1:]
        )
        parts: list[str] = []
        for key, entry in _matches(node, old, new):
            lead = leads[entry.key] if entry else margin
            if not parts and entry is not node.entries[0]:
                lead = "" if start == first and "#" not in lead else "\n" + lead.lstrip("\n")
            elif parts and entry in (None, node.entries[0]):
                lead = "\n" * has_blank_lines + (lead or margin)
            if entry:
                value = self._in_block(entry, column, *_values(entry, key, old, new))
                parts.append(lead + self._head(entry, key) + value)
            else:
                parts.append(lead + formatting.entry(key, new[key], column))
        return "".join(parts)

    def inline(self, node: YamlNode, old: Json, new: Json) -> str:
        """Rewrite a scalar, or a collection that is written in braces or brackets."""
        text = self._text
        if same(old, new):
            return text[node.start : node.end]
        if not (node.entries and _holds_kind(node, new)):
            return (
                _anchor(node).lstrip()
                + " " * bool(node.anchor)
                + formatting.inline(new, node.style)
            )
        ends = [entry.value.end for entry in node.entries]
        leads = {e.key: text[end : e.start] for e, end in zip(node.entries[1:], ends, strict=False)}
        parts: list[str] = []
        for key, entry in _matches(node, old, new):
            if entry:
                gap = text[entry.slot : entry.value.start] or " " * isinstance(key, str)
                value = self.inline(entry.value, *_values(entry, key, old, new))
                part = self._head(entry, key) + gap + value
            else:
                part = f"{formatting.inline(key)}: " * isinstance(key, str) + formatting.inline(
                    new[key]
                )
            parts.append((leads.get(entry.key, ", ") if entry else ", ") * bool(parts) + part)
        return text[node.start : node.entries[0].start] + "".join(parts) + text[ends[-1] : node.end]

    def _in_block(self, entry: Entry, column: int, old: Json, new: Json) -> str:
        """Rewrite an entry's value, from its colon or dash to the end of its last line."""
        text, node = self._text, entry.value
        end, opening_end = self.end_of_line(node.end), self.end_of_line(entry.slot)
        if same(old, new):
            return text[entry.slot : end]
        if _holds_kind(node, new) and not node.inline:
            start = min(opening_end, node.entries[0].start)
            return text[entry.slot : start] + self.entries(node, start, old, new)
        if _holds_kind(node, new) and node.entries and _stays_inline(old, new):
            return (
                text[entry.slot : node.start] + self.inline(node, old, new) + text[node.end : end]
            )
        comment = text[node.end : end]
        if not node.inline or node.style in ("|", ">"):
            found = re.match(r" *(?:&\S+)? *?(?:[|>]\S*)?( +#.*)", text[entry.slot : opening_end])
            comment = found[1] if found else ""
        is_item = isinstance(entry.key, int) and not node.anchor
        first, newline, rest = formatting.in_block(new, column, node.style, item=is_item).partition(
            "\n"
        )
        return _anchor(node) + first + comment + newline + rest

    def _head(self, entry: Entry, key: str | int) -> str:
        is_renamed = isinstance(key, str) and key != entry.key
        return f"{formatting.inline(key)}:" if is_renamed else self._text[entry.start : entry.slot]


def _matches(node: YamlNode, old: Json, new: Json) -> Iterator[Match]:
    """Pair each key of `new` with the entry that it came from, if any, in the order to write."""
    own = {entry.key: entry for entry in node.entries}
    if isinstance(new, list):
        kept: dict[int, Entry] = {}
        for index, item in enumerate(new):
            if (equal := next((k for k in own if same(old[k], item)), None)) is not None:
                kept[index] = own.pop(equal)
        for index in range(len(new)):
            yield index, kept.get(index) or (own.pop(min(own)) if own else None)
    elif MERGE in own or any(map(str.isdigit, new)):
        # Merging and JavaScript both reorder keys, so keep the order that the text has.
        yield from ((key, entry) for key, entry in own.items() if key in new or key == MERGE)
        fresh = [key for key in new if key not in own]
        yield from ((key, None) for key in fresh if key not in old or not same(old[key], new[key]))
    else:
        gone = {index: entry for index, entry in enumerate(node.entries) if entry.key not in new}
        for index, key in enumerate(new):
            was = gone.get(index)
            yield key, own.get(key) or (was if was and _is_like(old[was.key], new[key]) else None)


def _is_like(old: Json, new: Json) -> bool:
    """Return whether `new` is similar enough to `old` to be the same entry under a new name."""
    if isinstance(old, dict) and isinstance(new, dict):
        return sum(same(old[key], new[key]) for key in old.keys() & new.keys()) * 2 >= len(old)
    return same(old, new)


def _values(entry: Entry, key: str | int, old: Json, new: Json) -> tuple[Json, Json]:
    return (None, None) if key == MERGE else (old[entry.key], new[key])


def _holds_kind(node: YamlNode, value: Json) -> bool:
    return bool(value) and node.kind is type(value)


def _stays_inline(old: Json, new: Json) -> bool:
    return formatting.has_lines(old) or not formatting.has_lines(new)


def _anchor(node: YamlNode) -> str:
    return f" &{node.anchor}" if node.anchor else ""
