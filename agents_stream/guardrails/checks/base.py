"""The base class of checks that see the whole content, and the verdict that they return."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from agents_stream.core.component import Component
from agents_stream.core.resources import Resources
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.subject import Path, Subject
from agents_stream.steps.step import Step


@dataclass(frozen=True, slots=True)
class Hit:
    """A match in one text of the content, with the keys that lead to that text."""

    path: Path
    text: str
    match: Match
    is_label: bool = False
    """Whether it is a whole value that the check only compares, or spells out. Traces show it."""

    @property
    def value(self) -> str:
        return self.text[self.match.start : self.match.end]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a check triggered, where, and why."""

    triggered: bool
    hits: Sequence[Hit] = ()
    reason: str = ""
    score: float = 1.0
    warning: str | None = None
    """Why the check may have missed something. It goes into the trace."""


Inspector: TypeAlias = Callable[[Subject, Step], Awaitable[Verdict]]


class Check(Component):
    """A check that sees all the fields together, where a Detector sees each text on its own."""

    @abstractmethod
    async def open(self, resources: Resources) -> Inspector:
        """Load what the check needs, and return the function that inspects content."""
