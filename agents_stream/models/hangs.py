"""Detects a model that accepts calls and answers none, long before their `timeout`.

A very slow model looks the same from outside, so no call is cancelled for being silent.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeAlias

from agents_stream.core.cutoff import Cutoff
from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.log import log
from agents_stream.models.chat import Reply
from agents_stream.models.limiter import Pause

Send: TypeAlias = Callable[[], Awaitable[Reply]]

# As shares of `max_silence`. Of the default 45 s they are 18 s, 9 s and 0.9 s.
_PROBE_AFTER = 0.4
_PROBE_EVERY = 0.2
_TICK = 0.02
# Once a long silence has ended in an answer, a silence this many times as long is allowed,
# until the model has given _QUICK_ANSWERS quick answers in a row.
_SLOW_MARGIN = 1.5
_QUICK_ANSWERS = 100
_RESEND_GAP = 0.02


@dataclass(eq=False, slots=True)
class _Call:
    send: Send
    began: float
    interrupt: Cutoff
    copy: asyncio.Future[Reply] | None = None


class HangDetector:
    """Sends a probe when a model's calls go silent, and holds `pause` if that is silent too.

    The pause is released as soon as any call or probe gets a response.
    """

    def __init__(self, name: str, max_silence: float, pause: Pause, probe: Send) -> None:
        self.max_silence = max_silence
        self._name = name
        self._pause = pause
        self._probe = probe
        self._calls: set[_Call] = set()
        self._silent_since = self._slow_silence = 0.0
        self._quick_answers = 0
        self._hang: asyncio.Future[None] | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._abandoned: set[asyncio.Task[Any]] = set()

    @property
    def hang(self) -> asyncio.Future[None]:
        """A future that completes when a hang is declared. A new one replaces it afterwards."""
        if self._hang is None:
            self._hang = asyncio.get_running_loop().create_future()
        return self._hang

    async def watch(self, send: Send) -> Reply:
        """Make one attempt at a call. Raises ModelError."""
        began = time.monotonic()
        if not self._calls and not self._pause.is_held:
            self._silent_since = began
        if not self._watcher or self._watcher.done():
            self._watcher = self._spawn(self._watch_silence())
        call = _Call(send, began, Cutoff())
        try:
            with call.interrupt:
                self._calls.add(call)
                return await self._send_and_record(send, began)
        except TimeoutError:
            if not call.copy or not call.copy.done():
                raise
            return call.copy.result()
        finally:
            self._calls.discard(call)
            if call.copy:
                call.copy.cancel()

    def leave_running(self, call: asyncio.Task[Any]) -> None:
        """Keep an abandoned call running: its answer would show that the model is only slow."""
        _keep(call, self._abandoned)

    async def aclose(self) -> None:
        tasks = self._tasks | self._abandoned
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _send_and_record(self, send: Send, began: float) -> Reply:
        try:
            reply = await send()
        except ModelError as error:
            if error.fault is not Fault.TIMEOUT:
                self._end_silence(answered=False)
            raise
        self._learn_speed(began)
        self._end_silence(answered=True)
        return reply

    def _learn_speed(self, began: float) -> None:
        now = time.monotonic()
        if now - began < self.max_silence * _PROBE_AFTER:
            self._quick_answers += 1
            if self._quick_answers >= _QUICK_ANSWERS:
                self._slow_silence = 0
        else:
            self._quick_answers = 0
            self._slow_silence = max(self._slow_silence, now - max(began, self._silent_since))

    def _end_silence(self, *, answered: bool) -> None:
        self._silent_since = time.monotonic()
        if not self._pause.is_held:
            return
        if answered and (outage := self._pause.outage):
            seconds = round(self._silent_since - outage.since, 1)
            log.info("model resumed", model=self._name, paused_seconds=seconds)
            self._pause.end_outage()
        self._hang = None
        self._pause.release()

    async def _watch_silence(self) -> None:
        while self._calls:
            await asyncio.sleep(self.max_silence * _TICK)
            silence = time.monotonic() - self._silent_since
            if self._calls and silence >= self.max_silence * _PROBE_AFTER and not self._pause.is_on:
                await self._probe_until_answered()

    async def _probe_until_answered(self) -> None:
        """Send probes until the silence ends, and declare a hang if it lasts too long.

        The oldest probe stays open beside the latest, since a slow model may yet answer it.
        """
        since, probed_at = self._silent_since, 0.0
        first = oldest = latest = self._send_probe()
        allowed = max(self.max_silence, self._slow_silence * _SLOW_MARGIN)
        # Counted from now, so that a probe delayed by a pause or a frozen process gets its time.
        hangs_at = time.monotonic() + allowed - self.max_silence * _PROBE_AFTER
        try:
            while self._silent_since == since and (self._calls or self._pause.is_held):
                now = time.monotonic()
                if now >= hangs_at:
                    self._declare_hang(now - since)
                if self._pause.is_held and now - probed_at >= self.max_silence * _PROBE_EVERY:
                    if oldest.done():
                        oldest = latest
                    elif latest is not oldest:
                        latest.cancel()
                    latest, probed_at = self._send_probe(), now
                await asyncio.sleep(self.max_silence * _TICK)
            if _was_answered(latest) and not _was_answered(first):
                self._spawn(self._resend([c for c in self._calls if c.began < probed_at]))
        finally:
            oldest.cancel()
            latest.cancel()

    def _send_probe(self) -> asyncio.Task[Reply]:
        return self._spawn(self._send_and_record(self._probe, time.monotonic()))

    def _declare_hang(self, silence: float) -> None:
        if self._pause.is_held:
            return
        reason = (
            f"Model '{self._name}' has answered nothing for {silence:.0f} s, not even a five-word "
            "prompt. Check its server, or raise its `max_silence` if it is that slow."
        )
        self._pause.hold(Fault.TIMEOUT, reason)
        self.hang.set_result(None)
        log.warning("model paused", model=self._name, fault=str(Fault.TIMEOUT), reason=reason)

    async def _resend(self, calls: list[_Call]) -> None:
        """Send a copy of each call, and use whichever copy answers first.

        A later probe was answered before these calls, so the server has probably lost them.
        """
        for task in self._abandoned:
            task.cancel()
        for call in calls:
            await asyncio.sleep(_RESEND_GAP)
            if call in self._calls and (not call.copy or call.copy.cancel()):
                self._send_copy(call)

    def _send_copy(self, call: _Call) -> None:
        def interrupt(copy: asyncio.Future[Reply]) -> None:
            if not copy.cancelled() and call in self._calls:
                call.interrupt.expire()

        call.copy = self._spawn(self._send_and_record(call.send, time.monotonic()))
        call.copy.add_done_callback(interrupt)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        _keep(task := asyncio.create_task(work), self._tasks)
        return task


def _keep(task: asyncio.Task[Any], tasks: set[asyncio.Task[Any]]) -> None:
    """Hold the task in `tasks` until it is done, and keep asyncio from logging its error."""
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    task.add_done_callback(_was_answered)


def _was_answered(task: asyncio.Task[Any]) -> bool:
    return task.done() and not task.cancelled() and not task.exception()
