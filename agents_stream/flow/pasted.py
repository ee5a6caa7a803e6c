"""Repairs invisible characters that pasting from a web page or a word processor puts in YAML."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import ScalarEvent

_SPACES = "\xa0\u1680\u2000-\u200a\u202f\u205f\u3000"
_NO_WIDTH = "\xad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_BLANK = f"[ \t{_SPACES}{_NO_WIDTH}]"
# YAML allows a tab between tokens, but ruamel doesn't. One in indentation has no known width.
_ODD = re.compile(rf"[{_SPACES}{_NO_WIDTH}]|(?<=\S) *(\t+)")
_IS_NO_WIDTH = re.compile(f"[{_NO_WIDTH}]")
_KEY = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s:,{}\[\]#][^\s:,{}\[\]]*(?: [^\s:,{}\[\]]+)*)"""
# Where white space may be syntax: indentation and dashes, around a key, around brackets and
# commas, at a line's end, and before a comment, but not in `ticket # 5`.
_SYNTAX = re.compile(
    rf"(?:^(?:{_BLANK}|-(?={_BLANK}))*+|[\[{{,]{_BLANK}*+)(?:{_KEY}{_BLANK}*:{_BLANK}*)?"
    rf"|{_BLANK}++(?=[\]}},]|$|#[{_SPACES}]|# \D)",
    re.MULTILINE,
)
# For a file whose prompts look like the above, as French or Japanese ones can.
_SURE_SYNTAX = re.compile(
    rf"^(?:[ \xa0{_NO_WIDTH}-])*+(?:{_KEY}{_BLANK}*:{_BLANK}*)?", re.MULTILINE
)
_LOOK_ALIKES = re.compile(
    f"[{_SPACES}{_NO_WIDTH}\u2010-\u2015\u2018-\u201f\u2022\u2212\uff0c\uff1a]"
)


def mend_pasted(text: str) -> str:
    """The text with plain spaces in YAML's syntax. Values and line numbers are unchanged."""
    if not _ODD.search(text):
        return text
    for pattern in (_SYNTAX, _SURE_SYNTAX):
        with suppress(YAMLError, RecursionError):
            return _replaced(text, _outside_values(text, _odd_in(text, pattern)))
    with suppress(YAMLError, RecursionError):
        YAML(typ="safe", pure=True).compose(text)
        return text
    return _replaced(text, _odd_in(text, _SYNTAX))  # so that the error is about something else


def _odd_in(text: str, pattern: re.Pattern[str]) -> list[int]:
    return [
        index
        for syntax in pattern.finditer(text)
        for odd in _ODD.finditer(text, max(syntax.start() - 1, 0), syntax.end())
        for index in range(*odd.span(odd.lastindex or 0))
        if index >= syntax.start() and _is_paste(text, index)
    ]


def _outside_values(text: str, found: list[int]) -> list[int]:
    """The indexes in `found` that lie outside any value. Raises YAMLError.

    Only a parser can tell, and it can parse the text only once they are all replaced.
    """
    spans = list(_values(_replaced(text, found), text))
    starts, syntax, dropped = [span.start for span in spans], [], 0
    for index in found:
        place = index - dropped
        dropped += bool(_IS_NO_WIDTH.match(text, index))
        if not (before := bisect_right(starts, place)) or place not in spans[before - 1]:
            syntax.append(index)
    return syntax


def look_alike_in(line: str) -> str | None:
    """The first character that only looks like YAML's syntax, by its code and name."""
    found = _LOOK_ALIKES.search(line)
    return found and f"U+{ord(found[0]):04X} {unicodedata.name(found[0]).lower()}"


def _is_paste(text: str, index: int) -> bool:
    """False for a joiner within a word, which Persian, Indic scripts and emoji need."""
    return text[index] not in "\u200c\u200d" or text[max(index - 1, 0)].isascii()


def _replaced(text: str, indexes: list[int]) -> str:
    characters = list(text)
    for index in indexes:
        characters[index] = "" if _IS_NO_WIDTH.match(text, index) else " "
    return "".join(characters)


def _values(trial: str, written: str) -> Iterator[range]:
    """The places in the mended text that hold the content of a value, in order."""
    written_lines = written.split("\n")
    for event in YAML(typ="safe", pure=True).parse(trial):
        if not isinstance(event, ScalarEvent):
            continue
        start, end = event.start_mark.index, event.end_mark.index
        if event.style in ("|", ">"):
            yield from _block(trial, start, end, written_lines[event.start_mark.line :])
        elif not trial[end : end + 80].lstrip(" ").startswith(":"):
            yield from _lines(trial, start + 1, end)
            if not event.style and " " in event.value:
                yield range(end, end + 1)  # a sentence may end in a mark of its direction


def _lines(trial: str, start: int, end: int) -> Iterator[range]:
    """The content of a scalar that may span lines, without its indentation."""
    for line in re.compile(r"(?:\n *)?([^\n]*)").finditer(trial, start, end):
        yield range(*line.span(1))


def _block(trial: str, start: int, end: int, written: list[str]) -> Iterator[range]:
    """The content of a block scalar, without its header and its own indentation."""
    lines = list(re.compile(r"\n( *)([^\n]*)").finditer(trial, start, end))
    pairs = [(line, old) for line, old in zip(lines, written[1:], strict=False) if line[2]]
    header = trial[trial.rfind("\n", 0, start) + 1 : start]
    key_column = len(header) - len(header.lstrip(" -"))
    # If plain spaces alone indent it, what follows them is content, as in Japanese paragraphs.
    plain = [len(old) - len(old.lstrip(" ")) for _, old in pairs]
    if pairs:
        indent = plain[0] if key_column < plain[0] == min(plain) else len(pairs[0][0][1])
        for line in lines:
            yield range(min(line.start(1) + indent, line.end() + 1), line.end() + 1)
