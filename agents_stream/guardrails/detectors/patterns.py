"""Personal data and secrets that show by their form. No model is involved."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from agents_stream.guardrails.detectors import credentials, identifiers, phones
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.shapes import LIKELY, Shape

# Every digit becomes 0 and every capital small, so that `in` can rule most shapes out.
_OUTLINE = bytes.maketrans(
    b"123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"000000000abcdefghijklmnopqrstuvwxyz"
)
# Every space becomes one kind, and all else another, so that `in` finds a long word.
_WORDS = bytes(b" "[0] if chr(code).isspace() else b"x"[0] for code in range(256))
_LONG_WORD = b"x" * 16
_FOUR_PARTS = re.compile(r"\.0{1,3}\.0{1,3}\.0")
_SIX_DIGITS = re.compile(r"0(?:[ ().-]{0,2}0){5}")
_RUN_ID_OR_TIME = re.compile(r"[0-9a-f]{32}|\d{4}-\d\d-\d\dT[\d:.]{5,18}(?:Z|[+-]\d\d:\d\d)?")


def find_patterns(text: str) -> list[Match]:
    """The matches that are likely or better, in order and without overlaps."""
    folded = fold(text)
    if not (shapes := list(_shapes_worth_trying(folded.text))):
        return []
    found = (match for shape in shapes for match in shape.find(folded.text))
    return without_overlaps(folded.restore(match) for match in found if match.score >= LIKELY)


def find_candidates(text: str, requested: Container[str]) -> tuple[list[Match], bytearray]:
    """All matches in folded text, and a mark at each character that a likely one has taken."""
    extra = (shape for shape in identifiers.ON_REQUEST if shape.type in requested)
    found = [match for shape in (*_shapes_worth_trying(text), *extra) for match in shape.find(text)]
    taken = bytearray(len(text))
    for match in found:
        if match.score >= LIKELY:
            taken[match.start : match.end] = b"\1" * (match.end - match.start)
    return [match for match in found if match.score >= LIKELY or not taken[match.start]], taken


def _shapes_worth_trying(text: str) -> Iterator[Shape]:
    """Of two matches with the same place and score, that of the earlier shape wins."""
    plain = text.encode("ascii", "replace")
    outline = plain.translate(_OUTLINE).decode()
    if len(outline) <= 40 and "0" in outline and _RUN_ID_OR_TIME.fullmatch(text):
        return
    if "@" in outline:
        yield credentials.URL_PASSWORD
    if "@" in outline or "%00" in outline:
        yield identifiers.EMAIL
    if _LONG_WORD in plain.translate(_WORDS):
        yield from credentials.LONG_KEYS
    if "private key" in outline:
        yield credentials.PRIVATE_KEY
    if any(map(outline.__contains__, ("pass", "pwd", "secret", "token", "key"))):
        yield credentials.ASSIGNED
    if "swift" in outline or "bic" in outline:
        yield identifiers.SWIFT
    if "0" in outline:
        yield from _numeric_shapes(text, outline)


def _numeric_shapes(text: str, outline: str) -> Iterator[Shape]:
    if has_long_number := _SIX_DIGITS.search(outline):
        yield identifiers.IBAN
        yield from identifiers.NUMBERS
    if "passport" in outline:
        yield identifiers.PASSPORT
    if "licen" in outline:
        yield identifiers.DRIVING_LICENCE
    if "0.0" in outline and _FOUR_PARTS.search(outline):
        yield identifiers.IPV4
    if "0.000" in outline:
        yield from identifiers.COORDINATES
    if "°" in text:
        yield identifiers.DEGREES
    if "::" in outline or outline.count(":") >= 7:
        yield identifiers.IPV6
    if has_long_number:
        yield phones.PHONE


def without_overlaps(matches: Iterable[Match]) -> list[Match]:
    """Overlapping matches become one, of the best one's type, so that masking leaves no rest."""
    merged: list[Match] = []
    for match in sorted(matches, key=lambda match: match.start):
        if not merged or match.start >= merged[-1].end:
            merged.append(match)
            continue
        last = merged[-1]
        best = max(last, match, key=lambda match: (match.score, match.end - match.start))
        merged[-1] = replace(best, start=last.start, end=max(last.end, match.end))
    return merged
