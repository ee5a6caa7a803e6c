"""Where a step's calls wait while its node is paused, and where they stop once it is cancelled."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from agents_stream.core.cutoff import Cutoff
from agents_stream.core.errors import RunBlocked
from agents_stream.steps.context import CANCELLED

Returned = TypeVar("Returned")

# After a call with effects, a cancelled step gets this long to check and trace the result.
FINISHING_SECONDS = 1


class Gate:
    """One step's view of the controls. Each model or tool call passes it before it begins."""

    __slots__ = ("_changed", "_cutoff", "_effects", "_is_paused", "cancelled", "waiting")

    def __init__(self) -> None:
        self.cancelled: str | None = None
        """If the run has been cancelled, the message that it ends with."""
        self.waiting = 0
        """How many of the step's calls a pause is holding."""
        self._is_paused = False
        self._effects = 0
        self._changed: asyncio.Event | None = None
        self._cutoff = Cutoff()

    @property
    def is_closed(self) -> bool:
        return self._is_paused or self.cancelled is not None

    @property
    def is_held(self) -> bool:
        """Whether the step waits for a resume, with no effect under way."""
        return self.waiting > 0 and not self._effects

    def update(self, *, is_paused: bool, cancelled: str | None) -> None:
        if (is_paused, cancelled) == (self._is_paused, self.cancelled):
            return
        self._is_paused, self.cancelled = is_paused, cancelled
        if self._changed:
            self._changed.set()
            self._changed = None
        self._interrupt()

    async def wait(self) -> None:
        """Return when a call may begin. Raises RunBlocked if the run is cancelled."""
        while self._is_paused and not self.cancelled:
            self._changed = self._changed or asyncio.Event()
            self.waiting += 1
            try:
                await self._changed.wait()
            finally:
                self.waiting -= 1
        if self.cancelled:
            raise RunBlocked(CANCELLED, self.cancelled)

    async def run(self, work: Callable[[], Awaitable[Returned]]) -> Returned | None:
        """Do a step's work once the gate is open. Returns None if a cancel has cut it off."""
        try:
            if self.is_closed:
                await self.wait()
            with self._cutoff:
                return await work()
        except (RunBlocked, TimeoutError):
            if not self.cancelled:
                raise
        return None

    @contextmanager
    def effect(self) -> Iterator[None]:
        """Wrap a call with effects, which a cancel lets finish."""
        self._effects += 1
        try:
            yield
        finally:
            self._effects -= 1
            if self.cancelled:
                asyncio.get_running_loop().call_later(FINISHING_SECONDS, self._interrupt)

    def _interrupt(self) -> None:
        if self.cancelled and not self._effects:
            self._cutoff.expire()


# No control reaches the default, which serves calls outside a step.
current_gate = ContextVar("current_gate", default=Gate())  # noqa: B039
