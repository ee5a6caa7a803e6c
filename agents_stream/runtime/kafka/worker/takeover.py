"""Takes tasks over from their last owner, dead or alive, and restores their state.

A task is written only by the producer that its checkpoint names. That name changes only in a
transaction under the task's lock, or to None in the named producer's last write for the task.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, TopicPartition

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import encode
from agents_stream.engine.packing import load
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.runtime.concurrency import run_all
from agents_stream.runtime.disk_table import DiskTable
from agents_stream.runtime.kafka.groups import committed
from agents_stream.runtime.kafka.reading import Tables
from agents_stream.runtime.kafka.records import CHECKPOINT, Checkpoint, Interruption
from agents_stream.runtime.kafka.start_offsets import stored_offsets
from agents_stream.runtime.kafka.state_reader import is_queued
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer, fence
from agents_stream.runtime.kafka.worker.assignment import Assignment
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker
from agents_stream.runtime.state_store import StateStore

# A live producer ends its transaction well within this time.
SETTLE_SECONDS = 2
# Goes with each offset that we commit. One without it was set by someone else.
_OUR_METADATA = "agents-stream"


class Takeover:
    """Makes one producer the writer of some tasks of a flow."""

    def __init__(self, tasks: Sequence[Assignment], writer: str) -> None:
        """`writer` must have been started: starting it later would undo a fencing of it."""
        self._tasks = tasks
        self._writer = writer
        self._shared, self._topics = tasks[0].shared, tasks[0].handler.topics
        self._cluster = self._shared.cluster
        self._tables = Tables(self._cluster, is_bulky=is_queued)
        for task in tasks:
            if task.handler.node == CONVERSATIONS:
                self._tables.values[task.state] = DiskTable()
        self._group_offsets: dict[TopicPartition, int] = {}
        self._reset: set[TopicPartition] = set()

    async def read_group_offsets(self) -> None:
        sources = [task.source for task in self._tasks]
        found = await committed(self._cluster, self._topics.group, sources)
        ours = {source for source, offset in found.items() if offset.metadata == _OUR_METADATA}
        self._reset = set(sources) - ours
        # A flow with no checkpoint yet begins where either group was set to.
        inputs = {task.source for task in self._tasks if task.handler.node == START} - found.keys()
        found |= await committed(self._cluster, self._topics.format_1_group(START), inputs)
        ranges = await self._cluster.offset_ranges(set(sources) - found.keys())
        self._group_offsets = {
            source: found[source].offset if source in found else ranges[source].start
            for source in sources
        } | await stored_offsets(self._cluster, self._topics, inputs - found.keys())

    async def run(
        self,
        consumer: AIOKafkaConsumer,
        start: Callable[[Assignment, Checkpoint, StateStore], None],
    ) -> None:
        """Call `start` for each task that has been taken. Raises if any has not."""
        await self._prove_membership(consumer)
        async with AsyncExitStack() as stack:
            locks = await self._fence_locks(stack)
            # After the locks, so that a `grow` which this misses will fence the claim.
            growth = self._shared.growth_guard(self._topics.flow)
            await growth.check(self._tasks[0].node.partitions)
            await self._restore()
            ranges = await self._cluster.offset_ranges(task.source for task in self._tasks)

            async def claim(task: Assignment, lock: TransactionalProducer) -> None:
                checkpoint = await self._next_checkpoint(task, ranges[task.source])
                store = await self._store_of(task)
                await self._claim(task, lock, checkpoint)
                start(task, checkpoint, store)

            await run_all(map(claim, self._tasks, locks))

    async def _prove_membership(self, consumer: AIOKafkaConsumer) -> None:
        """Commit the group's offsets, which only a member can do.

        Without this, a zombie and the partitions' owner would fence each other for ever.
        """
        async with self._cluster.deadline():
            await consumer.commit(own_offsets(self._group_offsets))

    async def _fence_locks(self, stack: AsyncExitStack) -> list[TransactionalProducer]:
        """From here on, no earlier takeover of these tasks can commit its claim."""
        return await run_all(self._fence(task.lock, stack) for task in self._tasks)

    async def _restore(self) -> None:
        """Fence the writers that the checkpoints name, and read all that they committed."""
        fenced = {None, self._writer}
        writers = await self._read_writers(await self._settled_ranges())
        while True:
            await self._fence_writers({name for name in writers - fenced if name})
            fenced |= writers
            # An open transaction may have hidden a later checkpoint from the first reading.
            writers = await self._read_writers(await self._state_ranges(settled=False))
            if writers <= fenced:
                return

    async def _read_writers(self, ranges: Mapping[TopicPartition, range]) -> set[str | None]:
        await self._tables.catch_up(ranges)
        return {each.writer for each in map(self._stored_checkpoint, self._tasks) if each}

    async def _fence_writers(self, writers: set[str]) -> None:
        async with AsyncExitStack() as stack:
            await run_all(self._fence(writer, stack) for writer in writers)

    async def _claim(
        self, task: Assignment, lock: TransactionalProducer, checkpoint: Checkpoint
    ) -> None:
        await lock.commit([task.state_record(CHECKPOINT, encode(checkpoint))])
        await lock.confirm_markers()

    async def _fence(self, transactional_id: str, stack: AsyncExitStack) -> TransactionalProducer:
        limits, guard = self._shared.limits, self._shared.guard
        fencing = fence(self._cluster, transactional_id, limits, guard, short_lived=True)
        return await stack.enter_async_context(fencing)

    async def _settled_ranges(self) -> dict[TopicPartition, range]:
        """Return the offsets before any open transaction, once live producers have ended theirs.

        A checkpoint from just before a release would have a live worker fenced, with all its tasks.
        """
        ends = await self._state_ranges(settled=False)
        deadline = time.monotonic() + SETTLE_SECONDS
        while True:
            ranges = await self._state_ranges(settled=True)
            if time.monotonic() > deadline or all(ranges[p].stop >= ends[p].stop for p in ends):
                return ranges
            await asyncio.sleep(0.05)

    async def _state_ranges(self, *, settled: bool) -> dict[TopicPartition, range]:
        partitions = {task.state for task in self._tasks}
        return await self._cluster.offset_ranges(partitions, settled=settled)

    def _stored_checkpoint(self, task: Assignment) -> Checkpoint | None:
        stored = self._tables.values[task.state].get(task.key_prefix + CHECKPOINT)
        try:
            return load(stored, Checkpoint) if stored else None
        except ValueError as error:
            raise _unreadable(task, error) from None

    async def _store_of(self, task: Assignment) -> StateStore:
        store, values = StateStore(task.handler.due_of), self._tables.values[task.state]
        if isinstance(values, DiskTable):
            values.drop_prefix(task.key_prefix)
        else:
            values = self._tables.under(task.state, task.key_prefix)
        values.pop(CHECKPOINT, None)
        try:
            await store.restore(values)
            # Of the `start` tasks that share a partition, only that of its own topic has a queue.
            is_own = task.source.topic == self._topics.node(task.handler.node)
            if is_own and (queued := self._tables.on_disk.get(task.state)):
                queued.drop_prefix(task.key_prefix)
                await store.queues.restore(queued)
        except ValueError as error:
            raise _unreadable(task, error) from None
        return store

    async def _next_checkpoint(self, task: Assignment, offsets: range) -> Checkpoint:
        source, group_offset = task.source, self._group_offsets[task.source]
        if checkpoint := self._stored_checkpoint(task):
            # Format 1 had other groups, so this one is new to it.
            if source in self._reset and checkpoint.v > 1 and group_offset != checkpoint.low:
                task.log.warning(
                    "the group's offset was reset, which has no effect: the checkpoint counts",
                    group_offset=group_offset,
                    checkpoint=checkpoint.low,
                    fix="To run events again, publish them again, or give the flow a new `name`.",
                )
            _note_interruption(task, checkpoint, offsets.stop)
            await _reconcile(task, checkpoint, offsets)
        else:
            begin = min(max(group_offset, offsets.start), offsets.stop)
            checkpoint = Checkpoint(topic=source.topic, partition=source.partition, next=begin)
        checkpoint.v, checkpoint.writer = 2, self._writer
        checkpoint.owner = self._shared.worker_id
        return checkpoint


def own_offsets(offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {p: OffsetAndMetadata(offset, _OUR_METADATA) for p, offset in offsets.items()}


def _note_interruption(task: Assignment, checkpoint: Checkpoint, end: int) -> None:
    """If the last owner never let go, note which records may have been under way."""
    crash = checkpoint.owner not in (None, task.shared.worker_id) and not checkpoint.paused
    if not crash:
        checkpoint.suspect = None
    if checkpoint.owner:
        # Each record may have a transaction marker after it.
        until = min(end, checkpoint.next + 2 * task.handler.capacity)
        earlier = checkpoint.interruptions[-100:]
        checkpoint.interruptions = [*earlier, Interruption(until=until, crash=crash)]


async def _reconcile(task: Assignment, checkpoint: Checkpoint, offsets: range) -> None:
    """Bring the checkpoint within the offsets that the topic still has, and log any loss."""
    if checkpoint.low < offsets.start:
        progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
        lost = progress.pass_to(offsets.start)
        checkpoint.next, checkpoint.unfinished = progress.next, progress.unfinished()
        checkpoint.counts["expired"] = checkpoint.counts.get("expired", 0) + lost
        fix = "Raise the topic's retention, or keep workers running."
        task.log.error("input expired before it was read", records=lost, fix=fix)
    elif checkpoint.next > offsets.stop:
        await asyncio.sleep(5)  # a new leader may briefly report an old end
        offsets = (await task.shared.cluster.offset_ranges([task.source]))[task.source]
        if checkpoint.next > offsets.stop:
            task.log.error("topic was recreated or cut; reading it from its start")
            checkpoint.next, checkpoint.unfinished = offsets.start, []
            checkpoint.interruptions, checkpoint.suspect = [], None


def _unreadable(task: Assignment, error: ValueError) -> SetupError:
    return SetupError(
        f"{task.state.topic}, partition {task.state.partition}, holds state that this release "
        f"can't read ({str(error).splitlines()[0]}). If a newer one wrote it, upgrade."
    )
