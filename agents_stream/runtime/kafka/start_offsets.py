"""Where a flow begins in upstream's topic.

A partition begins at its checkpoint; or else at the group's offset; or else at the offset that
`input.from` stood for when the first worker started; or else, as a new partition, at its oldest.
"""

import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from aiokafka import TopicPartition

from agents_stream.core.errors import SetupError
from agents_stream.core.log import log
from agents_stream.engine.packing import load
from agents_stream.flow.graph import START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.concurrency import run_all
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.groups import committed
from agents_stream.runtime.kafka.reading import read, read_all
from agents_stream.runtime.kafka.records import START_OFFSETS, StartOffsets
from agents_stream.runtime.kafka.state_reader import Checkpoints, StateReader
from agents_stream.runtime.topics import Topics

# A history is long with this many records, or with one this old.
LONG_RECORDS = 1000
LONG_SECONDS = 24 * 3600
_HEAD_OFFSETS = 100

Offsets = dict[TopicPartition, int]


@dataclass(frozen=True)
class History:
    """The records that are already in the topic, and that a flow's first worker will read."""

    records: int
    """Counted by offsets, so transaction markers and compacted records are among them."""
    oldest: datetime | None

    @property
    def is_long(self) -> bool:
        is_old = self.oldest and time.time() - self.oldest.timestamp() > LONG_SECONDS
        return self.records >= LONG_RECORDS or bool(is_old)

    @property
    def since(self) -> str:
        return f"{self.oldest:%Y-%m-%dT%H:%M:%SZ}" if self.oldest else "an unknown time"


class UpstreamStart:
    """Works out where a flow begins in its `input.topic`. Raises BrokerError."""

    def __init__(self, reader: StateReader, flow: Outline) -> None:
        self._reader, self._cluster, self._topics = reader, reader.cluster, reader.topics
        self._flow = flow
        topic = flow.upstream if flow.upstream != reader.topics.input else None
        self._partitions = reader.partitions(topic or "")

    @classmethod
    async def of(cls, cluster: Cluster, flow: Outline) -> "UpstreamStart":
        return cls(await StateReader.of(cluster, flow.name), flow)

    async def offsets(self, checkpoints: Checkpoints) -> Offsets:
        """Return where partitions with no checkpoint would begin, unless at their oldest record."""
        if not (new := [each for each in self._partitions if each not in checkpoints]):
            return {}
        stored = await stored_offsets(self._cluster, self._topics, new)
        if not stored and len(new) == len(self._partitions):
            stored = await self._resolve()
        return stored | await self._group_offsets(new)

    async def is_open(self) -> bool:
        """Whether the flow has never read the topic, and the group leaves `input.from` a say."""
        # The group is asked first: a killed worker's transaction would hold up the checkpoints.
        if len(await self._group_offsets(self._partitions)) == len(self._partitions):
            return False
        return (await self._reader.checkpoints(START)).keys().isdisjoint(self._partitions)

    def check_time(self) -> None:
        """Raise SetupError for a time to come, since records before it would be read too."""
        if isinstance(start := self._flow.start, datetime) and start.timestamp() > time.time():
            raise SetupError(
                f"`input.from` is {start.isoformat()}, which is in the future. Start the flow "
                "after that time, or use `latest`."
            )

    async def settle(self) -> None:
        """Before a worker first reads the topic, store the offsets, and warn of a long history."""
        if not await self.is_open():
            return
        topic = self._partitions[0].topic
        stored = await stored_offsets(self._cluster, self._topics, self._partitions)
        if not stored and self._flow.start != "earliest":
            self.check_time()
            offsets = {each.partition: at for each, at in (await self._resolve()).items()}
            # Under a key of its own, so that compaction keeps the first, which all workers obey.
            key = f"{START_OFFSETS}{topic}/{uuid.uuid4().hex[:12]}"
            record = StartOffsets(topic=topic, offsets=offsets)
            await self._cluster.publish(self._topics.meta, key, record)
        if (history := await self.history()).is_long:
            log.warning(
                "about to read a long history",
                topic=topic,
                records=history.records,
                oldest=history.since,
                fix="If those records should start no runs, stop the workers, set `input.from` to "
                "`latest` or a time, and give the flow a new `name`: this one keeps its position.",
            )

    async def history(self) -> History:
        """Describe what a flow that has no checkpoints would read."""
        ranges = await self._reader.unread_ranges(
            [self._flow.upstream or ""], {}, await self.offsets({})
        )
        return History(sum(map(len, ranges.values())), await self._oldest(ranges))

    async def _oldest(self, ranges: Mapping[TopicPartition, range]) -> datetime | None:
        heads = {partition: offsets[:_HEAD_OFFSETS] for partition, offsets in ranges.items()}
        if not (records := await read_all(self._cluster, heads)):
            # Compaction may have emptied every partition's first offsets.
            async with aclosing(read(self._cluster, ranges)) as batches:
                async for records in batches:
                    if records:
                        break
        now = time.time()
        times = [min(each.timestamp / 1000, now) for each in records if (each.timestamp or 0) > 0]
        return datetime.fromtimestamp(min(times), UTC) if times else None

    async def _resolve(self) -> Offsets:
        """Return the offsets that `input.from` stands for now."""
        if (start := self._flow.start) == "earliest":
            return {}
        # The settled end, so that what an open transaction commits later is read.
        ranges = await self._cluster.offset_ranges(self._partitions, settled=True)
        if not isinstance(start, datetime):
            return {partition: offsets.stop for partition, offsets in ranges.items()}
        since = max(round(start.timestamp() * 1000), 0)
        found = await run_all(self._cluster.offsets_since(each, since) for each in ranges)
        return {partition: offsets.start for partition, offsets in zip(ranges, found, strict=True)}

    async def _group_offsets(self, partitions: Collection[TopicPartition]) -> Offsets:
        found = await committed(self._cluster, self._topics.group, partitions)
        rest = set(partitions) - found.keys()
        found |= await committed(self._cluster, self._topics.format_1_group(START), rest)
        return {partition: each.offset for partition, each in found.items()}


async def stored_offsets(
    cluster: Cluster, topics: Topics, partitions: Collection[TopicPartition]
) -> Offsets:
    """Return what the first worker stored for those of these partitions that existed then."""
    if not (upstream := {each.topic for each in partitions} - {topics.input, topics.node(START)}):
        return {}
    first: dict[str, StartOffsets] = {}
    meta = await cluster.offset_ranges(await cluster.partitions(topics.meta))
    for record in await read_all(cluster, meta):
        if record.value and (record.key or b"").startswith(START_OFFSETS.encode()):
            stored = load(record.value, StartOffsets)
            first.setdefault(stored.topic, stored)
    return {
        each: first[each.topic].offsets[each.partition]
        for each in partitions
        if each.topic in upstream & first.keys() and each.partition in first[each.topic].offsets
    }
