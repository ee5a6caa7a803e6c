"""Reads committed records by offset, outside any consumer group."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, MutableMapping, Set
from contextlib import aclosing
from datetime import datetime
from typing import Any, TypeAlias

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from agents_stream.core.errors import BrokerError
from agents_stream.core.wording import describe
from agents_stream.runtime.disk_table import DiskTable, discard
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting, started

FOREVER = 2**62
# Longer than a dead writer's open transaction can hold a partition back.
STALL_SECONDS = 45
# Every topic keeps tombstones for longer than this, so a quicker read can't have missed one.
QUICK_READ_SECONDS = 1
# Used if a topic's settings can't be read. It is the lowest `delete.retention.ms` that a state
# topic may have been created with.
ASSUMED_TOMBSTONE_MS = 15 * 60 * 1000
_OPTIONS: dict[str, Any] = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 200}


Ranges: TypeAlias = Mapping[TopicPartition, range]


async def ranges_between(
    cluster: Cluster, topics: Iterable[str], since: datetime, until: datetime | None = None
) -> dict[TopicPartition, range]:
    """Return the committed offsets from each partition's first record of a time to another's."""
    whole = await cluster.offset_ranges(await cluster.partitions(*topics), settled=True)
    starts = await cluster.offsets_at(whole, since.timestamp())
    stops = await cluster.offsets_at(whole, until.timestamp()) if until else {}
    return {
        p: range(min(starts.get(p, s.stop), s.stop), min(stops.get(p, s.stop), s.stop))
        for p, s in whole.items()
    }


async def read(
    cluster: Cluster, ranges: Mapping[TopicPartition, range]
) -> AsyncGenerator[list[ConsumerRecord], None]:
    """Yield the records in each offset range, in order, in batches of one partition each.

    A range that ends at FOREVER is followed without end. Raises BrokerError.
    """
    positions = {partition: offsets.start for partition, offsets in ranges.items() if offsets}
    if not positions:
        return
    async with started(cluster, cluster.consumer(**_OPTIONS)) as consumer:
        consumer.assign(list(positions))
        for partition, position in positions.items():
            consumer.seek(partition, position)
        moved_at = time.monotonic()
        while positions:
            before = dict(positions)
            try:
                fetched = await consumer.getmany(timeout_ms=100)
                async with cluster.deadline():
                    positions = {p: await consumer.position(p) for p in positions}
            except KafkaError as error:
                if not is_empty_marker(error):
                    names = ", ".join(sorted({partition.topic for partition in positions}))
                    raise BrokerError(f"Can't read {names}: {describe(error)}.") from error
                fetched = {}
                for partition, position in before.items():
                    fetched[partition], positions[partition] = await read_past_empty_marker(
                        cluster, partition, position
                    )
                    consumer.seek(partition, positions[partition])
            for partition, records in fetched.items():
                yield [record for record in records if record.offset < ranges[partition].stop]
            for partition in [p for p, position in positions.items() if position >= ranges[p].stop]:
                consumer.pause(partition)
                del positions[partition]
            if positions != before or any(offsets.stop == FOREVER for offsets in ranges.values()):
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                stuck = next(iter(positions))
                raise BrokerError(
                    f"Reading {stuck.topic}, partition {stuck.partition}, is stuck at offset "
                    f"{positions[stuck]}. Check the broker. `agents-stream repair` looks for a "
                    "hanging transaction."
                )


async def follow(
    cluster: Cluster, since: Mapping[TopicPartition, int]
) -> AsyncGenerator[list[ConsumerRecord], None]:
    """Yield the records from these offsets on, for ever. It waits out an outage."""
    positions = dict(since)
    while True:
        ranges = {partition: range(offset, FOREVER) for partition, offset in positions.items()}
        try:
            async with aclosing(read(cluster, ranges)) as batches:
                async for records in batches:
                    for last in records[-1:]:
                        positions[TopicPartition(last.topic, last.partition)] = last.offset + 1
                    yield records
        except BrokerError as error:
            raise_if_lasting(error)
        await asyncio.sleep(1)


async def read_all(
    cluster: Cluster, ranges: Mapping[TopicPartition, range]
) -> list[ConsumerRecord]:
    return [record async for records in read(cluster, ranges) for record in records]


class Tables:
    """The latest value of each key, in partitions of compacted topics."""

    def __init__(
        self,
        cluster: Cluster,
        prefix: str = "",
        keeps: Callable[[str, bytes], bool] | None = None,
        is_bulky: Callable[[str], bool] | None = None,
    ) -> None:
        """Only keys that start with `prefix` are kept, and only while `keeps` takes their value."""
        self.values: dict[TopicPartition, MutableMapping[str, bytes]] = defaultdict(dict)
        """A partition's table may be replaced before the first reading."""
        self.on_disk: dict[TopicPartition, DiskTable] = defaultdict(DiskTable)
        """The keys that `is_bulky` takes are here, and not in `values`."""
        self._is_bulky = is_bulky
        self._keeps = keeps
        self._cluster = cluster
        self._prefix = prefix.encode()
        self._positions: dict[TopicPartition, int] = {}
        self._since: float | None = None

    def under(self, partition: TopicPartition, prefix: str) -> dict[str, bytes]:
        """Return the values whose keys have this prefix, by the rest of the key."""
        found = self.values[partition].items()
        return {key[len(prefix) :]: value for key, value in found if key.startswith(prefix)}

    async def catch_up(self, ranges: Mapping[TopicPartition, range]) -> None:
        """Read what is new in these ranges, which start at each partition's oldest offset."""
        began = time.time()
        fresh = {p: range(self._positions.get(p, s.start), s.stop) for p, s in ranges.items()}
        async with aclosing(self._changes(fresh)) as changes:
            async for partition, key, value in changes:
                tables = self.on_disk if self._is_bulky and self._is_bulky(key) else self.values
                if value is None or (self._keeps and not self._keeps(key, value)):
                    discard(tables[partition], key)
                else:
                    tables[partition][key] = value
        self._positions |= {p: max(offsets.start, offsets.stop) for p, offsets in fresh.items()}
        since, has_values = self._since or began, any(self.values.values())
        if has_values and await may_have_missed_tombstones(self._cluster, ranges, since):
            # Compaction removes a value before its tombstone, so it is gone from a second reading.
            left = {(p, key) async for p, key, value in self._changes(ranges) if value is not None}
            for p in ranges:
                for table in (self.values[p], self.on_disk.get(p, {})):
                    for key in [key for key in table if (p, key) not in left]:
                        del table[key]
        self._since = began

    async def _changes(
        self, ranges: Mapping[TopicPartition, range]
    ) -> AsyncGenerator[tuple[TopicPartition, str, bytes | None], None]:
        async with aclosing(read(self._cluster, ranges)) as batches:
            async for records in batches:
                partition = records and TopicPartition(records[0].topic, records[0].partition)
                for record in records:
                    if record.key and record.key.startswith(self._prefix):
                        yield partition, record.key.decode(errors="replace"), record.value


async def read_latest(
    cluster: Cluster, ranges: Mapping[TopicPartition, range], prefix: str = ""
) -> dict[str, bytes]:
    """Return a compacted topic's latest value for each key with `prefix`, which is removed."""
    tables = Tables(cluster, prefix)
    await tables.catch_up(ranges)
    return {key: value for p in ranges for key, value in tables.under(p, prefix).items()}


async def may_have_missed_tombstones(
    cluster: Cluster, partitions: Iterable[TopicPartition], since: float
) -> bool:
    """Whether compaction may have removed a tombstone for a value that was read after `since`.

    `since` is by the wall clock, which goes on while a machine sleeps.
    """
    if (seconds := time.time() - since) < QUICK_READ_SECONDS:
        return False
    topics = {partition.topic for partition in partitions}
    configs = await cluster.configs(topics) if topics else {}
    lifetimes = [
        int(configs.get(topic, {}).get("delete.retention.ms") or ASSUMED_TOMBSTONE_MS) / 1000
        for topic in topics
    ]
    # Half, since a tombstone's time counts from when the cleaning began.
    return any(seconds > lifetime / 2 for lifetime in lifetimes)


async def read_keys(cluster: Cluster, topic: str, keys: Set[bytes]) -> dict[bytes, list[bytes]]:
    """Return every value with one of these keys, by scanning the partitions that can hold them."""
    found = defaultdict(list)
    async for records in read(
        cluster, await cluster.offset_ranges(await cluster.partitions_of(topic, keys))
    ):
        for record in records:
            if record.key in keys and record.value:
                found[record.key].append(record.value)
    return dict(found)


def is_empty_marker(error: KafkaError) -> bool:
    """Return whether aiokafka failed on a transaction marker that compaction has emptied.

    It raises this error at every fetch, and never moves on without `read_past_empty_marker`.
    """
    return "Control batch did not contain any records" in str(error)


async def read_past_empty_marker(
    cluster: Cluster, partition: TopicPartition, position: int
) -> tuple[list[ConsumerRecord], int]:
    """Get past an empty marker by reading one record at a time.

    Returns the records that were read on the way, and the position to go on from.
    """
    records: list[ConsumerRecord] = []
    end = (await cluster.offset_ranges([partition]))[partition].stop
    async with started(cluster, cluster.consumer(**_OPTIONS)) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, position)
        try:
            while position < end and (one := await consumer.getmany(timeout_ms=500, max_records=1)):
                records += one[partition]
                position = records[-1].offset + 1
                if len(records) >= 20_000:
                    break
            return records, position
        except KafkaError as error:
            if not is_empty_marker(error):
                raise
    # Only markers and aborted records lie between here and the empty marker, so the next record
    # of any kind is safe to go to. A reader of uncommitted records doesn't parse markers.
    uncommitted = cluster.consumer(isolation_level="read_uncommitted", **_OPTIONS)
    async with started(cluster, uncommitted), cluster.deadline():
        uncommitted.assign([partition])
        uncommitted.seek(partition, position)
        while await uncommitted.position(partition) < end:
            if one := await uncommitted.getmany(timeout_ms=100, max_records=1):
                return records, max(one[partition][0].offset, position + 1)
    return records, end
