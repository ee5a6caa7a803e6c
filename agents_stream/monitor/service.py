"""The running monitor: the trace consumer, with the loops for alerts, webhooks and export."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from agents_stream.core.errors import BrokerError, FlowError, SetupError
from agents_stream.core.log import log
from agents_stream.core.settings import store_path
from agents_stream.monitor.alerting import Alerting
from agents_stream.monitor.app import TraceConsumer
from agents_stream.monitor.config import MonitorConfig, load_config
from agents_stream.monitor.erasure import ForgottenRuns
from agents_stream.monitor.export import SpanExport
from agents_stream.monitor.lag import LagTracker
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.webhooks.dispatch import Webhooks
from agents_stream.monitor.writer import StoreWriter
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.provisioning import create_missing
from agents_stream.runtime.topics import TopicPlan, Topics, plan_meta, with_retention

TICK_SECONDS = 1
LOOK_SECONDS = 5
LONGEST_REST = 30
"""After a slow read the monitor rests for twice as long as that took, up to this."""
PRUNE_SECONDS = 60
FRESH_SECONDS = 60
"""While the monitor is further behind than this, it neither raises nor clears alerts."""


class Monitor:
    """The monitor of one flow. Enter `start`, and then await `run`."""

    def __init__(
        self, cluster: Cluster, config: MonitorConfig, writer: StoreWriter, tracker: LagTracker
    ) -> None:
        self.config = config
        self.store = RunStore(writer.path)
        self.consumer = TraceConsumer(cluster.connection, writer, lambda: self.config)
        self.export = SpanExport(writer, lambda: self.config)
        self._forgotten = ForgottenRuns(writer)
        self._writer, self._tracker = writer, tracker
        self._alerting = Alerting(cluster, config.flow, writer, self.consumer.recent)
        self.webhooks = Webhooks(cluster, writer, self._alerting, lambda: self.config)
        self.unreadable: dict[str, str] = {}
        """Why rules can't be evaluated, by what they need."""
        self._file_stamp: tuple[int, int] | None = None

    @classmethod
    @asynccontextmanager
    async def start(
        cls, cluster: Cluster, config: MonitorConfig, *, rebuild: bool = False
    ) -> AsyncIterator["Monitor"]:
        """Create missing topics, open the store and start consuming.

        `rebuild` deletes the store.
        """
        topics = Topics(config.flow)
        alerts = TopicPlan(topics.alerts, 1, tuning={"retention.ms": "-1"})
        plans = [TopicPlan(topics.traces, config.partitions), alerts, plan_meta(config.flow)]
        await create_missing(cluster, with_retention(plans, config.flow, config.topic_retention))
        with StoreWriter.open(store_path(config.flow), rebuild=rebuild) as writer:
            tracker = LagTracker(cluster, topics.traces, writer)
            await tracker.open()
            monitor = cls(cluster, config, writer, tracker)
            try:
                async with (
                    monitor._forgotten.following(cluster, config.flow),
                    monitor.consumer.running(),
                ):
                    writer.write_pulse(tracker.lag)
                    yield monitor
            finally:
                with suppress(SetupError):
                    writer.write_pulse(tracker.lag, alive=False)

    async def run(self) -> str | None:
        """Run the background loops. Returns, with the reason, only if the monitor must restart."""
        loops = (
            self._tick,
            self._tracker.watch,
            self._evaluate_alerts,
            lambda: self._keep_reading("the backlog", self._alerting.backlog.refresh),
            lambda: self._keep_reading("dead letters", self._alerting.dead_letters.refresh),
            self.webhooks.run,
            self._prune,
            self.export.run,
            self._forgotten.run,
        )
        tasks: list[asyncio.Task[str | None]] = [
            asyncio.create_task(each()) for each in (*loops, self.consumer.until_failure)
        ]
        try:
            ended, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            return ended.pop().result()
        finally:
            await cancel_and_wait(tasks)

    async def _tick(self) -> str:
        """Write the pulse and follow edits of the flow file, until there is a reason to restart."""
        flow = self.config.flow
        while self.config.flow == flow and not self._writer.is_deleted:
            self._writer.write_pulse(self._tracker.lag)
            await asyncio.sleep(TICK_SECONDS)
            self._follow_file()
        return "its store was deleted" if self.config.flow == flow else "the flow was renamed"

    def _follow_file(self) -> None:
        try:
            found = self.config.path.stat()
            if self._file_stamp == (stamp := (found.st_mtime_ns, found.st_size)):
                return
            self._file_stamp = stamp
            config = load_config(self.config.path)
        except OSError:
            return  # an editor is replacing it
        except FlowError as error:
            log.warning("the flow file has errors, so its last rules hold", errors=str(error))
            return
        if config != self.config:
            self.config = config
            log.info("flow file reloaded", rules=len(config.settings.alerts))

    async def _evaluate_alerts(self) -> None:
        """Each second, evaluate the rules as of a time up to which every trace has been read."""
        while True:
            moment = await self._tracker.catch_up()
            self._writer.pulse.read_until = datetime.fromtimestamp(moment, UTC)
            if time.time() - moment < FRESH_SECONDS:
                try:
                    await self._alerting.evaluate(self.config.settings, moment)
                except BrokerError as error:
                    log.warning("alerts are delayed", reason=str(error))
            await asyncio.sleep(TICK_SECONDS)

    async def _keep_reading(
        self, what: str, refresh: Callable[[MonitorConfig], Awaitable[None]]
    ) -> None:
        """Refresh what some rules need, apart from the others, since that can take long."""
        while True:
            await self._tracker.catch_up()
            began = time.monotonic()
            try:
                await refresh(self.config)
                self.unreadable.pop(what, None)
            except BrokerError as error:
                if what not in self.unreadable:
                    log.warning("alerts are delayed", reason=str(error))
                self.unreadable[what] = f"Alerts on {what} are delayed. {error}"
            usual = max(min(LOOK_SECONDS, self.config.settings.backlog_limit / 4), TICK_SECONDS)
            await asyncio.sleep(max(usual, min(2 * (time.monotonic() - began), LONGEST_REST)))

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(min(PRUNE_SECONDS, max(self.config.settings.retention / 10, 1)))
            # Catch up first, or an old run could be removed before its later steps are read.
            await self._tracker.catch_up()
            for _ in self._writer.prune(self.config.settings.retention):
                await asyncio.sleep(0.01)
