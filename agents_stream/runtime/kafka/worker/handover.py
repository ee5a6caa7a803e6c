"""Passes a step's output to the next node in memory, while it is also written to its topic."""

import asyncio
import time
from typing import Protocol

from agents_stream.runtime.base import Outgoing, Record

UNKNOWN_OFFSET = -1


class Receiver(Protocol):
    def reserve(self, offset: int) -> None:
        """Count this offset as running, and skip its record when it is fetched."""

    def queue_handed(self, record: Record) -> None:
        """Start a record that is reserved and committed."""


class Handover:
    """A run context on its way to a task of the same worker."""

    def __init__(self, output: Outgoing, partition: int, receiver: Receiver) -> None:
        self.offset = UNKNOWN_OFFSET
        self.runs_ahead = False
        """The receiver has begun its step, without waiting for the commit."""
        self._output = output
        self._partition = partition
        self._receiver = receiver
        self._committed = asyncio.Event()

    @property
    def record(self) -> Record:
        topic, key, value, headers, _ = self._output
        now = time.time_ns() // 1_000_000
        return Record(topic, self._partition, self.offset, now, key, value, headers or ())

    def written(self, offset: int) -> None:
        """Called before the commit, so before the record can be fetched."""
        self.offset = offset
        self._receiver.reserve(offset)

    def committed(self) -> None:
        self._committed.set()
        if not self.runs_ahead:
            self._receiver.queue_handed(self.record)

    async def committed_record(self) -> Record:
        await self._committed.wait()
        return self.record
