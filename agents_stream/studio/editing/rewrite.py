"""Edits a YAML text to hold new content, and leaves every unchanged character as it is.

Loading and dumping would keep comments too, but would reflow and reindent the whole file.
"""

import re
from collections.abc import Iterator

from agents_stream.core.jsonio import Json
from agents_stream.studio.editing import formatting
from agents_stream.studio.editing.anchors import defined_in, inherited
from agents_stream.studio.editing.formatting import Syntax
from agents_stream.studio.editing.origins import Key, origins, same
from agents_stream.studio.editing.positions import Entry, YamlNode, parse_positions

Match = tuple[Key, Entry | None]
"""A key of the new value, and the entry of the text that it came from."""


def rewrite(text: str, old: Json, new: Json) -> str:
    """Return `text`, which holds `old`, edited to hold `new`. Both are mappings or lists.

    An alias or a `<<` stays wherever it still gives the new value, and is written out elsewhere.
    """
    if same(old, new):
        return text
    root = parse_positions(text)
    editor = _Editor(text, root)
    if root.inline:
        return text[: root.start] + editor.inline(root, old, new) + text[root.end :]
    start, end = root.entries[0].start, editor.end_of_entry(root, root.entries[-1])
    return text[:start] + editor.entries(root, start, old, new) + (text[end:] or "\n")


class _Editor:
    def __init__(self, text: str, root: YamlNode) -> None:
        self._text = text
        self._root = root
        self._anchors: dict[str, Json] = {}
        """The value of each anchor that has been written so far."""

    def end_of_line(self, index: int) -> int:
        found = self._text.find("\n", index)
        return found if found >= 0 else len(self._text)

    def end_of_entry(self, node: YamlNode, entry: Entry) -> int:
        """An entry takes in the comments below it that are indented further."""
        end = self.end_of_line(entry.value.end)
        if entry is node.entries[-1] and node is not self._root:
            return end  # those are its parent's
        below = re.compile(rf"(?:\n+ {{{self._column(node) + 1},}}#.*)*").match(self._text, end)
        return below.end() if below else end

    def entries(self, node: YamlNode, start: int, old: Json, new: Json) -> str:
        """Rewrite a block collection from `start`. An entry's comments move with it."""
        text, first, column = self._text, node.entries[0].start, self._column(node)
        ends = [start, *(self.end_of_entry(node, entry) for entry in node.entries)]
        leads = {e.key: text[end : e.start] for e, end in zip(node.entries, ends, strict=False)}
        margin = "\n" + " " * column
        has_blank_lines = len(leads) > 1 and all(
            lead[:2] == "\n\n" for lead in [*leads.values()][1:]
        )
        parts: list[str] = []
        for key, entry in self._matches(node, old, new):
            lead = leads[entry.key] if entry else margin
            if not parts and entry is not node.entries[0]:
                lead = "" if start == first and "#" not in lead else "\n" + lead.lstrip("\n")
            elif parts and entry in (None, node.entries[0]):
                lead = "\n" * has_blank_lines + (lead or margin)
            if entry:
                parts.append(lead + self._block_entry(node, entry, key, old, new))
            else:
                parts.append(lead + formatting.entry(key, new[key], column))
        return "".join(parts)

    def inline(self, node: YamlNode, old: Json, new: Json) -> str:
        """Rewrite a scalar, or a collection that is written in braces or brackets."""
        text = self._text
        if self._keeps(node, old, new):
            return text[node.start : node.end]
        if not (node.entries and _holds_kind(node, new)):
            written = formatting.inline(self._merging(node, new), node.style)
            return f"&{node.anchor} {written}" if node.anchor else written
        ends = [entry.value.end for entry in node.entries]
        leads = {e.key: text[end : e.start] for e, end in zip(node.entries[1:], ends, strict=False)}
        parts: list[str] = []
        for key, entry in self._matches(node, old, new):
            if entry and entry.is_merge:
                part = text[entry.start : entry.value.end]
            elif entry:
                gap = text[entry.slot : entry.value.start] or " " * isinstance(key, str)
                value = self.inline(entry.value, old[entry.key], new[key])
                part = self._head(entry, key) + gap + value
            else:
                part = f"{formatting.inline(key)}: " * isinstance(key, str) + formatting.inline(
                    new[key]
                )
            parts.append((leads.get(entry.key, ", ") if entry else ", ") * bool(parts) + part)
        return text[node.start : node.entries[0].start] + "".join(parts) + text[ends[-1] : node.end]

    def _column(self, node: YamlNode) -> int:
        first = node.entries[0].start
        return first - self._text.rfind("\n", 0, first) - 1

    def _block_entry(self, node: YamlNode, entry: Entry, key: Key, old: Json, new: Json) -> str:
        text, column, end = self._text, self._column(node), self.end_of_entry(node, entry)
        if entry.is_merge:
            return text[entry.start : end]
        value = self._in_block(entry, column, old[entry.key], new[key])
        last_line = self.end_of_line(entry.value.end)
        below = text[last_line:end]
        if value != text[entry.slot : last_line] and _ends_in_lines(new[key]):
            below = re.sub(r"\n +", "\n" + " " * column, below)  # or they would be more lines
        return self._head(entry, key) + value + below

    def _in_block(self, entry: Entry, column: int, old: Json, new: Json) -> str:
        """Rewrite an entry's value, from its colon or dash to the end of its last line."""
        text, node = self._text, entry.value
        end, opening_end = self.end_of_line(node.end), self.end_of_line(entry.slot)
        if self._keeps(node, old, new):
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
        written = formatting.in_block(self._merging(node, new), column, node.style, item=is_item)
        first, newline, rest = written.partition("\n")
        return f" &{node.anchor}" * bool(node.anchor) + first + comment + newline + rest

    def _head(self, entry: Entry, key: Key) -> str:
        is_renamed = isinstance(key, str) and key != entry.key
        return f"{formatting.inline(key)}:" if is_renamed else self._text[entry.start : entry.slot]

    def _keeps(self, node: YamlNode, old: Json, new: Json) -> bool:
        """Note the node's anchor, and return whether its text can stay without a look inside."""
        if node.anchor:
            self._anchors[node.anchor] = new
        if node.alias:
            return node.alias in self._anchors and same(self._anchors[node.alias], new)
        return same(old, new) and not (node.entries and node.has_references)

    def _merging(self, node: YamlNode, new: Json) -> Json:
        """An alias of a mapping that is edited goes on sharing the other keys, through `<<`."""
        shared = self._anchors.get(node.alias or "")
        if not (isinstance(shared, dict) and isinstance(new, dict) and shared.keys() <= new.keys()):
            return new
        own = {key: new[key] for key in _not_given(shared, new)}
        return new if own in ({}, new) else {Syntax("<<"): Syntax(f"*{node.alias}"), **own}

    def _matches(self, node: YamlNode, old: Json, new: Json) -> Iterator[Match]:
        """Pair each key of `new` with the entry that it came from, in the order to write."""
        own, came_from = {e.key: e for e in node.entries if not e.is_merge}, origins(old, new)
        keys: list[Key] = [*new] if isinstance(new, dict) else [*range(len(new))]
        entries = {key: own[was] for key, was in came_from.items() if was in own}
        is_numbered = isinstance(new, dict) and any(map(str.isdigit, new))
        if len(own) == len(node.entries) and not is_numbered:
            yield from ((key, entries.get(key)) for key in keys)
            return
        # Merging and JavaScript both reorder keys, so keep the order that the text has.
        key_of = {entry.key: key for key, entry in entries.items()}
        shared: dict[str, Json] = {}
        for entry in node.entries:
            if entry.is_merge:
                given = inherited(entry.value, self._anchors, old)
                if given is not None and given.keys() <= new.keys():
                    shared |= given
                    self._anchors |= defined_in(entry.value, old)
                    yield entry.key, entry
            elif entry.key in key_of:
                yield key_of[entry.key], entry
        yield from ((key, None) for key in _not_given(shared, new) if key not in entries)


def _not_given(shared: dict[str, Json], new: dict[str, Json]) -> list[str]:
    return [key for key in new if key not in shared or not same(shared[key], new[key])]


def _holds_kind(node: YamlNode, value: Json) -> bool:
    return bool(value) and node.kind is type(value)


def _stays_inline(old: Json, new: Json) -> bool:
    return formatting.has_lines(old) or not formatting.has_lines(new)


def _ends_in_lines(value: Json) -> bool:
    if isinstance(value, dict | list) and value:
        return _ends_in_lines([*value.values()][-1] if isinstance(value, dict) else value[-1])
    return formatting.has_lines(value)
