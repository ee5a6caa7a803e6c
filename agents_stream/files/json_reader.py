"""Reads JSON Lines, and JSON files that hold a list of events, a piece at a time."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import MAX_EVENT_BYTES, decode
from agents_stream.core.wording import clip
from agents_stream.files.cells import parse_cell, types_of
from agents_stream.files.entries import Entry, Expected

_CHUNK = 256 * 1024
_SPACE = re.compile(r"[\s\ufeff\x1e]*")
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+("?)|[\[\]{},]', re.DOTALL)


def read_json(file: TextIO, name: str, expected: Expected) -> Iterator[Entry]:
    """Yields the file's events. Its content, not its extension, says if it is JSON Lines."""
    lines = list(filter(None, map(str.strip, file.read(_CHUNK).split("\n"))))
    file.seek(0)
    whole_lines = sum(line[0] == "{" and line[-1] == "}" for line in lines)
    first = lines[0] if lines else ""
    if first[:1] not in "{[" and {"[", "{"} & set(lines):
        raise FileError(
            f"{name} starts with '{clip(first, 60)}', which is not JSON. Remove that line."
        )
    is_list = first.startswith("[") and not (first.endswith("]") and whole_lines)
    is_pretty = first.startswith("{") and first[-1] in "{[," and not _has_events(lines[1:2])
    pieces = _values(file, name) if is_list or is_pretty else _lines(file)
    names = expected.names
    fields = expected.fields if expected.mends_labels else {}
    labels = {name: s for name, s in fields.items() if "enum" in s and "string" in types_of(s)}
    for line, text in pieces:
        try:
            event = decode(text)
        except ValueError as error:
            cause = str(error).replace("at line 1 column", "at column")
            yield Entry(
                line, problem=f"it is not valid JSON: {cause}", raw=text, code="undecodable"
            )
            continue
        if isinstance(event, dict) and names.known and not event.keys() >= set(names.known):
            keys = names.match(list(event))
            if len(set(keys)) < len(keys):
                twice = max(keys, key=keys.count)
                yield Entry(line, problem=f"two keys stand for '{twice}'. Rename one", raw=text)
                continue
            event = dict(zip(keys, event.values(), strict=True))
            _refuse_wrapper(event, name, expected)
        for label, schema in labels.items():
            if isinstance(event, dict) and isinstance(event.get(label), str):
                event[label] = parse_cell(event[label], schema)
        yield Entry(line, event)


def _has_events(lines: list[str]) -> bool:
    try:
        return any(isinstance(json.loads(line), dict) for line in lines)
    except (ValueError, RecursionError):
        return False


def _refuse_wrapper(event: dict[str, object], name: str, expected: Expected) -> None:
    """Raises FileError if this object only wraps the list of events, as in `{"data": [...]}`."""
    wanted = set(expected.names.known)
    if wanted & event.keys():
        return
    for key, value in event.items():
        first = value[0] if isinstance(value, list) and value else None
        if isinstance(first, dict) and wanted & set(expected.names.match(list(first))):
            raise FileError(
                f"{name} has its events inside '{key}'. Save that list alone: jq '.{key}' {name}"
            )


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, 1):
        if text := line.strip(" \t\r\n\ufeff\x1a\x1e"):
            yield number, text.removesuffix(",")


def _values(file: TextIO, name: str) -> Iterator[tuple[int, str]]:
    """Yields the line and the text of each value.

    It splits by brackets without parsing, so that a bad value inside a list fails alone.
    """
    buffer, start, line = "", 0, 1
    in_list = False

    def skip_to(position: int) -> None:
        nonlocal start, line
        line += buffer.count("\n", start, position)
        start = position

    def read_more() -> bool:
        nonlocal buffer, start
        more = file.read(max(_CHUNK, len(buffer) - start))
        buffer, start = buffer[start:] + more, 0
        return bool(more)

    while True:
        skip_to(_SPACE.match(buffer, start).end())  # type: ignore[union-attr]
        if start == len(buffer):
            if read_more():
                continue
            if in_list:
                raise FileError(
                    f"{name}, line {line}: the list is never closed. Is the file cut off?"
                )
            return
        if buffer[start] in (",]" if in_list else ",["):
            in_list ^= buffer[start] != ","
            start += 1
        elif (end := _end_of_value(buffer, start)) is not None and end > start:
            yield line, buffer[start:end]
            skip_to(end)
        elif end == start or len(buffer) - start > 4 * MAX_EVENT_BYTES or not read_more():
            raise FileError(
                f"{name}, line {line}: the value that starts here has no proper end. Look for a "
                "missing quote or bracket."
            )


def _end_of_value(buffer: str, start: int) -> int | None:
    """Returns where the value that begins at `start` ends, or None if the buffer ends first."""
    depth = 0
    for token in _TOKEN.finditer(buffer, start):
        mark = token[0][0]
        if mark == '"' and not token[1]:
            return None
        if mark in "]}," and depth == 0:
            return token.start()
        depth += (mark in "[{") - (mark in "]}")
        if mark in "]}" and depth == 0:
            return token.end()
    return None
