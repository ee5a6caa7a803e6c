"""What a task needs of the node whose records it works through."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Protocol

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.ids import stable_id
from agents_stream.core.log import log
from agents_stream.core.token import Origin
from agents_stream.flow.engine import Engine
from agents_stream.runtime.records import Position
from agents_stream.runtime.tasks.seats import Seats
from agents_stream.runtime.tasks.store import Store
from agents_stream.runtime.topics import Topics
from agents_stream.runtime.wire import Bundle, SizeLimits, Wire


class Job(Protocol):
    """One record's handling, as its task offers it."""

    store: Store
    saved_key: str
    """Where to keep progress on this record. The key is removed when the record is finished."""
    culprit: RunError | None
    """Set if the record has killed a worker, and must not run again."""

    async def commit(self, bundle: Bundle) -> None: ...

    async def admit(self, *, live: bool) -> None:
        """Raises SetupError if this process is a trial, and must leave the record to workers."""

    def note_progress(self) -> None: ...

    def hazard(self) -> AbstractAsyncContextManager[None]: ...


class Handler(ABC):
    capacity = 500
    """How many records of one partition may be under way."""

    def __init__(self, engine: Engine, node: str, limits: SizeLimits) -> None:
        self.engine = engine
        self.node = node
        self.topics = Topics(engine.flow.name)
        self.wire = Wire(self.topics, node, limits)

    @cached_property
    def seats(self) -> Seats:
        return Seats(self.capacity)

    @abstractmethod
    async def handle(self, record: ConsumerRecord, job: Job) -> Bundle:
        """Must not await between reading a key from the store and returning a change to it."""

    async def handle_safely(self, record: ConsumerRecord, job: Job) -> Bundle:
        """Even a bug that one record brings out must not hold up its partition."""
        try:
            return await self.handle(record, job)
        except (SetupError, KafkaError):
            raise
        except Exception as error:
            log.exception("a record can't be handled", source=str(position_of(record)))
            return self.unreadable(record, error)

    def keeps_its_place(self, record: ConsumerRecord) -> bool:
        """If so, later records must not overtake it, though it was under way in crashes."""
        return False

    def due_of(self, key: str, value: bytes) -> float | None:
        """When a stored record needs attention."""
        return None

    def inbox_of(self, key: str, store: Store, now: float) -> str | None:
        """The flow whose `decisions` may still answer in time what has fallen due, if any."""
        return None

    def on_due(self, key: str, store: Store, now: float) -> Bundle:
        return Bundle(state={key: None})

    @property
    def outage(self) -> str | None:
        """Why work is held up, if through no fault of the records."""
        return None

    @property
    def degraded(self) -> str | None:
        """Why a fallback is doing the work."""
        return None

    def run_id_of(self, record: ConsumerRecord) -> str:
        flow = self.engine.flow.name
        return stable_id(flow, record.topic, record.partition, record.offset, record.timestamp)

    def unreadable(self, record: ConsumerRecord, error: Exception) -> Bundle:
        """A record that is none of ours. It gets a failed run of its own, which keeps its bytes."""
        source = position_of(record)
        cause = str(error).splitlines()[:3]
        message = (
            f"The record at {source} is not a message that this release can handle "
            f"({' '.join(map(str.strip, cause))}). Events belong on {self.topics.input}."
        )
        entrance = self.engine.entrance
        token = entrance.new_token(self.run_id_of(record), Origin())
        effects = entrance.turn_away(token, RunError("unreadable_record", message), node=self.node)
        bundle = self.wire.bundle(effects, source, record.value)
        bundle.counts["received"] += 1
        return bundle


def position_of(record: ConsumerRecord) -> Position:
    return Position(topic=record.topic, partition=record.partition, offset=record.offset)
