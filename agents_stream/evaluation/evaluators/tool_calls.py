"""Evaluators of the tool calls that a run made."""

import operator
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import ClassVar

from rapidfuzz.distance import LCSseq

from agents_stream.core.jsonio import Json, as_text
from agents_stream.evaluation.evaluators.base import Deterministic, Unscorable, same

OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _OfCalls(Deterministic):
    needs: ClassVar[str] = "tool_calls"

    strict: bool = False
    """Scores 1 for a full match, and otherwise 0."""

    def compare(self, expected: Json, actual: Json) -> float:
        if not (expected and actual):
            return float(not expected and not actual)
        return self.graded(self.matched(expected, actual) / len(expected))

    def graded(self, share: float) -> float:
        return float(share == 1) if self.strict else share

    @abstractmethod
    def matched(self, expected: Json, actual: Json) -> int: ...


class ToolCallArgs(_OfCalls):
    """The share of the expected calls that were made, matched one to one in any order."""

    subset: bool = False
    """Allows more arguments than the expected ones."""

    def matched(self, expected: Json, actual: Json) -> int:
        def fits(wanted: Json, made: Json) -> bool:
            ours, theirs = wanted.get("args") or {}, made.get("args") or {}
            return same(ours, {k: v for k, v in theirs.items() if k in ours or not self.subset})

        return _most_pairs(expected, actual, fits)


class ToolCallOutput(_OfCalls):
    """The share of the expected calls that gave their expected `output`."""

    needs: ClassVar[str] = "tool_outputs"

    def matched(self, expected: Json, actual: Json) -> int:
        def fits(wanted: Json, made: Json) -> bool:
            ours, theirs = wanted.get("output"), made.get("output")
            return ours == as_text(theirs) if isinstance(ours, str) else same(ours, theirs)

        return _most_pairs(expected, actual, fits)


class ToolCallCount(_OfCalls):
    """The share of the conditions in `tool_counts` that hold."""

    needs: ClassVar[str] = "tool_counts"

    def compare(self, expected: Json, actual: Json) -> float:
        # "Called 0 times" holds when no tool ran.
        return (
            self.graded(self.matched(expected, actual) / len(expected))
            if expected
            else float(not actual)
        )

    def matched(self, expected: Json, actual: Json) -> int:
        made = Counter(map(name_of, actual))
        for sign, _ in expected.values():
            if sign not in OPERATORS:
                raise Unscorable(f"'{sign}' is no operator. Use one of: {' '.join(OPERATORS)}")
        return sum(OPERATORS[sign](made[name_of(tool)], n) for tool, (sign, n) in expected.items())


class ToolCallOrder(_OfCalls):
    """The longest common subsequence of the calls' names, over the expected length."""

    def compare(self, expected: Json, actual: Json) -> float:
        if self.strict:
            return float(list(map(name_of, expected)) == list(map(name_of, actual)))
        return super().compare(expected, actual)

    def matched(self, expected: Json, actual: Json) -> int:
        return LCSseq.similarity(list(map(name_of, expected)), list(map(name_of, actual)))


def name_of(call: Json) -> str:
    """A call's tool name as a model sees it: `Get Weather!` becomes `Get_Weather`."""
    name = call if isinstance(call, str) else call["name"]
    return re.sub(r"[^A-Za-z0-9_-]", "", "_".join(name.split()))[:64]


def _most_pairs(
    expected: list[Json], actual: list[Json], fits: Callable[[Json, Json], bool]
) -> int:
    """The size of the largest one-to-one matching of expected calls to actual ones.

    A greedy match won't do: with `subset`, the first call that fits may be the only fit of another.
    """
    options = [
        [
            i
            for i, made in enumerate(actual)
            if name_of(made) == name_of(wanted) and fits(wanted, made)
        ]
        for wanted in expected
    ]
    partner: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for made in options[wanted]:
            if made not in tried:
                tried.add(made)
                if made not in partner or place(partner[made], tried):
                    partner[made] = wanted
                    return True
        return False

    return sum(place(wanted, set()) for wanted in range(len(expected)))
