"""The evaluator types that a data set can name."""

from agents_stream.core.jsonio import Json
from agents_stream.core.wording import suggest
from agents_stream.evaluation.evaluators import judges, outputs, tool_calls
from agents_stream.evaluation.evaluators.base import Deterministic, Evaluator, Unscorable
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


def score(evaluator: str, expected: Json, actual: Json, **options: Json) -> float:
    """One deterministic evaluator's score. What can't be compared as asked scores 0.

    Raises ValueError for an unknown evaluator or option.
    """
    if evaluator not in _DETERMINISTIC:
        fix = suggest(evaluator, _DETERMINISTIC)
        raise ValueError(f"'{evaluator}' is not a deterministic evaluator. {fix}")
    chosen = _DETERMINISTIC[evaluator].model_validate({"type": evaluator, **options})
    try:
        return chosen.compare(expected, actual)
    except Unscorable:
        return 0.0
