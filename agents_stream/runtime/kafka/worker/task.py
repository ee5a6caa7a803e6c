"""A task: one partition of one node, from its assignment until it goes to another worker."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.engine.packing import load
from agents_stream.models.limiter import backoff
from agents_stream.runtime.kafka.cluster import raise_if_lasting
from agents_stream.runtime.kafka.group_offsets import committed
from agents_stream.runtime.kafka.reading import read_latest
from agents_stream.runtime.kafka.records import CHECKPOINT, Checkpoint, Interruption
from agents_stream.runtime.kafka.transactions.hanging import HangingTransactionError
from agents_stream.runtime.kafka.transactions.producer import fence
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.committer import OffsetTracker
from agents_stream.runtime.kafka.worker.processor import PartitionProcessor
from agents_stream.runtime.state_store import StateStore

RELEASE_SECONDS = 3
# Goes with each offset that we commit. One without it was set by someone else.
_OUR_METADATA = "agents-stream"


class Task:
    def __init__(self, assignment: Assignment, consumer: AIOKafkaConsumer) -> None:
        self.assignment = assignment
        self.processor: PartitionProcessor | None = None
        self.down_since: float | None = time.monotonic()
        self.stopped_by: str | None = None
        """What an operator must repair before the task can go on."""
        self._consumer = consumer
        self._source = assignment.source
        self._assigned = asyncio.Event()
        self._full = self._offset_was_reset = False
        self._log = log.bind(
            node=assignment.handler.node, topic=self._source.topic, partition=self._source.partition
        )

    async def run(self) -> NoReturn:
        """Serve the partition, restoring it after each error. A lasting one raises SetupError."""
        failures = 0
        while True:
            await self._assigned.wait()
            began = time.monotonic()
            try:
                await self._serve()
            except HangingTransactionError as error:
                if not self.stopped_by:
                    self._log.error("task stopped", reason=str(error))
                failures, self.stopped_by = failures + 1, str(error)
            except Exception as error:
                raise_if_lasting(error)
                failures = 1 if time.monotonic() - began > 30 else failures + 1
                self._report(error)
            await asyncio.sleep(backoff(failures, longest=3))

    def assign(self) -> None:
        # A rebalance resets every partition's position, and resumes it.
        self._consumer.seek(self._source, self.processor.position if self.processor else 0)
        self._consumer.pause(self._source)
        self._assigned.set()
        if self.processor:
            self.processor.claim()

    async def revoke(self) -> None:
        self._assigned.clear()
        if self.processor:
            with suppress(TimeoutError):
                async with asyncio.timeout(RELEASE_SECONDS):
                    await self.processor.release()

    def fetch_from(self, position: int) -> None:
        if self._assigned.is_set():
            self._consumer.seek(self._source, position)
            self._consumer.resume(self._source)
            self._full = False

    def throttle(self, full: bool) -> None:
        if self._assigned.is_set() and full != self._full:
            self._full = full
            (self._consumer.pause if full else self._consumer.resume)(self._source)

    async def _serve(self) -> NoReturn:
        task, shared = self.assignment, self.assignment.shared
        group_offset = await self._prove_membership()
        fencing = fence(shared.cluster, task.transactional_id, shared.limits, shared.guard)
        async with fencing as transactions:
            if self.stopped_by:
                self.stopped_by = None
                self._log.info("task resumed")
            checkpoint, store = await self._restore(group_offset)
            self.processor = PartitionProcessor(task, transactions, checkpoint, store, self)
            try:
                if self._assigned.is_set():
                    self.processor.claim()
                self.down_since = None
                await self.processor.run()
            finally:
                self.processor, self.down_since = None, time.monotonic()
                self._full = False
                self.throttle(True)

    async def _prove_membership(self) -> int:
        """Commit the group's offset, which only a member can do, and return it.

        Without this, a zombie and the partition's owner would fence each other for ever.
        """
        cluster = self.assignment.shared.cluster
        oldest = (await cluster.offset_ranges([self._source]))[self._source].start
        async with cluster.deadline():
            found = await committed(self._consumer, self._source)
        offset = found.offset if found else oldest
        self._offset_was_reset |= not found or found.metadata != _OUR_METADATA
        await self._assigned.wait()  # a commit during a rebalance sets off another
        async with cluster.deadline():
            await self._consumer.commit(own_offsets({self._source: offset}))
        return int(offset)

    async def _restore(self, group_offset: int) -> tuple[Checkpoint, StateStore]:
        """Read the task's checkpoint and state from the state topic."""
        task, source = self.assignment, self._source
        cluster = task.shared.cluster
        # Offsets taken after fencing, so they cover all that the last owner committed.
        ranges = await cluster.offset_ranges([task.state, source])
        values = await read_latest(cluster, {task.state: ranges[task.state]}, task.key_prefix)
        stored = values.pop(CHECKPOINT, None)
        try:
            store = StateStore(values, task.handler.due_of)
            checkpoint = stored and load(stored, Checkpoint)
        except ValueError as error:
            raise SetupError(
                f"{task.state.topic}, partition {task.state.partition}, holds state that this "
                f"release can't read ({str(error).splitlines()[0]}). "
                "If a newer one wrote it, upgrade."
            ) from None
        was_reset, self._offset_was_reset = self._offset_was_reset, False
        if not checkpoint:
            begin = min(max(group_offset, ranges[source].start), ranges[source].stop)
            return Checkpoint(topic=source.topic, partition=source.partition, next=begin), store
        if was_reset and group_offset != checkpoint.low:
            self._log.warning(
                "the group's offset was reset, which has no effect: the checkpoint counts",
                group_offset=group_offset,
                checkpoint=checkpoint.low,
                fix="To run events again, publish them again, or give the flow a new `name`.",
            )
        self._note_interruption(checkpoint, ranges[source].stop)
        await self._reconcile(checkpoint, ranges[source])
        return checkpoint, store

    def _note_interruption(self, checkpoint: Checkpoint, end: int) -> None:
        """If the last owner never let go, note which records may have been under way."""
        task = self.assignment
        crash = checkpoint.owner not in (None, task.shared.worker_id) and not checkpoint.paused
        if not crash:
            checkpoint.suspect = None
        if checkpoint.owner:
            # Each record may have a transaction marker after it.
            until = min(end, checkpoint.next + 2 * task.handler.capacity)
            earlier = checkpoint.interruptions[-100:]
            checkpoint.interruptions = [*earlier, Interruption(until=until, crash=crash)]

    async def _reconcile(self, checkpoint: Checkpoint, offsets: range) -> None:
        """Bring the checkpoint within the offsets that the topic still has, and log any loss."""
        if checkpoint.low < offsets.start:
            progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
            lost = progress.pass_to(offsets.start)
            checkpoint.next, checkpoint.unfinished = progress.next, progress.unfinished()
            checkpoint.counts["expired"] = checkpoint.counts.get("expired", 0) + lost
            fix = "Raise the topic's retention, or keep workers running."
            self._log.error("input expired before it was read", records=lost, fix=fix)
        elif checkpoint.next > offsets.stop:
            await asyncio.sleep(5)  # a new leader may briefly report an old end
            offsets = (await self.assignment.shared.cluster.offset_ranges([self._source]))[
                self._source
            ]
            if checkpoint.next > offsets.stop:
                self._log.error("topic was recreated or cut; reading it from its start")
                checkpoint.next, checkpoint.unfinished = offsets.start, []
                checkpoint.interruptions, checkpoint.suspect = [], None

    def _report(self, error: Exception) -> None:
        handler = self.assignment.handler
        self.assignment.shared.meters.restarts[handler.topics.flow, handler.node] += 1
        cause = error.__cause__ if isinstance(error, BrokerError) and error.__cause__ else error
        if isinstance(cause, errors.CommitFailedError | errors.IllegalStateError):
            self._log.debug("partition is being reassigned")
        elif isinstance(cause, errors.KafkaError | TimeoutError | BrokerError):
            self._log.info("task will resume from its checkpoint", reason=describe(cause))
        else:
            self._log.error("task will resume from its checkpoint", exc_info=error)


def own_offsets(offsets: dict[TopicPartition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {p: OffsetAndMetadata(offset, _OUR_METADATA) for p, offset in offsets.items()}
