"""What every detector declares, and what it finds."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

from pydantic import Field

from agents_stream.core.component import Component

Result = TypeVar("Result")
Threshold: TypeAlias = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True, slots=True)
class Match:
    """A span that a check found. Its offsets are into the original text, not a normalised one."""

    start: int
    end: int
    type: str
    score: float = 1.0
    source: str | None = None
    """The protected work that the span reproduces."""
    decoded: str | None = None
    """The span's decoded value, if it is written with escapes."""


@dataclass(frozen=True, slots=True)
class Finding:
    """What a detector found in one text."""

    triggered: bool
    score: float
    """From 0 to 1: the highest that any part of the text reached."""
    matches: tuple[Match, ...]
    warning: str | None = None
    """Why the check may have missed something, such as a language that it can't judge."""

    @classmethod
    def of(
        cls, matches: Iterable[Match], score: float = 0.0, warning: str | None = None
    ) -> "Finding":
        """A finding that any match triggers. `score` is the highest in the rest of the text."""
        ordered = tuple(sorted(matches, key=lambda match: (match.start, match.end)))
        highest = max([score, *(match.score for match in ordered)])
        return cls(bool(ordered), highest, ordered, warning)


Scanner: TypeAlias = Callable[[str], Awaitable[Finding]]


class Detector(Component):
    """A check that scans each text on its own. Its fields are the check's keys in a flow file."""

    @abstractmethod
    async def open(self, folder: Path) -> Scanner:
        """Load what the check needs, or raise SetupError. Relative paths start at `folder`."""


class PlainDetector(Detector):
    """A detector that needs no preparation."""

    async def open(self, folder: Path) -> Scanner:
        return partial(without_stalling, lambda text: Finding.of(self.find(text)))

    @abstractmethod
    def find(self, text: str) -> Iterable[Match]:
        """Return or yield the spans that trigger the guardrail."""


async def without_stalling(work: Callable[[str], Result], text: str) -> Result:
    """Call `work(text)`, in a thread if the text is long enough to hold up the event loop."""
    return await asyncio.to_thread(work, text) if len(text) > 2000 else work(text)
