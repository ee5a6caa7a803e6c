"""The running monitor: the Faust app, and the chores beside it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agents_stream.core.errors import BrokerError, FlowError, SetupError
from agents_stream.core.log import log
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.app import Reader
from agents_stream.monitor.backlog import Backlog
from agents_stream.monitor.export import Export
from agents_stream.monitor.plan import Plan, load_plan
from agents_stream.monitor.schema import store_path
from agents_stream.monitor.store import Store
from agents_stream.monitor.writer import Writer
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.topics import TopicPlan, Topics

TICK_SECONDS = 1
PRUNE_SECONDS = 60
FRESH_SECONDS = 60
"""Further behind than this, the monitor raises and clears nothing."""


class Monitor:
    def __init__(self, cluster: Cluster, plan: Plan, writer: Writer, backlog: Backlog) -> None:
        self.plan = plan
        self.store = Store(writer.path)
        self.reader = Reader(cluster.connection, writer, lambda: self.plan)
        self.export = Export(writer, lambda: self.plan)
        self._writer, self._backlog = writer, backlog
        self._alerting = Alerting(cluster, plan.flow, writer, self.reader.recent)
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
            backlog = Backlog(cluster, topics.traces, writer)
            await backlog.open()
            monitor = cls(cluster, plan, writer, backlog)
            try:
                async with monitor.reader.running():
                    writer.beat(backlog.lag)
                    yield monitor
            finally:
                with suppress(SetupError):
                    writer.beat(backlog.lag, alive=False)

    async def run(self) -> str | None:
        """Returns only when it must start afresh, with the reason."""
        chores = (self._tick, self._backlog.watch, self._judge, self._prune, self.export.run)
        tasks: list[asyncio.Task[str | None]] = [
            asyncio.create_task(each()) for each in (*chores, self.reader.until_failure)
        ]
        try:
            ended, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            return ended.pop().result()
        finally:
            for task in tasks:
                task.cancel()

    async def _tick(self) -> str:
        flow = self.plan.flow
        while self.plan.flow == flow and not self._writer.is_deleted:
            self._writer.beat(self._backlog.lag)
            await asyncio.sleep(TICK_SECONDS)
            self._follow_file()
        return "its store was deleted" if self.plan.flow == flow else "the flow was renamed"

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

    async def _judge(self) -> None:
        """Rules are judged as of a moment, once all that was written before it has been read."""
        while True:
            moment = await self._backlog.catch_up()
            if time.time() - moment < FRESH_SECONDS:
                try:
                    await self._alerting.judge(self.plan.settings.alerts, moment)
                except BrokerError as error:
                    log.warning("alerts are delayed", reason=str(error))
            await asyncio.sleep(TICK_SECONDS)

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(min(PRUNE_SECONDS, max(self.plan.settings.retention / 10, 1)))
            # Amid old records, a run would be removed before its later steps were read.
            await self._backlog.catch_up()
            for _ in self._writer.prune(self.plan.settings.retention):
                await asyncio.sleep(0.01)
