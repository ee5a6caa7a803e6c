"""One connection to an MCP server, through the official SDK. It reconnects when it is lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from agents_stream.core.errors import Fault, ServerError, ToolError, UnknownOutcome
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, decode, decode_mended
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe
from agents_stream.tools.action import Invocation
from agents_stream.tools.endpoint import Attempt, Phase
from agents_stream.tools.server import Probe
from agents_stream.tools.web import failure_of

CONNECT_SECONDS = 25
STUCK_SECONDS = 10


class _Refused(httpx2.RequestError):
    """Carries a status past the SDK, which would hide it and its `Retry-After`."""

    def __init__(self, failure: ServerError) -> None:
        super().__init__(failure.message)
        self.failure = failure


class McpSession:
    """A connection that opens on first use. `server` is a URL, or a command to start."""

    def __init__(
        self, server: str | list[str], env: dict[str, str], headers: dict[str, str], folder: Path
    ) -> None:
        self._server, self._env, self._headers, self._folder = server, env, headers, folder
        self._client: asyncio.Future[Client] | None = None
        self.probe = Probe(self._probe, CONNECT_SECONDS + STUCK_SECONDS)
        self._holders: dict[asyncio.Task[None], asyncio.Event] = {}

    async def list_tools(self) -> dict[str, tuple[str, Schema]]:
        """Returns each tool's description and schema, by name."""
        tools: dict[str, tuple[str, Schema]] = {}
        cursor = None
        async with self._connected(Attempt()) as client:
            while True:
                page = await client.list_tools(cursor=cursor)
                tools |= {t.name: (t.description or "", t.input_schema) for t in page.tools}
                if not (cursor := page.next_cursor):
                    return tools

    async def call(self, name: str, call: Invocation, attempt: Attempt | None = None) -> Json:
        meta: Json = {"idempotency_key": call.key} | call.trace_headers
        async with self._connected(attempt or Attempt()) as client:
            return _read(await client.call_tool(name, call.arguments, meta=meta))

    async def aclose(self) -> None:
        self._disconnect()
        if self._holders:
            await asyncio.wait(self._holders, timeout=5)

    async def _probe(self) -> None:
        """Lists the tools, and reconnects or restarts the server if that hangs."""
        async with self._connected(Attempt()) as client:
            with suppress(TimeoutError):
                async with asyncio.timeout(STUCK_SECONDS):
                    await client.list_tools(cache_mode="bypass")
                return
        self._disconnect()
        await self.list_tools()

    @asynccontextmanager
    async def _connected(self, attempt: Attempt) -> AsyncIterator[Client]:
        if self._client is None:
            self._client, done = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holders[holder := asyncio.create_task(self._hold(self._client, done))] = done
            holder.add_done_callback(self._holders.pop)
        pending = self._client
        try:
            attempt.phase = Phase.CONNECTING
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await asyncio.shield(pending)
            attempt.phase = Phase.SENT
            yield client
        except ToolError:
            raise
        except Exception as error:
            failure = _failure_of(error, attempt.phase)
            lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            is_broken = lost or not isinstance(error, MCPError)
            is_refusal = attempt.phase is Phase.SENT and isinstance(error.__cause__, _Refused)
            if is_broken and not is_refusal and self._client is pending:
                self._disconnect()
            raise failure from None

    async def _hold(self, ready: "asyncio.Future[Client]", done: asyncio.Event) -> None:
        """Keeps the client open. The SDK needs one task for that, and cancels it on a failure."""
        try:
            async with AsyncExitStack() as stack:
                ready.set_result(
                    await stack.enter_async_context(Client(await self._transport(stack)))
                )
                await done.wait()
        except Exception as error:
            if not ready.done():
                if isinstance(error, OSError) and isinstance(self._server, list):
                    cause = f"'{self._server[0]}' can't be started: {error.strerror}"
                    ready.set_exception(ConnectionError(cause))
                else:
                    ready.set_exception(_innermost(error))
                ready.exception()  # its callers may all have timed out
        finally:
            if self._client is ready:
                self._client = None

    async def _transport(self, stack: AsyncExitStack) -> Json:
        if isinstance(self._server, list):
            program, *arguments = self._server
            return StdioServerParameters(
                command=program, args=arguments, env=self._env, cwd=self._folder
            )
        timeout = httpx2.Timeout(None, connect=5)
        hooks: Json = {"request": [_add_trace_headers], "response": [_raise_if_outage]}
        http = await stack.enter_async_context(
            httpx2.AsyncClient(headers=self._headers, timeout=timeout, event_hooks=hooks)
        )
        return streamable_http_client(
            self._server, http_client=http, keep_open_on_network_error=True
        )

    def _disconnect(self) -> None:
        self._client = None
        for done in self._holders.values():
            done.set()


def _read(result: CallToolResult) -> Json:
    text = "\n".join(
        block.text if isinstance(block, TextContent) else f"[{block.type} content, left out]"
        for block in result.content
    )
    if result.is_error:
        raise ToolError(clip(text, 2000) or "The MCP tool reported an error.")
    if result.structured_content is not None:
        return result.structured_content
    with suppress(ValueError):
        return decode_mended(text) if text.lstrip()[:1] in ("{", "[") else text
    return text


async def _add_trace_headers(request: httpx2.Request) -> None:
    """Copies the trace context from `_meta`, since the SDK takes no headers for a single call."""
    if b'"traceparent"' in (content := await request.aread()):
        meta = decode(content).get("params", {}).get("_meta", {})
        request.headers.update({k: meta[k] for k in ("traceparent", "tracestate") if k in meta})


async def _raise_if_outage(response: httpx2.Response) -> None:
    status = response.status_code
    if response.request.method != "POST" or status < 400:
        return
    if status == 500 and b'"jsonrpc"' in await response.aread():
        return  # the server's own answer to this call
    message, url = f"The MCP server answered {status}.", str(response.url)
    if isinstance(failure := failure_of(status, response.headers, url, message), ServerError):
        raise _Refused(failure)


def _failure_of(error: Exception, phase: Phase) -> ToolError:
    cause = error.__cause__ if isinstance(error, ConnectionClosedError) else error
    if isinstance(cause, _Refused):
        return cause.failure
    is_unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
    said = clip(describe(cause if cause and is_unreachable else _innermost(error)), 1000)
    message = f"The MCP server failed: {said.rstrip('.')}."
    if is_unreachable or phase is Phase.CONNECTING:
        summary = f"the MCP server can't be reached: {secrets.hide(said).rstrip('.')}"
        return ServerError(Fault.UNREACHABLE, message, summary)
    if isinstance(error, ConnectionClosedError | SessionNotFoundError):
        return ServerError(Fault.BROKE_OFF, message, "the MCP server broke off")
    # An error that the server sent is an answer. Any other leaves the call without one.
    return ToolError(message) if isinstance(error, MCPError) else UnknownOutcome(message)


def _innermost(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
