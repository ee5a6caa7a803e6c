"""Puts all events of one conversation on one partition of the input topic, to keep their order."""

from collections.abc import Sequence

from agents_stream.core.errors import RunError
from agents_stream.engine.input import Event
from agents_stream.expressions.references import UPSTREAM_FIELDS
from agents_stream.flow.conversation import KeySource
from agents_stream.runtime.base import Outgoing, Record, Runtime
from agents_stream.runtime.decoding import text_of
from agents_stream.runtime.events import decode_event, unwrap_event


class Partitioner:
    def __init__(self, runtime: Runtime, source: KeySource | None, partitions: int) -> None:
        """Without a `source`, the flow has no conversation, and records stay where they are."""
        self.keyless: dict[int, RunError] = {}
        """By index, the events of the last `place` that will fail for want of a key."""
        self._runtime = runtime
        self._source = source
        self._partitions = partitions

    async def place(self, records: Sequence[Outgoing]) -> Sequence[Outgoing]:
        if not (source := self._source):
            return records
        placed, self.keyless = list(records), {}
        for index, record in enumerate(records):
            try:
                if key := await _key_of(record, source):
                    partition = self._runtime.partition_of(key.encode(), self._partitions)
                    placed[index] = record._replace(partition=partition)
            except RunError as error:
                self.keyless[index] = error
        return placed


async def _key_of(record: Outgoing, source: KeySource) -> str | None:
    """Return None for an event that fails at `start` for another cause. Raises RunError."""
    topic, key, value, headers, _ = record
    value, problem = unwrap_event(Record(topic, 0, 0, 0, key, value, headers or ()))
    if problem or not isinstance(event := decode_event(value), dict):
        return None
    given = {"key": text_of(key), "headers": {name: text_of(raw) for name, raw in headers or ()}}
    return await source.key_of(event, Event(event, upstream=given).fields(set(UPSTREAM_FIELDS)))
