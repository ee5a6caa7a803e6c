"""Keeps a worker's tasks of one flow in line with its assignment. They share one producer."""

import asyncio
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.models.limiter import backoff
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka.cluster import raise_if_lasting
from agents_stream.runtime.kafka.records import Checkpoint
from agents_stream.runtime.kafka.transactions.hanging import HangingTransactionError
from agents_stream.runtime.kafka.transactions.producer import fence
from agents_stream.runtime.kafka.worker.assignment import Assignment, WorkerContext
from agents_stream.runtime.kafka.worker.committer import Committer
from agents_stream.runtime.kafka.worker.fetcher import Fetcher
from agents_stream.runtime.kafka.worker.processor import PartitionProcessor
from agents_stream.runtime.kafka.worker.takeover import Takeover
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.state_store import StateStore

# Tasks are taken this many at a time, so that the first can work while the rest are restored.
AT_ONCE = 64
RELEASE_SECONDS = 3
RESUMING = "task will resume from its checkpoint"


class TaskManager:
    """Takes the tasks that are assigned, and releases those that no longer are."""

    def __init__(
        self,
        flow: str,
        shared: WorkerContext,
        consumer: AIOKafkaConsumer,
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called when `held` may have lost a partition."""
        self.assigned: Mapping[TopicPartition, Assignment] = {}
        self.processors: dict[TopicPartition, PartitionProcessor] = {}
        self.fetcher = Fetcher(shared.cluster, consumer, self.processors)
        self.down_since: dict[TopicPartition, float] = {}
        """The assigned partitions that have no processor."""
        self.stopped_by: str | None = None
        """What an operator must repair before those can go on."""
        self._flow = flow
        self._shared = shared
        self._consumer = consumer
        self._on_change = on_change
        self._taking: set[TopicPartition] = set()
        self._releasing: set[TopicPartition] = set()
        self._is_stable = asyncio.Event()
        self._changed = asyncio.Event()
        self._background = Background(self.fail)
        self._failure: asyncio.Future[BaseException] | None = None

    @property
    def held(self) -> set[TopicPartition]:
        """The partitions whose checkpoints name this worker's producer, or are about to."""
        return self.processors.keys() | self._taking

    def revoke(self) -> None:
        """A rebalance has begun. Tasks work on with what they have, and none is taken."""
        self._is_stable.clear()
        self.fetcher.revoke()

    def assign(self, tasks: Mapping[TopicPartition, Assignment]) -> None:
        self.assigned = tasks
        self._is_stable.set()
        self._reconcile()
        # A member that missed a rebalance has been fenced, which only a commit shows.
        if kept := self.processors.keys() - self._releasing:
            self.processors[min(kept)].checkpointer.add(Writes())

    async def release_all(self) -> None:
        """Let running records finish within the worker's grace, and commit them."""
        self.assigned = {}
        self._reconcile()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._shared.grace + RELEASE_SECONDS):
                while any(processor.running for processor in self.processors.values()):
                    await asyncio.sleep(0.02)
                async with asyncio.timeout(RELEASE_SECONDS):
                    while self.held:
                        await asyncio.sleep(0.02)

    def steer(self, processor: PartitionProcessor) -> None:
        self.fetcher.steer(processor)

    def fail(self, error: BaseException) -> None:
        if self._failure and not self._failure.done():
            self._failure.set_result(error)

    async def run(self) -> NoReturn:
        """Serve the tasks, restoring them after each error. A lasting one raises SetupError."""
        failures = 0
        while True:
            while not self.assigned:
                self._changed.clear()
                await self._changed.wait()
            began = time.monotonic()
            try:
                await self._serve()
            except Exception as error:
                self._report(error)
            failures = 1 if time.monotonic() - began > 30 else failures + 1
            await asyncio.sleep(backoff(failures, longest=3))

    async def _serve(self) -> NoReturn:
        # Never used again: a second start of an ID would undo another worker's fencing of it.
        shared, writer = self._shared, f"{self._flow}.writer-{uuid.uuid4().hex[:16]}"
        self._failure = asyncio.get_running_loop().create_future()
        async with fence(shared.cluster, writer, shared.limits, shared.guard) as producer:
            try:
                committer = Committer(producer, shared)
                self._background.spawn(committer.run())
                self._background.spawn(self._take_missing(writer, committer))
                raise await self._failure
            finally:
                self._background.cancel()
                self._drop_all()
                await self._background.wait()
                self._drop_all()  # aiokafka can swallow the cancellation of a takeover

    async def _take_missing(self, writer: str, committer: Committer) -> NoReturn:
        failures = 0
        while True:
            while not self.down_since:
                self._changed.clear()
                await self._changed.wait()
            missing, failed = sorted(self.down_since, key=lambda p: (p.partition, p.topic)), False
            for first in range(0, len(missing), AT_ONCE):
                try:
                    await self._take(missing[first : first + AT_ONCE], writer, committer)
                except Exception as error:
                    self._report(error)
                    failed = True
            failures = failures + 1 if failed else 0
            if failed:
                await asyncio.sleep(backoff(failures, longest=3))

    async def _take(
        self, partitions: list[TopicPartition], writer: str, committer: Committer
    ) -> None:
        await self._is_stable.wait()
        if not (tasks := [self.assigned[p] for p in partitions if p in self.down_since]):
            return
        self._taking = {task.source for task in tasks}
        try:
            takeover = Takeover(tasks, writer)
            await takeover.read_group_offsets()
            await self._is_stable.wait()  # an offset commit during a rebalance sets off another
            await takeover.run(self._consumer, partial(self._start, committer))
        finally:
            self._taking = set()
            self._reconcile()

    def _start(
        self, committer: Committer, task: Assignment, checkpoint: Checkpoint, store: StateStore
    ) -> None:
        processor = PartitionProcessor(task, checkpoint, store, committer, self)
        self.processors[task.source] = processor
        if task.source in self.assigned:
            processor.listen()

    async def _release(self, partition: TopicPartition) -> None:
        processor = self.processors[partition]
        await processor.drain(lambda: partition in self.assigned)
        if partition in self.assigned:
            processor.listen()
        else:
            processor.close()
            await processor.checkpointer.release()
            del self.processors[partition]
        self._releasing.remove(partition)
        self._reconcile()

    def _drop_all(self) -> None:
        for key in {processor.task.node.key for processor in self.processors.values()}:
            self._shared.meters.restarts[key] += 1
        for processor in self.processors.values():
            processor.close()
            self.steer(processor)
        self.processors.clear()
        self._releasing.clear()
        self._reconcile()

    def _reconcile(self) -> None:
        missing, now = self.assigned.keys() - self.processors.keys(), time.monotonic()
        self.down_since = {partition: self.down_since.get(partition, now) for partition in missing}
        if self.stopped_by and not missing:
            self.stopped_by = None
            log.info("task resumed", flow=self._flow)
        for partition in self.processors.keys() - self.assigned.keys() - self._releasing:
            self._releasing.add(partition)
            self._background.spawn(self._release(partition))
        self._changed.set()
        self._on_change()

    def _report(self, error: Exception) -> None:
        """Log an error that a restore may get past, and raise any other."""
        if isinstance(error, HangingTransactionError):
            if not self.stopped_by:
                log.error("task stopped", flow=self._flow, reason=str(error))
            self.stopped_by = str(error)
            return
        raise_if_lasting(error)
        cause = error.__cause__ if isinstance(error, BrokerError) and error.__cause__ else error
        if isinstance(cause, errors.CommitFailedError | errors.IllegalStateError):
            log.debug("partitions are being reassigned", flow=self._flow)
        elif isinstance(cause, errors.KafkaError | TimeoutError | BrokerError):
            log.info(RESUMING, flow=self._flow, reason=describe(cause))
        else:
            log.error(RESUMING, flow=self._flow, exc_info=error)
