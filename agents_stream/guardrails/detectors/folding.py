"""Normalises (folds) invisible and look-alike characters, which hide text from a regex."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from agents_stream.guardrails.detectors.base import Match

_LOOK_ALIKES = {
    "CYRILLIC CAPITAL LETTER": "A:A VE:B ES:C IE:E EN:H BYELORUSSIAN-UKRAINIAN_I:I JE:J KA:K EM:M "
    "O:O ER:P QA:Q DZE:S TE:T WE:W HA:X U:Y STRAIGHT_U:Y",
    "CYRILLIC SMALL LETTER": "A:a ES:c KOMI_DE:d IE:e SHHA:h BYELORUSSIAN-UKRAINIAN_I:i JE:j KA:k "
    "PALOCHKA:l O:o ER:p QA:q DZE:s IZHITSA:v WE:w HA:x U:y",
    "GREEK CAPITAL LETTER": "ALPHA:A BETA:B EPSILON:E ETA:H IOTA:I KAPPA:K MU:M NU:N OMICRON:O "
    "RHO:P TAU:T CHI:X UPSILON:Y ZETA:Z",
    "GREEK SMALL LETTER": "ALPHA:a EPSILON:e IOTA:i KAPPA:k OMICRON:o RHO:p UPSILON:u NU:v CHI:x",
    "ARMENIAN SMALL LETTER": "HO:h VO:n OH:o SEH:u",
    "LATIN SMALL LETTER": "ALPHA:a SCRIPT_G:g IOTA:i",
    "LATIN LETTER SMALL CAPITAL": " ".join(f"{c}:{c.lower()}" for c in "ABCDEFGHIJKLMNOPRSTUVWYZ"),
}
_LATIN = {
    ord(unicodedata.lookup(f"{script} {pair[:-2].replace('_', ' ')}")): pair[-1]
    for script, pairs in _LOOK_ALIKES.items()
    for pair in pairs.split()
}
_PUNCTUATION = dict(zip("\u2018\u2019\u201c\u201d\u2212\u2044\u3002", "''\"\"-/.", strict=True))
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_TAGS = range(0xE0020, 0xE007F)  # invisible copies of ASCII, which models read
_NOT_ASCII = re.compile(r"[^\t-\r -~]")
_PLAIN_BYTES = bytes(code for code in range(128) if not _NOT_ASCII.match(chr(code)))
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True, slots=True)
class Folded:
    """A rewritten text, which can map its offsets back to the original."""

    text: str
    edits: list[tuple[int, int, int]]
    """For each replacement that changed the length: its end here, and its span in the original."""
    earlier: "Folded | None" = None
    """The previous rewrite, if the original was itself made from another text."""

    def restore(self, match: Match) -> Match:
        """Returns the match with its offsets in the original text."""
        if self.edits:
            start, end = self._origin(match.start)[0], self._origin(match.end - 1)[1]
            match = replace(match, start=start, end=end)
        return self.earlier.restore(match) if self.earlier else match

    def after(self, earlier: "Folded") -> "Folded":
        return replace(self, earlier=earlier) if earlier.edits or earlier.earlier else self

    def _origin(self, offset: int) -> tuple[int, int]:
        """Returns the span of the original that one character was made from."""
        index = bisect_right(self.edits, offset, key=lambda edit: edit[0])
        here, _, there = self.edits[index - 1] if index else (0, 0, 0)
        place = there + offset - here
        if index < len(self.edits) and place >= self.edits[index][1]:
            return self.edits[index][1:]
        return place, place + 1


def rewrite(text: str, pattern: re.Pattern[str], change: Callable[[re.Match[str]], str]) -> Folded:
    """Does `pattern.sub(change, text)`, and records how the offsets moved."""
    edits: list[tuple[int, int, int]] = []
    growth = 0

    def changed(found: re.Match[str]) -> str:
        nonlocal growth
        characters = change(found)
        if difference := len(characters) - len(found[0]):
            growth += difference
            edits.append((found.end() + growth, *found.span()))
        return characters

    return Folded(pattern.sub(changed, text), edits)


def is_plain(text: str) -> bool:
    """Whether the text is all printable ASCII and white space, which folding leaves alone."""
    return text.isascii() and not text.encode().translate(None, _PLAIN_BYTES)


def fold(text: str) -> Folded:
    """Drops what is invisible, and writes digits, punctuation and look-alike letters in ASCII."""
    if is_plain(text):
        return Folded(text, [])
    folded = rewrite(text, _NOT_ASCII, lambda found: _plain(found[0]))
    if folded.text.translate(_LATIN) != folded.text:
        return replace(folded, text=_WORD.sub(_latin, folded.text))
    return folded


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if ord(character) in _TAGS:
        return chr(ord(character) - 0xE0000)
    if category in ("Zl", "Zp") or character == "\x85":
        return "\n"
    if category in ("Cc", "Cf", "Mn", "Me") or character in _BLANK_LETTERS:
        return ""
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category in ("Pd", "Cs"):
        return "-" if category == "Pd" else "\ufffd"
    compatible = _PUNCTUATION.get(character) or unicodedata.normalize("NFKC", character)
    return compatible if len(compatible) <= 4 else character  # one ligature is a whole phrase


def _latin(word: re.Match[str]) -> str:
    """Replaces look-alikes, unless some letter has no Latin twin, as in real Greek or Russian."""
    latin = word[0].translate(_LATIN)
    return latin if max(latin) < "\u0250" else word[0]
