"""Reads a data set, and gives each of its cases the evaluators that apply to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from agents_stream.core.errors import FlowError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import plural, suggest
from agents_stream.evaluation.case_files import Source, read_source
from agents_stream.evaluation.cases import Case, ExpectedCall, Settings
from agents_stream.evaluation.evaluators.base import Evaluator, Unscorable
from agents_stream.evaluation.evaluators.outputs import OfOutput
from agents_stream.evaluation.evaluators.types import EVALUATOR_TYPES
from agents_stream.evaluation.targets import aimed, typed_cell
from agents_stream.files.entries import ReadOptions
from agents_stream.flow.flow import Flow
from agents_stream.nodes.base import KeyPath

__all__ = ["Case", "DataSet", "ExpectedCall", "Prepared", "Settings", "load_data_set"]

_NOTHING_TO_COMPARE = (
    "no evaluator has anything to compare. Add `expected`, `behaviour` or `tool_calls`"
)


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
            evaluators = {n: self._aim(*pair, outputs) for n, pair in prepared.evaluators.items()}
        except ValueError as error:
            at = ("cases", prepared.index, "expected")
            raise FlowError([self.source.problem(at, str(error))]) from None
        of_events = {n: self._aimed(each, outputs) for n, each in prepared.of_events.items()}
        return replace(prepared, evaluators=evaluators, of_events=of_events)

    def _aim(
        self, evaluator: Evaluator, expected: Json, outputs: list[Schema]
    ) -> tuple[Evaluator, Json]:
        evaluator = aimed(evaluator, expected, outputs)
        if self.source.is_table:
            expected = typed_cell(evaluator, expected, outputs, self.decimal)
        return evaluator, expected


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
