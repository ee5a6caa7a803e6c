"""The Runtime interface on a Kafka cluster."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import compress

from aiokafka import TopicPartition

from agents_stream.engine.controls import AnyControl, FlowControls
from agents_stream.engine.messages import RetryRequest
from agents_stream.engine.packing import load
from agents_stream.engine.records import Position
from agents_stream.engine.start import RETRIED
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import (
    Confirmation,
    Offsets,
    Outgoing,
    Record,
    Remains,
    Runtime,
    TopicInfo,
)
from agents_stream.runtime.concurrency import Coalesced, run_all
from agents_stream.runtime.kafka import controls, groups, reading
from agents_stream.runtime.kafka.cluster import Cluster, partition_of
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.conversations import read_conversations
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from agents_stream.runtime.kafka.ledger import read_ledger
from agents_stream.runtime.kafka.parked import parked_context
from agents_stream.runtime.kafka.pending import read_pending
from agents_stream.runtime.kafka.provisioning import provision
from agents_stream.runtime.kafka.remains import compact_dead_letters, remains_of
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.runtime.kafka.transactions.producer import PlainProducer
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.pending import PendingStep
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Address, RunContext

_READERS_AT_ONCE = 16


class KafkaRuntime(Runtime):
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._limits = SizeLimits()
        self._producer = PlainProducer(cluster, self._limits, idempotent=True)
        self._known_topics: set[str] = set()
        self._list_topics = Coalesced(cluster.partition_counts)
        self._wanted_keys: dict[str, set[bytes]] = defaultdict(set)
        self._scans: dict[str, Coalesced[dict[bytes, list[bytes]]]] = {}

    async def aclose(self) -> None:
        await self._producer.aclose()

    async def create_topics(self, flow: Flow) -> None:
        await provision(self.cluster, flow)

    async def has_topic(self, topic: str) -> bool:
        if topic not in self._known_topics:
            self._known_topics = set(await self._list_topics())
        return topic in self._known_topics

    async def describe(self, topic: str) -> TopicInfo:
        if not (partitions := await self.cluster.partitions(topic)):
            return TopicInfo(0, None)
        config = (await self.cluster.configs([topic])).get(topic, {})
        if max_bytes := int(config.get("max.message.bytes") or 0):
            self._limits.learn(topic, max_bytes)  # the producer's batches must fit too
        return TopicInfo(len(partitions), max_bytes or None)

    async def publish(self, records: Sequence[Outgoing]) -> None:
        async with self.cluster.deadline():
            await self._producer.send(records)

    def partition_of(self, key: bytes, partitions: int) -> int:
        return partition_of(key, partitions)

    async def end_offsets(self, *topics: str) -> Offsets:
        return {
            (p.topic, p.partition): offsets.stop
            for p, offsets in (await self._offset_ranges(*topics)).items()
        }

    def follow(self, since: Offsets) -> AsyncGenerator[list[Record], None]:
        return reading.follow(self.cluster, {TopicPartition(*p): at for p, at in since.items()})

    async def read(
        self, topic: str, since: Offsets | None = None
    ) -> AsyncGenerator[list[Record], None]:
        ranges = {
            p: range(max(offsets.start, (since or {}).get(p, 0)), offsets.stop)
            for p, offsets in (await self._offset_ranges(topic)).items()
        }
        async with aclosing(reading.read(self.cluster, ranges)) as batches:
            async for records in batches:
                yield records

    async def read_key(self, topic: str, key: str) -> list[bytes]:
        # Calls that overlap share one scan, since each takes a consumer and a partition's records.
        if topic not in self._scans:
            self._scans[topic] = Coalesced(partial(self._scan, topic))
        self._wanted_keys[topic].add(key.encode())
        return (await self._scans[topic]()).get(key.encode(), [])

    async def read_latest(self, topic: str, prefix: str) -> list[bytes]:
        return [
            *(
                await reading.read_latest(self.cluster, await self._offset_ranges(topic), prefix)
            ).values()
        ]

    async def parked_context(self, wait: Address, opened_at: datetime) -> RunContext | None:
        return await parked_context(self.cluster, wait, opened_at)

    async def read_at(self, position: Position) -> Record | None:
        cluster, offset = self.cluster, position.offset
        partition = TopicPartition(position.topic, position.partition)
        if partition not in await cluster.partitions(position.topic):
            return None
        if offset not in (await cluster.offset_ranges([partition]))[partition]:
            return None
        async with cluster.deadline():
            found: list[Record] = await reading.read_all(
                cluster, {partition: range(offset, offset + 1)}
            )
        return found[0] if found else None

    async def is_served(self, flow: str, node: str) -> bool:
        return await groups.is_served(self.cluster, flow, node) is not False

    async def ledger(self, flow: Outline) -> Ledger:
        return await read_ledger(self.cluster, flow)

    async def pending_steps(
        self, flow: str, run_id: str, since: datetime | None
    ) -> list[PendingStep]:
        return await read_pending(self.cluster, flow, run_id, since)

    async def tenants(self, flow: str) -> list[TenantUsage]:
        return await (await StateReader.of(self.cluster, flow)).tenants()

    async def conversations(
        self, flow: str, keys: Collection[str], parts: tuple[str, ...]
    ) -> dict[str, bytes]:
        return await read_conversations(self.cluster, flow, keys, parts)

    async def retried_runs(self, flow: str) -> set[str]:
        reader, retried = await StateReader.of(self.cluster, flow), set()
        # Requests first: one that a worker takes in between then shows in the state.
        async for request in reader.all_unfinished(START):
            with suppress(ValueError):
                retried.add(load(request.value or b"", RetryRequest).letter.run_id)
        return retried | (await reader.stored(START, RETRIED)).keys()

    async def controls(self, flow: str) -> FlowControls:
        await self.has_topic(Topics(flow).meta)  # lists the topics only if it is not known
        return await controls.read_controls(self.cluster, flow, self._known_topics)

    async def give(self, flow: str, control: AnyControl) -> Confirmation:
        return await controls.give(self.cluster, flow, control)

    async def unfinished(self, flow: Outline) -> AsyncGenerator[Record, None]:
        reader = await StateReader.of(self.cluster, flow.name)
        order = [START, CONVERSATIONS, *flow.nodes, *reader.nodes]
        for node in sorted(set(reader.nodes) - {DECISIONS}, key=order.index):
            checkpoints, sources, starts = await reader.checkpoints(node), reader.sources(node), {}
            if node == START:
                sources = sorted(await self.start_topics(flow))
                starts = await UpstreamStart(reader, flow).offsets(checkpoints)
            ranges = await reader.unread_ranges(sources, checkpoints, starts)
            async with aclosing(reader.unfinished(ranges, checkpoints)) as records:
                async for record in records:
                    yield record

    async def stored(self, flow: str, part: str) -> AsyncGenerator[bytes, None]:
        reader = await StateReader.of(self.cluster, flow)
        tables = reading.Tables(self.cluster, keeps=lambda key, _: part in key)
        await tables.catch_up(await self._offset_ranges(*map(reader.topics.state, reader.nodes)))
        for table in tables.values.values():
            for value in table.values():
                yield value

    async def nodes_of(self, flow: str) -> list[str]:
        return Topics(flow).nodes_among(list(await self._list_topics()))

    async def start_topics(self, flow: Outline) -> set[str]:
        reader = await StateReader.of(self.cluster, flow.name)
        upstream, _ = await reader.upstream_and_growing()
        return {*reader.sources(START), *upstream, *filter(None, [flow.upstream])}

    async def has_records_from(self, topics: Collection[str], seconds: float) -> bool:
        return bool(await self.cluster.offsets_at(await self.cluster.partitions(*topics), seconds))

    async def called_by(self, flow: str) -> set[str]:
        topics = await self._list_topics()
        learning = {name.removesuffix(".memory") for name in topics if name.endswith(".memory")}
        others = [name for name in learning - {flow} if Topics(name).meta in topics]
        at_once = asyncio.Semaphore(_READERS_AT_ONCE)

        async def was_called(name: str) -> bool:
            async with at_once:
                return await controls.was_called(self.cluster, name, by=flow)

        return set(compress(others, await run_all(map(was_called, others))))

    async def erase(self, records: Sequence[Record]) -> None:
        for topic in {each.topic for each in records if each.topic.endswith(".dead")}:
            await compact_dead_letters(self.cluster, topic)
        tombstones = [Outgoing(r.topic, r.key, None, partition=r.partition) for r in records]
        for first in range(0, len(tombstones), 1000):
            await self.publish(tombstones[first : first + 1000])

    async def remains(
        self, flow: Outline, children: Collection[str], *, hasten: bool
    ) -> list[Remains]:
        return await remains_of(self.cluster, flow, children, hasten=hasten)

    async def _scan(self, topic: str) -> dict[bytes, list[bytes]]:
        return await reading.read_keys(self.cluster, topic, self._wanted_keys.pop(topic))

    async def _offset_ranges(self, *topics: str) -> dict[TopicPartition, range]:
        return await self.cluster.offset_ranges(
            await self.cluster.partitions(*topics), settled=True
        )


@asynccontextmanager
async def open_kafka(kafka: str | Cluster | None) -> AsyncIterator[KafkaRuntime]:
    """Use an open cluster, or connect to an address. Raises SetupError.

    With neither, the address is AGENTS_STREAM_BOOTSTRAP, or else that of the embedded broker.
    """
    async with AsyncExitStack() as stack:
        if not isinstance(kafka, Cluster):
            if bootstrap := kafka or os.environ.get("AGENTS_STREAM_BOOTSTRAP"):
                connection = Connection.to(bootstrap)
            else:
                # In a thread, since starting and stopping the broker take seconds.
                stack.push_async_callback(asyncio.to_thread, (broker := ExitStack()).close)
                connection = Connection(
                    await asyncio.to_thread(broker.enter_context, embedded_broker())
                )
            kafka = await stack.enter_async_context(Cluster.open(connection))
        yield await stack.enter_async_context(aclosing(KafkaRuntime(kafka)))


async def publish_each(cluster: Cluster, *records: Outgoing) -> None:
    """Publish records one at a time, with a producer that is closed afterwards."""
    async with aclosing(KafkaRuntime(cluster)) as runtime:
        for record in records:
            await runtime.publish([record])
