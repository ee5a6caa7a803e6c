"""Transactional and plain producers, which add deadlines and error checks to aiokafka's."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import IllegalOperation, MessageSizeTooLargeError, RecordListTooLargeError
from aiokafka.structs import RecordMetadata

from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.cluster import Cluster, close
from agents_stream.runtime.kafka.connection import COMMIT_SECONDS, TRANSACTION_TIMEOUT_MS
from agents_stream.runtime.kafka.patches import borrow_connections, raise_transaction_error
from agents_stream.runtime.kafka.transactions.admin import TransactionAdmin
from agents_stream.runtime.kafka.transactions.hanging import (
    HangingTransactionError,
    TransactionGuard,
    ended,
)
from agents_stream.runtime.kafka.transactions.stuck import stuck_transaction
from agents_stream.runtime.serializer import SizeLimits


class TransactionalProducer:
    """Writes records in transactions. Get one from `fence`."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        transactional_id: str,
        limits: SizeLimits,
        guard: TransactionGuard,
    ) -> None:
        self._producer = producer
        self._id = transactional_id
        self._limits = limits
        self._guard = guard
        self._admin = TransactionAdmin(producer.client)
        self._checked_topics = set(guard.topics)
        self._awaiting_markers: set[TopicPartition] = set()
        self._timestamp = 0

    async def commit(
        self,
        records: Sequence[Outgoing],
        before_end: Callable[[list[int]], Awaitable[None]] | None = None,
    ) -> None:
        """Write the records in one transaction. After any error, start a new producer.

        `before_end` is given their offsets just before the commit. If it fails, there is none.
        """
        await self.confirm_markers()
        async with asyncio.timeout(COMMIT_SECONDS):
            if self._guard.is_needed and (new := {r.topic for r in records} - self._checked_topics):
                await self._guard.check_topics(self._id, new)
                self._checked_topics |= new
            # A transaction's records share one timestamp, by which `repair` groups them.
            self._timestamp = max(time.time_ns() // 1_000_000, self._timestamp + 1)
            await self._producer.begin_transaction()
            try:
                written = await send_all(self._producer, records, self._limits, self._timestamp)
            except IllegalOperation:
                await raise_transaction_error(self._producer)
                raise
            if before_end:
                await before_end([each.offset for each in written])
            await self._producer.commit_transaction()
        self._awaiting_markers = {each.topic_partition for each in written}

    async def confirm_markers(self) -> None:
        """Check that the last transaction has all its markers. Raises HangingTransactionError."""
        partitions, self._awaiting_markers = self._awaiting_markers, set()
        if partitions and self._guard.is_needed:
            async with asyncio.timeout(COMMIT_SECONDS):
                # Wait for the coordinator first: a marker that only a leader has can still be lost.
                if transaction := await ended(self._admin, self._id):
                    producers = await self._admin.producers(partitions)
                    await self._guard.raise_if_hanging(transaction, producers)


@asynccontextmanager
async def fence(
    cluster: Cluster,
    transactional_id: str,
    limits: SizeLimits,
    guard: TransactionGuard | None = None,
    *,
    short_lived: bool = False,
) -> AsyncIterator[TransactionalProducer]:
    """Start a producer for a transactional ID, and yield it. Raises HangingTransactionError.

    Starting it fences off the ID's previous producer, and ends any transaction that was left open.
    A `short_lived` producer opens no connections of its own.
    """
    guard = guard or TransactionGuard(cluster.transactions)
    async with cluster.deadline():
        if stuck := await stuck_transaction(cluster.transactions, transactional_id):
            raise HangingTransactionError(str(stuck))
    async with cluster.deadline():
        await guard.look_at_brokers()
        # Check before fencing too, which makes the coordinator forget how the last one ended.
        await guard.check(transactional_id)
    producer = cluster.producer(
        transactional_id=transactional_id,
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=limits.batch_bytes,
    )
    if short_lived:
        borrow_connections(producer, cluster.lookup_client)
    try:
        async with cluster.deadline():
            await producer.start()
            transactions = TransactionalProducer(producer, transactional_id, limits, guard)
            await guard.check(transactional_id)
        yield transactions
    finally:
        await close(producer, seconds=0 if short_lived else 0.5)


async def send_all(
    producer: AIOKafkaProducer,
    records: Iterable[Outgoing],
    limits: SizeLimits,
    timestamp: int | None = None,
) -> list[RecordMetadata]:
    """Send the records, and return where each was written.

    Every send is awaited, since `commit_transaction` returns normally after one has failed.
    """
    sends = [
        (r, await producer.send(r.topic, r.value, r.key, r.partition, timestamp, r.headers))
        for r in records
    ]
    written = []
    for record, sent in sends:
        try:
            written.append(await sent)
        except (MessageSizeTooLargeError, RecordListTooLargeError):
            limits.refused(record)
            raise
    return written


class PlainProducer:
    """A producer without transactions, for records that may be written twice, such as traces."""

    def __init__(self, cluster: Cluster, limits: SizeLimits, *, idempotent: bool = False) -> None:
        self._idempotent = idempotent
        self._cluster = cluster
        self._limits = limits
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def send(self, records: Sequence[Outgoing]) -> None:
        producer = self._producer or await self._start()
        try:
            await send_all(producer, records, self._limits)
        except Exception:
            if producer is self._producer:
                await self.aclose()
            raise

    async def aclose(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await close(producer, seconds=0.5)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                producer = self._cluster.producer(
                    enable_idempotence=self._idempotent, max_batch_size=self._limits.batch_bytes
                )
                try:
                    await producer.start()
                except BaseException:
                    await close(producer, seconds=0)
                    raise
                self._producer = producer
            return self._producer
