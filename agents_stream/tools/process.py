"""The `process` tool."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from agents_stream.core.errors import ToolError, UnknownOutcome
from agents_stream.core.jsonio import Json, decode_mended, encode
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.expressions.templates import Template
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import ParameterTool
from agents_stream.tools.tracing import note_request

_STDERR_BYTES = 2000


class ProcessTool(ParameterTool):
    """Runs a program or robot in the flow's folder, with no shell.

    The arguments go to its stdin as JSON. Its stdout is the result, as JSON or else as text, and
    an exit status other than 0 is an error. On a timeout, its whole process tree is killed.
    """

    command: Annotated[list[Template], Field(min_length=1)]
    """The program and its arguments. Put `--` before one that data could start with a dash."""
    env: dict[str, Template] = {}
    """Its whole environment, beside `PATH`, `LANG`, `IDEMPOTENCY_KEY` and the trace context."""
    max_output_bytes: PositiveInt = 1024 * 1024
    """A program that prints more is killed."""
    parallel: PositiveInt = 8
    """How many run at once on one worker."""

    @field_validator("command")
    @classmethod
    def _program_is_fixed(cls, command: list[Template]) -> list[Template]:
        if command[0].parts != [command[0].prefix]:
            raise ValueError("data can't choose the program. Write its name out")
        return command

    async def open(self, name: str, resources: Resources) -> list[Action]:
        schema, turns = self.declared_arguments(), asyncio.Semaphore(self.parallel)
        return [Action(self, name, self.description, schema, self._run, turns=turns)]

    async def _run(self, call: Invocation) -> Json:
        program, *arguments = [await part.text(call.scope) for part in self.command]
        own = {name: await value.text(call.scope) for name, value in self.env.items()}
        note_request(call, command=[program, *arguments], env=own)
        trace = {name.upper(): value for name, value in call.trace_headers.items()}
        environment = clean_environment({"IDEMPOTENCY_KEY": call.key} | trace | own)
        # Not asyncio's own pipes: under uvloop they are sockets, which `> /dev/stderr` can't open.
        with ExitStack() as ours:
            try:
                with ExitStack() as theirs:
                    stdin = theirs.enter_context(tempfile.TemporaryFile())
                    stdin.write(encode(call.arguments) + b"\n")
                    stdin.seek(0)
                    (stdout, out), (stderr, err) = [await _pipe(ours, theirs) for _ in range(2)]
                    process = await asyncio.create_subprocess_exec(
                        program,
                        *arguments,
                        stdin=stdin,
                        stdout=out,
                        stderr=err,
                        cwd=call.step.resources.folder,
                        env=environment,
                        start_new_session=True,
                    )
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise ToolError(
                    f"'{program}' can't be started: {cause}. Check `command`."
                ) from None
            stderr_tail = asyncio.ensure_future(_tail(stderr))
            try:
                output = await self._read(stdout, program)
                status, said = await process.wait(), await stderr_tail
            except BaseException:
                stderr_tail.cancel()
                await _kill_tree(process)
                raise
        if status:
            kind = UnknownOutcome if status < 0 else ToolError  # a signal killed it
            raise kind(f"'{program}' ended with status {status}: {said}".rstrip(": "))
        try:
            return decode_mended(output.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            return output.decode(errors="replace").rstrip("\r\n") or None

    async def _read(self, stream: asyncio.StreamReader, program: str) -> bytes:
        output = bytearray()
        while chunk := await stream.read(65_536):
            output += chunk
            if len(output) > self.max_output_bytes:
                limit = f"`max_output_bytes: {self.max_output_bytes}`"
                raise UnknownOutcome(f"'{program}' printed more than {limit}, and was killed.")
        return bytes(output)


def clean_environment(own: Mapping[str, str]) -> dict[str, str]:
    """Returns a child's environment, without the worker's variables, which hold its API keys."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", **own}


async def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[asyncio.StreamReader, int]:
    """Opens a pipe. Returns our reader, and the file descriptor that the program writes to."""
    readable, writable = os.pipe()
    theirs.callback(os.close, writable)
    reader, loop = asyncio.StreamReader(), asyncio.get_running_loop()
    transport, _ = await loop.connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(readable, "rb", 0)
    )
    ours.callback(transport.close)
    return reader, writable


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(65_536):
        kept = (kept + chunk)[-2 * _STDERR_BYTES :]
    return secrets.hide(kept.decode(errors="replace"))[-_STDERR_BYTES:].strip()


async def _kill_tree(process: asyncio.subprocess.Process) -> None:
    import psutil

    # The group holds orphans, and the tree holds children that left the group.
    descendants = []
    if process.returncode is None:
        with suppress(psutil.Error):
            descendants = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await process.wait()
