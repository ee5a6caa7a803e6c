"""The evaluator types that a data set can name."""

from agents_stream.core.jsonio import Json
from agents_stream.core.registry import Registry
from agents_stream.core.wording import suggest
from agents_stream.evaluation.evaluators import judges, outputs, tool_calls
from agents_stream.evaluation.evaluators.base import Deterministic, Evaluator, Unscorable
from agents_stream.evaluation.evaluators.plugin import EVALUATOR_PLUGINS
from agents_stream.evaluation.evaluators.python import PythonEvaluator

_DETERMINISTIC: dict[str, type[Deterministic]] = {
    "contains": outputs.Contains,
    "exact_match": outputs.ExactMatch,
    "json_similarity": outputs.JsonSimilarity,
    "tool_call_args": tool_calls.ToolCallArgs,
    "tool_call_output": tool_calls.ToolCallOutput,
    "tool_call_count": tool_calls.ToolCallCount,
    "tool_call_order": tool_calls.ToolCallOrder,
}
EVALUATORS: dict[str, type[Evaluator]] = {
    **_DETERMINISTIC,
    "judge_output": judges.JudgeOutput,
    "judge_strict_json": judges.JudgeStrictJson,
    "judge_trajectory": judges.JudgeTrajectory,
    "judge_simulation": judges.JudgeSimulation,
    "python": PythonEvaluator,
}
EVALUATOR_TYPES = Registry("evaluator", EVALUATORS, EVALUATOR_PLUGINS)


def score(evaluator: str, expected: Json, actual: Json, **options: Json) -> float:
    """Score two values with a deterministic evaluator. Values that can't be compared score 0.

    Raises ValueError for an unknown evaluator or option.
    """
    kind = EVALUATORS.get(evaluator)
    if kind is None and evaluator in EVALUATOR_TYPES.plugins():
        kind = EVALUATOR_TYPES.load(evaluator)
    if not (kind and issubclass(kind, Deterministic)):
        fix = suggest(evaluator, _DETERMINISTIC)
        raise ValueError(f"'{evaluator}' is not a deterministic evaluator. {fix}")
    chosen = kind.model_validate({"type": evaluator, **options})
    try:
        return chosen.compare(expected, actual)
    except Unscorable:
        return 0.0
