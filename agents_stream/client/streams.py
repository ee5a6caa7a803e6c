"""Follows a flow's results and traces: for those who wait for one run, or for all."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Generic, Self
from weakref import WeakValueDictionary

from agents_stream.core.data import Stored
from agents_stream.core.errors import AgentsStreamError, SetupError
from agents_stream.engine.packing import load, load_readable
from agents_stream.engine.records import Result
from agents_stream.runtime.base import Offsets, Record, Runtime
from agents_stream.runtime.concurrency import Background, Coalesced, cancel_and_wait


class ResultReader:
    """One reader of the results topic, shared by all of a client's handles.

    Each awaited run has a future, which gets its result, or None if the reader stops.
    """

    def __init__(self, runtime: Runtime, topic: str) -> None:
        self._runtime = runtime
        self._topic = topic
        # Weak, so that a run whose handle was dropped costs no memory.
        self._expected: WeakValueDictionary[bytes, asyncio.Future[Result | None]]
        self._expected = WeakValueDictionary()
        # Not a lock, which would let a burst of callers on one by one, each to a scan of its own.
        self._start = Coalesced(self._start_reading)
        self._background = Background(self.fail)
        self._task: asyncio.Task[None] | None = None
        self._error: BaseException | None = None

    async def expect(self, run_id: str) -> asyncio.Future[Result | None]:
        """Return the future of a result that is written from now on."""
        if self._task is None:
            await self._start()
        if self._error:
            raise self._error
        future = asyncio.get_running_loop().create_future()
        return self._expected.setdefault(run_id.encode(), future)

    async def wait(self, arrival: asyncio.Future[Result | None]) -> Result:
        """Raises the error that stopped the reader."""
        if result := await asyncio.shield(arrival):
            return result
        raise self._error or AgentsStreamError("The client was closed. Ask `handle` for the run.")

    def fail(self, error: BaseException | None) -> None:
        """Make every wait, now and later, raise this error."""
        self._error = self._error or error
        for arrival in list(self._expected.values()):
            if not arrival.done():
                arrival.set_result(None)

    async def aclose(self) -> None:
        self.fail(AgentsStreamError("The client was closed while a result was being waited for."))
        self._background.cancel()
        await self._background.wait()

    async def _start_reading(self) -> None:
        if self._task is None:
            since = await _end_of(self._runtime, self._topic)
            if not self._error:  # the client may have been closed meanwhile
                self._task = self._background.spawn(self._read(since))

    async def _read(self, since: Offsets) -> None:
        async with aclosing(self._runtime.follow(since)) as batches:
            async for records in batches:
                for record in records:
                    self._hand_out(record.key or b"", record.value or b"")

    def _hand_out(self, run_id: bytes, value: bytes) -> None:
        if run_id in self._expected:
            result = load(value, Result)
        elif self._expected and b'"receipts":[' in value:
            try:
                result = load(value, Result)
            except ValueError:
                return  # not ours
        else:
            return
        for awaited in (run_id, *(receipt.id.encode() for receipt in result.receipts)):
            if (arrival := self._expected.get(awaited)) and not arrival.done():
                arrival.set_result(result)


class RecordStream(Generic[Stored]):
    """A topic's records as they are committed, without end.

    `async with` fixes the point where it begins, and closes it. A plain `async for` begins at its
    first turn. It skips foreign records, and raises AgentsStreamError once its client is closed.
    Leaving the block ends the loop of a task that is still reading.
    """

    def __init__(
        self,
        runtime: Runtime,
        closed: asyncio.Future[None],
        topic: str,
        kind: type[Stored],
        from_beginning: bool,
    ) -> None:
        self._runtime = runtime
        self._topic = topic
        self._kind = kind
        self._closed = closed
        self._from_beginning = from_beginning
        self._since: Offsets | None = None
        self._left: asyncio.Future[None] = closed.get_loop().create_future()
        self._reading = asyncio.Lock()  # a generator can't be closed while a task is in it
        self._records: AsyncGenerator[Stored, None] = self._read()

    async def __aenter__(self) -> Self:
        self._since = await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._left.done():
            self._left.set_result(None)
        async with self._reading:
            await self._records.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Stored:
        async with self._reading:
            return await anext(self._records)

    async def _start(self) -> Offsets:
        ends = await _end_of(self._runtime, self._topic)
        return dict.fromkeys(ends, 0) if self._from_beginning else ends

    async def _read(self) -> AsyncGenerator[Stored, None]:
        async with aclosing(self._runtime.follow(self._since or await self._start())) as batches:
            while not self._left.done():
                records = await self._next_of(batches)
                for each in load_readable((record.value for record in records), self._kind):
                    yield each

    async def _next_of(self, batches: AsyncIterator[list[Record]]) -> list[Record]:
        fetching = asyncio.ensure_future(anext(batches))
        try:
            either: list[asyncio.Future[Any]] = [fetching, self._closed, self._left]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_and_wait([fetching])
        if self._left.done():
            return []
        if fetching.cancelled():
            raise AgentsStreamError(
                "The client was closed while one of its streams was being read."
            )
        return fetching.result()


async def _end_of(runtime: Runtime, topic: str) -> Offsets:
    if not (ends := await runtime.end_offsets(topic)):
        raise SetupError(
            f"There is no topic {topic}, or this user may not see it. Start a worker first, or "
            "grant Describe and Read on it."
        )
    return ends
