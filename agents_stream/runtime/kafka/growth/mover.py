"""Moves one node's state and unfinished records to the partitions that their keys now have.

Each transaction takes something from one place and puts it in another, checkpoints included. So
whatever has been committed is whole, and a second attempt finds what is left.
"""

from collections.abc import Sequence
from contextlib import aclosing

from aiokafka import TopicPartition

from agents_stream.core.jsonio import encode
from agents_stream.engine.conversations.state import part_of
from agents_stream.engine.start import SEEN
from agents_stream.engine.wait_state import WAIT
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.concurrency import run_all
from agents_stream.runtime.disk_table import DiskTable
from agents_stream.runtime.kafka.cluster import Cluster, partition_of
from agents_stream.runtime.kafka.growth.placement import Unkeyed, placed, placing_key
from agents_stream.runtime.kafka.growth.survey import NodeSurvey
from agents_stream.runtime.kafka.reading import Ranges, Tables
from agents_stream.runtime.kafka.records import CHECKPOINT, MOVED, Checkpoint
from agents_stream.runtime.kafka.state_reader import without_task
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.offsets import OffsetTracker
from agents_stream.runtime.tenant_queues import QUEUED

# A transaction is committed once it holds this much, which keeps it far within its timeout.
BATCH_RECORDS = 2000
BATCH_BYTES = 2 * 1024 * 1024
# Each partition that is being read has a temporary file, and some megabytes of memory for it.
PARTITIONS_AT_ONCE = 8


class NodeMover:
    """Needs the node's topics to have the new count, and its tasks' writers to be fenced."""

    def __init__(
        self, cluster: Cluster, producer: TransactionalProducer, survey: NodeSurvey, count: int
    ) -> None:
        self._cluster = cluster
        self._producer = producer
        self._survey = survey
        self._count = count
        self._records: list[Outgoing] = []
        self._bytes = 0
        self._changed: set[str] = set()
        """The tasks whose checkpoints go with the next commit."""
        self._passed: dict[str, int] = {}
        """By task, the offset below which that commit leaves nothing unfinished."""
        self._copied = DiskTable()

    async def move_checkpoints(self, sources: Ranges) -> None:
        """Give each partition in `sources` a checkpoint, and put them all where tasks will look."""
        survey = self._survey
        for (topic, partition), offsets in sources.items():
            new = Checkpoint(topic=topic, partition=partition, next=offsets.start)
            survey.checkpoints.setdefault(str(partition), new)
        for task, checkpoint in survey.checkpoints.items():
            old, home = survey.stored_on.get(task), checkpoint.partition % self._count
            if old is not None and old != home:
                self._put(old, f"{task}/{CHECKPOINT}", None)
            # Format 2 keeps out the release that knows nothing of growing.
            if old != home or checkpoint.v == 1:
                checkpoint.v = 2
                self._changed.add(task)
            await self._commit_if_full()
        await self._commit()

    async def move_state(self, ranges: Ranges) -> None:
        """Move the state records in these ranges that belong on another partition."""
        used = [partition for partition, offsets in ranges.items() if offsets]
        for first in range(0, len(used), PARTITIONS_AT_ONCE):
            sources = used[first : first + PARTITIONS_AT_ONCE]
            tables = await run_all(self._read_misplaced(each, ranges[each]) for each in sources)
            for source, table in zip(sources, tables, strict=True):
                for stored_key, value in table.scan():
                    self._move(source.partition, stored_key, value)
                    await self._commit_if_full()
        await self._commit()

    async def move_unfinished(self, source: TopicPartition, offsets: range) -> None:
        """Write a partition's unfinished records again, in order, and mark the old ones finished.

        Those that keep their partition go too, or its checkpoint would have to list them all.
        """
        task, mark = str(source.partition), (MOVED, b"%d" % self._count)
        async with aclosing(self._survey.unfinished({source: offsets})) as records:
            async for record in records:
                if mark in record.headers:
                    break  # all that was here before the first attempt is ahead of it
                copy = placed(record, self._count)
                # A handler goes on from the saved context, so that can take the record's place.
                if saved := self._survey.saved(record):
                    self._put(saved.partition, saved.key, None)
                    copy = copy._replace(value=saved.value)
                self._add(copy._replace(headers=[*(copy.headers or ()), mark]))
                self._passed[task] = record.offset + 1
                await self._commit_if_full()
        await self._commit()

    async def _read_misplaced(self, source: TopicPartition, offsets: range) -> DiskTable:
        def is_misplaced(stored_key: str, _: bytes) -> bool:
            return any(home != source.partition for home in self._homes(without_task(stored_key)))

        tables = Tables(self._cluster, keeps=is_misplaced)
        tables.values[source] = table = DiskTable()
        await tables.catch_up({source: offsets})
        return table

    def _homes(self, key: str) -> Sequence[int]:
        """Return the partitions that need this state record, or none if it can stay anywhere."""
        place = placing_key(self._survey.node, key, self._survey.conversations)
        if isinstance(place, bytes):
            return [partition_of(place, self._count)]
        # An event's ID must be known wherever its key comes back. Each copy expires by itself.
        is_mark = place is Unkeyed.EXPIRED and part_of(key).startswith(SEEN)
        return range(self._count) if is_mark else []

    def _move(self, source: int, stored_key: str, value: bytes) -> None:
        task, _, key = stored_key.partition("/")
        if len(homes := self._homes(key)) == 1:
            self._put(source, stored_key, None)
        elif key in self._copied:
            return
        else:
            self._copied[key] = b""
        for home in homes:
            self._put(home, f"{home}/{key}", value)
        if key.startswith(WAIT):
            self._checkpoint_to_write(task).waits -= 1
            self._checkpoint_to_write(str(homes[0])).waits += 1
        elif key.startswith(QUEUED):
            self._checkpoint_to_write(task).queued -= 1
            self._checkpoint_to_write(str(homes[0])).queued += 1

    def _checkpoint_to_write(self, task: str) -> Checkpoint:
        self._changed.add(task)
        return self._survey.checkpoints[task]

    def _put(self, partition: int, stored_key: str, value: bytes | None) -> None:
        self._add(Outgoing(self._survey.state_topic, stored_key.encode(), value, None, partition))

    def _add(self, record: Outgoing) -> None:
        self._records.append(record)
        self._bytes += len(record.value or b"")

    async def _commit_if_full(self) -> None:
        if len(self._records) + len(self._changed) >= BATCH_RECORDS or self._bytes >= BATCH_BYTES:
            await self._commit()

    async def _commit(self) -> None:
        for task, position in self._passed.items():
            checkpoint = self._checkpoint_to_write(task)
            progress = OffsetTracker(checkpoint.next, checkpoint.unfinished)
            progress.pass_to(position)
            checkpoint.next, checkpoint.unfinished = progress.next, progress.unfinished()
        for task in self._changed:
            checkpoint = self._survey.checkpoints[task]
            self._put(
                checkpoint.partition % self._count, f"{task}/{CHECKPOINT}", encode(checkpoint)
            )
        if self._records:
            await self._producer.commit(self._records)
        self._records, self._bytes, self._changed, self._passed = [], 0, set(), {}
