"""Lists a flow's dead letters, and asks for them to be retried."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass

from agents_stream.core.jsonio import encode
from agents_stream.engine.packing import load, pack
from agents_stream.flow.graph import START
from agents_stream.runtime.handlers.start import RETRIED
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.reading import read
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.runtime.kafka.transactions.producer import PlainProducer
from agents_stream.runtime.records import DeadLetter, RetryRequest
from agents_stream.runtime.serializer import Outgoing, SizeLimits
from agents_stream.runtime.topics import Topics

_RETRIES_AT_ONCE = 200


@dataclass(frozen=True)
class Selection:
    """Empty stands for any."""

    causes: Collection[str] = ()
    nodes: Collection[str] = ()
    runs: Collection[str] = ()

    def __contains__(self, letter: DeadLetter) -> bool:
        given = (letter.error.code, letter.error.node, letter.run_id)
        wanted = (self.causes, self.nodes, self.runs)
        return all(not some or value in some for value, some in zip(given, wanted, strict=True))


async def open_letters(
    cluster: Cluster, flow: str, selection: Selection
) -> AsyncIterator[DeadLetter]:
    """Those for which no retry has been asked."""
    reader = await StateReader.of(cluster, flow)
    # Requests first: one that a worker takes in between then shows as accepted.
    retried = set()
    async for request in reader.all_unfinished(START):
        with suppress(ValueError):
            retried.add(load(request.value or b"", RetryRequest).letter.run_id)
    retried |= (await reader.stored(START, RETRIED)).keys()
    spans = await cluster.spans(reader.partitions(reader.topics.dead), settled=True)
    async for records in read(cluster, spans):
        for record in records:
            try:
                letter = load(record.value or b"", DeadLetter)
            except ValueError:
                continue  # not ours
            if letter.run_id not in retried and letter in selection:
                yield letter


def can_retry(letter: DeadLetter) -> bool:
    """Not if the run's state was too large to keep."""
    return bool(letter.restart) or letter.error.node == START or letter.original is not None


async def retry_letters(
    cluster: Cluster, flow: str, selection: Selection, *, dry_run: bool = False
) -> AsyncIterator[DeadLetter]:
    """Yields each open letter, and asks for those that `can_retry` to be retried."""
    chunk = []
    async for letter in open_letters(cluster, flow, selection):
        yield letter
        if can_retry(letter) and not dry_run:
            chunk.append(letter)
        if len(chunk) == _RETRIES_AT_ONCE:
            await request_retries(cluster, flow, chunk)
            chunk = []
    await request_retries(cluster, flow, chunk)


async def request_retries(cluster: Cluster, flow: str, letters: list[DeadLetter]) -> None:
    topic = Topics(flow).node(START)
    requests = [
        Outgoing(topic, letter.run_id.encode(), pack(encode(RetryRequest(letter=letter))))
        for letter in letters
    ]
    producer = PlainProducer(cluster, SizeLimits())
    try:
        async with cluster.answering():
            await producer.send(requests)
    finally:
        await producer.aclose()
