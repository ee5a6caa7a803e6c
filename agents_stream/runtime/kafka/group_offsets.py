"""Reads a consumer group's committed offset."""

import asyncio

from aiokafka import AIOKafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchRequest


async def committed(
    consumer: AIOKafkaConsumer, partition: TopicPartition
) -> OffsetAndMetadata | None:
    """Return the group's committed offset for a partition, or None if it has none.

    This retries until the coordinator answers, so give it a deadline. aiokafka's own `committed`
    reports "no offset" when the coordinator has moved or is still loading.
    """
    coordinator = consumer._coordinator
    request = OffsetFetchRequest(coordinator.group_id, [(partition.topic, [partition.partition])])
    while True:
        await coordinator.ensure_coordinator_known()
        try:
            response = await coordinator._send_req(request)
            if response.error_code:
                raise errors.for_code(response.error_code)(coordinator.group_id)
            ((_, ((_, offset, metadata, code),)),) = response.topics
            if code:
                raise errors.for_code(code)(partition.topic)
            return OffsetAndMetadata(offset, metadata) if offset >= 0 else None
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            if isinstance(error, errors.NotCoordinatorError | errors.CoordinatorNotAvailableError):
                coordinator.coordinator_dead()
        await asyncio.sleep(0.1)
