"""What both runtimes offer: topics to write and read. The client needs nothing else."""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from agents_stream.engine.records import Position
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.runtime.ledger import Ledger

ROW_HEADER = "agents-stream-row"
"""Marks a file's row. On the input topic it gives the batch, number and line."""

Offsets: TypeAlias = Mapping[tuple[str, int], int]
"""An offset for each topic and partition."""


class Outgoing(NamedTuple):
    """A record to write."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None
    partition: int | None = None


class Record(NamedTuple):
    """A record that was read. aiokafka's records have the same fields, and serve as these."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    """In milliseconds since the epoch."""
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


class TopicInfo(NamedTuple):
    partitions: int
    max_bytes: int | None
    """Its `max.message.bytes`, if that can be read."""


class Runtime(Protocol):
    """Only committed records are read. On Kafka, each method can raise BrokerError."""

    async def create_topics(self, flow: Flow) -> None:
        """Create those of the flow's topics that are missing."""

    async def has_topic(self, topic: str) -> bool: ...

    async def describe(self, topic: str) -> TopicInfo:
        """A topic that doesn't exist has no partitions."""

    async def publish(self, records: Sequence[Outgoing]) -> None:
        """Return once each record is stored, once."""

    def partition_of(self, key: bytes, partitions: int) -> int:
        """Return the partition that a record with this key would go to."""

    async def end_offsets(self, *topics: str) -> Offsets: ...

    def follow(self, since: Offsets) -> AsyncGenerator[list[Record], None]:
        """Yield the records from these offsets on, for ever. It waits out an outage."""

    def read(self, topic: str) -> AsyncGenerator[list[Record], None]:
        """Yield all that the topic holds now."""

    async def read_key(self, topic: str, key: str) -> list[bytes]:
        """Return every value that has this key."""

    async def read_latest(self, topic: str, prefix: str) -> list[bytes]:
        """Return a compacted topic's newest value for each key that starts with the prefix."""

    async def read_at(self, position: Position) -> Record | None:
        """Return one record, or None if it is gone."""

    async def is_served(self, flow: str, node: str) -> bool:
        """Whether any worker is consuming the node's topic."""

    async def ledger(self, flow: Outline) -> Ledger: ...

    async def conversations(
        self, flow: str, keys: Collection[str], parts: tuple[str, ...]
    ) -> dict[str, bytes]:
        """Return those of these keys' state records whose `part_of` starts with one of `parts`.

        It first waits a little for the owner to apply the messages that these keys have had.
        """

    async def retried_runs(self, flow: str) -> set[str]:
        """Return the IDs of the failed runs for which a retry has been asked."""
