"""Looks up a flow's consumer group: its members, what each serves, and its committed offsets."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from aiokafka import OffsetAndMetadata, TopicPartition, errors
from aiokafka.client import ConnectionGroup, CoordinationType
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata
from aiokafka.protocol.commit import OffsetFetchRequest

from agents_stream.core.data import Data
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import Topics

# The client ID with which a worker of format 1 drains a removed node's topic.
_FORMAT_1_SWEEPER = "agents-stream-sweeper"


class Subscription(Data):
    """What a member tells the group as it joins. Partitions are listed by topic."""

    topics: list[str] = []
    epoch: int = 0
    """Counts the group's assignments, up to this member's last."""
    assigned: dict[str, list[int]] = {}
    """That assignment."""
    held: dict[str, list[int]] = {}
    """The partitions that it has tasks for, those that it is giving up included."""
    sweeps: list[str] = []
    """The topics that it reads only because their nodes were removed."""

    @classmethod
    def of(cls, sent: ConsumerProtocolMemberMetadata) -> Self:
        own = cls()
        with suppress(ValueError):  # some other program has joined the group
            own = cls.model_validate_json(sent.user_data or b"")
        return own.model_copy(update={"topics": sent.subscription})


class Member(NamedTuple):
    client_id: str
    subscription: Subscription | None
    """None while the group is rebalancing, since Kafka doesn't tell then."""

    def serves(self, topic: str) -> bool | None:
        own = self.subscription
        return None if own is None else topic in own.topics and topic not in own.sweeps


async def members(cluster: Cluster, flow: str) -> list[Member]:
    """Return the members of the flow's group. Raises BrokerError."""
    decode = ConsumerProtocolMemberMetadata.decode
    return [
        Member(client_id, Subscription.of(decode(sent)) if sent else None)
        for client_id, sent in await cluster.group_members(Topics(flow).group)
    ]


async def has_format_1_workers(cluster: Cluster, flow: str, nodes: Iterable[str]) -> bool:
    """Whether a release that has a group for each node serves any of these nodes."""
    for node in nodes:
        found = await cluster.group_members(Topics(flow).format_1_group(node))
        if any(client_id != _FORMAT_1_SWEEPER for client_id, _ in found):
            return True
    return False


async def is_served(cluster: Cluster, flow: str, node: str) -> bool | None:
    """Whether a worker serves the node, or None while a rebalance hides that."""
    answers = [each.serves(Topics(flow).own_source(node)) for each in await members(cluster, flow)]
    if any(answers) or await has_format_1_workers(cluster, flow, [node]):
        return True
    return None if None in answers else False


async def committed(
    cluster: Cluster, group: str, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """Return the group's offsets for those of the partitions that have one. Raises BrokerError.

    aiokafka's own lookup reports "no offset" when the coordinator has moved or is still loading.
    """
    async with cluster.deadline():
        while partitions:
            try:
                return await _fetch_offsets(cluster, group, partitions)
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.1)
    return {}


async def _fetch_offsets(
    cluster: Cluster, group: str, partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    client = cluster.lookup_client
    coordinator = await client.coordinator_lookup(CoordinationType.GROUP, group)
    request = OffsetFetchRequest(group, list(by_topic(partitions).items()))
    response = await client.send(coordinator, request, group=ConnectionGroup.COORDINATION)
    if response.error_code:
        raise errors.for_code(response.error_code)(group)
    found = {}
    for topic, described in response.topics:
        for index, offset, metadata, code in described:
            if code:
                raise errors.for_code(code)(topic)
            if offset >= 0:
                found[TopicPartition(topic, index)] = OffsetAndMetadata(offset, metadata)
    return found


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    indexes = defaultdict(list)
    for topic, index in sorted(partitions):
        indexes[topic].append(index)
    return dict(indexes)


def partitions_in(listed: Mapping[str, list[int]]) -> Iterator[TopicPartition]:
    return (TopicPartition(topic, index) for topic, indexes in listed.items() for index in indexes)
