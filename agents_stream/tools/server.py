"""The servers that tools call. Each has one limiter, for all the tools and flows in a process."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import urlsplit

from agents_stream.core.errors import Fault, ServerError, ToolError
from agents_stream.models.call_history import CallHistory
from agents_stream.models.limiter import Limiter

MAX_IN_FLIGHT = 64
_PROBE_HOLDS_SECONDS = 1


@dataclass(frozen=True)
class Probe:
    """A health check: a request that has no effects and holds no run data."""

    send: Callable[[], Awaitable[object]]
    """Raises ServerError if the server is down."""
    seconds: float = 10


class Liveness(Enum):
    UP = auto()
    DOWN = auto()
    UNKNOWN = auto()
    """The probe got a 500. A broken server gives that, but so may a healthy one."""


class Server:
    """The concurrency limit and the health of one server, shared by all tools that call it."""

    def __init__(self, name: str, max_in_flight: int) -> None:
        self.name = name
        self.limiter = Limiter(max_in_flight)
        self.cap = Limiter(max_in_flight)
        """A limit that no outage pauses or lowers. Calls that don't wait them out use only this."""
        self.evidence = CallHistory()
        self._has_own_cap = False
        self._probing = asyncio.Lock()
        self._probed = 0.0, Liveness.UNKNOWN

    def limit_to(self, max_in_flight: int) -> None:
        """Sets `max_in_flight`. The first value replaces the default; later ones only lower it."""
        if not self._has_own_cap or max_in_flight < self.cap.limit:
            self._has_own_cap = True
            self.limiter.resize(max_in_flight)
            self.cap.resize(max_in_flight)

    def note_answer(self, began: float) -> None:
        self.evidence.note_answer(began)
        self.limiter.succeeded(began)

    def pause(self, began: float, error: ServerError) -> None:
        self.limiter.refused(began, error, f"{error.summary}.")

    async def liveness(self, since: float, probe: Probe) -> Liveness:
        """Tells whether the server has been up after `since`, and pauses its calls if it is down.

        Another call's answer proves that it is up. Otherwise all callers share one probe.
        """
        async with self._probing:
            while (left := self.limiter.pause.until - time.monotonic()) > 0:
                if self._probed[1] is Liveness.DOWN and self._probe_holds(since):
                    return Liveness.DOWN
                await asyncio.sleep(left)
            if self.evidence.answered_since(since):
                return Liveness.UP
            if not self._probe_holds(since):
                liveness = await self._send(probe)
                self._probed = time.monotonic(), liveness
            return self._probed[1]

    def _probe_holds(self, since: float) -> bool:
        at, liveness = self._probed
        return at > (since if liveness is Liveness.DOWN else since - _PROBE_HOLDS_SECONDS)

    async def _send(self, probe: Probe) -> Liveness:
        began = time.monotonic()
        try:
            async with asyncio.timeout(probe.seconds):
                await probe.send()
        except TimeoutError:
            silent = f"{self.name} gives no answer"
            self.pause(began, ServerError(Fault.TIMEOUT, silent, silent))
            return Liveness.DOWN
        except ServerError as error:
            if error.fault is Fault.SERVER:
                return Liveness.UNKNOWN
            self.pause(began, error)
            return Liveness.DOWN
        except ToolError:
            pass  # a refusal of the probe is an answer too
        self.note_answer(began)
        return Liveness.UP


class Servers:
    """One `Server` for each address that the process calls."""

    def __init__(self, wait_at_start: float = 0) -> None:
        self.wait_at_start = wait_at_start
        """How long to wait for a server that a tool can't be opened without, in seconds."""
        self._by_address: dict[Hashable, Server] = {}

    def at(self, address: Hashable, name: str, max_in_flight: int = MAX_IN_FLIGHT) -> Server:
        if address not in self._by_address:
            self._by_address[address] = Server(name, max_in_flight)
        return self._by_address[address]


def origin_of(url: object) -> str:
    parts = urlsplit(str(url))
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"
