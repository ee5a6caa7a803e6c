"""What both runtimes offer: topics to write and read. The client needs nothing else."""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol, TypeAlias

from agents_stream.core.data import Data
from agents_stream.engine.controls import AnyControl, FlowControls
from agents_stream.engine.records import Position
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.pending import PendingStep
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.steps.context import Address, RunContext

ROW_HEADER = "agents-stream-row"
"""Marks a file's row. On the input topic it gives the batch, number and line."""
TURN_HEADER = "agents-stream-turn"
"""Marks a step that has been through its tenant's queue, with when it joined that, in Unix ms."""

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


def waiting_since(record: Record) -> float:
    """A step that was in its tenant's queue is written anew, but has waited all along."""
    queued_at = dict(record.headers).get(TURN_HEADER) or b""
    is_ours = ".node." in record.topic and queued_at.isdigit()
    return (int(queued_at) if is_ours else record.timestamp or -1) / 1000


class TopicInfo(NamedTuple):
    partitions: int
    max_bytes: int | None
    """Its `max.message.bytes`, if that can be read."""


class Confirmation(NamedTuple):
    """How many workers were running when a control was given, and how many said that they obey."""

    workers: int
    confirmed: int


class Remains(Data):
    """What one topic still holds of an erased key or event."""

    topic: str
    holds: str
    until: datetime | None = None
    """When its settings have it gone at the latest."""
    why_unknown: str | None = None
    """Why there is no such time, if there is none."""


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

    def read(self, topic: str, since: Offsets | None = None) -> AsyncGenerator[list[Record], None]:
        """Yield all that the topic holds now, or what it has from these offsets on."""

    async def read_key(self, topic: str, key: str) -> list[bytes]:
        """Return every value that has this key."""

    async def read_latest(self, topic: str, prefix: str) -> list[bytes]:
        """Return a compacted topic's newest value for each key that starts with the prefix."""

    async def parked_context(self, wait: Address, opened_at: datetime) -> RunContext | None:
        """Return the context that a run stored for this wait, or None if that is gone."""

    async def read_at(self, position: Position) -> Record | None:
        """Return one record, or None if it is gone."""

    async def is_served(self, flow: str, node: str) -> bool:
        """Whether any worker is consuming the node's topic."""

    async def ledger(self, flow: Outline) -> Ledger: ...

    async def pending_steps(
        self, flow: str, run_id: str, since: datetime | None
    ) -> list[PendingStep]:
        """Return a run's steps that are queued or under way. It began at `since`, if known."""

    async def tenants(self, flow: str) -> list[TenantUsage]: ...

    async def conversations(
        self, flow: str, keys: Collection[str], parts: tuple[str, ...]
    ) -> dict[str, bytes]:
        """Return those of these keys' state records whose `part_of` starts with one of `parts`.

        It first waits a little for the owner to apply the messages that these keys have had.
        """

    async def retried_runs(self, flow: str) -> set[str]:
        """Return the IDs of the failed runs for which a retry has been asked."""

    async def controls(self, flow: str) -> FlowControls: ...

    async def give(self, flow: str, control: AnyControl) -> Confirmation:
        """Store a control, and wait a little for the running workers to confirm it."""

    def unfinished(self, flow: Outline) -> AsyncGenerator[Record, None]:
        """Yield the events and messages that nodes have yet to finish, in the order they travel."""

    def stored(self, flow: str, part: str) -> AsyncGenerator[bytes, None]:
        """Yield each node's state records that have `part` in their keys."""

    async def nodes_of(self, flow: str) -> list[str]:
        """Return every node that the flow has or has had, `start` too. None if it has never run."""

    async def start_topics(self, flow: Outline) -> set[str]:
        """Return the topics that `start` reads, under this file or under the workers' version."""

    async def has_records_from(self, topics: Collection[str], seconds: float) -> bool:
        """Whether any record has a timestamp at or after this Unix time."""

    async def called_by(self, flow: str) -> set[str]:
        """Return at least those flows with a memory in which its runs have had child runs."""

    async def erase(self, records: Sequence[Record]) -> None:
        """Delete examples, escalations and dead letters, each by a tombstone."""

    async def remains(
        self, flow: Outline, children: Collection[str], *, hasten: bool
    ) -> list[Remains]:
        """Say what stays of an erased run. With `hasten`, first bound compaction's delay."""
