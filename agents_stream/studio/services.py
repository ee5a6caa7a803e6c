"""Runs the workers and the monitor as child processes, and restarts them when they end."""

import asyncio
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal, NoReturn

from agents_stream.core.data import Data
from agents_stream.core.jsonio import decode
from agents_stream.core.log import log
from agents_stream.core.wording import clip
from agents_stream.runtime.kafka.worker.trial import MET_WORKERS
from agents_stream.studio import child_process
from agents_stream.studio.access import TOKEN_VARIABLES

LOG_LINES = 30
LONGEST_PAUSE = 60
_MET_WORKERS_FLAG = "--met-workers"


class ServiceStatus(Data):
    name: str
    state: Literal["starting", "running", "failed"] = "starting"
    flow_version: str | None = None
    """The version of the flow that the service was given. Null if it follows deploys."""
    error: str | None = None
    """Why the process last ended. It is cleared once the service runs again."""
    log: list[str] = []
    """The latest lines of the process's output."""


class Service:
    """One supervised `agents-stream` command, which is ready once it logs `<command> started`.

    With `follows_edits`, the command reloads the flow file itself, so an edit doesn't restart it.
    `once_deployed` are the arguments to use instead if the flow turns out to be deployed.
    """

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        *,
        follows_edits: bool = False,
        once_deployed: Sequence[str] = (),
    ) -> None:
        self._status = ServiceStatus(name=name)
        self._arguments = list(arguments)
        self._follows_edits = follows_edits
        self._once_deployed = list(once_deployed)
        self._follows_deploys = False
        self._lines: deque[str] = deque(maxlen=LOG_LINES)
        self._error_lines: deque[str] = deque(maxlen=LOG_LINES)
        self._start_requested = asyncio.Event()

    @property
    def status(self) -> ServiceStatus:
        return self._status.model_copy(update={"log": list(self._lines)})

    def start(self, flow_version: str) -> None:
        """Ask `supervise` to start the process, or to restart it if it is running."""
        given = None if self._follows_deploys else flow_version
        self._status = ServiceStatus(name=self._status.name, flow_version=given)
        self._start_requested.set()

    def follow(self, flow_version: str | None) -> None:
        """Restart the process if the flow has a new version.

        A flow with errors has no version, and the process then stays on the last valid one.
        """
        status = self._status
        if self._follows_deploys:
            return
        if flow_version is None and status.flow_version is None:
            status.state, status.error = "failed", "The flow has errors. Fix them on the canvas."
        elif flow_version and self._follows_edits and status.state == "running":
            status.flow_version = flow_version
        elif flow_version and flow_version != status.flow_version:
            self.start(flow_version)

    async def supervise(self, is_deployed: Callable[[], Awaitable[bool]]) -> NoReturn:
        """After the first `start`, keep the process running, with a backoff between failures."""
        await self._start_requested.wait()
        await self._switch_if(is_deployed)
        pause = 1
        while True:
            self._start_requested.clear()
            began = time.monotonic()
            code = await self._run()
            await self._switch_if(is_deployed)  # a deploy stops the workers that serve the file
            if self._start_requested.is_set() or time.monotonic() - began > LONGEST_PAUSE:
                pause = 1
            if not self._start_requested.is_set():
                error = "\n".join(self._error_lines) or f"It ended with exit status {code}."
                if error != self._status.error:
                    log.warning("service failed", name=self._status.name, reason=error)
                self._status.state, self._status.error = "failed", error
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._start_requested.wait()
            pause = min(pause * 2, LONGEST_PAUSE)

    async def _switch_if(self, is_deployed: Callable[[], Awaitable[bool]]) -> None:
        """Start anew with `once_deployed`. From then on, edits don't concern it."""
        if self._once_deployed and not self._follows_deploys and await is_deployed():
            self._arguments, self._follows_deploys = self._once_deployed, True
            self._status = ServiceStatus(name=self._status.name)
            self._start_requested.set()

    async def _run(self) -> int | None:
        """Run the process until it ends or a restart is requested, and return its exit status."""
        self._error_lines.clear()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", child_process.__name__, *self._arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={k: v for k, v in os.environ.items() if k not in TOKEN_VARIABLES.values()},
            start_new_session=True,  # Ctrl-C is for the studio, which stops it in good order
        )
        assert process.stdin and process.stdout
        reading = asyncio.create_task(self._read(process.stdout))
        restart = asyncio.create_task(self._start_requested.wait())
        try:
            await asyncio.wait([reading, restart], return_when=asyncio.FIRST_COMPLETED)
        finally:
            restart.cancel()
            process.stdin.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(child_process.STOP_SECONDS):
                    await process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            reading.cancel()
        return process.returncode

    async def _read(self, output: asyncio.StreamReader) -> None:
        while not output.at_eof():
            with suppress(ValueError):  # a line beyond the reader's limit
                if line := (await output.readline()).decode(errors="replace").rstrip():
                    self._handle_line(line)

    def _handle_line(self, line: str) -> None:
        try:
            entry = dict(decode(line))
            event, stamp = entry.pop("event"), entry.pop("timestamp")
        except (ValueError, TypeError, KeyError):
            self._error_lines.append(line := clip(line, 2000))
        else:
            details = " ".join(f"{key}={value}" for key, value in entry.items() if key != "level")
            line = clip(f"{str(stamp)[11:19]} {event} {details}", 2000)
            if event == f"{self._arguments[0]} started" and not self._start_requested.is_set():
                self._status.state, self._status.error = "running", None
                self._error_lines.clear()
            if event == MET_WORKERS and _MET_WORKERS_FLAG not in self._arguments:
                # Restarts must remember that real workers exist. Otherwise an edited flow would
                # take those workers' live events while they restart.
                self._arguments.append(_MET_WORKERS_FLAG)
        self._lines.append(line)
