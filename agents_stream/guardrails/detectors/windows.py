"""Cuts text into sentences, and packs those into windows that a model reads at once."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from agents_stream.guardrails.detectors.scripts import UNSPACED

Span: TypeAlias = tuple[int, int]

WINDOW_CHARS = 1000
STATEMENT_CHARS = 25
SHORT_CHARS = 100
GROUP_CHARS = 3000
# A full stop after a short capitalised word, as in "Dr." or "St.", ends no sentence.
_BREAK = re.compile(
    r"""(?<=[.!?])(?<!\b[A-Za-z0-9]\.)(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z][a-z]{2}\.)["')]?\s+|\n\s*"""
    rf"|(?<=[{UNSPACED}][.!?])"
)


def sentences(text: str) -> Iterator[Span]:
    """Yields spans that cover all but white space. None is longer than a window."""
    start = 0
    for found in _BREAK.finditer(text):
        yield from _cut(text, start, found.end())
        start = found.end()
    yield from _cut(text, start, len(text))


def windows(text: str, enough: int = WINDOW_CHARS) -> Iterator[Span]:
    """Yields runs of whole sentences. Each ends at `enough` characters, or when no more fit."""
    start = end = 0
    for first, last in sentences(text):
        if end and (end - start >= enough or last - start > WINDOW_CHARS):
            yield start, end
            end = 0
        start, end = start if end else first, last
    if end:
        yield start, end


def windows_and_statements(text: str) -> Iterator[Span]:
    """Yields each window, and a long one's sentences too: one bad line is diluted in a window."""
    for start, end in windows(text):
        yield start, end
        parts = list(windows(text[start:end], STATEMENT_CHARS))
        if len(parts) > 1 and end - start > SHORT_CHARS:
            yield from ((start + first, start + last) for first, last in parts)


def groups(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    """Splits spans into model batches, which bounds memory and lets other runs use the model."""
    first = size = 0
    for index, (start, end) in enumerate(spans):
        if size > GROUP_CHARS:
            yield spans[first:index]
            first, size = index, 0
        size += end - start
    if spans:
        yield spans[first:]


def _cut(text: str, start: int, end: int) -> Iterator[Span]:
    while start < end:
        stop = min(end, start + WINDOW_CHARS)
        if stop < end and (space := text.rfind(" ", start + WINDOW_CHARS // 2, stop)) > 0:
            stop = space
        piece = text[start:stop]
        if piece.strip():
            yield stop - len(piece.lstrip()), start + len(piece.rstrip())
        start = stop
