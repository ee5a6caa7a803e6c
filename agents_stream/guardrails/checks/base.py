"""What every check is given, and what it says."""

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
    path: Path
    text: str
    match: Match

    @property
    def value(self) -> str:
        return self.text[self.match.start : self.match.end]


@dataclass(frozen=True, slots=True)
class Verdict:
    triggered: bool
    hits: Sequence[Hit] = ()
    reason: str = ""
    score: float = 1.0


Inspector: TypeAlias = Callable[[Subject, Step], Awaitable[Verdict]]


class Check(Component):
    """A check that looks at fields, and not at each text alone as a detector does."""

    @abstractmethod
    async def open(self, resources: Resources) -> Inspector: ...
