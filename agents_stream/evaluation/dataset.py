"""A data set: cases, and how they are run and scored."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from agents_stream.core.component import Component
from agents_stream.core.errors import FlowError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import plural, suggest
from agents_stream.engine.records import Decision
from agents_stream.evaluation.case_files import Source, read_source
from agents_stream.evaluation.evaluators.base import Evaluator, Unscorable
from agents_stream.evaluation.evaluators.judges import JudgeOutput
from agents_stream.evaluation.evaluators.outputs import (
    Contains,
    ExactMatch,
    JsonSimilarity,
    OfOutput,
    keys_of,
)
from agents_stream.evaluation.evaluators.plugin import PlainEvaluator
from agents_stream.evaluation.evaluators.tool_calls import OPERATORS
from agents_stream.evaluation.evaluators.types import EVALUATOR_TYPES
from agents_stream.evaluation.output_schemas import main_output, schema_at
from agents_stream.evaluation.scenario import InputEvent, Key, Plain, Scenario
from agents_stream.evaluation.simulation import SimulatedTool
from agents_stream.files.cells import is_date, parse_cell, types_of
from agents_stream.files.entries import ReadOptions
from agents_stream.flow.flow import Flow
from agents_stream.nodes.base import KeyPath

_NOTHING_TO_COMPARE = (
    "no evaluator has anything to compare. Add `expected`, `behaviour` or `tool_calls`"
)
Decisions: TypeAlias = dict[
    str, Annotated[Decision, BeforeValidator(lambda d: {"outcome": d} if isinstance(d, str) else d)]
]


class ExpectedCall(Component):
    name: str
    args: dict[str, Plain] = {}
    output: Plain = None


Ending: TypeAlias = Literal[
    "succeeded", "blocked", "failed", "waiting", "queued", "skipped", "duplicate"
]


class CaseEvent(InputEvent):
    """One event of a case's sequence, and what is expected of the run that takes it."""

    expected: Plain = None
    """That run's expected output."""
    status: Ending | Literal["merged", "delivered"] | None = None
    """How that run should end, or why the event should start none."""
    cause: str | None = None
    """The code that the run should fail or be blocked with, such as `superseded`."""
    decisions: Decisions | None = None
    """These replace all other decisions until the next event. With `{}`, nobody answers."""


class Case(Component):
    """One input or a sequence of events, and what is expected of it."""

    name: Annotated[
        str | None, BeforeValidator(lambda name: name if name is None else str(name))
    ] = None
    """Identifies the case when two evaluations are compared. By default, a hash of its input."""
    input: Plain = None
    """The event that starts the run."""
    events: Annotated[list[CaseEvent], Field(min_length=1)] | None = None
    """In place of `input`: a sequence. The case's output and status are those of the run that took
    the last event, and its tool calls those of all runs."""
    generate: str | None = None
    """In place of `input`: tells a model what event to write."""
    repeat: PositiveInt = 1
    """How many times it runs, each as a case of its own."""
    key: Key | None = None
    """The Kafka record's key, for each event that has none of its own."""
    headers: dict[str, Key] = {}
    """The Kafka record's headers, for each event."""
    state: dict[str, Plain] = {}
    """Fields that the conversation has remembered before the first event."""
    vars: dict[str, Plain] = {}
    """For a node alone: upstream nodes' outputs by name, `$item`, `$conversation`, `$metadata`."""
    expected: Plain = None
    """The expected output."""
    expected_state: dict[str, Plain] = {}
    """Fields that the conversation's state should have in the end. It is scored as `state`."""
    status: Ending | None = None
    """How the run should end. It is scored as `status`."""
    behaviour: str | None = None
    """What the run should do, in words, for a judge."""
    tool_calls: (
        list[
            Annotated[
                ExpectedCall, BeforeValidator(lambda c: {"name": c} if isinstance(c, str) else c)
            ]
        ]
        | None
    ) = None
    """The expected calls, each a name or `{name, args, output}`."""
    tool_counts: dict[str, tuple[str, int]] | None = None
    """How often each tool should be called, such as `{refund: ["<=", 1]}`. By default, the counts
    in `tool_calls`."""
    tools: dict[str, SimulatedTool] = {}
    """Simulated tools for this case. Each replaces the data set's of the same name."""
    decisions: Decisions = {}
    """Decisions for this case. Each replaces the data set's of the same name."""
    evaluators: dict[str, dict[str, Json] | Literal[False]] = {}
    """By name: other options or an `expected` of its own for this case, or `false` to skip."""

    @field_validator("tool_counts")
    @classmethod
    def _operators_exist(cls, counts: dict[str, tuple[str, int]] | None) -> Json:
        for sign, _ in (counts or {}).values():
            if sign not in OPERATORS:
                raise ValueError(f"'{sign}' is no operator. Use one of: {' '.join(OPERATORS)}")
        return counts

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if self.generate and self.input is not None:
            raise ValueError("a case has either `input` or `generate`. Remove one")
        if self.events and (self.generate or self.input is not None):
            raise ValueError("a case with `events` has no `input` or `generate`. Remove one")
        return self

    @property
    def own_grades(self) -> list[str]:
        """The names of the grades that it gets for its state and its events, with no evaluator."""
        events = self.events or ()
        of_events = any(each.status or each.cause or each.expected is not None for each in events)
        return ["state"] * bool(self.expected_state) + ["events"] * of_events

    @property
    def shown_input(self) -> Json:
        """The input, or the sequence without its expectations."""
        if not self.events:
            return self.input
        sent = set(InputEvent.model_fields)
        return [each.model_dump(include=sent, exclude_unset=True) for each in self.events]

    def scenario(self, flow: Flow, node: str | None, event: Json) -> Scenario:
        """`event` is its own input, or the one written for it. Raises AgentsStreamError."""
        given = dict(self.vars)
        for name, keys in (("$conversation", ["state"]), ("$metadata", ["key", "headers"])):
            own = {key: getattr(self, key) for key in keys if key in self.model_fields_set}
            if own and isinstance(earlier := given.get(name, {}), dict):
                given[name] = earlier | own
        return Scenario.of(flow, node, None if self.events else event, given, self.events or ())

    def expectation(self, need: str) -> Json:
        """What an evaluator with this need compares with, or None."""
        calls: Json = self.tool_calls and [
            call.model_dump(exclude_unset=True) for call in self.tool_calls
        ]
        if need == "tool_outputs":
            return [call for call in calls or () if "output" in call] or None
        if need == "tool_counts" and self.tool_counts is None and calls is not None:
            return {name: ("=", n) for name, n in Counter(call["name"] for call in calls).items()}
        return calls if need == "tool_calls" else getattr(self, need or "expected")


class Settings(Component):
    """The keys of a YAML data set. JSON Lines and CSV hold only cases."""

    node: str | None = None
    """The node to evaluate alone, unless `--node` names another."""
    evaluators: dict[str, dict[str, Json]] = {}
    """By name, each with a `type`. Without any, a case gets those that suit its expectations."""
    tools: dict[str, SimulatedTool] = {}
    """Simulated tools, by the name that a model calls them by, or by their node's."""
    decisions: Decisions = {}
    """For escalations, by name: an outcome, or `{outcome, fields}`. Others time out."""
    model: str = "default"
    """The model that writes the inputs of cases with `generate`."""
    cases: list[Json] | str = []
    """A list, or the path of a JSON Lines or CSV file."""


@dataclass(frozen=True)
class Prepared:
    """One run of a case, with the evaluators that apply to it."""

    name: str
    number: int
    """Which repeat of the case this is, from 1."""
    case: Case
    evaluators: dict[str, tuple[Evaluator, Json]]
    """By name, each evaluator with the value that it expects."""
    index: int
    """The position of the case in its file."""
    of_events: dict[int, "Prepared"] = field(default_factory=dict)
    """By index, each event that expects an output, as a case of its own."""


@dataclass(frozen=True)
class DataSet:
    path: Path
    settings: Settings
    cases: list[Prepared]
    source: Source
    """The file of the cases."""
    decimal: str | None = None

    def aimed_at(self, outputs: list[Schema]) -> "DataSet":
        """A copy in which each bare expected value is tied to an output field.

        A table's cell is also converted to that field's type. Raises FlowError.
        """
        return replace(self, cases=[self._aimed(prepared, outputs) for prepared in self.cases])

    def _aimed(self, prepared: Prepared, outputs: list[Schema]) -> Prepared:
        try:
            aimed = {n: self._aim(*pair, outputs) for n, pair in prepared.evaluators.items()}
        except ValueError as error:
            at = ("cases", prepared.index, "expected")
            raise FlowError([self.source.problem(at, str(error))]) from None
        of_events = {n: self._aimed(each, outputs) for n, each in prepared.of_events.items()}
        return replace(prepared, evaluators=aimed, of_events=of_events)

    def _aim(
        self, evaluator: Evaluator, expected: Json, outputs: list[Schema]
    ) -> tuple[Evaluator, Json]:
        if isinstance(evaluator, OfOutput) and (meant := _meant(evaluator, expected, outputs)):
            return evaluator.model_copy(update={"target_output_key": meant}), expected
        if not isinstance(evaluator, ExactMatch | JsonSimilarity) or isinstance(expected, dict):
            return evaluator, expected
        if evaluator.target_output_key == "*" and (main := main_output(outputs)):
            evaluator = evaluator.model_copy(update={"target_output_key": main})
        path = evaluator.target_output_key
        if self.source.is_table and isinstance(expected, str) and isinstance(path, str):
            targets = []
            for output in outputs:
                with suppress(ValueError):
                    targets.append(output if path == "*" else schema_at(output, keys_of(path)))
            are_typed = (is_date(t) or not {"string", "object"} & {*types_of(t)} for t in targets)
            if targets and all(are_typed):
                expected = parse_cell(expected, targets[0], self.decimal, commas=True)
        return evaluator, expected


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


def load_data_set(
    path: str | Path,
    flow: Flow,
    shared: str | Path | None = None,
    *,
    node: str | None = None,
    options: ReadOptions | None = None,
) -> DataSet:
    """Read and check a data set. Raises FlowError.

    `shared` is a YAML file of default settings, which the data set's own override.
    """
    problems: list[Problem] = []
    settings = Settings()
    definitions: dict[str, tuple[Json, Source]] = {}
    for file in [*([Path(shared)] if shared else []), Path(path)]:
        source = read_source(file, flow, node or settings.node, options)
        if own := source.validate(Settings, source.content, (), problems):
            definitions |= {name: (given, source) for name, given in own.evaluators.items()}
            settings = _merged(settings, own)
    for name, (given, origin) in definitions.items():
        _evaluator(given, origin, ("evaluators", name), origin, problems)
    if isinstance(settings.cases, str):
        source = read_source(
            source.path.parent / settings.cases, flow, node or settings.node, options
        )
    listed = source.content.get("cases") or []
    if problems or not listed:
        raise FlowError(sorted(set(problems)) or [source.problem((), "it has no cases. Add some")])

    prepared: dict[str, Prepared] = {}
    for index, given in enumerate(listed):
        at = ("cases", index)
        if not (case := source.validate(Case, given, at, problems)):
            continue
        evaluators = _evaluators_for(case, definitions, source, at, problems)
        if not (evaluators or case.status or case.own_grades or source.is_table or problems):
            problems.append(source.problem(at, _NOTHING_TO_COMPARE))
        for taken in evaluators.keys() & case.own_grades:
            said = f"the case is scored as '{taken}' already. Rename the evaluator of that name"
            problems.append(source.problem(at, said))
        of_events = dict(_expecting_events(case, definitions, source, index, problems))
        # Only what is given counts, so that cases keep the names that earlier releases gave them.
        more = case.model_dump(include={"key", "headers", "state"}, exclude_defaults=True)
        identity = (case.shown_input, case.generate, case.vars, *[more] * bool(more))
        base = case.name or stable_id(*identity)[:8]
        if case.name and (base in prepared or f"{base}#1" in prepared):
            problems.append(source.problem(at, f"another case is named '{base}'. Rename one"))
        for number in range(1, case.repeat + 1):
            names = (f"{base}#{n}" if n > 1 or case.repeat > 1 else base for n in count(number))
            name = next(each for each in names if each not in prepared)
            prepared[name] = Prepared(name, number, case, evaluators, index, of_events)
    if problems:
        raise FlowError(sorted(set(problems)))
    cases = list(prepared.values())
    _skip_empty_fields(cases, source.is_table)
    if source.is_table:
        cases = _without_unscored(cases, source)
    return DataSet(Path(path), settings, cases, source, options.decimal if options else None)


def _skip_empty_fields(cases: list[Prepared], is_table: bool) -> None:
    """Remove an evaluator from each case that leaves its field empty, if others have the field.

    Outside a table a field may be misspelt. There the case must keep an evaluator, and expect only
    fields that those others expect too.
    """
    fields_beside: dict[str, set[str]] = {}
    for prepared in cases:
        for name, pair in prepared.evaluators.items():
            if _has_target(*pair):
                fields_beside.setdefault(name, set()).update(_fields(prepared.case.expected))
    for prepared in cases:
        empty = [name for name, pair in prepared.evaluators.items() if not _has_target(*pair)]
        keeps_one, own = len(empty) < len(prepared.evaluators), _fields(prepared.case.expected)
        for name in fields_beside.keys() & empty:
            if is_table or (keeps_one and own <= fields_beside[name]):
                del prepared.evaluators[name]


def _has_target(evaluator: Evaluator, expected: Json) -> bool:
    try:
        if isinstance(evaluator, OfOutput):
            evaluator.wanted(expected)
    except Unscorable:
        return False
    return True


def _fields(expected: Json) -> set[str]:
    return set(expected) if isinstance(expected, dict) else set()


def _without_unscored(cases: list[Prepared], source: Source) -> list[Prepared]:
    """Drop, with a note, the rows that no evaluator scores. Raises FlowError if none is left."""
    lines = [str(source.lines[each.index]) for each in cases if not each.evaluators]
    if len(lines) == len(cases):
        raise FlowError([source.problem(("cases", 0), _NOTHING_TO_COMPARE)])
    if lines:
        shown = ", ".join(lines[:10]) + ", …" * (len(lines) > 10)
        source.notes.append(
            f"{source.path}: left out {plural(len(lines), 'case')} in which no evaluator has "
            f"anything to compare, on line{'s' * (len(lines) > 1)} {shown}."
        )
    return [each for each in cases if each.evaluators]


def _merged(shared: Settings, own: Settings) -> Settings:
    given = {name: getattr(own, name) for name in own.model_fields_set}
    by_name = {k: getattr(shared, k) | v for k, v in given.items() if isinstance(v, dict)}
    return shared.model_copy(update=given | by_name)


def _evaluator(
    given: Json, source: Source, at: KeyPath, origin: Source, problems: list[Problem]
) -> Evaluator | None:
    try:
        kind = EVALUATOR_TYPES.choose(given)
    except ValueError as error:
        problems.append(source.problem(at, str(error)))
        return None
    return source.validate(kind, given, at, problems, folder=origin.folder)


def _evaluators_for(
    case: Case,
    definitions: dict[str, tuple[Json, Source]],
    source: Source,
    at: KeyPath,
    problems: list[Problem],
) -> dict[str, tuple[Evaluator, Json]]:
    definitions = definitions or {given["type"]: (given, source) for given in _suggested(case)}
    for name in case.evaluators.keys() - definitions.keys():
        problem = f"unknown evaluator '{name}'. {suggest(name, definitions)}"
        problems.append(source.problem((*at, "evaluators", name), problem))
    chosen = {}
    for name, (given, origin) in definitions.items():
        if (override := case.evaluators.get(name, {})) is False:
            continue
        if evaluator := _evaluator(
            given | override, source, (*at, "evaluators", name), origin, problems
        ):
            own = evaluator.expected
            expected = case.expectation(evaluator.needs) if own is None else decode(encode(own))
            if expected is not None or not evaluator.needs:
                chosen[name] = evaluator, expected
    return chosen


def _expecting_events(
    case: Case,
    definitions: dict[str, tuple[Json, Source]],
    source: Source,
    index: int,
    problems: list[Problem],
) -> Iterator[tuple[int, Prepared]]:
    """An event's `expected` gets the set's evaluators of outputs, or else `exact_match`."""
    options = {name: own for name, own in case.evaluators.items() if name in definitions}
    for number, event in enumerate(case.events or ()):
        if event.expected is None:
            continue
        status = None if event.status in ("merged", "delivered") else event.status
        alone = Case(expected=event.expected, status=status)
        at = ("cases", index)
        shared = _evaluators_for(
            alone.model_copy(update={"evaluators": options}), definitions, source, at, problems
        )
        chosen = {
            name: (evaluator, expected)
            for name, (evaluator, expected) in shared.items()
            if evaluator.needs == "expected" and evaluator.expected is None
        }
        chosen = chosen or _evaluators_for(alone, {}, source, at, problems)
        yield number, Prepared("", 1, alone, chosen, index)


def _suggested(case: Case) -> list[dict[str, Json]]:
    keys = list(case.expected) if isinstance(case.expected, dict) else []
    with_args = any(call.args for call in case.tool_calls or ())
    return [
        {"type": "exact_match", "target_output_key": keys[0] if len(keys) == 1 else keys or "*"},
        {"type": "tool_call_args", "subset": True} if with_args else {"type": "tool_call_count"},
        {"type": "judge_trajectory"},
    ]
