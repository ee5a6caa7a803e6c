"""Fetches the partitions of a flow's tasks. It keeps polling, however slow the work is.

A fetch costs both sides CPU for each partition that it names. So a node that gets all its records
by handover rests, and is fetched only now and then, for whatever else may have come.
"""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.flow.graph import START
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting
from agents_stream.runtime.kafka.patches import skip_paused_partitions
from agents_stream.runtime.kafka.reading import is_empty_marker, read_past_empty_marker
from agents_stream.runtime.kafka.worker.processor import PartitionProcessor

# A node is taken to get all its records by handover after this many in a row.
ONLY_COPIES = 30
# It then rests this long, or only a second where another worker has some nodes of the partition.
REST_SECONDS = 5


class Fetcher:
    def __init__(
        self,
        cluster: Cluster,
        consumer: AIOKafkaConsumer,
        processors: Mapping[TopicPartition, PartitionProcessor],
    ) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._processors = processors
        self._assigned: set[TopicPartition] = set()
        self._fetching: dict[TopicPartition, PartitionProcessor] = {}
        self._resting: set[TopicPartition] = set()
        self._woken_at = 0
        self._whole: Collection[int] = ()

    def start(self) -> None:
        """Call this once the consumer has started."""
        skip_paused_partitions(self._consumer, lambda: self._fetching)

    def revoke(self) -> None:
        self._assigned, self._fetching, self._resting = set(), {}, set()

    def assign(self, partitions: Collection[TopicPartition], whole: Collection[int]) -> None:
        """A rebalance has reset every partition's position, and resumed it.

        `whole` are the partition numbers for which this worker has every node.
        """
        self.revoke()
        self._assigned, self._whole = set(partitions), whole
        for partition in partitions:
            self._consumer.seek(partition, 0)
            self._consumer.pause(partition)
        for processor in self._processors.values():
            processor.task.node.copies_in_a_row = 0
            self.steer(processor)

    def steer(self, processor: PartitionProcessor) -> None:
        """Pause or resume the processor's partition, as it now needs."""
        partition = processor.task.source
        may_rest = partition in self._resting and _gets_only_copies(processor)
        if processor.wants_records and partition in self._assigned and not may_rest:
            if partition not in self._fetching:
                self._fetching[partition] = processor
                self._consumer.seek(partition, processor.position)
                self._consumer.resume(partition)
        elif self._fetching.pop(partition, None):
            self._consumer.pause(partition)

    def wake(self, second: int) -> None:
        """Fetch resting partitions once, if they are due. Called every second, with its number."""
        due = {
            p for p in self._resting if second % REST_SECONDS == 0 or p.partition not in self._whole
        }
        self._resting -= due
        self._woken_at = time.time_ns() // 1_000_000
        for partition in due & self._processors.keys():
            self.steer(self._processors[partition])

    def is_resting(self, partition: TopicPartition) -> bool:
        return partition in self._resting and partition not in self._fetching

    def lag_of(self, processor: PartitionProcessor) -> int:
        partition = processor.task.source
        end = self._consumer.highwater(partition) if partition in self._assigned else None
        unfinished = max((end or 0) - processor.checkpointer.finished_below, 0)
        return unfinished + processor.store.queues.length

    async def poll(self) -> None:
        """Give what has been fetched to the processors. Raises an error that needs a restore."""
        try:
            fetched = await self._consumer.getmany(timeout_ms=1000)
        except KafkaError as error:
            raise_if_lasting(error)
            return await self._recover(error)
        # No await really suspends here, so each position matches its records.
        for partition, processor in list(self._fetching.items()):
            processor.receive(fetched.get(partition, ()), await self._consumer.position(partition))
            if _gets_only_copies(processor) and self._was_fetched(partition):
                self._resting.add(partition)
                self.steer(processor)
        return None

    def _was_fetched(self, partition: TopicPartition) -> bool:
        return bool((self._consumer.last_poll_timestamp(partition) or 0) >= self._woken_at)

    async def _recover(self, error: KafkaError) -> None:
        log.debug("poll failed", reason=describe(error))
        if is_empty_marker(error):
            for partition, processor in list(self._fetching.items()):
                with suppress(BrokerError, KafkaError):
                    processor.receive(
                        *await read_past_empty_marker(self._cluster, partition, processor.position)
                    )
        # The failed poll may have moved positions past records that it never returned.
        for partition, processor in self._fetching.items():
            self._consumer.seek(partition, processor.position)
        if isinstance(error, OffsetOutOfRangeError) and self._fetching.keys() & error.args[0]:
            raise error  # the restore says what is gone
        await asyncio.sleep(0.1)


def _gets_only_copies(processor: PartitionProcessor) -> bool:
    node = processor.task.node  # `start` also reads events, which are never handed over
    return (
        node.copies_in_a_row >= ONLY_COPIES and not processor.store.waits and node.key[1] != START
    )
