"""Scores what a case expects of each of its events, and of its conversation's state."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from agents_stream.core.jsonio import Json, encode
from agents_stream.core.wording import clip
from agents_stream.evaluation.cases import CaseEvent
from agents_stream.evaluation.evaluators.base import same
from agents_stream.evaluation.history import Grade
from agents_stream.evaluation.outcome import EventOutcome


def grade_state(expected: dict[str, Json], state: dict[str, Json]) -> Grade:
    """1 if every expected field has its value. Other fields don't count."""
    wrong = [
        f"'{name}' is {_shown(state.get(name))}, not {_shown(value)}."
        for name, value in expected.items()
        if not same(value, state.get(name))
    ]
    return Grade(score=not wrong, note=" ".join(wrong))


def grade_events(
    events: Sequence[CaseEvent],
    outcomes: Sequence[EventOutcome],
    of_outputs: Mapping[int, Sequence[Grade]],
) -> Grade | None:
    """The mean over all that the events expect, or None if they expect nothing.

    `of_outputs` has the evaluators' grades for the events that have `expected`, by index.
    """
    checks: list[tuple[float | None, str]] = []
    for index, (event, outcome) in enumerate(zip(events, outcomes, strict=True)):
        name = f"Event {index + 1}"
        if event.status:
            is_met = event.status in (outcome.status, outcome.receipt)
            checks.append((is_met, f"{name} is {describe(outcome)}, not {event.status}."))
        if event.cause:
            is_met = outcome.error is not None and outcome.error.code == event.cause
            checks.append((is_met, f"{name} is {describe(outcome)}, not {event.cause}."))
        gave = f"It gave {_shown(outcome.output)}, not {_shown(event.expected)}."
        checks += [(g.score, f"{name}: {g.note or gave}") for g in of_outputs.get(index, ())]
    if not checks:
        return None
    scores = [score for score, _ in checks if score is not None]
    note = " ".join(said for score, said in checks if score != 1)
    return Grade(score=fmean(scores) if len(scores) == len(checks) else None, note=note)


def describe(outcome: EventOutcome) -> str:
    """Such as `merged, blocked (superseded)`."""
    cause = f" ({outcome.error.code})" if outcome.error else ""
    return ", ".join(filter(None, (outcome.receipt, outcome.status))) + cause


def _shown(value: Json) -> str:
    return clip(encode(value).decode(), 200)
