"""What an evaluator is given, and what it gives."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from agents_stream.core.component import Component
from agents_stream.core.jsonio import Json
from agents_stream.steps.step import Step


@dataclass
class Evidence:
    """One run of one case."""

    input: Json
    status: str
    output: Json
    tool_calls: list[dict[str, Json]] = field(default_factory=list)
    """Each with `name`, `args` and `output`."""
    steps: list[Json] = field(default_factory=list)
    simulation: dict[str, str] = field(default_factory=dict)
    """The instructions that simulated tools and inputs were given."""


@dataclass(frozen=True)
class Score:
    value: float
    justification: str = ""


class Unscorable(ValueError):
    """The two sides can't be compared as asked, which scores 0."""


class Evaluator(Component):
    needs: ClassVar[str]
    """The key of a case that it compares with. A case without it is not scored."""

    type: str
    expected: Json = None

    @abstractmethod
    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        """Any exception is reported as an error, and gives no score."""


class Deterministic(Evaluator):
    @abstractmethod
    def compare(self, expected: Json, actual: Json) -> float:
        """Raises Unscorable."""

    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        try:
            actual = evidence.output if self.needs == "expected" else evidence.tool_calls
            return Score(self.compare(expected, actual))
        except Unscorable as error:
            return Score(0, str(error))


def same(one: Json, other: Json) -> bool:
    """As JSON values: 1 equals 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
