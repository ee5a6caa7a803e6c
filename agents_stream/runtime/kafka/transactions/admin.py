"""Asks partitions' leaders and coordinators about transactions, and writes their markers."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup, CoordinationType
from aiokafka.protocol.admin import ApiVersionRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from agents_stream.core.log import log
from agents_stream.runtime.kafka.transactions import protocol

Answer = TypeVar("Answer")

# The `metadata.version` of Kafka 4.2, the last release that is known to write every marker.
_NEWEST_SAFE_METADATA_VERSION = 29
_TRANSACTIONAL_ID_NOT_FOUND = 105
_FETCH_BYTES = 8 * 1024 * 1024


class Producer(NamedTuple):
    """What one partition's leader knows of one producer."""

    partition: TopicPartition
    id: int
    epoch: int
    last_sequence: int
    last_timestamp: int
    coordinator_epoch: int
    open_from: int
    """The first offset of its open transaction, or -1."""

    @property
    def is_open(self) -> bool:
        return self.open_from >= 0


class Transaction(NamedTuple):
    """What the coordinator knows of a transactional ID's latest transaction."""

    transactional_id: str
    state: str
    producer_id: int
    epoch: int
    partitions: frozenset[TopicPartition]
    """The partitions that the coordinator has yet to write a marker to."""
    began_at: int
    coordinator: int

    @property
    def is_ending(self) -> bool:
        return self.state.startswith("Prepare")


class TransactionAdmin:
    """The admin requests about transactions that aiokafka lacks.

    Most calls retry until the leader or coordinator answers, so give them a deadline.
    """

    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client
        self._coordinators: dict[str, int] = {}
        self._unreadable: set[str] = set()

    def brokers(self) -> list[int]:
        return [broker.nodeId for broker in self._client.cluster.brokers()]

    async def partitions(self, topics: Iterable[str] | None = None) -> list[TopicPartition]:
        """Refresh the leaders, and return the partitions of these topics, or by default of all."""
        await self._client.force_metadata_update()
        known = self._client.cluster
        return [
            TopicPartition(topic, index)
            for topic in (known.topics() if topics is None else topics)
            for index in known.partitions_for_topic(topic) or ()
        ]

    async def may_skip_markers(self, broker: int) -> bool:
        """Return whether the broker may have KAFKA-20734, which leaves markers unwritten.

        It is False for a release that is known to be safe, or too old to be asked about producers.
        """
        apis = (await self._client.send(broker, ApiVersionRequest())).api_versions
        if protocol.ListTransactions.API_KEY not in {key for key, *_ in apis}:
            return False
        *_, features = await self._client.send(broker, protocol.ApiVersions("agents-stream", "1"))
        levels = [newest for name, _, newest in features or () if name == "metadata.version"]
        return not levels or levels[0] > _NEWEST_SAFE_METADATA_VERSION

    async def producers(self, partitions: Collection[TopicPartition]) -> list[Producer]:
        """Return the producers of these partitions, leaving out topics that we may not read."""

        async def ask() -> list[Producer]:
            by_leader: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
            for partition in partitions:
                by_leader[self._leader_of(partition)][partition.topic].append(partition.partition)
            found = []
            for leader, asked in by_leader.items():
                _, topics = await self._client.send(
                    leader, protocol.DescribeProducers(list(asked.items()))
                )
                for topic, described in topics:
                    for index, code, _, states in described:
                        if self._is_readable(topic, code):
                            found += [Producer(TopicPartition(topic, index), *s) for s in states]
            return found

        return await self._retrying(ask)

    async def transaction(self, transactional_id: str) -> Transaction | None:
        """Return the ID's latest transaction, or None if the coordinator doesn't know the ID."""

        async def ask() -> Transaction | None:
            coordinator = self._coordinators.pop(transactional_id, None)
            if coordinator is None:
                kind = CoordinationType.TRANSACTION
                coordinator = await self._client.coordinator_lookup(kind, transactional_id)
            _, ((code, _, state, _, began_at, producer, epoch, topics),) = await self._client.send(
                coordinator,
                protocol.DescribeTransactions([transactional_id]),
                group=ConnectionGroup.COORDINATION,
            )
            if code == _TRANSACTIONAL_ID_NOT_FOUND:
                return None
            _raise_for(code, transactional_id)
            self._coordinators[transactional_id] = coordinator
            is_over = state.startswith(("Complete", "Empty", "Dead"))
            left = [TopicPartition(t, p) for t, indexes in topics for p in indexes if not is_over]
            return Transaction(
                transactional_id, state, producer, epoch, frozenset(left), began_at, coordinator
            )

        return await self._retrying(ask)

    async def transactional_ids(self, producer_ids: Collection[int]) -> dict[int, str]:
        """Map producer IDs to transactional IDs, leaving out any that are expired or hidden."""
        return await self._list([], list(producer_ids)) if producer_ids else {}

    async def ending(self) -> list[str]:
        """Return the transactional IDs whose coordinator is writing markers."""
        return list((await self._list(["PrepareCommit", "PrepareAbort"], [])).values())

    async def batches(self, partition: TopicPartition, offset: int) -> list[Any]:
        """Fetch raw record batches from an offset, including open and aborted ones, and markers."""

        async def ask() -> list[Any]:
            wanted = [(partition.topic, [(partition.partition, offset, _FETCH_BYTES)])]
            request = FetchRequest(0, 0, _FETCH_BYTES, 0, wanted)
            response = await self._client.send(self._leader_of(partition), request)
            ((_, ((_, code, *_, raw),)),) = response.topics
            _raise_for(code, partition.topic)
            records = MemoryRecords(raw or b"")
            return list(iter(records.next_batch, None))

        return await self._retrying(ask)

    async def write_marker(self, producer: Producer, *, commit: bool) -> None:
        topic, index = producer.partition
        coordinator_epoch = max(producer.coordinator_epoch, 0)
        marker = (producer.id, producer.epoch, commit, [(topic, [index])], coordinator_epoch)
        leader = self._leader_of(producer.partition)
        response = await self._client.send(leader, protocol.WriteTxnMarkers([marker]))
        (((_, ((_, ((_, code),)),)),),) = response
        _raise_for(code, topic)

    async def _list(self, states: list[str], producer_ids: list[int]) -> dict[int, str]:
        async def ask() -> dict[int, str]:
            found: dict[int, str] = {}
            for broker in self.brokers():
                request = protocol.ListTransactions(states, producer_ids)
                _, code, _, listed = await self._client.send(broker, request)
                _raise_for(code, f"broker {broker}")
                found |= {producer_id: name for name, producer_id, _ in listed}
            return found

        return await self._retrying(ask)

    def _leader_of(self, partition: TopicPartition) -> int:
        leader = self._client.cluster.leader_for_partition(partition)
        if leader is None or leader < 0:
            raise errors.LeaderNotAvailableError(partition)
        return int(leader)

    def _is_readable(self, topic: str, code: int) -> bool:
        if code != errors.TopicAuthorizationFailedError.errno:
            _raise_for(code, topic)
        elif topic not in self._unreadable:
            self._unreadable.add(topic)
            log.warning("can't look for hanging transactions", topic=topic, fix="Grant Read on it.")
        return not code

    async def _retrying(self, ask: Callable[[], Awaitable[Answer]]) -> Answer:
        while True:
            try:
                return await ask()
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.1)
            await self._client.force_metadata_update()


def _raise_for(code: int, about: str) -> None:
    if code:
        raise errors.for_code(code)(about)
