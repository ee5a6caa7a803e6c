"""What every detector declares, and what it finds."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

from pydantic import Field

from agents_stream.core.component import Component

Result = TypeVar("Result")
Threshold: TypeAlias = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True, slots=True)
class Match:
    """A stretch of the text as it was given, before any normalising."""

    start: int
    end: int
    type: str
    score: float = 1.0
    source: str | None = None
    """The protected work that the stretch reproduces."""
    decoded: str | None = None
    """The value that the stretch stands for, if it is written with escapes."""


@dataclass(frozen=True, slots=True)
class Finding:
    triggered: bool
    score: float
    """From 0 to 1: the highest that any part of the text reached."""
    matches: tuple[Match, ...]

    @classmethod
    def of(cls, matches: Iterable[Match], score: float = 0.0) -> "Finding":
        """Triggered by any match. `score` is how near the rest of the text came."""
        ordered = tuple(sorted(matches, key=lambda match: (match.start, match.end)))
        return cls(bool(ordered), max([score, *(match.score for match in ordered)]), ordered)


Scanner: TypeAlias = Callable[[str], Awaitable[Finding]]


class Detector(Component):
    """Its fields are the check's keys in a flow file."""

    @abstractmethod
    async def open(self, folder: Path) -> Scanner:
        """Load what the check needs, or raise SetupError. Relative paths start at `folder`."""


async def without_stalling(work: Callable[[str], Result], text: str) -> Result:
    """`work(text)`, in a thread if the text is long enough to hold up the event loop."""
    return await asyncio.to_thread(work, text) if len(text) > 2000 else work(text)
