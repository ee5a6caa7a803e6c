"""Reads a flow's committed state from outside: checkpoints, unfinished records and waits."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from agents_stream.engine.packing import load
from agents_stream.engine.wait_state import PARKED, WAIT, Parked, WaitHeader
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import Tables, read, read_latest
from agents_stream.runtime.kafka.records import (
    CHECKPOINT,
    GROWTH,
    SOURCE,
    Checkpoint,
    Growth,
    is_finished_copy,
)
from agents_stream.runtime.tenant_queues import QUEUED
from agents_stream.runtime.tenant_usage import USAGE, TenantUsage, by_tenant
from agents_stream.runtime.topics import Topics, task_name
from agents_stream.steps.context import RunContext
from agents_stream.steps.outcomes import Ask

Checkpoints = dict[TopicPartition, Checkpoint]


class OpenStep(NamedTuple):
    node: str
    context: RunContext
    asks: Mapping[str, Ask]
    """What it waits for, by slot. Empty if it is queued or under way."""


class StateReader:
    def __init__(self, cluster: Cluster, flow: str, counts: dict[str, int]) -> None:
        self.cluster = cluster
        self.topics = Topics(flow)
        self.nodes = self.topics.nodes_among(list(counts))
        self._counts = counts

    @classmethod
    async def of(cls, cluster: Cluster, flow: str) -> "StateReader":
        return cls(cluster, flow, await cluster.partition_counts())

    @property
    def existing(self) -> Iterable[str]:
        """The cluster's topics, as they were when this was made."""
        return self._counts.keys()

    def partitions(self, *topics: str) -> list[TopicPartition]:
        return [TopicPartition(t, p) for t in topics for p in range(self._counts.get(t, 0))]

    def sources(self, node: str) -> list[str]:
        """Return the flow's own topics that a node reads."""
        return [self.topics.own_source(node), *[self.topics.input] * (node == START)]

    async def checkpoints(self, node: str) -> Checkpoints:
        """Return each task's checkpoint. Reading backwards keeps that quick on a long topic."""
        sources, state = self.sources(node), self.partitions(self.topics.state(node))
        upstream, is_growing = await self.upstream_and_growing() if node == START else ([], False)
        gone = tuple(f"{topic}.".encode() for topic in upstream if topic not in self._counts)
        wanted = {
            f"{task_name(self.topics, node, *source)}/{CHECKPOINT}".encode(): source
            for source in self.partitions(*sources, *upstream)
        }
        # `start` tasks share partitions, where one's open transaction would hide another's counts.
        ranges = await self.cluster.offset_ranges(state, settled=node != START)
        # By partition too, since `grow` leaves a tombstone where a checkpoint used to be.
        found: dict[tuple[int, bytes], bytes | None] = {}
        reach = 32
        while ranges:
            newest = {}
            async for records in read(self.cluster, {p: s[-reach:] for p, s in ranges.items()}):
                for record in records:
                    key = record.key or b""
                    if key in wanted or (key.startswith(gone) and key.endswith(b"/checkpoint")):
                        newest[record.partition, key] = record.value
            found = newest | found
            homes = {(source.partition % len(state), key) for key, source in wanted.items()}
            lacking = {partition for partition, _ in homes - found.keys()}
            reads_all = gone or is_growing
            ranges = {
                p: s[:-reach] for p, s in ranges.items() if reads_all or p.partition in lacking
            }
            ranges, reach = {p: offsets for p, offsets in ranges.items() if offsets}, reach * 16
        loaded = [load(value, Checkpoint) for value in found.values() if value]
        return {TopicPartition(each.topic, each.partition): each for each in loaded}

    async def unread_ranges(
        self,
        sources: Iterable[str],
        checkpoints: Checkpoints,
        starts: Mapping[TopicPartition, int] | None = None,
    ) -> dict[TopicPartition, range]:
        """`starts` has the offsets at which partitions with no checkpoint begin."""
        ranges = await self.cluster.offset_ranges(self.partitions(*sources), settled=True)
        lows = dict(starts or {}) | {p: checkpoint.low for p, checkpoint in checkpoints.items()}
        return {
            p: range(max(offsets.start, lows.get(p, 0)), offsets.stop)
            for p, offsets in ranges.items()
        }

    async def unfinished(
        self, ranges: Mapping[TopicPartition, range], checkpoints: Checkpoints
    ) -> AsyncGenerator[ConsumerRecord, None]:
        async with aclosing(read(self.cluster, ranges)) as batches:
            async for records in batches:
                for record in records:
                    checkpoint = checkpoints.get(TopicPartition(record.topic, record.partition))
                    is_marked = checkpoint and checkpoint.is_finished(record.offset)
                    if not (is_marked or is_finished_copy(record, self.topics)):
                        yield record

    async def all_unfinished(self, node: str) -> AsyncIterator[ConsumerRecord]:
        """Yield the unfinished records of the node's own topic. For `start`, that omits events."""
        checkpoints = await self.checkpoints(node)
        ranges = await self.unread_ranges(self.sources(node)[:1], checkpoints)
        async for record in self.unfinished(ranges, checkpoints):
            yield record

    async def stored(self, node: str, prefix: str) -> dict[str, bytes]:
        """Return a node's state records whose keys have this prefix, by the rest of the key."""
        ranges = await self._state_ranges(node)
        parts = await asyncio.gather(
            *(
                read_latest(self.cluster, {p: s}, f"{p.partition}/{prefix}")
                for p, s in ranges.items()
            )
        )
        return {key: value for part in parts for key, value in part.items()}

    async def open_contexts(self) -> AsyncIterator[tuple[str, RunContext]]:
        """Yield each run context that is queued at a node, under way or waiting, with that node."""
        async for step in self.open_steps():
            yield step.node, step.context

    async def open_steps(self) -> AsyncGenerator[OpenStep, None]:
        for node in sorted(set(self.nodes) - {START, DECISIONS, CONVERSATIONS}):
            async for record in self.all_unfinished(node):
                with suppress(ValueError):  # a reply or a decision
                    yield OpenStep(node, load(record.value or b"", RunContext), {})
            async for context in self.queued_steps(node):
                yield OpenStep(node, context, {})
            for value in (await self.stored(node, PARKED)).values():
                parked = load(value, Parked)
                yield OpenStep(node, parked.context, parked.asks)

    async def upstream_and_growing(self) -> tuple[list[str], bool]:
        """Return the upstream topics that workers have read, and whether a `grow` is unfinished."""
        meta = TopicPartition(self.topics.meta, 0)
        tables = Tables(self.cluster, keeps=lambda key, _: key.startswith((SOURCE, GROWTH)))
        await tables.catch_up(await self.cluster.offset_ranges(self.partitions(meta.topic)))
        growth = tables.values[meta].get(GROWTH)
        is_growing = growth is not None and not load(growth, Growth).is_finished
        return list(tables.under(meta, SOURCE)), is_growing

    async def queued_steps(self, node: str) -> AsyncGenerator[RunContext, None]:
        """Yield those that wait at the node for their tenant's turn."""
        tables = Tables(self.cluster, keeps=lambda key, _: is_queued(key), is_bulky=is_queued)
        await tables.catch_up(await self._state_ranges(node))
        for table in tables.on_disk.values():
            for _, value in table.scan():
                yield load(value, RunContext)

    async def tenants(self) -> list[TenantUsage]:
        tables = Tables(self.cluster, keeps=lambda key, _: without_task(key).startswith(USAGE))
        await tables.catch_up(await self._state_ranges(*self.nodes))
        return by_tenant(value for table in tables.values.values() for value in table.values())

    async def _state_ranges(self, *nodes: str) -> dict[TopicPartition, range]:
        partitions = self.partitions(*map(self.topics.state, nodes))
        return await self.cluster.offset_ranges(partitions, settled=True)


class WaitWatcher:
    """Keeps track of the open waits of some nodes, and of the child runs that they wait for."""

    def __init__(self, cluster: Cluster, state_topics: Iterable[str]) -> None:
        self.flows: set[str] = set()
        """The flows of those child runs."""
        self._cluster = cluster
        self._topics = set(state_topics)
        self._tables = Tables(cluster, keeps=lambda key, _: without_task(key).startswith(WAIT))
        self._parsed: dict[bytes, WaitHeader] = {}

    async def refresh(self) -> list[WaitHeader]:
        while True:
            headers = await self._catch_up()
            called = {slot.flow for header in headers for slot in header.open.values() if slot.flow}
            if called <= self.flows:
                return headers
            existing = list(await self._cluster.partition_counts())
            for flow in map(Topics, called - self.flows):
                self._topics |= {flow.state(node) for node in flow.nodes_among(existing)}
            self.flows |= called

    async def _catch_up(self) -> list[WaitHeader]:
        partitions = await self._cluster.partitions(*self._topics)
        await self._tables.catch_up(await self._cluster.offset_ranges(partitions, settled=True))
        values = [value for table in self._tables.values.values() for value in table.values()]
        self._parsed = {each: self._parsed.get(each) or load(each, WaitHeader) for each in values}
        return [self._parsed[value] for value in values]


def is_queued(state_key: str) -> bool:
    """Whether a state topic's record is a step that waits for its tenant's turn."""
    return without_task(state_key).startswith(QUEUED)


def without_task(state_key: str) -> str:
    """Return the key of a state topic's record as its task's store has it."""
    return state_key.partition("/")[2]
