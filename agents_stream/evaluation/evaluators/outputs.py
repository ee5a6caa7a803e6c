"""Deterministic evaluators of a run's output."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from rapidfuzz.distance import Levenshtein

from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.evaluation.evaluators.base import (
    Deterministic,
    Evaluator,
    Evidence,
    Score,
    Unscorable,
    same,
)
from agents_stream.rollouts.differences import without_echo
from agents_stream.steps.step import Step

_MISSING = object()
_ZERO = 1e-12
_KEY = re.compile(r"\[(\d+)\]|([^.\[\]]+)")


class OfOutput(Evaluator):
    """An evaluator of a run's output, or of some of its fields."""

    needs: ClassVar[str] = "expected"

    target_output_key: str | list[str] = "*"
    """A path such as `items[0].name`, or a list of them, applied to both sides. `*` is all."""

    def targets(self, expected: Json, actual: Json) -> tuple[Json, Json]:
        """Both sides at `target_output_key`. An expected value that is no object is used whole."""
        key = self.target_output_key
        wanted = self.wanted(expected)
        if isinstance(key, list):
            return wanted, {path: _pick(actual, path, "actual") for path in key}
        if key != "*":
            return wanted[key], _pick(actual, key, "actual")
        # An agent's `content` repeats its typed outputs, so it counts only where it is expected.
        ignores_content = isinstance(expected, dict | list) and b'"content"' not in encode(expected)
        return expected, without_echo(actual) if ignores_content else actual

    def wanted(self, expected: Json) -> dict[str, Json]:
        """The expected side of each target, by its path. Raises Unscorable."""
        key = self.target_output_key
        if key == "*":
            return {key: expected}
        if isinstance(expected, str):
            with suppress(ValueError):
                expected = (
                    parsed if isinstance(parsed := decode(expected), dict | list) else expected
                )
        if isinstance(key, list):
            return {path: _pick(expected, path, "expected") for path in key}
        is_whole = isinstance(expected, list if key.startswith("[") else dict)
        return {key: _pick(expected, key, "expected") if is_whole else expected}


class _OfText(OfOutput, Deterministic):
    case_sensitive: bool = False
    """In `exact_match`, strings inside objects always count case."""
    negated: bool = False
    """Turns 1 into 0, and 0 into 1."""

    def folded(self, text: str) -> str:
        return text if self.case_sensitive else text.lower()


class Contains(_OfText):
    """1 if the expected text stands anywhere in the output."""

    def compare(self, expected: Json, actual: Json) -> float:
        wanted, given = self.targets(expected, actual)
        is_many = isinstance(self.target_output_key, list)
        pairs = [(wanted[path], given[path]) for path in wanted] if is_many else [(wanted, given)]
        found = all(self.folded(_text(part)) in self.folded(_text(text)) for part, text in pairs)
        return float(found != self.negated)


class ExactMatch(_OfText):
    """1 if the output is the expected value."""

    def compare(self, expected: Json, actual: Json) -> float:
        sides = [
            self.folded(s) if isinstance(s, str) else s for s in self.targets(expected, actual)
        ]
        return float(same(*sides) != self.negated)

    async def evaluate(self, expected: Json, evidence: Evidence, step: Step) -> Score:
        score = await super().evaluate(expected, evidence, step)
        is_unexplained = score == Score(0) and not self.negated
        if is_unexplained and (extra := _extra_fields(*self.targets(expected, evidence.output))):
            said = f"The expected fields match, but the output also has {', '.join(extra)}."
            return Score(0, f"{said} To leave those out, name the others in `target_output_key`.")
        return score


def _extra_fields(expected: Json, actual: Json) -> list[str]:
    """The fields that only `actual` has, if the two differ in nothing else."""
    if not (isinstance(expected, dict) and isinstance(actual, dict)):
        return []
    shared = {key: value for key, value in actual.items() if key in expected}
    return [key for key in actual if key not in shared] if same(expected, shared) else []


class JsonSimilarity(OfOutput, Deterministic):
    """The mean over the expected leaves: numbers by relative error, text by edit distance."""

    def compare(self, expected: Json, actual: Json) -> float:
        scores = list(_leaf_scores(*self.targets(expected, actual)))
        return sum(scores) / len(scores) if scores else 1.0


def _leaf_scores(expected: Json, actual: Json) -> Iterator[float]:
    if isinstance(expected, dict):
        given = actual if isinstance(actual, dict) else {}
        for key, value in expected.items():
            yield from _leaf_scores(value, given.get(key, _MISSING))
    elif isinstance(expected, list):
        items = actual if isinstance(actual, list) else []
        for index, value in enumerate(expected):
            yield from _leaf_scores(value, items[index] if index < len(items) else _MISSING)
    elif isinstance(expected, str) and isinstance(actual, str):
        yield Levenshtein.normalized_similarity(expected, actual)
    elif type(expected) in (int, float) and type(actual) in (int, float):
        if abs(expected) <= _ZERO:  # where a relative error means nothing
            yield float(abs(actual) <= _ZERO)
        else:
            yield max(1 - abs(actual - expected) / abs(expected), 0)
    else:
        yield float(same(expected, actual))


def keys_of(path: str) -> list[str | int]:
    return [int(index) if index else key for index, key in _KEY.findall(path)]


def _pick(value: Json, path: str, side: str) -> Json:
    if isinstance(value, dict) and path in value:  # as the column `expected.address.city` gives
        return value[path]
    try:
        for key in keys_of(path):
            if isinstance(value, str):  # which an index would cut a letter from
                raise KeyError(key)
            value = value[key]
    except (LookupError, TypeError):
        raise Unscorable(f"The {side} output has no '{path}'.") from None
    return value


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
