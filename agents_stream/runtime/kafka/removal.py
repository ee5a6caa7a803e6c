"""Lists and deletes consumer groups, and deletes topics."""

import asyncio
from collections.abc import Sequence

from aiokafka import errors
from aiokafka.protocol.admin import DeleteGroupsRequest

from agents_stream.core.errors import BrokerError
from agents_stream.runtime.kafka.cluster import Cluster

_DENIED = (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError)


async def list_groups(cluster: Cluster) -> list[str]:
    """Return the consumer groups that we may see. Raises BrokerError."""
    async with cluster.deadline():
        return sorted({group for group, *_ in await cluster.admin.list_consumer_groups()})


async def delete_group(cluster: Cluster, group: str) -> None:
    """Delete a group with its offsets, unless it is gone already. Raises BrokerError."""
    async with cluster.deadline():
        coordinator = await cluster.admin.find_coordinator(group)
        response = await cluster.admin._send_request(DeleteGroupsRequest([group]), coordinator)
    ((_, code),) = response.results
    _raise_for(code, f"the group {group}", unless=errors.GroupIdNotFound)


async def delete_topics(cluster: Cluster, topics: Sequence[str]) -> None:
    """Delete the topics in this order, and stop at the first refusal. Raises BrokerError."""
    cluster.forget_topics(topics)
    for topic in topics:
        async with cluster.deadline():
            ((_, code),) = (await cluster.admin.delete_topics([topic])).topic_error_codes
        _raise_for(code, f"the topic {topic}", unless=errors.UnknownTopicOrPartitionError)
    # Brokers learn of it a moment after the controller.
    for _ in range(50):
        if not (left := sorted(set(topics) & (await cluster.partition_counts()).keys())):
            return
        await asyncio.sleep(0.1)
    raise BrokerError(
        f"{', '.join(left)} was deleted, but is still there. The cluster may have created it again "
        "for a client that is using it. Stop that client."
    )


def _raise_for(code: int, about: str, unless: type) -> None:
    if (error := errors.for_code(code)) not in (errors.NoError, unless):
        fix = "The user needs Delete on it." if error in _DENIED else "Ask the cluster's admin."
        raise BrokerError(f"Kafka refused to delete {about}: {error.__name__}. {fix}")
