"""Reads plain text, Markdown and JSON."""

import json
import re
from collections.abc import Iterator
from io import BytesIO
from itertools import chain

from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.files.documents.limits import Budget
from agents_stream.files.documents.page import Page, PageBuilder
from agents_stream.files.encoding import encoding_of

_BINARY = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]")
_FRONT_MATTER = re.compile(r"---\n[\w-]+:.*?\n---\n", re.DOTALL)
_SPACE = re.compile(r"[\s\x1a\ufeff]*")


def decode_text(data: bytes, name: str) -> str:
    """Decodes the file and normalises its line ends. Raises FileError if it is not text."""
    try:
        text = data.decode(encoding_of(BytesIO(data), name), "replace")
    except FileError:
        text = None
    if text is None or len(_BINARY.findall(head := text[:4096])) > max(len(head) // 20, 2):
        raise FileError(
            f"{name} is not text, nor a document of a known kind. "
            "Save it as PDF, DOCX, XLSX, HTML, Markdown, text, CSV or JSON."
        )
    return re.sub("\r\n?", "\n", text)


def read_text(data: bytes, name: str, budget: Budget) -> list[Page]:
    return [Page(decode_text(data, name))]


def read_markdown(data: bytes, name: str, budget: Budget) -> list[Page]:
    from markdown_it import MarkdownIt

    text = decode_text(data, name)
    budget.check(len(text) - sum(map(text.count, " \t\n")))  # parsing is slow
    lines = text.split("\n")
    # Front matter's closing line would make a heading of the line above it.
    front = _FRONT_MATTER.match(text)
    skipped = front[0].count("\n") if front else 0
    tokens = MarkdownIt().disable("inline").parse("\n".join(lines[skipped:]))
    builder, done = PageBuilder(), 0
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            start, end = (line + skipped for line in token.map)
            builder.paragraph("\n".join(lines[done:start]).strip("\n"))
            written = "\n".join(lines[start:end])
            builder.heading(int(token.tag[1]), tokens[index + 1].content, written)
            done = end
    builder.paragraph("\n".join(lines[done:]).strip("\n"))
    return builder.pages()


def read_json(data: bytes, name: str, budget: Budget) -> list[Page]:
    """Reads one or more JSON values. Each record becomes a paragraph of `path: value` lines."""
    text, values = decode_text(data, name), []
    # Numbers stay as they were written.
    decoder, at = json.JSONDecoder(parse_float=str, parse_int=str, strict=False), 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            value, at = decoder.raw_decode(text, space.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise FileError(
            f"{name}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Mend it, or name the file .txt to have it read as plain text."
        ) from None
    return [Page(re.sub("\n{3,}", "\n\n", budget.join("\n", _lines(values, ""))))]


def _lines(value: Json, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            gap = [""] if isinstance(item, dict) or not path else []
            yield from chain(gap, _lines(item, path), gap)
    elif text := as_text(value):
        yield f"{path}: {text}" if path else text
