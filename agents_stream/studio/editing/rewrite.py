"""Changes a YAML text to hold other content. What did not change stays, to the character.

Loading and dumping would keep comments too, but would reflow and reindent the whole file.
"""

import re
from collections.abc import Iterator

from agents_stream.core.jsonio import Json
from agents_stream.studio.editing import spelling
from agents_stream.studio.editing.pieces import Entry, Piece, read_pieces

MERGE = "<<"
_LONGEST_EXACT = 2**53

Match = tuple[str | int, Entry | None]
"""A key of the new value, and the entry of the text that it came from."""


def rewrite(text: str, old: Json, new: Json) -> str:
    """`old` is what the text holds. Both are mappings or lists."""
    if same(old, new):
        return text
    root, editor = read_pieces(text), _Editor(text)
    if root.inline:
        return text[: root.start] + editor.inline(root, old, new) + text[root.end :]
    start = root.entries[0].start
    rest = text[editor.end_of_line(root.end) :] or "\n"
    return text[:start] + editor.entries(root, start, old, new) + rest


def same(old: Json, new: Json) -> bool:
    """Allows for what JavaScript does to JSON: it rounds long numbers and sorts numeric keys."""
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

    def entries(self, piece: Piece, start: int, old: Json, new: Json) -> str:
        """A block collection, from `start`. The comments above an entry go where it goes."""
        text, first = self._text, piece.entries[0].start
        column = first - text.rfind("\n", 0, first) - 1
        ends = [start, *(self.end_of_line(entry.value.end) for entry in piece.entries)]
        leads = {e.key: text[end : e.start] for e, end in zip(piece.entries, ends, strict=False)}
        margin = "\n" + " " * column
        is_airy = len(leads) > 1 and all(lead[:2] == "\n\n" for lead in [*leads.values()][1:])
        parts: list[str] = []
        for key, entry in _matches(piece, old, new):
            lead = leads[entry.key] if entry else margin
            if not parts and entry is not piece.entries[0]:
                lead = "" if start == first and "#" not in lead else "\n" + lead.lstrip("\n")
            elif parts and entry in (None, piece.entries[0]):
                lead = "\n" * is_airy + (lead or margin)
            if entry:
                value = self._in_block(entry, column, *_values(entry, key, old, new))
                parts.append(lead + self._head(entry, key) + value)
            else:
                parts.append(lead + spelling.entry(key, new[key], column))
        return "".join(parts)

    def inline(self, piece: Piece, old: Json, new: Json) -> str:
        text = self._text
        if same(old, new):
            return text[piece.start : piece.end]
        if not (piece.entries and _holds_kind(piece, new)):
            return (
                _anchor(piece).lstrip()
                + " " * bool(piece.anchor)
                + spelling.inline(new, piece.style)
            )
        ends = [entry.value.end for entry in piece.entries]
        leads = {
            e.key: text[end : e.start] for e, end in zip(piece.entries[1:], ends, strict=False)
        }
        parts: list[str] = []
        for key, entry in _matches(piece, old, new):
            if entry:
                gap = text[entry.slot : entry.value.start] or " " * isinstance(key, str)
                value = self.inline(entry.value, *_values(entry, key, old, new))
                part = self._head(entry, key) + gap + value
            else:
                part = f"{spelling.inline(key)}: " * isinstance(key, str) + spelling.inline(
                    new[key]
                )
            parts.append((leads.get(entry.key, ", ") if entry else ", ") * bool(parts) + part)
        return (
            text[piece.start : piece.entries[0].start] + "".join(parts) + text[ends[-1] : piece.end]
        )

    def _in_block(self, entry: Entry, column: int, old: Json, new: Json) -> str:
        """From the entry's colon or dash to the end of its last line."""
        text, piece = self._text, entry.value
        end, opening_end = self.end_of_line(piece.end), self.end_of_line(entry.slot)
        if same(old, new):
            return text[entry.slot : end]
        if _holds_kind(piece, new) and not piece.inline:
            start = min(opening_end, piece.entries[0].start)
            return text[entry.slot : start] + self.entries(piece, start, old, new)
        if _holds_kind(piece, new) and piece.entries and _stays_inline(old, new):
            return (
                text[entry.slot : piece.start]
                + self.inline(piece, old, new)
                + text[piece.end : end]
            )
        comment = text[piece.end : end]
        if not piece.inline or piece.style in ("|", ">"):
            found = re.match(r" *(?:&\S+)? *?(?:[|>]\S*)?( +#.*)", text[entry.slot : opening_end])
            comment = found[1] if found else ""
        is_item = isinstance(entry.key, int) and not piece.anchor
        first, newline, rest = spelling.in_block(new, column, piece.style, item=is_item).partition(
            "\n"
        )
        return _anchor(piece) + first + comment + newline + rest

    def _head(self, entry: Entry, key: str | int) -> str:
        is_renamed = isinstance(key, str) and key != entry.key
        return f"{spelling.inline(key)}:" if is_renamed else self._text[entry.start : entry.slot]


def _matches(piece: Piece, old: Json, new: Json) -> Iterator[Match]:
    """In the order in which they are written."""
    own = {entry.key: entry for entry in piece.entries}
    if isinstance(new, list):
        kept: dict[int, Entry] = {}
        for index, item in enumerate(new):
            if (twin := next((k for k in own if same(old[k], item)), None)) is not None:
                kept[index] = own.pop(twin)
        for index in range(len(new)):
            yield index, kept.get(index) or (own.pop(min(own)) if own else None)
    elif MERGE in own or any(map(str.isdigit, new)):
        # Here the new order says nothing of the text's.
        yield from ((key, entry) for key, entry in own.items() if key in new or key == MERGE)
        fresh = [key for key in new if key not in own]
        yield from ((key, None) for key in fresh if key not in old or not same(old[key], new[key]))
    else:
        gone = {index: entry for index, entry in enumerate(piece.entries) if entry.key not in new}
        for index, key in enumerate(new):
            was = gone.get(index)
            yield key, own.get(key) or (was if was and _is_like(old[was.key], new[key]) else None)


def _is_like(old: Json, new: Json) -> bool:
    """Whether an entry under another name is the old one, renamed."""
    if isinstance(old, dict) and isinstance(new, dict):
        return sum(same(old[key], new[key]) for key in old.keys() & new.keys()) * 2 >= len(old)
    return same(old, new)


def _values(entry: Entry, key: str | int, old: Json, new: Json) -> tuple[Json, Json]:
    return (None, None) if key == MERGE else (old[entry.key], new[key])


def _holds_kind(piece: Piece, value: Json) -> bool:
    return bool(value) and piece.kind is type(value)


def _stays_inline(old: Json, new: Json) -> bool:
    return spelling.has_lines(old) or not spelling.has_lines(new)


def _anchor(piece: Piece) -> str:
    return f" &{piece.anchor}" if piece.anchor else ""
