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
    """A request with no effects and none of a run's data."""

    send: Callable[[], Awaitable[object]]
    """Raises ServerError if the server is down."""
    seconds: float = 10


class Liveness(Enum):
    UP = auto()
    DOWN = auto()
    UNKNOWN = auto()
    """The probe drew a 500, as it would from a broken server and from one that dislikes probes."""


class Server:
    def __init__(self, name: str, max_in_flight: int) -> None:
        self.name = name
        self.limiter = Limiter(max_in_flight)
        self.cap = Limiter(max_in_flight)
        """Is never paused or lowered. Calls that don't wait out outages pass only this."""
        self.evidence = CallHistory()
        self._has_own_cap = False
        self._probing = asyncio.Lock()
        self._probed = 0.0, Liveness.UNKNOWN

    def limit_to(self, max_in_flight: int) -> None:
        """The first tool to set it replaces the default. After that, the lowest holds."""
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
        """By other calls since then, or else by one probe for all who ask. If down, it pauses."""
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
