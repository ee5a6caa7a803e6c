"""HTTP for models and tools: httpx, on a transport that holds thousands of calls."""

import asyncio
from base64 import b64encode
from datetime import timedelta

import httpx
from pyreqwest.client import ClientBuilder
from pyreqwest.compatibility.httpx import HttpxTransport
from pyreqwest.exceptions import PyreqwestError

from agents_stream.core.secrets import secrets

CONNECT_SECONDS = 5
MAX_RESPONSE_BYTES = 16 * 1024 * 1024


class Http:
    """Sends requests as they are. `httpx.AsyncClient` would carry cookies from run to run."""

    def __init__(self) -> None:
        client = (
            ClientBuilder()
            .user_agent("agents-stream")
            .follow_redirects(False)
            .connect_timeout(timedelta(seconds=CONNECT_SECONDS))
            .build()
        )
        self._transport = HttpxTransport(client)

    async def send(self, request: httpx.Request, seconds: float | None) -> httpx.Response:
        """The whole response. Raises TimeoutError or httpx.RequestError."""
        try:
            async with asyncio.timeout(seconds):
                response = await self._transport.handle_async_request(request)
                body = await _read(response)
        except PyreqwestError as error:
            raise httpx.ReadError(error.message) from error
        return httpx.Response(response.status_code, headers=response.headers, content=body)

    async def aclose(self) -> None:
        await self._transport.aclose()


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                raise httpx.DecodingError(f"the response is over {MAX_RESPONSE_BYTES:,} bytes")
    finally:
        await response.aclose()
    return bytes(body)


def check_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ValueError(f"not a valid URL: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("a URL must start with http:// or https:// and a host")
    return url


def shown(url: httpx.URL) -> str:
    """A URL for messages, without the parts that may hold credentials."""
    return secrets.hide(str(url.copy_with(userinfo=b"", query=None, fragment=None)))


def cause_of(error: httpx.RequestError) -> str:
    """The innermost reason, such as "Connection refused"."""
    details = getattr(error.__cause__, "details", None) or {}
    causes = details.get("causes") or [{"message": str(error)}]
    return str(causes[-1]["message"])


def basic_auth(username: str, password: str) -> str:
    credentials = b64encode(f"{username}:{password}".encode()).decode()
    secrets.add(credentials)
    return f"Basic {credentials}"
