"""The running monitor: the Faust app, and the chores beside it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from agents_stream.core.errors import BrokerError, FlowError, SetupError
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.app import Reader
from agents_stream.monitor.export import Export
from agents_stream.monitor.plan import Plan, load_plan
from agents_stream.monitor.schema import store_path
from agents_stream.monitor.store import Store
from agents_stream.monitor.writer import Writer
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.kafka.reading import read_all
from agents_stream.runtime.topics import TopicPlan, Topics

log = structlog.get_logger()

TICK_SECONDS = 1
PRUNE_SECONDS = 60
FRESH_SECONDS = 60
"""Further behind than this, the monitor raises and clears nothing."""


class Monitor:
    def __init__(self, cluster: Cluster, plan: Plan, writer: Writer) -> None:
        self.plan = plan
        self.store = Store(writer.path)
        self.reader = Reader(cluster.connection, writer, lambda: self.plan)
        self.export = Export(writer, lambda: self.plan)
        self._cluster, self._writer = cluster, writer
        self._alerting = Alerting(cluster, plan.flow, writer, self.reader.recent)
        self._spans: dict[int, range] | None = None
        self._looked_at = 0.0
        self._file_stamp: tuple[int, int] | None = None

    @classmethod
    @asynccontextmanager
    async def start(
        cls, cluster: Cluster, plan: Plan, *, rebuild: bool = False
    ) -> AsyncIterator["Monitor"]:
        topics = Topics(plan.flow)
        alerts = TopicPlan(topics.alerts, 1, tuning={"retention.ms": "-1"})
        await create_missing(cluster, [TopicPlan(topics.traces, plan.partitions), alerts])
        with Writer.open(store_path(plan.flow), rebuild=rebuild) as writer:
            await _check_positions(cluster, topics.traces, writer)
            monitor = cls(cluster, plan, writer)
            await monitor._look_at_topic()
            try:
                async with monitor.reader.running():
                    writer.beat(monitor._lag())
                    yield monitor
            finally:
                with suppress(SetupError):
                    writer.beat(monitor._lag(), alive=False)

    async def run(self) -> None:
        """Returns when it must start afresh: the store was deleted, or the flow renamed."""
        chores = (self._tick, self._watch, self._judge, self._prune, self.export.run)
        tasks = [asyncio.create_task(each()) for each in (*chores, self.reader.until_failure)]
        try:
            ended, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            ended.pop().result()
        finally:
            for task in tasks:
                task.cancel()

    async def _tick(self) -> None:
        flow = self.plan.flow
        while self.plan.flow == flow and not self._writer.is_deleted:
            self._writer.beat(self._lag())
            await asyncio.sleep(TICK_SECONDS)
            self._follow_file()

    def _follow_file(self) -> None:
        try:
            found = self.plan.path.stat()
            if self._file_stamp == (stamp := (found.st_mtime_ns, found.st_size)):
                return
            self._file_stamp = stamp
            plan = load_plan(self.plan.path)
        except OSError:
            return  # an editor is replacing it
        except FlowError as error:
            log.warning("the flow file has errors, so its last rules hold", errors=str(error))
            return
        if plan != self.plan:
            self.plan = plan
            log.info("flow file reloaded", rules=len(plan.settings.alerts))

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS / 2)
            try:
                await self._look_at_topic()
            except BrokerError as error:
                if self._spans is not None:
                    log.warning("kafka is out of reach", reason=str(error))
                self._spans = None

    async def _look_at_topic(self) -> None:
        began, cluster = time.time(), self._cluster
        spans = await cluster.spans(await cluster.partitions(Topics(self.plan.flow).traces))
        self._spans = {each.partition: span for each, span in spans.items()}
        self._looked_at = began

    def _lag(self, goal: dict[int, range] | None = None) -> int | None:
        """Behind the topic's end, or behind where an earlier look found it."""
        if self._spans is None:
            return None
        return sum(
            len(range(max(self._writer.next_offset(p), span.start), end.stop))
            for p, span in self._spans.items()
            if (end := (goal or self._spans).get(p))
        )

    async def _judge(self) -> None:
        """Rules are judged as of a moment, once all that was written before it has been read."""
        while True:
            moment, goal = self._looked_at, self._spans
            await asyncio.sleep(TICK_SECONDS)
            while self._lag(goal) != 0:
                await asyncio.sleep(TICK_SECONDS / 10)
            if goal is not None and time.time() - moment < FRESH_SECONDS:
                try:
                    await self._alerting.judge(self.plan.settings.alerts, moment)
                except BrokerError as error:
                    log.warning("alerts are delayed", reason=str(error))

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(min(PRUNE_SECONDS, max(self.plan.settings.retention / 10, 1)))
            # Amid old records, a run would be removed before its later steps were read.
            goal = self._spans
            while self._lag(goal) != 0:
                await asyncio.sleep(TICK_SECONDS)
            for _ in self._writer.prune(self.plan.settings.retention):
                await asyncio.sleep(0.01)


async def _check_positions(cluster: Cluster, topic: str, writer: Writer) -> None:
    """The store may have been filled from another broker, or from a topic since made anew."""
    spans = await cluster.spans(await cluster.partitions(topic))
    ours = {p: last for p in spans if (last := writer.last_read.get(p.partition))}
    kept = {p: range(offset, offset + 1) for p, (offset, _) in ours.items() if offset in spans[p]}
    found = {record.partition: record.timestamp for record in await read_all(cluster, kept)}
    for each, (offset, timestamp) in ours.items():
        where = {"topic": topic, "partition": each.partition}
        if offset < spans[each].start:
            if missed := spans[each].start - offset - 1:
                log.warning("traces expired before they were read", count=missed, **where)
        elif found.get(each.partition) != timestamp:
            log.warning("the topic has been replaced, so it is read from its start", **where)
            del writer.last_read[each.partition]
