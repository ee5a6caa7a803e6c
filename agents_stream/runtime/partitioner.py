"""Puts all events of one conversation on one partition of the input topic, to keep their order."""

from collections.abc import Sequence
from contextlib import suppress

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
        self._runtime = runtime
        self._source = source
        self._partitions = partitions

    async def place(self, records: Sequence[Outgoing]) -> Sequence[Outgoing]:
        source = self._source
        return [await self._place(each, source) for each in records] if source else records

    async def _place(self, record: Outgoing, source: KeySource) -> Outgoing:
        topic, key, value, headers, _ = record
        value, problem = unwrap_event(Record(topic, 0, 0, 0, key, value, headers or ()))
        # An event with no key fails at `start`, wherever it goes.
        with suppress(RunError):
            if not problem and isinstance(event := decode_event(value), dict):
                given = {"key": text_of(key), "headers": {k: text_of(v) for k, v in headers or ()}}
                upstream = Event(event, upstream=given).fields(set(UPSTREAM_FIELDS))
                found = (await source.key_of(event, upstream)).encode()
                return record._replace(
                    partition=self._runtime.partition_of(found, self._partitions)
                )
        return record
