"""The figures that `versions`, `replay` and the studio show of a rollout."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.rollouts.differences import RunComparison
from agents_stream.rollouts.sides import Measure, Side, share

Unit = Literal["share", "seconds", "tokens", "cost"]
SHOWN_SIDES = 3
MOST_REASONS = 5


class Row(Data):
    """One measure of each side's runs."""

    name: str
    unit: Unit
    measures: list[Measure | None]
    differs: bool
    """Whether the first side's interval lies apart from another's."""


class Note(Data):
    text: str
    runs: int
    example: str
    """The ID of one such run."""


class Summary(Data):
    """What some comparisons add up to. Pairs are of the old and the new comparable runs."""

    changed: int
    same: int
    not_comparable: int
    doubts: list[Note]
    """Why runs that came out the same may not be."""
    obstacles: list[Note]
    """The commonest reasons why runs are not comparable."""
    tokens: tuple[int, int]
    cost: tuple[float, float]


def compare_sides(sides: Sequence[Side]) -> list[Row]:
    return [
        Row(name=name, unit=unit, measures=measures, differs=_differs(*measures))
        for name, unit, measures in (_measures(sides) if sides else ())
    ]


def summarize(comparisons: Sequence[RunComparison]) -> Summary:
    verdicts = Counter(each.verdict for each in comparisons)
    both = [each for each in comparisons if each.verdict != "not_comparable"]
    usages = [each.old.usage for each in both], [each.new.usage for each in both]
    doubted = [(each.note, each) for each in both if each.verdict == "same" and each.note]
    # What follows a colon is the run's own data.
    apart = [
        ((each.note or "").partition(": ")[0].rstrip("."), each)
        for each in comparisons
        if each.verdict == "not_comparable"
    ]
    return Summary(
        changed=verdicts["changed"],
        same=verdicts["same"],
        not_comparable=verdicts["not_comparable"],
        doubts=_notes(doubted),
        obstacles=_notes(apart)[:MOST_REASONS],
        tokens=[sum(u.input_tokens + u.output_tokens for u in side) for side in usages],
        cost=[sum(usage.cost for usage in side) for side in usages],
    )


def _notes(by_reason: Sequence[tuple[str, RunComparison]]) -> list[Note]:
    first = dict(reversed(by_reason))
    return [
        Note(text=first[reason].note or "", runs=runs, example=first[reason].run_id)
        for reason, runs in Counter(reason for reason, _ in by_reason).most_common()
    ]


def _differs(first: Measure | None, *others: Measure | None) -> bool:
    return first is not None and any(map(first.is_apart_from, filter(None, others)))


def _measures(sides: Sequence[Side]) -> Iterator[tuple[str, Unit, list[Measure | None]]]:
    for status in ("succeeded", "blocked", "failed"):
        yield status, "share", [side.outcomes.get(status) for side in sides]
    yield "escalated", "share", [side.escalated for side in sides]
    for name in dict.fromkeys(name for side in sides for name in side.labels):
        for label in dict.fromkeys(each for side in sides for each in side.labels.get(name, ())):
            yield f"{name} = {label}", "share", [_label(side, name, label) for side in sides]
    yield "median latency", "seconds", [side.latency_median for side in sides]
    yield "95th percentile", "seconds", [side.latency_p95 for side in sides]
    yield "tokens a run", "tokens", [side.tokens for side in sides]
    if any(side.cost and side.cost.value for side in sides):  # else no model has a `price`
        yield "cost a run", "cost", [side.cost for side in sides]


def _label(side: Side, name: str, label: str) -> Measure | None:
    if name not in side.labels:
        return None
    return side.labels[name].get(label) or share(0, side.label_counts[name])
