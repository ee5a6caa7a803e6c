"""Counts the open dead letters, for the `dead_letters` rule."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from agents_stream.engine.packing import load
from agents_stream.engine.records import DeadLetter
from agents_stream.engine.start import RETRIED
from agents_stream.flow.graph import START
from agents_stream.flow.monitoring import DeadLetters
from agents_stream.monitor.config import MonitorConfig
from agents_stream.runtime.base import Record
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.state_reader import without_task
from agents_stream.runtime.kafka.tail import Tail
from agents_stream.runtime.topics import Topics


class _Letter(NamedTuple):
    node: str | None
    partition: int
    offset: int


class OpenDeadLetters:
    """A letter is open until a worker takes its retry, or it is deleted, or it expires."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self.by_node: Counter[str | None] | None = None
        """None while that is not known."""
        self._letters: dict[str, _Letter] = {}
        self._retried: set[str] = set()
        self._dead = Tail(cluster, Topics(flow).dead, self._letters.clear)
        self._state = Tail(cluster, Topics(flow).state(START), self._retried.clear)

    async def refresh(self, config: MonitorConfig) -> None:
        """Count them anew, if a rule needs that. Raises BrokerError."""
        by_node = None
        try:
            by_node = await self._count() if config.settings.has_rule(DeadLetters) else None
        finally:
            self.by_node = by_node

    async def _count(self) -> Counter[str | None]:
        async for record in self._dead.new_records():
            with suppress(ValueError):
                self._note(record)
        if self._letters:  # that topic is busy, so it is read only when it matters
            async for record in self._state.new_records():
                key = without_task((record.key or b"").decode(errors="replace"))
                if key.startswith(RETRIED) and record.value:
                    self._retried.add(key.removeprefix(RETRIED))
        for run_id, letter in list(self._letters.items()):
            if run_id in self._retried or letter.offset < self._dead.read[letter.partition].start:
                del self._letters[run_id]
        return Counter(letter.node for letter in self._letters.values())

    def _note(self, record: Record) -> None:
        if record.value is None:
            self._letters.pop((record.key or b"").decode(), None)
        else:
            letter = load(record.value, DeadLetter)
            where = record.partition, record.offset
            self._letters[letter.run_id] = _Letter(letter.error.node, *where)
