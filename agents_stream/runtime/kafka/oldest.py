"""Finds the oldest unfinished record in each partition that a flow's nodes read."""

from typing import NamedTuple

from aiokafka import TopicPartition

from agents_stream.flow.graph import START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import waiting_since
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.state_reader import StateReader

# Markers and finished copies may come first, so more is read only if these hold nothing else.
_FIRST_OFFSETS = 64


class Oldest(NamedTuple):
    """A partition's first record that is unread or under way."""

    position: tuple[str, int, int]
    """Its topic, partition and offset."""
    timestamp: float
    """In Unix time, by its writer's clock. It is negative if the record has none."""
    paused: str | None
    """Why its task can't go on, as the checkpoint says."""


class OldestRecords:
    """Reads a node's records only if its topics have changed since the last call."""

    def __init__(self, cluster: Cluster, flow: Outline) -> None:
        self.flow = flow
        self._cluster = cluster
        self._seen: dict[str, tuple[list[range], list[Oldest]]] = {}

    async def by_node(self) -> dict[str, list[Oldest]]:
        """Return them for each node that has any. Raises BrokerError."""
        reader = await StateReader.of(self._cluster, self.flow.name)
        partitions = {
            node: reader.partitions(reader.topics.state(node), *self._sources(reader, node))
            for node in dict.fromkeys([START, *reader.nodes])
        }
        every = {each for some in partitions.values() for each in some}
        ranges = await self._cluster.offset_ranges(every, settled=True)
        for node, some in partitions.items():
            offsets = [ranges[each] for each in some]
            if node not in self._seen or self._seen[node][0] != offsets:
                self._seen[node] = offsets, await self._of_node(reader, node)
        return {node: found for node in partitions if (found := self._seen[node][1])}

    def _sources(self, reader: StateReader, node: str) -> list[str]:
        upstream = self.flow.upstream if node == START else None
        return [*reader.sources(node), *filter(None, [upstream])]

    async def _of_node(self, reader: StateReader, node: str) -> list[Oldest]:
        checkpoints = await reader.checkpoints(node)
        begins = (
            await UpstreamStart(reader, self.flow).offsets(checkpoints) if node == START else {}
        )
        ranges = await reader.unread_ranges(self._sources(reader, node), checkpoints, begins)
        paused = {p: each.paused for p, each in checkpoints.items() if each.owner}
        found: dict[TopicPartition, Oldest] = {}
        reach = _FIRST_OFFSETS
        while ranges:
            firsts = {p: offsets[:reach] for p, offsets in ranges.items()}
            async for record in reader.unfinished(firsts, checkpoints):
                if (p := TopicPartition(record.topic, record.partition)) not in found:
                    position = record.topic, record.partition, record.offset
                    found[p] = Oldest(position, waiting_since(record), paused.get(p))
            ranges = {p: s[reach:] for p, s in ranges.items() if p not in found and s[reach:]}
            reach *= 16
        return list(found.values())
