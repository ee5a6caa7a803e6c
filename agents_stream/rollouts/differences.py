"""Tells what differs between a past run and the same event under another version."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from typing import Literal, Self

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Result, Trace
from agents_stream.expressions.references import Reference
from agents_stream.guardrails.redaction import CUT, MASKED
from agents_stream.models.chat import read_json
from agents_stream.steps.context import Cause, Usage

UNKNOWN = object()


class Ending(Data):
    """How an event fared under one version."""

    flow_version: str
    status: Literal["succeeded", "blocked", "failed", "skipped", "unfinished"]
    output: Json = None
    error: Cause | None = None
    usage: Usage

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(**{name: getattr(result, name) for name in cls.model_fields})


class Difference(Data):
    what: str
    """`status`, `output`, a tool's call, a value that such a call reads, or an escalation."""
    old: Json
    new: Json


class RunComparison(Data):
    """A finished run, beside what another version makes of its event."""

    v: Literal[1] = 1
    run_id: str
    event_id: str | int | None
    verdict: Literal["same", "changed", "not_comparable"]
    note: str | None = None
    """Why it is not comparable, or why its verdict may mislead."""
    input: Json
    old: Ending
    new: Ending
    differences: list[Difference] = []
    new_run_id: str | None = None
    """For a real replay, its run."""
    shadow_since: datetime | None = None
    """For a deployed shadow, when that began."""


@dataclass
class Call:
    """A tool's call, as traces have it."""

    flow: str
    node: str
    name: str
    type: str
    key: str
    arguments: Json
    result: Json = None
    error: str | None = None
    has_ended: bool = False
    is_read_only: bool = False
    definition: str | None = None


def calls_in(steps: Sequence[Trace]) -> list[Call]:
    """Return the calls that were made. Of one that was repeated, the last outcome counts."""
    calls: dict[str, Call] = {}
    for step in steps:
        for span in step.spans:
            known, error = span.attributes, span.error
            if "gen_ai.tool.name" not in known or (error or "").startswith("Invalid arguments for"):
                continue
            key, tool = known["agents_stream.idempotency_key"], known["gen_ai.tool.name"]
            given = known["gen_ai.tool.type"], key, known.get("gen_ai.tool.call.arguments")
            call = calls.setdefault(key, Call(step.flow, step.node, tool, *given))
            call.is_read_only = "agents_stream.read_only" in known
            call.definition = known.get("agents_stream.definition")
            call.result, call.error = known.get("gen_ai.tool.call.result"), error
            # A call that waits has no outcome yet, and a guardrail's block is none of the tool's.
            is_cut_short = step.status == ("blocked" if error else "waiting")
            call.has_ended = call.result is not None or not is_cut_short
    return [call for call in calls.values() if call.has_ended]


def ending_differences(old: Ending, new: Ending, *, masked: bool = False) -> Iterator[Difference]:
    """With `masked`, a placeholder in the new output stands for any text."""
    before, after = (f"{e.status}: {e.error.code}" if e.error else e.status for e in (old, new))
    if before != after:
        yield Difference(what="status", old=before, new=after)
    outputs = without_echo(old.output), without_echo(new.output)
    if not is_same(*outputs, masked=masked):
        yield Difference(what="output", old=outputs[0], new=outputs[1])


def with_effects(calls: Sequence[Call], new: Sequence[Call]) -> list[Call]:
    """Leave out children, escalations, and calls that either version takes for read-only."""
    reads = {(each.flow, each.node, each.name) for each in (*calls, *new) if each.is_read_only}
    others = [each for each in calls if each.type not in ("flow", "escalation")]
    return [each for each in others if (each.flow, each.node, each.name) not in reads]


def call_differences(old: Sequence[Call], new: Sequence[Call]) -> Iterator[Difference]:
    """Compare calls' arguments. None stands for no call."""
    for name in dict.fromkeys(each.name for each in (*old, *new)):
        before, after = ([c.arguments for c in calls if c.name == name] for calls in (old, new))
        for arguments in list(after):
            if arguments is None or CUT.search(as_text(arguments)):
                yield Difference(what=f"what '{name}' is given", old=UNKNOWN, new=UNKNOWN)
            if arguments in before:
                before.remove(arguments)
                after.remove(arguments)
        for pair in zip_longest(before, after):
            yield Difference(what=f"the call of '{name}'", old=pair[0], new=pair[1])


def value_at(read: Reference, flow: str, steps: Sequence[Trace]) -> Json:
    """Return what a read of `$vars` gave in these steps, or UNKNOWN if they don't show it."""
    node, *path = read.keys
    ours = [s for s in steps if (s.flow, s.node, s.status) == (flow, node, "succeeded")]
    values = [without_echo(step.output) for step in sorted(ours, key=lambda step: step.place)]
    if not values or any(value is None or CUT.search(as_text(value)) for value in values):
        return UNKNOWN
    if path[1:2] == ["content"]:
        values = [step.output for step in ours]
    for key in path[1:]:
        values = [_item(value, key) for value in values]
    return values[0] if len(values) == 1 else values


def is_same(old: Json, new: Json, *, masked: bool) -> bool:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return all(is_same(old[key], new[key], masked=masked) for key in old)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(is_same(*pair, masked=masked) for pair in zip(old, new, strict=True))
    if masked and isinstance(new, str) and MASKED.search(new) and old is not None:
        return _fits(as_text(old), MASKED.split(new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def without_echo(value: Json) -> Json:
    """Drop agents' `content` where it only repeats their typed outputs, in a varying spelling."""
    if isinstance(value, list):
        return list(map(without_echo, value))
    if not isinstance(value, dict):
        return value
    rest = {key: without_echo(item) for key, item in value.items() if key != "content"}
    with suppress(ValueError):
        echo = read_json(content) if isinstance(content := value.get("content"), str) else None
        if isinstance(echo, dict) and echo.keys() & rest.keys():
            return rest
    return {key: rest.get(key, item) for key, item in value.items()}


def _fits(text: str, pieces: list[str]) -> bool:
    """Whether the text is these pieces with anything between them."""
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def _item(value: Json, key: str | int) -> Json:
    with suppress(LookupError, TypeError):
        return value[key]
    return value if key == "length" else None
