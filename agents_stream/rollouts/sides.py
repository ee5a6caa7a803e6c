"""Measures each version's runs over the same time, with 95% confidence intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Escalation, Result, Trace
from agents_stream.flow.graph import START
from agents_stream.rollouts.past_runs import SLACK, is_original, parsed, read_between
from agents_stream.runtime.deployments import StoredVersion
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import Topics

MOST_OFFSETS = 40_000
"""Of the results topic. With more in the window, only the newest count."""


class Measure(Data):
    """A value, with its 95% interval. An end is None if too few runs have finished to tell."""

    value: float
    low: float | None
    high: float | None

    def is_apart_from(self, other: "Measure") -> bool:
        """Whether the two intervals don't overlap."""
        pairs = (self.high, other.low), (other.high, self.low)
        return any(top is not None and bottom is not None and top < bottom for top, bottom in pairs)


class Side(Data):
    """The runs that began under one version. Retries and replays are left out."""

    version: str
    runs: int
    finished: int
    outcomes: dict[str, Measure]
    """Shares of the finished runs."""
    escalated: Measure
    """The share of all runs that asked a person."""
    labels: dict[str, dict[str, Measure]]
    """By `node.output`, each value's share."""
    label_counts: dict[str, int]
    """By `node.output`, how many answers those are shares of."""
    latency_median: Measure | None
    """In seconds from start to result, waits included."""
    latency_p95: Measure | None
    tokens: Measure | None
    """The mean of a finished run, as `cost` is."""
    cost: Measure | None


@dataclass
class _Runs:
    ids: set[str] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)
    labels: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By `node.output` and step."""


async def measure_sides(
    cluster: Cluster, flow: str, versions: Mapping[str, StoredVersion], since: datetime
) -> tuple[datetime, list[Side]]:
    """Return the time from which runs were counted, and a side for each version that had any."""
    topics, sides = Topics(flow), defaultdict[str, _Runs](_Runs)
    since, results = await _newest_results(cluster, topics.results, since)
    others = {result.run_id for result in results if not is_original(result)}
    for result in results:
        if result.started_at >= since and result.run_id not in others:
            sides[result.flow_version].ids.add(result.run_id)
            sides[result.flow_version].results.append(result)
    labelled = {node for stored in versions.values() for node in stored.labels}
    marks = [f'"node":"{node}"'.encode() for node in (START, *labelled)]
    async for records in read_between(cluster, topics.traces, since):
        ours = [each for each in records if any(mark in (each.value or b"") for mark in marks)]
        for step in parsed(ours, Trace):
            if step.node == START and step.started_at >= since and step.run_id not in others:
                sides[step.flow_version].ids.add(step.run_id)
            elif (stored := versions.get(step.flow_version)) and step.status == "succeeded":
                _note_labels(sides[step.flow_version], step, stored.labels.get(step.node, ()))
    escalated = set()
    async for records in read_between(cluster, topics.escalations, since):
        escalated |= {each.root_run_id for each in parsed(records, Escalation)}
    return since, [_side(name, runs, escalated) for name, runs in sides.items() if runs.ids]


def share(count: int, total: int) -> Measure:
    """Wilson's interval."""
    from scipy import stats

    low, high = stats.binomtest(count, total).proportion_ci(method="wilson")
    return Measure(value=count / total, low=low, high=high)


def mean(values: Sequence[float]) -> Measure | None:
    """Student's interval, for values that can't be negative."""
    from scipy import stats

    if len(values) < 2:
        return Measure(value=values[0], low=None, high=None) if values else None
    average = math.fsum(values) / len(values)
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(set(values)) > 1 else 0
    value = average if margin else values[0]
    return Measure(value=value, low=max(value - margin, 0), high=value + margin)


def quantile(values: Sequence[float], fraction: float) -> Measure | None:
    """The interval lies between two of the values, and assumes no distribution."""
    from scipy import stats

    if not values:
        return None
    ends = stats.quantile_test(values, p=fraction).confidence_interval()
    low, high = (None if math.isnan(end) else end for end in ends)
    return Measure(value=sorted(values)[math.ceil(fraction * len(values)) - 1], low=low, high=high)


async def _newest_results(
    cluster: Cluster, topic: str, since: datetime
) -> tuple[datetime, list[Result]]:
    ranges = await reading.ranges_between(cluster, [topic], since - SLACK)
    most = MOST_OFFSETS // max(len(ranges), 1)
    cut = {p.partition for p, offsets in ranges.items() if len(offsets) > most}
    results: list[Result] = []
    async with aclosing(
        reading.read(cluster, {p: s[-most:] for p, s in ranges.items()})
    ) as batches:
        async for records in batches:
            if records and records[0].partition in cut:
                cut.remove(records[0].partition)
                since = max(since, datetime.fromtimestamp(records[0].timestamp / 1000, UTC))
            results += (each.replace(output=None) for each in parsed(records, Result))
    return since, results


def _note_labels(runs: _Runs, step: Trace, outputs: Sequence[str]) -> None:
    given: dict[str, Json] = step.output if isinstance(step.output, dict) else {}
    for name in outputs if step.run_id in runs.ids else ():
        if name in given:
            runs.labels[f"{step.node}.{name}"][step.step_id] = as_text(given[name])


def _side(version: str, runs: _Runs, escalated: set[str]) -> Side:
    results = runs.results
    statuses = Counter[str](result.status for result in results)
    seconds = [(result.finished_at - result.started_at).total_seconds() for result in results]
    endings = ("succeeded", "blocked", "failed") if results else ()
    return Side(
        version=version,
        runs=len(runs.ids),
        finished=len(results),
        outcomes={status: share(statuses[status], len(results)) for status in endings},
        escalated=share(len(runs.ids & escalated), len(runs.ids)),
        labels={
            name: {
                label: share(n, len(steps)) for label, n in Counter(steps.values()).most_common()
            }
            for name, steps in runs.labels.items()
        },
        label_counts={name: len(steps) for name, steps in runs.labels.items()},
        latency_median=quantile(seconds, 0.5),
        latency_p95=quantile(seconds, 0.95),
        tokens=mean([result.usage.input_tokens + result.usage.output_tokens for result in results]),
        cost=mean([result.usage.cost for result in results]),
    )
