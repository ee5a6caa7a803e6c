"""Puts a file's rows on a flow's input topic, each exactly once, and follows their results."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.engine.packing import load, load_readable
from agents_stream.engine.records import Result
from agents_stream.files.entries import FileRow
from agents_stream.flow.flow import Flow
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.events import EventEncoder
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting
from agents_stream.runtime.kafka.reading import follow, read_all, read_latest
from agents_stream.runtime.kafka.records import BATCH, BatchProgress
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer, fence
from agents_stream.runtime.partitioner import Partitioner
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Usage

_LIVE_SAMPLE = 40


class BatchProducer(AsyncExitStack):
    """Commits rows together with the count of rows sent, so that a resumed batch repeats none."""

    progress: BatchProgress
    resumed: bool

    def __init__(self, cluster: Cluster, flow: Flow, encoder: EventEncoder, digest: str) -> None:
        super().__init__()
        self.cluster = cluster
        self._topics = Topics(flow.name)
        self._encoder = encoder
        self._partitioner = Partitioner(KafkaRuntime(cluster), flow.key_source, encoder.partitions)
        self._digest = digest
        self._guard = TransactionGuard(
            cluster.transactions, [self._topics.input, self._topics.meta]
        )
        self._owner = uuid.uuid4().hex
        self._transactions: TransactionalProducer | None = None

    async def begin(self, file: str, *, restart: bool) -> None:
        """Take up the file's unfinished batch, or else start a new one."""
        stored = await self._reconnect()
        ranges = await self.cluster.offset_ranges(
            await self.cluster.partitions(self._topics.results)
        )
        self.resumed = stored is not None and not restart
        if stored and self.resumed:
            if any(s.start > stored.results_from.get(p.partition, 0) for p, s in ranges.items()):
                raise SetupError(
                    f"An unfinished batch of {file} is so old that {self._topics.results} may have "
                    "dropped some of its results. Add --restart to run all rows again."
                )
            self.progress = stored.model_copy(update={"owner": self._owner})
        else:
            ends = {partition.partition: offsets.stop for partition, offsets in ranges.items()}
            self.progress = BatchProgress(
                batch=uuid.uuid4().hex, file=file, rows_sent=0, results_from=ends, owner=self._owner
            )
        assert self._transactions
        async with self.cluster.deadline():
            await self._transactions.commit([self._note(self.progress)])

    async def send(self, rows: Sequence[FileRow], *, as_sample: bool = False) -> None:
        """Send the next unsent rows or, as a sample, any unsent ones."""
        last = self.progress.rows_sent if as_sample else rows[-1].number
        ahead = [n for n in (*self.progress.sampled, *(row.number for row in rows)) if n > last]
        after = self.progress.model_copy(update={"rows_sent": last, "sampled": ahead})
        await self._commit(rows, after)
        self.progress = after

    async def finish(self) -> None:
        """Forget the batch, so that the next `run` of this file starts afresh."""
        await self._commit([], None)

    async def latest_live_results(self) -> list[Result]:
        ranges = await self.cluster.offset_ranges(
            await self.cluster.partitions(self._topics.results), settled=True
        )
        tails = {partition: offsets[-_LIVE_SAMPLE:] for partition, offsets in ranges.items()}
        return _live([record.value for record in await read_all(self.cluster, tails)])

    async def results(self) -> AsyncIterator[tuple[list[tuple[Result, bytes]], list[Result]]]:
        """Yield the batch's results from the first on, each time with some results of live events.

        After an outage some may repeat.
        """
        topic, batch = self._topics.results, self.progress.batch
        since = {TopicPartition(topic, p): at for p, at in self.progress.results_from.items()}
        async with aclosing(follow(self.cluster, since)) as batches:
            async for records in batches:
                ours = [r.value for r in records if batch.encode() in (r.value or b"")]
                found = [each for value in ours for each in _for_each_event(value)]
                found = [f for f in found if (row := f[0].origin.row) and row.batch == batch]
                yield found, _live([record.value for record in records])

    async def _commit(self, rows: Sequence[FileRow], after: BatchProgress | None) -> None:
        while True:
            try:
                if self._transactions is None:
                    stored = await self._reconnect()
                    if stored == after:
                        return None  # the commit that seemed to fail went through
                    if stored is None or stored.owner != self._owner:
                        raise SetupError(
                            "Another `run` of the same file has taken this batch over."
                        )
                assert self._transactions
                records = [self._encoder.encode_row(row, self.progress.batch)[0] for row in rows]
                placed = await self._partitioner.place(records)
                return await self._transactions.commit([*placed, self._note(after)])
            except (KafkaError, BrokerError, TimeoutError) as error:
                raise_if_lasting(error)
                log.debug("sending will be retried", reason=describe(error))
                self._transactions = None
                await asyncio.sleep(1)

    async def _reconnect(self) -> BatchProgress | None:
        await self.aclose()
        cluster, name = self.cluster, f"{self._topics.flow}.batch.{self._digest}"
        self._transactions = await self.enter_async_context(
            fence(cluster, name, self._encoder.limits, self._guard)
        )
        ranges = await cluster.offset_ranges([TopicPartition(self._topics.meta, 0)])
        stored = (await read_latest(cluster, ranges, BATCH)).get(self._digest)
        return load(stored, BatchProgress) if stored else None

    def _note(self, progress: BatchProgress | None) -> Outgoing:
        key = f"{BATCH}{self._digest}".encode()
        return Outgoing(self._topics.meta, key, encode(progress) if progress else None, partition=0)


def _for_each_event(value: bytes) -> Iterator[tuple[Result, bytes]]:
    """Yield a result, and a copy for each event that its run took. The usage counts once."""
    yield (result := load(value, Result)), value
    for receipt in result.receipts:
        copy = result.replace(event_id=receipt.event_id, origin=receipt.origin, usage=Usage())
        yield copy, encode(copy)


def _live(values: Sequence[bytes | None]) -> list[Result]:
    """Return the last few results of live runs that succeeded."""
    likely = [each for each in values if each and b'"row":null' in each][-_LIVE_SAMPLE:]
    found = load_readable(likely, Result)
    return [result for result in found if result.status == "succeeded" and not result.origin.row]
