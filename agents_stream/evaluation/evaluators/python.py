"""The user's own evaluator."""

from copy import deepcopy
from typing import ClassVar

from agents_stream.core.jsonio import Json
from agents_stream.evaluation.evaluators.base import Evaluator, Evidence, Score
from agents_stream.functions.function import Function
from agents_stream.steps.step import Step


class PythonEvaluator(Evaluator):
    """Your function of `(expected, run)`. It returns a score, or a score and a justification.

    `run` has `input`, `status`, `output`, `tool_calls`, `steps`, `events` and `state`. It scores
    every case.
    """

    needs: ClassVar[str] = ""

    function: Function
    """`module:name`, from the data set's folder."""

    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        said = await self.function(deepcopy(expected), deepcopy(evidence))
        value, justification = said if isinstance(said, tuple) else (said, "")
        if not (isinstance(value, int | float) and 0 <= value <= 1):
            raise ValueError(
                f"{self.function.reference} returned {value!r}, not a score from 0 to 1"
            )
        return Score(float(value), str(justification))
