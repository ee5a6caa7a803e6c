"""What an open client holds: its runtime, its reader of results and its encoder of events."""

import asyncio
from collections.abc import Sequence

from agents_stream.client.streams import ResultReader
from agents_stream.core.errors import RunError
from agents_stream.flow.conversation import KeySource
from agents_stream.runtime.base import Outgoing, Runtime
from agents_stream.runtime.events import EventEncoder
from agents_stream.runtime.partitioner import Partitioner
from agents_stream.runtime.topics import Topics


class Session:
    def __init__(self, runtime: Runtime, topics: Topics, key_source: KeySource | None) -> None:
        self.runtime = runtime
        self.results = ResultReader(runtime, topics.results)
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._flow = topics.flow
        self._key_source = key_source
        self._encoder: EventEncoder | None = None
        self._opening = asyncio.Lock()

    async def encoder(self) -> EventEncoder:
        async with self._opening:
            self._encoder = self._encoder or await EventEncoder.open(self.runtime, self._flow)
        return self._encoder

    async def publish(self, events: Sequence[Outgoing]) -> dict[int, RunError]:
        """Returns, by index, the errors of events that have no conversation key."""
        assert self._encoder
        partitioner = Partitioner(self.runtime, self._key_source, self._encoder.partitions)
        await self.runtime.publish(await partitioner.place(events))
        return partitioner.keyless
