"""Ties an expected value to the output fields that it is meant for, and to their type."""

from contextlib import suppress

from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.evaluation.evaluators.base import Evaluator
from agents_stream.evaluation.evaluators.judges import JudgeOutput
from agents_stream.evaluation.evaluators.outputs import (
    Contains,
    ExactMatch,
    JsonSimilarity,
    OfOutput,
    keys_of,
)
from agents_stream.evaluation.evaluators.plugin import PlainEvaluator
from agents_stream.evaluation.output_schemas import main_output, schema_at
from agents_stream.files.cells import is_date, parse_cell, types_of


def aimed(evaluator: Evaluator, expected: Json, outputs: list[Schema]) -> Evaluator:
    """Return the evaluator, with the target that its `*` stands for."""
    if isinstance(evaluator, OfOutput) and (meant := _meant(evaluator, expected, outputs)):
        return evaluator.model_copy(update={"target_output_key": meant})
    if not isinstance(evaluator, ExactMatch | JsonSimilarity) or isinstance(expected, dict):
        return evaluator
    if evaluator.target_output_key == "*" and (main := main_output(outputs)):
        return evaluator.model_copy(update={"target_output_key": main})
    return evaluator


def typed_cell(
    evaluator: Evaluator, cell: Json, outputs: list[Schema], decimal: str | None
) -> Json:
    """Convert a table's cell to the type of the evaluator's target. Raises ValueError."""
    if not (isinstance(evaluator, ExactMatch | JsonSimilarity) and isinstance(cell, str)):
        return cell
    if not isinstance(path := evaluator.target_output_key, str):
        return cell
    targets = []
    for output in outputs:
        with suppress(ValueError):
            targets.append(output if path == "*" else schema_at(output, keys_of(path)))
    are_typed = (is_date(t) or not {"string", "object"} & {*types_of(t)} for t in targets)
    if targets and all(are_typed):
        return parse_cell(cell, targets[0], decimal, commas=True)
    return cell


def _meant(evaluator: OfOutput, expected: Json, outputs: list[Schema]) -> str | list[str] | None:
    """The target that `*` stands for, where the whole output would fail a right answer."""
    if evaluator.target_output_key != "*":
        return None
    fields = [list(output.get("properties", ())) for output in outputs]
    if not isinstance(expected, dict):
        # In the object's JSON, the text would have its quotes and line breaks escaped.
        is_text = isinstance(evaluator, Contains) and all(each == ["content"] for each in fields)
        return "content" if is_text else None
    has_more = "content" not in expected and any("content" in each for each in fields)
    is_partial = has_more and isinstance(evaluator, ExactMatch | JudgeOutput | PlainEvaluator)
    # As one text, with its braces, an object is no part of an output that has more fields.
    return list(expected) if is_partial or isinstance(evaluator, Contains) else None
