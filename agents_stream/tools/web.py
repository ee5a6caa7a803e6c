"""Sends tools' HTTP requests. Data can't change the host, escape the path or add a header."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import quote, unquote

import httpx

from agents_stream.core.errors import Fault, ServerError, ToolError, UnknownOutcome
from agents_stream.core.http import Http, cause_of, retry_after, shown
from agents_stream.core.jsonio import Json, as_text, decode_mended
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import SAFE_METHODS
from agents_stream.core.wording import clip
from agents_stream.tools.base import ServerTool
from agents_stream.tools.endpoint import Endpoint
from agents_stream.tools.server import Probe, Server, Servers, origin_of

MAX_REDIRECTS = 5
_FAULTS = {
    429: Fault.THROTTLED,
    **dict.fromkeys((408, 500), Fault.SERVER),
    # Those from 520 on are Cloudflare's and others', for a server behind them that is down.
    **dict.fromkeys((502, 503, 504, 507, *range(520, 531)), Fault.UNAVAILABLE),
}
_PRINTABLE_ASCII = "".join(map(chr, range(0x20, 0x7F)))


def in_url(data: str) -> str:
    return quote(data, safe="")


def in_header(data: str) -> str:
    return quote(data, safe=_PRINTABLE_ASCII)


def build_url(text: str, query: dict[str, Json]) -> httpx.URL:
    """Adds `query` to a URL. Raises ToolError if it is invalid, or has `.` or `..` in its path."""
    # Percent-encoding leaves dots alone, and servers resolve them even when encoded.
    path = text.partition("?")[0].partition("://")[2]
    if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
        raise ToolError("An argument would put '.' or '..' into the URL's path. Use a plain value.")
    pairs = [
        f"{in_url(name)}={in_url(as_text(item))}"
        for name, value in query.items()
        if value is not None
        for item in (value if isinstance(value, list) else [value])
    ]
    if pairs:
        text += ("&" if "?" in text else "?") + "&".join(pairs)
    try:
        return httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ToolError(f"The request's URL is not valid: {error}") from None


def server_at(url: str, resources: Resources) -> Server:
    origin = origin_of(url)
    return resources[Servers].at(origin, secrets.hide(origin))


def endpoint_at(url: str, tool: ServerTool, name: str, resources: Resources) -> Endpoint:
    probe = Probe(partial(_probe, resources[Http], origin_of(url)))
    return Endpoint(tool, name, server_at(url, resources), probe)


async def _probe(http: Http, origin: str) -> None:
    """Sends OPTIONS to `/`. At the tool's own path, a webhook might act on any method."""
    request = httpx.Request("OPTIONS", f"{origin}/")
    result_of(request, await _send(http, request))


def failure_of(status: int, headers: Mapping[str, str], url: str, message: str) -> ToolError:
    """Returns a ServerError if an outage could cause that status, or else a plain ToolError."""
    if status not in _FAULTS:
        return ToolError(message)
    summary = f"{secrets.hide(origin_of(url))} answered {status}"
    return ServerError(_FAULTS[status], message, summary, retry_after(headers))


async def exchange(http: Http, request: httpx.Request) -> httpx.Response:
    """Sends a request and follows redirects. Another origin gets a GET with no headers or body."""
    first = request
    for _ in range(MAX_REDIRECTS + 1):
        is_elsewhere = request is not first and origin_of(request.url) != origin_of(first.url)
        try:
            response = await _send(http, request)
            if is_elsewhere and response.status_code in _FAULTS:
                raise _status_error(request, response)
        except ServerError as error:
            if not is_elsewhere:
                raise
            # Data can choose where a redirect leads, so this must not pause the tool's server.
            summary = "a server that it redirects to fails"
            raise ServerError(Fault.UNAVAILABLE, error.message, summary) from None
        if not response.has_redirect_location:
            status = response.status_code
            if request.method != first.method and status >= 400 and status not in _FAULTS:
                # The first request was taken. Only the page that shows its result has failed.
                raise UnknownOutcome(_status_error(request, response).message)
            response.request = request
            return response
        request = _redirect(request, response)
    raise UnknownOutcome(f"{shown(request.url)} redirected more than {MAX_REDIRECTS} times.")


async def _send(http: Http, request: httpx.Request) -> httpx.Response:
    try:
        return await http.send(request, seconds=None)
    except httpx.RequestError as error:
        cause, origin = cause_of(error), secrets.hide(origin_of(request.url))
        failure = f"{request.method} {shown(request.url)} failed: {cause}"
        if isinstance(error, httpx.DecodingError):
            raise UnknownOutcome(failure) from None
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            summary = f"{origin} can't be reached: {cause}"
            raise ServerError(Fault.UNREACHABLE, failure, summary) from None
        raise ServerError(Fault.BROKE_OFF, failure, f"{origin} broke off") from None


def _status_error(request: httpx.Request, response: httpx.Response) -> ToolError:
    said, status = clip(secrets.hide(response.text), 1000), response.status_code
    message = f"{request.method} {shown(request.url)} answered {status}: {said}".rstrip(": ")
    return failure_of(status, response.headers, str(request.url), message)


def _redirect(request: httpx.Request, response: httpx.Response) -> httpx.Request:
    try:
        old, new = request.url, request.url.join(response.headers["location"])
    except httpx.InvalidURL:
        raise ToolError(f"{shown(request.url)} redirected to an invalid URL.") from None
    same_origin = (old.scheme, old.host, old.port) == (new.scheme, new.host, new.port)
    if response.status_code in (307, 308) and request.method not in SAFE_METHODS:
        if not same_origin:
            raise ToolError(f"{shown(old)} redirects to another host, {shown(new)}. Not sent.")
        return httpx.Request(request.method, new, headers=request.headers, content=request.content)
    kept = {k: v for k, v in request.headers.items() if same_origin and "content-" not in k}
    return httpx.Request("HEAD" if request.method == "HEAD" else "GET", new, headers=kept)


def result_of(request: httpx.Request, response: httpx.Response) -> Json:
    """Returns the body, parsed if it is JSON. Raises ToolError unless the status is 2xx."""
    if not response.is_success:
        raise _status_error(request, response)
    if "json" in response.headers.get("content-type", "json"):
        try:
            return decode_mended(response.content)
        except ValueError:
            pass
    return response.text or None
