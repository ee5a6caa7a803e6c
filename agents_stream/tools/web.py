"""Requests made for a tool. Data can't change their host, leave their path or add a header."""

from urllib.parse import quote, unquote

import httpx

from agents_stream.core.errors import ToolError
from agents_stream.core.http import Http, cause_of, shown
from agents_stream.core.jsonio import Json, as_text, decode_mended
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import SAFE_METHODS
from agents_stream.core.wording import clip

MAX_REDIRECTS = 5
_PRINTABLE_ASCII = "".join(map(chr, range(0x20, 0x7F)))


def in_url(data: str) -> str:
    return quote(data, safe="")


def in_header(data: str) -> str:
    return quote(data, safe=_PRINTABLE_ASCII)


def build_url(text: str, query: dict[str, Json]) -> httpx.URL:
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


async def exchange(http: Http, request: httpx.Request) -> httpx.Response:
    """Send, and follow redirects. Another origin gets a bare GET: no headers, no body."""
    for _ in range(MAX_REDIRECTS + 1):
        try:
            response = await http.send(request, seconds=None)
        except httpx.RequestError as error:
            failure = f"{request.method} {shown(request.url)} failed: {cause_of(error)}"
            raise ToolError(failure) from None
        if not response.has_redirect_location:
            return response
        request = _redirect(request, response)
    raise ToolError(f"{shown(request.url)} redirected more than {MAX_REDIRECTS} times.")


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
    """The body: parsed if it is JSON, else text."""
    if not response.is_success:
        said = clip(secrets.hide(response.text), 1000)
        where = f"{request.method} {shown(request.url)}"
        raise ToolError(f"{where} answered {response.status_code}: {said}".rstrip(": "))
    if "json" in response.headers.get("content-type", "json"):
        try:
            return decode_mended(response.content)
        except ValueError:
            pass
    return response.text or None
