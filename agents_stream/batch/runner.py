"""Sends a file's rows through a flow, and waits for their results."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass

from agents_stream.batch.budget import rows_affordable
from agents_stream.batch.pace import FEWEST_ROWS, LIVE_FOR_SECONDS, Pace
from agents_stream.batch.spool import Spool
from agents_stream.core.errors import BrokerError, Fault, SetupError
from agents_stream.core.log import log
from agents_stream.engine.controls import Cancel, Controls
from agents_stream.engine.conversations.state import ConversationHeader
from agents_stream.engine.identity import ALL, BATCH, RunIdentity
from agents_stream.engine.records import Result
from agents_stream.engine.wait_state import WaitHeader, waiting_runs
from agents_stream.files.entries import FileRow
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.batch_producer import BatchProducer
from agents_stream.runtime.kafka.controls import ControlFollower
from agents_stream.runtime.kafka.conversations import BusyKeys
from agents_stream.runtime.kafka.records import BatchProgress
from agents_stream.runtime.kafka.state_reader import StateReader, WaitWatcher
from agents_stream.runtime.kafka.worker.worker import Worker
from agents_stream.runtime.topics import Topics

# A resumed batch reads old results again. Only live results this recent count towards its pace.
JUST_NOW_SECONDS = 30


@dataclass(frozen=True)
class BatchStatus:
    """A batch's current state, for the progress bar."""

    finished: int
    waiting: int
    paused: str | None
    """Why the batch is held up, if it is."""
    yielding: bool
    """Whether the batch is holding back for live events."""


@dataclass(frozen=True)
class Limits:
    """How long a batch may wait, and how much it may spend."""

    patience: float
    """The longest delay or timeout that the batch waits for, in seconds."""
    budget: float | None = None


class BatchRunner:
    """Sends a spool's rows to Kafka within the pace and budget, and stores their results in it."""

    def __init__(
        self,
        flow: Flow,
        worker: Worker | None,
        producer: BatchProducer,
        spool: Spool,
        limits: Limits,
    ) -> None:
        """With no `worker`, the flow's deployed workers run the rows, under any version."""
        self.flow = flow
        self.worker = worker
        self.spool = spool
        self.waiting = 0
        self.cancel: Cancel | None = None
        """Set once the batch has been cancelled. No more rows are sent then."""
        self._controls = Controls()
        declared = [model for each in flow.family() for model in each.settings.models.values()]
        models = [model.settings for _, model in worker.models] if worker else declared
        self.calls = sum(model.concurrency for model in models)
        self._producer = producer
        self._limits = limits
        self._cluster = producer.cluster
        self._pace = Pace(self.calls, time.monotonic())
        self._progressed = asyncio.Event()
        self._all_sent = self._only_waiting = False
        self._announced: set[tuple[Fault, float] | str] = set()
        spool.was_sent = lambda number: self.progress.has_sent(number)

    @property
    def progress(self) -> BatchProgress:
        return self._producer.progress

    @property
    def started(self) -> int:
        """The number of data rows sent. The stored count also includes lines that are not data."""
        return self.progress.started - sum(map(self.progress.has_sent, self.spool.left_out))

    @property
    def unfinished(self) -> int:
        return self.started - self.spool.finished

    async def run(
        self, report: Callable[[BatchStatus], None], sample: list[int] | None = None
    ) -> None:
        """Returns when each row that may start has a result or is waiting. Raises SetupError."""
        async with aclosing(ControlFollower(self._cluster, None, lambda _: None)) as follower:
            async with self._cluster.deadline():
                await follower.follow(self.flow.name)
            self._controls = follower.controls
            await self._run(report, sample)

    async def _run(self, report: Callable[[BatchStatus], None], sample: list[int] | None) -> None:
        own = self._controls.flows[self.flow.name]
        rows = RunIdentity(
            flow=self.flow.name,
            labels=(ALL, BATCH + self.progress.batch),
            after_cancel=own.last_cancel,
        )
        self.cancel = own.cancel_of(rows)
        self._all_sent = self._only_waiting = False
        jobs = [self._send(sample), self._collect()]
        jobs += [self._watch_waits()] if self.flow.may_wait or not self.worker else []
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            while not (self._all_sent and (self._only_waiting or not self.unfinished)):
                await asyncio.sleep(0.05)
                if self.worker:
                    self.worker.raise_if_failed()
                for task in filter(asyncio.Task.done, tasks):
                    task.result()
                self.cancel = own.cancel_of(rows)
                self._only_waiting &= not self.cancel  # its waits are ending
                self._progressed.set()
                yielding = self._pace.is_yielding(time.monotonic())
                report(
                    BatchStatus(self.spool.finished, self.waiting, self._pause_reason(), yielding)
                )
        finally:
            await cancel_and_wait(tasks)

    async def _send(self, sample: list[int] | None) -> None:
        chunks: Iterable[list[FileRow]] = self.spool.chunks(after=self.progress.rows_sent)
        if sample is not None:
            chunks = [self.spool.rows(sample)]
        if self.spool.total > FEWEST_ROWS:
            self._note_live(await self._producer.latest_live_results(), within=LIVE_FOR_SECONDS)
        for chunk in chunks:
            rows = [row for row in chunk if not self.progress.has_sent(row.number)]
            while rows and (room := await self._room(len(rows))):
                self._pace.note_sent()
                await self._producer.send(rows[:room], as_sample=sample is not None)
                del rows[:room]
            if rows:
                break
        self._all_sent = True

    async def _room(self, wanted: int) -> int:
        """Waits until rows may start, and returns how many. It is 0 once no more may be sent."""
        while not self.cancel:
            under_way = self.unfinished - self.waiting
            window = self._pace.window(under_way, time.monotonic())
            room = min(window - under_way, wanted)
            if room < min(wanted, window // 8):  # not worth a transaction yet
                room = 0
            if (cap := self._limits.budget) is not None:
                spent, finished = self.spool.usage.cost, self.spool.finished
                left = rows_affordable(cap, spent, finished, under_way, self.waiting)
                if not left and under_way <= 0:
                    return 0
                room = min(room, left)
            if room > 0:
                return room
            self._progressed.clear()
            await self._progressed.wait()
        return 0

    async def _collect(self) -> None:
        async for ours, live in self._producer.results():
            for result, value in ours:
                self.spool.add(result, value)
            self._note_live(live, within=JUST_NOW_SECONDS)
            self._progressed.set()

    def _note_live(self, results: list[Result], within: float) -> None:
        for result in results:
            if time.time() - result.finished_at.timestamp() < within:
                seconds = (result.finished_at - result.started_at).total_seconds()
                self._pace.note_live_run(seconds, time.monotonic())

    async def _watch_waits(self) -> None:
        topics = Topics(self.flow.name)
        nodes = [*self.flow.nodes]
        if not self.worker:
            ever = (await StateReader.of(self._cluster, topics.flow)).nodes
            nodes = [name for name in ever if name not in (START, DECISIONS, CONVERSATIONS)]
        watcher = WaitWatcher(self._cluster, map(topics.state, nodes))
        conversations = BusyKeys(self._cluster, topics.flow)

        async def look() -> set[bytes] | None:
            """If the rest of the batch is waiting, return the keys that an answer would have."""
            headers = await watcher.refresh()
            busy = await conversations.refresh() if self.flow.key_source else []
            keys = [*(header.run_id for header in headers), *(each.key for each in busy)]
            return {key.encode() for key in keys} if self._rest_is_waiting(headers, busy) else None

        while not self._only_waiting:
            await asyncio.sleep(1)
            with suppress(BrokerError):
                if (keys := await look()) is not None:
                    answered = await self._has_unread_answers({topics.flow, *watcher.flows}, keys)
                    self._only_waiting = not answered and await look() is not None

    def _rest_is_waiting(self, headers: list[WaitHeader], busy: list[ConversationHeader]) -> bool:
        runs = waiting_runs(headers, not_before=time.time() + self._limits.patience)
        batch = self.progress.batch
        # Rows that a waiting run has taken, or that are queued behind it, wait with it.
        held = [each for each in busy if each.run_id in runs]
        self.waiting = sum(header.batch == batch for header in runs.values()) + sum(
            each.queued_rows.get(batch, 0) + each.delivered_rows.get(batch, 0) for each in held
        )
        return self._all_sent and self.waiting >= self.unfinished

    async def _has_unread_answers(self, flows: set[str], parked: set[bytes]) -> bool:
        """Returns whether a waiting run may have an answer that no worker has processed yet."""
        for flow in flows:
            reader = await StateReader.of(self._cluster, flow)
            # In the order in which answers travel, so that none slips past.
            for node in sorted(reader.nodes, key=lambda n: n not in (DECISIONS, CONVERSATIONS)):
                keys = [record.key async for record in reader.all_unfinished(node)]
                if parked.intersection(keys) or (
                    keys and node == DECISIONS and flow == self.flow.name
                ):
                    return True
        return False

    def _pause_reason(self) -> str | None:
        """Returns why the batch is held up, or None. Raises SetupError if waiting can't help."""
        for pause in self._controls.flows[self.flow.name].pauses.values():
            if pause.id not in self._announced:
                self._announced.add(pause.id)
                log.warning("batch paused until `resume`", reason=str(pause))
            return str(pause)
        if not self.worker:
            return None
        reason = "Kafka can't be reached." if self.worker.broker_down_since else None
        for engine in self.worker.engines:
            try:
                engine.raise_if_misconfigured()
            except SetupError as error:
                advice = "Nothing is lost: repeat the command to resume."
                raise SetupError(f"{error} {advice}") from None
            for executor in engine.executors.values():
                reason = executor.outage or reason
        for _, model in self.worker.models:
            if not (outage := model.outage) or model.seems_misconfigured:
                continue
            reason, lasted = outage.reason, time.monotonic() - outage.since
            if lasted > 1 and (outage.fault, outage.since) not in self._announced:
                self._announced.add((outage.fault, outage.since))
                log.warning("batch paused until the model answers", reason=reason)
        return reason
