"""Cuts pages into passages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from agents_stream.files.documents.page import Page

# Where a passage may end, the best place first.
_ENDS = (
    re.compile(r"(?=\n[^\S\n]*\n)"),
    re.compile(r"""(?<!\b[A-Z])[.!?…]["'\u201d\u2019)\]]*(?=\s+[^\sa-z])|[\u3002\uff01\uff1f]"""),
    re.compile(r"(?=\n)"),
    re.compile(r"[.!?;:](?=\s)"),
    re.compile(r"(?=\s)"),
)
_VISIBLE = re.compile(r"\S")
_LOOK_AHEAD = 16


def split(pages: Iterable[Page], max_chars: int) -> list[Page]:
    """Cuts pages into passages of up to `max_chars`, at the most natural breaks.

    Each passage is a verbatim part of one page. Only the white space between passages is lost.
    """
    if max_chars < 1:
        raise ValueError(f"max_chars is {max_chars}, and must be at least 1")
    return [replace(page, text=text) for page in pages for text in _cut(page.text, max_chars)]


def _cut(text: str, max_chars: int) -> Iterator[str]:
    text, end = text.rstrip(), 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        end = len(text) if len(text) - start <= max_chars else _best_end(text, start, max_chars)
        yield text[start:end].rstrip()


def _best_end(text: str, start: int, max_chars: int) -> int:
    # Avoid very short passages: a heading or a last sentence means little on its own.
    scrap = max(max_chars // 5, 1)
    last = start + max_chars
    for pattern in _ENDS:
        found = pattern.finditer(text, start, last + _LOOK_AHEAD)
        if ends := [match.end() for match in found if start + scrap <= match.end() <= last]:
            return max((end for end in ends if len(text) - end >= scrap), default=ends[-1])
    return last
