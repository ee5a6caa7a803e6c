"""Recognises one kind of value by a regex, a checksum and cues, which are words nearby."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from agents_stream.guardrails.detectors.base import Match

Found: TypeAlias = re.Match[str]
Finder: TypeAlias = Callable[[str], Iterator[Match]]

CERTAIN = 1.0
"""The score for a valid checksum or an unmistakable form."""
NAMED = 0.85
"""The score for a plausible form, where a word nearby says what it is."""
LIKELY = 0.7
"""The score for a form that little else has."""
POSSIBLE = 0.5
"""The score for a form that other values have too."""
NO = 0.0

# A number stands alone: not within a word, a decimal, a UUID or a longer row of digits.
START = r"(?<![^\W_])(?<!\d[.-])(?<!-[0-9a-fA-F]{4}-)"
END = r"(?![^\W_]|[.-]\d)"
OTHER_NUMBER = (
    r"(?:order|invoice|ref|reference|tracking|ticket|case|serial|isbn|id|offset|total|sum)"
    r"(?:[\W_]*(?:number|no|is|of))*[\W_]*$|[$€£#] ?$"
)
"""A cue that what follows is no personal number."""


@dataclass(frozen=True)
class Recognizer:
    """A regex for one type of value. `rate` scores each match, and 0 rejects it."""

    type: str
    pattern: str
    """A regex that runs in linear time. Its group `value`, if it has one, is what is reported."""
    rate: Callable[[Found], float] = lambda _: CERTAIN
    flags: re.RegexFlag = re.ASCII
    """With ASCII, a letter of another script does not join a value into a longer word."""

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, self.flags)

    def find(self, text: str) -> Iterator[Match]:
        group = self._regex.groupindex.get("value", 0)
        for found in self._regex.finditer(text):
            if score := self.rate(found):
                yield Match(*found.span(group), self.type, score)


def before(found: Found, cue: str, reach: int = 40) -> bool:
    """Whether the cue, a lower-case regex, starts a word shortly before the value."""
    lead = found.string[max(0, found.start() - reach) : found.start()]
    return bool(re.search(rf"(?<![a-z])(?:{cue})", lead.lower()))


def after(found: Found, cue: str) -> bool:
    """Whether the cue directly follows the value."""
    tail = found.string[found.end() : found.end() + 20]
    return bool(re.match(rf"[ (-]*(?:{cue})", tail.lower()))


def named(cue: str, reach: int = 40) -> Callable[[Found], float]:
    """Returns a `rate` function that accepts a match only if the cue comes shortly before it."""
    return lambda found: NAMED if before(found, cue, reach) else NO


def digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
