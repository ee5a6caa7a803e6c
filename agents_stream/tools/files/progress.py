"""The finished rows of a `batch_transform` call, kept where any worker can find them."""

import asyncio
import uuid
from contextlib import suppress
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json, encode
from agents_stream.files.store import Outbox
from agents_stream.steps.context import Status, Usage

SAVE_SECONDS = 1.0


class RowResult(Data):
    status: Status
    cells: dict[str, Json] = {}
    error: str | None = None


class Part(Data):
    """One file of progress. Each is written once, so a worker that has lost its turn harms none."""

    v: Literal[1] = 1
    rows: dict[int, RowResult] = {}
    usage: dict[str, Usage] = {}
    """By attempt. A failed attempt has counted its own usage, and one that crashed has not."""
    result: Json = None
    """The tool's, once the output is written."""


class Progress:
    def __init__(self, outbox: Outbox, folder: str, attempt: str) -> None:
        self.rows: dict[int, RowResult] = {}
        self.result: Json = None
        self.recovered = Usage()
        """What this attempt had spent before a crash."""
        self._outbox = outbox
        self._folder = f"{folder}/.progress"
        self._end = f"{folder}/.result.json"
        self._attempt = attempt
        self._spent = Usage()
        self._unsaved = Part()

    async def load(self) -> None:
        if end := await self._read(self._end):
            self.result, self.recovered = end.result, end.usage.get(self._attempt, Usage())
            return
        for name in await self._outbox.names_in(self._folder):
            if name.endswith(".json") and (part := await self._read(name)):
                self.rows |= part.rows
                self.recovered += part.usage.get(self._attempt, Usage())

    def add(self, number: int, result: RowResult, usage: Usage) -> None:
        self.rows[number] = self._unsaved.rows[number] = result
        self._unsaved.usage[self._attempt] = self._unsaved.usage.get(self._attempt, Usage()) + usage
        self._spent += usage

    async def save(self) -> None:
        part, self._unsaved = self._unsaved, Part()
        if part.rows:
            await self._outbox.write(f"{self._folder}/{uuid.uuid4().hex}.json", encode(part))

    async def save_until(self, done: asyncio.Event) -> None:
        while not done.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), SAVE_SECONDS)
            await self.save()

    async def finish(self, result: Json) -> None:
        """The result is kept, since the step can still be lost before it commits."""
        end = Part(result=result, usage={self._attempt: self.recovered + self._spent})
        await self._outbox.write(self._end, encode(end))
        for name in await self._outbox.names_in(self._folder):
            await self._outbox.remove(name)

    async def _read(self, name: str) -> Part | None:
        # A part that a crash has cut short only means that its rows run again.
        with suppress(ValueError):
            return Part.model_validate_json(await self._outbox.read(name) or b"")
        return None
