"""The HTTP client for models and tools: httpx's types over pyreqwest, for thousands of calls."""

import asyncio
import math
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parsedate_to_datetime

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import PyreqwestError
from pyreqwest.response import Response

from agents_stream.core.secrets import secrets

CONNECT_SECONDS = 5
MAX_RESPONSE_BYTES = 16 * 1024 * 1024
_LONGEST_SECONDS = 10**9  # a timedelta can overflow
_ERRORS: dict[type[PyreqwestError], type[httpx.RequestError]] = {
    exceptions.ConnectTimeoutError: httpx.ConnectTimeout,
    exceptions.ConnectError: httpx.ConnectError,
    exceptions.DecodeError: httpx.DecodingError,
}


@dataclass(slots=True)
class Received:
    """A response that has been read whole. Its `body` is decompressed."""

    status: int
    body: bytes
    _response: Response

    def as_httpx(self) -> httpx.Response:
        given, headers = self._response.headers, []
        for name in dict.fromkeys(given):
            with suppress(ValueError):  # pyreqwest can't give a value that is not ASCII
                headers += [(name, text) for text in given.getall(name)]
        return httpx.Response(self.status, headers=headers, stream=httpx.ByteStream(self.body))


class Http(httpx.AsyncBaseTransport):
    """An httpx transport that sends requests as they are, and reads each response whole.

    It is used without `httpx.AsyncClient`, which would carry cookies from run to run. pyreqwest's
    own httpx transport streams, and so costs twice the CPU for each call.
    """

    def __init__(self) -> None:
        self._client = (
            ClientBuilder()
            .user_agent("agents-stream")
            .follow_redirects(False)
            .connect_timeout(timedelta(seconds=CONNECT_SECONDS))
            .build()
        )

    async def send(self, request: httpx.Request, seconds: float | None) -> httpx.Response:
        """Send a request, and return the read response.

        Raises TimeoutError or httpx.RequestError.
        """
        async with asyncio.timeout(seconds):
            response = await self.handle_async_request(request)
        response.read()
        return response

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Return the response once its body has arrived. Raises httpx.RequestError."""
        assert isinstance(request.stream, httpx.SyncByteStream)
        url, headers, body = (
            str(request.url),
            request.headers.multi_items(),
            b"".join(request.stream),
        )
        return (await self._exchange(request.method, url, headers, body)).as_httpx()

    async def post(
        self, url: str, headers: Sequence[tuple[str, str]], body: bytes, seconds: float
    ) -> Received:
        """Like `send`, without httpx's objects, which cost more CPU than the request itself."""
        # With a task each, the requests of one turn of the loop are sent in a row, and so are read.
        # pyreqwest's thread then takes the GIL less often, and the CPU's caches stay warm.
        return await asyncio.create_task(self._exchange("POST", url, headers, body, seconds))

    async def _exchange(
        self,
        method: str,
        url: str,
        headers: Sequence[tuple[str, str]],
        body: bytes,
        seconds: float | None = None,
    ) -> Received:
        began, task = time.monotonic(), asyncio.current_task()
        assert task
        # pyreqwest may drop a cancellation if its answer is waiting. The task still counts it.
        cancels = task.cancelling()
        try:
            builder = self._client.request(method, url).headers(headers).body_bytes(body)
            if seconds is not None:
                builder = builder.timeout(timedelta(seconds=min(seconds, _LONGEST_SECONDS)))
            async with builder.build_streamed() as response:
                content, reader = bytearray(), response.body_reader
                while task.cancelling() <= cancels and (chunk := await reader.read()) is not None:
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        limit = f"{MAX_RESPONSE_BYTES:,} bytes"
                        raise httpx.DecodingError(f"the response is over {limit}")
                return Received(response.status, bytes(content), response)
        except PyreqwestError as error:
            # By the time, since the system's own timeouts raise the same errors as ours.
            if seconds is not None and time.monotonic() - began >= seconds:
                raise TimeoutError from error
            kinds = (ours for theirs, ours in _ERRORS.items() if isinstance(error, theirs))
            raise next(kinds, httpx.ReadError)(error.message) from error
        finally:
            if task.cancelling() > cancels:
                raise asyncio.CancelledError

    async def aclose(self) -> None:
        await self._client.close()


def shown(url: httpx.URL) -> str:
    """Format a URL for messages, without the parts that may hold credentials."""
    return secrets.hide(str(url.copy_with(userinfo=b"", query=None, fragment=None)))


def cause_of(error: httpx.RequestError) -> str:
    """Return the error's innermost reason, such as "Connection refused"."""
    details = getattr(error.__cause__, "details", None) or {}
    causes = details.get("causes") or [{"message": str(error)}]
    return str(causes[-1]["message"])


def basic_auth(username: str, password: str) -> str:
    """Return the Authorization header's value, and register it as a secret to hide."""
    credentials = b64encode(f"{username}:{password}".encode()).decode()
    secrets.add(credentials)
    return f"Basic {credentials}"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response asks its client to wait, or None if it doesn't say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if name not in headers:
            continue
        try:
            seconds = float(headers[name]) * unit
        except ValueError:
            try:
                seconds = parsedate_to_datetime(headers[name]).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
