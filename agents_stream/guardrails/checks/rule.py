"""The `rule` check."""

import operator
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from agents_stream.core.component import Component
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.resources import Resources
from agents_stream.guardrails.checks.base import Check, Hit, Inspector, Verdict
from agents_stream.guardrails.detectors.base import Match, without_stalling
from agents_stream.guardrails.detectors.escapes import as_read
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.scripts import WORD_END, WORD_START
from agents_stream.guardrails.subject import Subject, dotted, is_within, walk
from agents_stream.steps.step import Step

_BOUNDS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def _as_words(given: Json) -> Json:
    return [as_text(word) for word in (given if isinstance(given, list) else [given])]


class Condition(Component):
    """Holds if any one value at `field` meets all its tests. Each item of a list counts."""

    field: str | None = None
    """A dotted path, such as `lines.amount`. By default, every value."""
    contains: Annotated[list[str], BeforeValidator(_as_words)] = []
    """The value contains any of these whole words or phrases, in any case."""
    matches: str | None = None
    """A regular expression in RE2's syntax, which runs in linear time."""
    equals: str | bool | float | None = None
    """The value equals this text, boolean or number."""
    not_equals: str | bool | float | None = None
    """The value differs from this text, boolean or number."""
    above: float | None = None
    """The value is above this number. Here and below, text that spells a number counts as one."""
    at_least: float | None = None
    """The value is this number or more."""
    below: float | None = None
    """The value is below this number."""
    at_most: float | None = None
    """The value is this number or less."""

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        _compile(pattern)
        return pattern

    @property
    def has_tests(self) -> bool:
        return bool(self.model_fields_set & Condition.model_fields.keys() - {"field"})

    def hits(self, subject: Subject) -> Iterator[Hit]:
        for path, value in walk(subject):
            scalar = value is not None and not isinstance(value, dict | list)
            if scalar and (not self.field or is_within(path, self.field)) and self._compares(value):
                text = as_text(value)
                is_label = self._is_label(text)
                yield from (Hit(path, text, match, is_label) for match in self._locate(text))

    def _is_label(self, text: str) -> bool:
        tests = " ".join([self.matches or "", *self.contains])
        return not tests.strip() or text.casefold() in tests.casefold()

    @cached_property
    def _regex(self) -> Any:
        return _compile(self.matches or "")

    @cached_property
    def _words(self) -> re.Pattern[str]:
        phrases = [r"\s+".join(map(re.escape, fold(word).text.split())) for word in self.contains]
        return re.compile(rf"{WORD_START}(?i:{'|'.join(phrases)}){WORD_END}")

    def _compares(self, value: Json) -> bool:
        if self.equals is not None and not _same(value, self.equals):
            return False
        if self.not_equals is not None and _same(value, self.not_equals):
            return False
        bounds = [
            (test, limit)
            for key, test in _BOUNDS.items()
            if (limit := getattr(self, key)) is not None
        ]
        number = _number(value) if bounds else None
        return all(number is not None and test(number, limit) for test, limit in bounds)

    def _locate(self, text: str) -> list[Match]:
        if not (self.matches or self.contains):
            return [Match(0, len(text), "MATCH")]
        folded, found = fold(text), []
        if self.contains:
            readings = {each.text: each for each in (as_read(text), folded)}.values()
            found.append([r.restore(m) for r in readings for m in _search(self._words, r.text)])
        if self.matches:
            # The pattern may be meant for the very characters that folding changes.
            as_given = _search(self._regex, text) if folded.text != text else []
            found.append([*map(folded.restore, _search(self._regex, folded.text)), *as_given])
        return [match for matches in found for match in matches] if all(found) else []


class Rule(Condition, Check):
    """Word, number, boolean and regex conditions: one written in place, or several in a list."""

    conditions: list[Condition] = []
    """More conditions, each with the keys above."""
    match: Literal["all", "any"] = "all"
    """Whether `all` the conditions must hold, or `any` one."""

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if not self.all_conditions or not all(each.has_tests for each in self.all_conditions):
            raise ValueError("a rule needs a test, such as `contains`, `matches` or `above`")
        return self

    @property
    def all_conditions(self) -> list[Condition]:
        return [*[self] * bool(self.has_tests or self.field), *self.conditions]

    async def open(self, resources: Resources) -> Inspector:
        async def inspect(subject: Subject, step: Step) -> Verdict:
            return await without_stalling(lambda _: self._judge(subject), as_text(subject))

        return inspect

    def _judge(self, subject: Subject) -> Verdict:
        found = [list(condition.hits(subject)) for condition in self.all_conditions]
        hits = [hit for each in found for hit in each]
        where = ", ".join(list(dict.fromkeys(dotted(hit.path) or "the text" for hit in hits))[:5])
        return Verdict(
            all(found) if self.match == "all" else any(found), hits, f"it matched {where}"
        )


def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise ValueError(f"not valid in RE2 ({cause}), which has no lookaround or \\1") from None


def _search(pattern: Any, text: str) -> list[Match]:
    return [Match(found.start(), found.end(), "MATCH") for found in pattern.finditer(text)]


def _same(value: Json, wanted: str | bool | float) -> bool:
    if isinstance(wanted, bool | str):
        return as_text(value).strip().casefold() == as_text(wanted).casefold()
    return _number(value) == wanted


def _number(value: Json) -> float | None:
    try:
        return None if isinstance(value, bool) else float(str(value).replace(",", ""))
    except ValueError:
        return None
