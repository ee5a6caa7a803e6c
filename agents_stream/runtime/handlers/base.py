"""What a task needs of the node whose records it works through."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Protocol

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.hashes import stable_id
from agents_stream.core.log import log
from agents_stream.engine.engine import Engine
from agents_stream.runtime.kafka.worker.limits import InFlightLimit
from agents_stream.runtime.records import Position
from agents_stream.runtime.serializer import Serializer, SizeLimits, Writes
from agents_stream.runtime.state_store import StateStore
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Origin


class Job(Protocol):
    """One record's handling, as its task offers it."""

    store: StateStore
    saved_key: str
    """Where to keep progress on this record. The key is removed when the record is finished."""
    culprit: RunError | None
    """Set if the record has killed a worker, and must not run again."""

    async def commit(self, writes: Writes) -> None: ...

    async def admit(self, *, live: bool) -> None:
        """Raises SetupError if this process is a trial, and must leave the record to workers."""

    def note_progress(self) -> None: ...

    def crash_guard(self) -> AbstractAsyncContextManager[None]: ...


class Handler(ABC):
    capacity = 500
    """How many records of one partition may be under way."""

    def __init__(self, engine: Engine, node: str, limits: SizeLimits) -> None:
        self.engine = engine
        self.node = node
        self.topics = Topics(engine.flow.name)
        self.serializer = Serializer(self.topics, node, limits)

    @cached_property
    def in_flight_limit(self) -> InFlightLimit:
        return InFlightLimit(self.capacity)

    @abstractmethod
    async def handle(self, record: ConsumerRecord, job: Job) -> Writes:
        """Must not await between reading a key from the store and returning a change to it."""

    async def handle_safely(self, record: ConsumerRecord, job: Job) -> Writes:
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

    def inbox_of(self, key: str, store: StateStore, now: float) -> str | None:
        """The flow whose `decisions` may still answer in time what has fallen due, if any."""
        return None

    def on_due(self, key: str, store: StateStore, now: float) -> Writes:
        return Writes(state={key: None})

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

    def unreadable(self, record: ConsumerRecord, error: Exception) -> Writes:
        """A record that is none of ours. It gets a failed run of its own, which keeps its bytes."""
        source = position_of(record)
        cause = str(error).splitlines()[:3]
        message = (
            f"The record at {source} is not a message that this release can handle "
            f"({' '.join(map(str.strip, cause))}). Events belong on {self.topics.input}."
        )
        starter = self.engine.starter
        context = starter.new_context(self.run_id_of(record), Origin())
        effects = starter.turn_away(context, RunError("unreadable_record", message), node=self.node)
        writes = self.serializer.serialize(effects, source, record.value)
        writes.counts["received"] += 1
        return writes


def position_of(record: ConsumerRecord) -> Position:
    return Position(topic=record.topic, partition=record.partition, offset=record.offset)
