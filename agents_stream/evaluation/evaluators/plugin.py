"""A simple base class for evaluator plugins, and the guard around every such plugin's code."""

from abc import abstractmethod
from collections.abc import Awaitable

from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import Plugin, expect
from agents_stream.core.registry import PluginKind
from agents_stream.evaluation.evaluators.base import Deterministic, Evaluator, Score, Unscorable
from agents_stream.evaluation.evaluators.outputs import OfOutput


class PlainEvaluator(OfOutput, Deterministic):
    """An evaluator that compares a run's output with the case's `expected`."""

    def compare(self, expected: Json, actual: Json) -> float:
        return self.score(*self.targets(expected, actual))

    @abstractmethod
    def score(self, expected: Json, actual: Json) -> float:
        """Return a score from 0 to 1. Both sides are already narrowed to `target_output_key`."""


async def _guard(plugin: Plugin, _evaluator: Evaluator, scoring: Awaitable[Score]) -> Score:
    with plugin.running():
        try:
            score = expect(await scoring, Score, "a Score")
        except Unscorable as error:
            return Score(0, str(error))
        if not (isinstance(score.value, int | float) and 0 <= score.value <= 1):
            raise ValueError(f"it returned {score.value!r}, not a score from 0 to 1")
        return Score(float(score.value), str(score.justification))


EVALUATOR_PLUGINS = PluginKind("evaluator", (Evaluator,), _guard, method="evaluate")
