"""One connection to an MCP server, through the official SDK. It reconnects when it is lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from agents_stream.core.errors import ToolError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, decode_mended
from agents_stream.core.wording import clip, describe
from agents_stream.tools.action import Invocation

CONNECT_SECONDS = 25


class Session:
    def __init__(
        self, server: str | list[str], env: dict[str, str], headers: dict[str, str], folder: Path
    ) -> None:
        self._server, self._env, self._headers, self._folder = server, env, headers, folder
        self._client: asyncio.Future[Client] | None = None
        self._holders: dict[asyncio.Task[None], asyncio.Event] = {}

    async def list_tools(self) -> dict[str, tuple[str, Schema]]:
        """Each tool's description and schema, by name."""
        tools: dict[str, tuple[str, Schema]] = {}
        cursor = None
        async with self._connected() as client:
            while True:
                page = await client.list_tools(cursor=cursor)
                tools |= {t.name: (t.description or "", t.input_schema) for t in page.tools}
                if not (cursor := page.next_cursor):
                    return tools

    async def call(self, name: str, call: Invocation) -> Json:
        meta: Json = {"idempotency_key": call.key}
        async with self._connected() as client:
            return _read(await client.call_tool(name, call.arguments, meta=meta))

    async def aclose(self) -> None:
        self._disconnect()
        if self._holders:
            await asyncio.wait(self._holders, timeout=5)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        if self._client is None:
            self._client, done = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holders[holder := asyncio.create_task(self._hold(self._client, done))] = done
            holder.add_done_callback(self._holders.pop)
        pending = self._client
        try:
            yield await asyncio.wait_for(asyncio.shield(pending), CONNECT_SECONDS)
        except ToolError:
            raise
        except Exception as error:
            lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            if (lost or not isinstance(error, MCPError)) and self._client is pending:
                self._disconnect()
            raise ToolError(f"The MCP server failed: {clip(_innermost(error), 1000)}.") from None

    async def _hold(self, ready: "asyncio.Future[Client]", done: asyncio.Event) -> None:
        """The SDK must be entered and left in one task, and cancels that task when it fails."""
        try:
            async with AsyncExitStack() as stack:
                ready.set_result(
                    await stack.enter_async_context(Client(await self._transport(stack)))
                )
                await done.wait()
        except Exception as error:
            if not ready.done():
                cause = _innermost(error)
                if isinstance(error, OSError) and isinstance(self._server, list):
                    cause = f"'{self._server[0]}' can't be started: {error.strerror}"
                ready.set_exception(ConnectionError(cause))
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
        http = await stack.enter_async_context(
            httpx2.AsyncClient(headers=self._headers, timeout=timeout)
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


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return describe(error).rstrip(".")
