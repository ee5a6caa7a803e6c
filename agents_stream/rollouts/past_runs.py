"""Finds a flow's finished runs, with their events and what their tools and people said."""

import heapq
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from agents_stream.core.data import Stored
from agents_stream.engine.packing import load_readable
from agents_stream.engine.records import Escalation, Result, Trace
from agents_stream.engine.tracing import counted_steps
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.runtime.base import Record
from agents_stream.runtime.events import origin_of, run_id_of
from agents_stream.runtime.kafka import reading
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.controls import read_controls
from agents_stream.runtime.topics import Topics, sources_of
from agents_stream.steps.context import CANCELLED

# Machines' clocks differ, and a record is written a little after what it tells of.
SLACK = timedelta(minutes=1)
_FIRST_REACH = 1000


@dataclass
class PastRun:
    result: Result
    records: dict[str, Record] = field(default_factory=dict)
    """Its events, by the ID of the run that each started or would have."""
    steps: list[Trace] = field(default_factory=list)
    """The attempts that counted, its child runs' included."""
    escalations: list[Escalation] = field(default_factory=list)

    @property
    def event_ids(self) -> list[str]:
        return [self.result.run_id, *(receipt.id for receipt in self.result.receipts)]

    @property
    def has_expired(self) -> bool:
        return len(self.records) < len(self.event_ids)


def is_original(result: Result) -> bool:
    """Whether the run began with a new event, and so is no retry, replay or duplicate."""
    is_duplicate = result.error and (result.error.node, result.error.code) == (START, "duplicate")
    return not (result.retry_of or result.replay_of or is_duplicate)


def parsed(records: Sequence[Record], kind: type[Stored]) -> list[Stored]:
    return load_readable((record.value for record in records), kind)


async def read_between(
    cluster: Cluster, topic: str, since: datetime, until: datetime | None = None
) -> AsyncGenerator[list[Record], None]:
    ranges = await reading.ranges_between(cluster, [topic], since - SLACK, until and until + SLACK)
    async with aclosing(reading.read(cluster, ranges)) as batches:
        async for records in batches:
            yield records


async def follow_results(
    cluster: Cluster, flow: str, since: datetime, version: str = ""
) -> AsyncGenerator[list[Result], None]:
    """Yield the results of original runs that began after a time, for ever. Only a `version`'s."""
    ranges = await reading.ranges_between(cluster, [Topics(flow).results], since - SLACK)
    starts, mark = {p: offsets.start for p, offsets in ranges.items()}, version.encode()
    async with aclosing(reading.follow(cluster, starts)) as batches:
        async for records in batches:
            results = parsed([each for each in records if mark in (each.value or b"")], Result)
            yield [
                each
                for each in results
                if is_original(each) and each.started_at >= since
                if version in ("", each.flow_version)
            ]


async def newest_results(
    cluster: Cluster,
    flow: str,
    window: tuple[datetime, datetime | None],
    statuses: Collection[str],
    limit: int,
) -> tuple[list[Result], int]:
    """Return the newest runs that began in the window, oldest first, and how many there are."""
    (since, until), count = window, 0
    newest: list[tuple[datetime, str, Result]] = []
    forgotten = (await read_controls(cluster, flow, await cluster.partition_counts())).forgotten
    async for records in read_between(cluster, Topics(flow).results, since):
        for each in parsed(records, Result):
            is_within = since <= each.started_at and (until is None or each.started_at < until)
            # What an operator has cancelled must not come back among the rest.
            is_cancelled = each.error and each.error.code == CANCELLED
            is_wanted = each.status in statuses if statuses else not is_cancelled
            if is_within and is_wanted and is_original(each) and each.run_id not in forgotten:
                count += 1
                heapq.heappush(newest, (each.started_at, f"{count:012}", each))
                if count > limit:
                    heapq.heappop(newest)
    return [result for *_, result in sorted(newest)], count


async def find_events(cluster: Cluster, flow: Flow, runs: Sequence[PastRun]) -> None:
    """Fill in the `records` that the input topics still have."""
    if not (wanted := {event_id: run for run in runs for event_id in run.event_ids}):
        return
    topics, own = sources_of(flow, START)[1:], Topics(flow.name)

    async def search(ranges: reading.Ranges) -> None:
        async with aclosing(reading.read(cluster, ranges)) as batches:
            async for records in batches:
                for record in records:
                    origin = origin_of(record, own_topic=record.topic == own.input)
                    if run := wanted.pop(run_id := run_id_of(own, record, origin), None):
                        run.records[run_id] = record
                if not wanted:
                    return

    since, until = _span_of(runs)
    await search(
        likely := await reading.ranges_between(cluster, topics, since - SLACK, until + SLACK)
    )
    # An event may have waited in a backlog, and its timestamp is whatever its sender chose.
    whole, reach = await cluster.offset_ranges(likely, settled=True), _FIRST_REACH
    before = {p: range(whole[p].start, offsets.start) for p, offsets in likely.items()}
    while wanted and any(before.values()):
        await search({p: offsets[-reach:] for p, offsets in before.items()})
        before, reach = {p: offsets[:-reach] for p, offsets in before.items()}, reach * 8
    if wanted:
        await search({p: range(offsets.stop, whole[p].stop) for p, offsets in likely.items()})


async def find_recordings(cluster: Cluster, flow: Flow, runs: Sequence[PastRun]) -> None:
    """Fill in `steps` and `escalations`, for the flow and for those that it calls."""
    if not runs:
        return
    owners, (since, until) = {run.result.run_id: run for run in runs}, _span_of(runs)
    names = [member.name for member in flow.family()]
    steps: list[Trace] = []
    for name in names:
        async for records in read_between(cluster, Topics(name).traces, since, until):
            ours = [r for r in records if (r.key or b"").decode(errors="replace") in owners]
            for step in parsed(ours, Trace):
                steps.append(step)
                children = (child["run_id"] for child in step.children)
                owners |= dict.fromkeys(children, owners[step.run_id])
                # The past run may have called a flow that this version doesn't.
                if any(span.attributes.get("gen_ai.tool.type") == "flow" for span in step.spans):
                    names += {child["flow"] for child in step.children} - set(names)
    for step in counted_steps(steps):
        owners[step.run_id].steps.append(step)
    closed: dict[str, Escalation] = {}
    async for records in read_between(cluster, Topics(flow.name).escalations, since, until):
        closed |= {each.id: each for each in parsed(records, Escalation) if each.status != "open"}
    for each in sorted(closed.values(), key=lambda each: each.opened_at):
        if each.root_run_id in owners and each.flow in names:
            owners[each.root_run_id].escalations.append(each)


def _span_of(runs: Sequence[PastRun]) -> tuple[datetime, datetime]:
    return min(run.result.started_at for run in runs), max(run.result.finished_at for run in runs)
