"""The base classes of evaluators, what they are given, and the score that they return."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from agents_stream.core.component import Component
from agents_stream.core.jsonio import Json
from agents_stream.steps.step import Step


@dataclass
class Evidence:
    """What happened in one run of one case."""

    input: Json
    status: str
    output: Json
    tool_calls: list[dict[str, Json]] = field(default_factory=list)
    """The calls that were made, each with `name`, `args` and `output`."""
    steps: list[Json] = field(default_factory=list)
    simulation: dict[str, str] = field(default_factory=dict)
    """The instructions that simulated tools and inputs were given."""
    events: list[dict[str, Json]] = field(default_factory=list)
    """In a sequence, each event's `status`, `receipt`, `output` and `error`."""
    state: dict[str, Json] | None = None
    """The conversation's state in the end."""


@dataclass(frozen=True)
class Score:
    """A value from 0 to 1, and the reason for it."""

    value: float
    justification: str = ""


class Unscorable(ValueError):
    """The two sides can't be compared as asked, which scores 0."""


_NEEDS = ("expected", "behaviour", "tool_calls", "tool_outputs", "tool_counts", "")


class Evaluator(Component):
    """Scores one run of a case."""

    needs: ClassVar[str] = "expected"
    """The key of a case that it compares with. It skips a case without that key, and with `""`
    it scores every case."""

    type: str
    expected: Json = None

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Json) -> None:
        if cls.needs not in _NEEDS:
            raise TypeError(f"`needs` is {cls.needs!r}, not one of {_NEEDS}")

    @abstractmethod
    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        """Return the run's score. An exception is reported as an error, and gives no score."""


class Deterministic(Evaluator):
    """An evaluator that compares two values, with no model call."""

    @abstractmethod
    def compare(self, expected: Json, actual: Json) -> float:
        """Return a score from 0 to 1. Raises Unscorable."""

    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        try:
            actual = evidence.output if self.needs == "expected" else evidence.tool_calls
            return Score(self.compare(expected, actual))
        except Unscorable as error:
            return Score(0, str(error))


def same(one: Json, other: Json) -> bool:
    """Whether two values are equal as JSON: 1 equals 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
