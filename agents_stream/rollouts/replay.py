"""Finds past events to run again, and runs them under a flow: as shadows, or for real."""

import uuid
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from agents_stream.core.errors import DeployError, RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.records import Result
from agents_stream.engine.version import SharedServices
from agents_stream.flow.flow import Flow
from agents_stream.rollouts.differences import Ending, RunComparison, ending_differences
from agents_stream.rollouts.past_runs import PastRun, find_events, find_recordings, newest_results
from agents_stream.rollouts.releases import open_family
from agents_stream.rollouts.shadow import CHUNK, Budget, compare_runs
from agents_stream.rollouts.status import read_checked_log
from agents_stream.runtime.base import ROW_HEADER, Outgoing
from agents_stream.runtime.concurrency import checking
from agents_stream.runtime.events import (
    HEADER_PREFIX,
    REPLAY_HEADER,
    RUN_HEADER,
    ReplayMark,
    decode_event,
    unwrap_event,
)
from agents_stream.runtime.kafka import groups, reading
from agents_stream.runtime.kafka.cluster import Cluster, partition_of
from agents_stream.runtime.kafka.quotas import KafkaQuotas
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.runtime.kafka.worker.trial import version_of_member
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import Topics

SHADOWS_AT_ONCE = 16


@dataclass
class Replay:
    """The finished runs of a window. Making one changes nothing."""

    flow: Flow
    since: datetime
    runs: list[PastRun]
    """Those whose events are still there, oldest first."""
    expired: int
    """How many runs' events are gone."""
    beyond_limit: int
    """How many older runs the limit has left out."""
    cut_at: datetime | None
    """Set if the results topic has dropped part of the window: when its oldest result is from."""
    _cluster: Cluster

    @classmethod
    async def find(
        cls,
        cluster: Cluster,
        flow: Flow,
        window: tuple[datetime, datetime | None],
        statuses: Collection[str],
        limit: int,
    ) -> "Replay":
        results, count = await newest_results(cluster, flow.name, window, statuses, limit)
        await find_events(cluster, flow, runs := list(map(PastRun, results)))
        whole = [run for run in runs if not run.has_expired]
        cut_at = await _cut_at(cluster, Topics(flow.name).results, window[0])
        return cls(
            flow, window[0], whole, len(runs) - len(whole), count - len(runs), cut_at, cluster
        )

    async def shadow(
        self, budget: float | None = None, *, masked: bool = False
    ) -> AsyncGenerator[RunComparison, None]:
        """Run the events in this process, with no effects. Raises SetupError.

        With `masked`, the comparisons are masked as traces are.
        """
        left = Budget(len(self.runs), budget)
        services = SharedServices(quotas=KafkaQuotas(self._cluster))
        # Memory must not have learnt the past runs' own answers.
        opening = open_family(self._cluster, self.flow, services, learnt_before=self.since)
        async with opening as versions:
            checks = [each.raise_if_misconfigured for each in versions.values()]
            for first in range(0, len(self.runs), CHUNK):
                if left.is_spent:
                    return
                runs = [
                    PastRun(run.result, run.records) for run in self.runs[first : first + CHUNK]
                ]
                await find_recordings(self._cluster, self.flow, runs)
                comparing = compare_runs(versions, runs, left, SHADOWS_AT_ONCE, masked=masked)
                async with aclosing(comparing) as found:
                    while each := await checking(anext(found, None), *checks):
                        yield each

    async def prepare(self) -> "RealReplay":
        """Choose the runs that can be started again for real. Raises DeployError."""
        flow, cluster = self.flow, self._cluster
        is_deployed = await _check_served(cluster, flow)
        async with aclosing(KafkaRuntime(cluster)) as runtime:
            retried = await runtime.retried_runs(flow.name)
            partitions, max_bytes = await runtime.describe(Topics(flow.name).input)
        most = (SizeLimits(max_bytes) if max_bytes else SizeLimits()).of("")
        real = RealReplay(is_deployed, {}, {}, {})
        for run in self.runs:
            record = _copy_of(run, flow, run_id := uuid.uuid4().hex, partitions)
            size = len(record.value or b"") + sum(
                len(k) + len(v or b"") for k, v in record.headers or ()
            )
            obstacles = {
                "had a retry since": run.result.run_id in retried,
                "took several events": run.result.receipts,
                f"had an event too large for {record.topic}": size > most,
            }
            if why := next((why for why, holds in obstacles.items() if holds), None):
                real.left_out[why] = real.left_out.get(why, 0) + 1
            else:
                real.originals[run_id] = run
                real.records[run_id] = record
        return real


@dataclass
class RealReplay:
    """Copies of past events, ready to be published."""

    is_deployed: bool
    originals: dict[str, PastRun]
    """By the ID that the new run will have."""
    left_out: dict[str, int]
    """How many runs can't be started again, by what is the matter with them."""
    records: dict[str, Outgoing]

    def compare(self, result: Result) -> RunComparison:
        """Compare a new run's result with its original's."""
        past = self.originals[result.run_id]
        old, new = Ending.of(past.result), Ending.of(result)
        found = list(ending_differences(old, new))
        return RunComparison(
            run_id=past.result.run_id,
            event_id=past.result.event_id,
            verdict="changed" if found else "same",
            input=_event_of(past),
            old=old,
            new=new,
            differences=found,
            new_run_id=result.run_id,
        )


async def _check_served(cluster: Cluster, flow: Flow) -> bool:
    """Raise DeployError unless workers would run this version. Returns whether it is deployed."""
    log = await read_checked_log(cluster, flow.name)
    if log.head:
        served = log.head.serving
    else:
        members = await groups.members(cluster, flow.name)
        served = sorted({version_of_member(each.client_id) or "unknown" for each in members})
    if served and (flow.version not in served or (len(served) > 1 and not log.head)):
        fix = "Deploy it first" if log.head else "Restart them with this file first"
        raise DeployError(
            f"{flow.path} is version {flow.version}, and workers serve {' and '.join(served)}. "
            f"{fix}, or add --shadow."
        )
    return log.head is not None


def _copy_of(run: PastRun, flow: Flow, run_id: str, partitions: int) -> Outgoing:
    record, topic = run.records[run.result.run_id], Topics(flow.name).input
    from_upstream = record.topic != topic
    mark = ReplayMark(
        of=run.result.run_id,
        flow_version=flow.version,
        timestamp=record.timestamp,
        from_upstream=from_upstream,
    )
    # On upstream's topic these names meant nothing, and on ours they would.
    dropped = HEADER_PREFIX if from_upstream else (RUN_HEADER, ROW_HEADER, REPLAY_HEADER)
    headers = [(name, value) for name, value in record.headers if not name.startswith(dropped)]
    headers += [(RUN_HEADER, run_id.encode()), (REPLAY_HEADER, encode(mark))]
    # A conversation's events must stay in order.
    partition = partition_of((run.result.conversation_key or run_id).encode(), partitions)
    return Outgoing(topic, record.key, record.value, headers, partition)


def _event_of(run: PastRun) -> Json:
    try:
        return decode_event(unwrap_event(run.records[run.result.run_id])[0])
    except RunError:
        return None


async def _cut_at(cluster: Cluster, topic: str, since: datetime) -> datetime | None:
    whole = await cluster.offset_ranges(await cluster.partitions(topic), settled=True)
    window = await reading.ranges_between(cluster, [topic], since)
    cut = {p: s[:100] for p, s in whole.items() if s.start and window[p].start <= s.start}
    oldest = {
        each.partition: each.timestamp for each in reversed(await reading.read_all(cluster, cut))
    }
    times = [datetime.fromtimestamp(each / 1000, UTC) for each in oldest.values()]
    return max(times, default=datetime.now(UTC)) if cut else None
