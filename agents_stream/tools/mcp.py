"""The `mcp` tool."""

import asyncio
import re
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from agents_stream.core.errors import ServerError, SetupError, ToolError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.core.wording import suggest
from agents_stream.models.limiter import backoff
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import ServerTool
from agents_stream.tools.endpoint import Endpoint
from agents_stream.tools.process import clean_environment
from agents_stream.tools.server import Server, Servers
from agents_stream.tools.tracing import note_request

if TYPE_CHECKING:
    from agents_stream.tools.mcp_session import McpSession


class McpTool(ServerTool):
    """Tools of an MCP server, over stdio (`command`) or streamable HTTP (`url`)."""

    allow: Annotated[list[str], Field(min_length=1)]
    """The server's tools that are offered, each under its own name. A node lists one."""
    command: list[str] = []
    """Starts the server, once per worker, in the flow's folder."""
    env: dict[str, SecretStr] = {}
    """For `command`: its environment, beside `PATH` and a few other harmless variables."""
    url: Annotated[str, AfterValidator(check_url)] | None = None
    """The server's URL."""
    headers: dict[str, SecretStr] = {}
    """For `url`: headers to send with every request."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        for name, value in (self.env | self.headers).items():
            secrets.add_named(name, value.get_secret_value())
        return self

    async def open(self, name: str, resources: Resources) -> list[Action]:
        from agents_stream.tools.mcp_session import McpSession  # the SDK is slow to import

        session = McpSession(
            self.url or self.command,
            clean_environment(_revealed(self.env)),
            _revealed(self.headers),
            resources.folder,
        )
        resources.push_async_callback(session.aclose)
        try:
            wait = resources[Servers].wait_at_start if self.url else 0
            offered = await _list_tools(session, name, wait)
        except ToolError as error:
            raise SetupError(f"'{name}': {error.message} Check its `command` or `url`.") from None
        if unknown := [each for each in self.allow if each not in offered]:
            fix = suggest(unknown[0], offered)
            raise SetupError(f"'{name}' allows '{unknown[0]}', which its server lacks. {fix}")
        taken = {key for each in self.allow for key in offered[each][1].get("properties", ())}
        if unused := sorted(self.args.keys() - taken):
            fix = suggest(unused[0], taken)
            raise SetupError(f"'{name}' fixes '{unused[0]}', which no allowed tool takes. {fix}")
        server, actions = self._server(resources), []
        server.note_answer(time.monotonic())
        for each in self.allow:
            description, schema = offered[each]
            described = f"{self.description} {description}".strip()
            safe_name = offered_name(each)
            run = partial(_call, Endpoint(self, safe_name, server, session.probe), session, each)
            actions.append(
                Action(
                    self, safe_name, described, schema, run, fills_defaults=False, times_itself=True
                )
            )
        return actions

    def _server(self, resources: Resources) -> Server:
        from agents_stream.tools.web import server_at

        if self.url:
            return server_at(self.url, resources)
        address = tuple(self.command), frozenset(self.env.items()), resources.folder
        return resources[Servers].at(address, "the MCP server")


def offered_name(name: str) -> str:
    """A server's name for a tool, in the form that providers accept."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


async def _list_tools(
    session: "McpSession", name: str, wait: float
) -> dict[str, tuple[str, Schema]]:
    """Retries for `wait` seconds, since a server is often started together with its workers."""
    deadline, failures = time.monotonic() + wait, 0
    while True:
        try:
            return await session.list_tools()
        except ServerError as error:
            failures += 1
            pause = error.retry_after or backoff(failures, longest=2)
            if time.monotonic() + pause > deadline:
                raise
            if failures == 1:
                log.warning("waiting for an MCP server", tool=name, reason=error.summary)
            await asyncio.sleep(pause)


async def _call(endpoint: Endpoint, session: "McpSession", tool: str, call: Invocation) -> Json:
    note_request(call, server=endpoint.server.name, tool=tool)
    return await endpoint.call(call.step, partial(session.call, tool, call), call.span)


def _revealed(values: dict[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in values.items()}
