"""Reads what `grow` must know of a node before it moves anything: all but the bulk of its state."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import clip
from agents_stream.engine.conversations.state import HEADER, ConversationHeader, part_of
from agents_stream.engine.packing import load
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.disk_table import DiskTable
from agents_stream.runtime.handlers import SAVED
from agents_stream.runtime.kafka.growth.placement import Unkeyed, fits, placing_key
from agents_stream.runtime.kafka.reading import Tables
from agents_stream.runtime.kafka.records import CHECKPOINT, Checkpoint
from agents_stream.runtime.kafka.state_reader import StateReader, without_task
from agents_stream.runtime.serializer import SizeLimits

_UNKNOWN = "this release doesn't know its kind. If a newer one wrote it, upgrade."
_TOO_LARGE = "it is over the topic's limit. Raise the topic's max.message.bytes."


class SavedStep(NamedTuple):
    partition: int
    key: str
    value: bytes


class NodeSurvey:
    """One node's checkpoints and saved steps, and the keys of its conversations."""

    def __init__(
        self, reader: StateReader, node: str, limits: SizeLimits, *, settled: bool
    ) -> None:
        """Unless it reads only what is `settled`, it waits for open transactions to end."""
        self.node = node
        self.topic, self.state_topic = reader.topics.node(node), reader.topics.state(node)
        self.checkpoints: dict[str, Checkpoint] = {}
        """By task."""
        self.stored_on: dict[str, int] = {}
        """By task, the state partition that has its checkpoint."""
        self.conversations = DiskTable()
        """Each conversation's key, by the prefix of its records."""
        self.has_keyed_state = False
        self._saved: dict[str, SavedStep] = {}
        self._reader = reader
        self._limits = limits
        self._settled = settled
        self._tables = Tables(reader.cluster, keeps=self._keeps)

    async def catch_up(self, reader: StateReader) -> None:
        """Read up to the end. Raises SetupError if there is state that can't be moved."""
        self._reader = reader
        await self._tables.catch_up(await self._ranges_of(self.state_topic))
        self.checkpoints, self.stored_on, self._saved = {}, {}, {}
        for where, table in self._tables.values.items():
            for key, value in table.items():
                try:
                    self._take_in(where.partition, key, value)
                except ValueError as error:
                    raise SetupError(
                        f"{where.topic}, partition {where.partition}, has a record with the key "
                        f"'{clip(key, 100)}' that can't be moved: {error}"
                    ) from None

    def saved(self, record: ConsumerRecord) -> SavedStep | None:
        """Return the run context that the record's step has saved midway, if it has."""
        return self._saved.get(f"{record.partition}/{SAVED}{record.offset}")

    async def unfinished(
        self, ranges: Mapping[TopicPartition, range]
    ) -> AsyncGenerator[ConsumerRecord, None]:
        """Yield the unfinished records in these ranges of the node's topic."""
        checkpoints = {TopicPartition(c.topic, c.partition): c for c in self.checkpoints.values()}
        lows = {source: checkpoint.low for source, checkpoint in checkpoints.items()}
        unread = {p: range(max(s.start, lows.get(p, 0)), s.stop) for p, s in ranges.items()}
        async with aclosing(self._reader.unfinished(unread, checkpoints)) as records:
            async for record in records:
                yield record

    async def count_unfinished(self) -> int:
        """Raises SetupError if one could not be written again."""
        count = 0
        async for record in self.unfinished(await self._ranges_of(self.topic)):
            count += 1
            value = (self.saved(record) or record).value
            if not fits(Outgoing(self.topic, record.key, value), self._limits):
                raise SetupError(
                    f"The record at {self.topic}, partition {record.partition}, offset "
                    f"{record.offset} can't be moved: {_TOO_LARGE}"
                )
        return count

    async def _ranges_of(self, topic: str) -> dict[TopicPartition, range]:
        partitions = self._reader.partitions(topic)
        return await self._reader.cluster.offset_ranges(partitions, settled=self._settled)

    def _keeps(self, stored_key: str, value: bytes) -> bool:
        """Keep what is about tasks, and what would stop the move if it is never deleted."""
        key = without_task(stored_key)
        place = placing_key(self.node, key, self.conversations)
        if place in (Unkeyed.OFFSETS, Unkeyed.UNKNOWN) or not self._fits(value):
            return True
        self.has_keyed_state = True
        if place is Unkeyed.EXPIRED and part_of(key) == HEADER:
            try:
                header = load(value, ConversationHeader)
            except ValueError:
                return True
            self.conversations[key.removesuffix(HEADER)] = header.key.encode()
        return False

    def _take_in(self, partition: int, stored_key: str, value: bytes) -> None:
        task, _, key = stored_key.partition("/")
        if not self._fits(value):
            raise ValueError(_TOO_LARGE)
        if placing_key(self.node, key, self.conversations) is not Unkeyed.OFFSETS:
            raise ValueError(_UNKNOWN)
        if key == CHECKPOINT:
            try:
                self.checkpoints[task], self.stored_on[task] = load(value, Checkpoint), partition
            except ValueError:
                raise ValueError(_UNKNOWN) from None
        else:
            self._saved[stored_key] = SavedStep(partition, stored_key, value)

    def _fits(self, value: bytes) -> bool:
        return fits(Outgoing(self.state_topic, None, value), self._limits)
