"""A transactional producer, with the care that aiokafka's needs."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError

from agents_stream.runtime.kafka.cluster import Cluster, close
from agents_stream.runtime.kafka.connection import COMMIT_SECONDS, TRANSACTION_TIMEOUT_MS
from agents_stream.runtime.wire import Outgoing, SizeLimits


class Transactions:
    def __init__(self, producer: AIOKafkaProducer, limits: SizeLimits) -> None:
        self._producer = producer
        self._limits = limits

    async def commit(
        self, records: Sequence[Outgoing], outside: "asyncio.Future[None] | None" = None
    ) -> None:
        """All or none, once `outside` has succeeded. After an error, start a new producer."""
        async with asyncio.timeout(COMMIT_SECONDS):
            await self._producer.begin_transaction()
            await send_all(self._producer, records, self._limits)
            if outside:
                await outside
            await self._producer.commit_transaction()


@asynccontextmanager
async def fence(
    cluster: Cluster, transactional_id: str, limits: SizeLimits
) -> AsyncIterator[Transactions]:
    """Starting the producer shuts out its predecessor, and settles any transaction left open."""
    producer = cluster.producer(
        transactional_id=transactional_id,
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=limits.batch_bytes,
    )
    try:
        async with cluster.answering():
            await producer.start()
        yield Transactions(producer, limits)
    finally:
        await close(producer, seconds=0.5)


async def send_all(
    producer: AIOKafkaProducer, records: Iterable[Outgoing], limits: SizeLimits
) -> None:
    """Await every send, since `commit_transaction` returns normally after one has failed."""
    sends = [
        (r, await producer.send(r.topic, r.value, r.key, r.partition, headers=r.headers))
        for r in records
    ]
    for record, sent in sends:
        try:
            await sent
        except (MessageSizeTooLargeError, RecordListTooLargeError):
            limits.refused(record)
            raise


class PlainProducer:
    """Outside any transaction, for what may be repeated but must not be missing: traces."""

    def __init__(self, cluster: Cluster, limits: SizeLimits) -> None:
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
                producer = self._cluster.producer(max_batch_size=self._limits.batch_bytes)
                try:
                    await producer.start()
                except BaseException:
                    await close(producer, seconds=0)
                    raise
                self._producer = producer
            return self._producer
