"""The cases in evaluator_cases.jsonl are model-written, and were scored by the uipath package."""

import json
from pathlib import Path

import pytest

from agents_stream.evaluation import score

LINES = Path(__file__).with_name("evaluator_cases.jsonl").read_text("utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]
MADE = [{"name": "a", "args": {"x": 1, "y": 1}}, {"name": "a", "args": {"x": 1}}]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['evaluator']}: {case['note']}")
def test_evaluators_give_the_scores_of_the_shared_cases(case):
    found = score(case["evaluator"], case["expected"], case["actual"], **case["options"])
    assert found == pytest.approx(case["score"], abs=1e-6)


@pytest.mark.parametrize(
    ("evaluator", "expected", "actual", "options", "value"),
    [
        ("tool_call_count", {"refund": ["=", 0]}, [], {}, 1),
        ("tool_call_args", [{"name": "a", "args": {"x": 1}}, MADE[0]], MADE, {"subset": True}, 1),
        ("tool_call_args", [{"name": "a", "args": {"x": 1}}], MADE[:1], {}, 0),
        ("exact_match", {"a": 1}, {"a": True}, {}, 0),
        ("exact_match", '{"a": "x"}', {"a": "X"}, {"target_output_key": "a"}, 1),
        ("json_similarity", {"o": {"a": 1, "b": 2}, "c": 3}, {"o": "text", "c": 3}, {}, 1 / 3),
    ],
)
def test_evaluators_score_edge_cases_beyond_the_shared_ones(
    evaluator, expected, actual, options, value
):
    assert score(evaluator, expected, actual, **options) == pytest.approx(value)


def test_an_unknown_evaluator_or_option_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'contains'"):
        score("contain", "a", "a")
    with pytest.raises(ValueError, match="negate"):
        score("contains", "a", "a", negate=True)
