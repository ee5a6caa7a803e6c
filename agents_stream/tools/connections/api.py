"""Adds a connection's credentials to HTTP requests, and sends them."""

import asyncio
import time
from functools import partial
from urllib.parse import unquote_plus, urlencode

import httpx

from agents_stream.core.errors import ServerError, ToolError
from agents_stream.core.http import Http, basic_auth, shown
from agents_stream.core.oauth import ClientCredentials, read_token
from agents_stream.core.secrets import secrets
from agents_stream.models.limiter import LONGEST_RETRY_AFTER
from agents_stream.tools import web
from agents_stream.tools.connections.settings import Auth, reveal
from agents_stream.tools.endpoint import Attempt, Phase
from agents_stream.tools.paging import Page

_REFUSAL_HOLDS_SECONDS = 0.25


class ApiClient:
    """Sends requests to one connection's HTTP API, and keeps its OAuth token fresh."""

    def __init__(self, auth: Auth | None, http: Http) -> None:
        self._auth = auth
        self._http = http
        self._token, self._renew_at = "", 0.0
        self._renewing = asyncio.Lock()
        self._refusal: ServerError | None = None
        self._refused_until = 0.0

    async def send(self, request: httpx.Request, attempt: Attempt) -> Page:
        """Sends the request. If an OAuth token is refused, renews it and sends once more."""
        authenticated = await self._authenticated(request, attempt)
        response = await web.exchange(self._http, authenticated)
        if response.status_code == 401 and self._auth and self._auth.type == "oauth2":
            # The token was revoked early. If several calls find that out, only the first renews it.
            if authenticated.headers["authorization"] == f"Bearer {self._token}":
                self._renew_at = 0
            response = await web.exchange(self._http, await self._authenticated(request, attempt))
        return Page.of(request, response)

    async def _authenticated(self, request: httpx.Request, attempt: Attempt) -> httpx.Request:
        """Returns a copy of the request with the credentials added."""
        request = httpx.Request(
            request.method, request.url, headers=request.headers, content=request.content
        )
        match auth := self._auth:
            case Auth(type="api_key", query=str(name)):
                request.url = _with_key(request.url, name, reveal(auth.key))
            case Auth(type="api_key") if auth.header.lower() == "cookie":
                cookies = [web.in_header(reveal(auth.key)), *request.headers.get_list("cookie")]
                request.headers["cookie"] = "; ".join(cookies)
            case Auth(type="api_key"):
                request.headers[auth.header] = web.in_header(reveal(auth.key))
            case Auth(type="bearer"):
                request.headers["authorization"] = web.in_header(f"Bearer {reveal(auth.token)}")
            case Auth(type="basic"):
                request.headers["authorization"] = basic_auth(
                    auth.username or "", reveal(auth.password)
                )
            case Auth(type="oauth2"):
                attempt.phase = Phase.AUTHORIZING
                async with self._renewing:
                    if time.monotonic() >= self._renew_at:
                        await self._renew_unless_refused(auth)
                attempt.phase = Phase.SENT
                request.headers["authorization"] = f"Bearer {self._token}"
        return request

    async def _renew_unless_refused(self, auth: Auth) -> None:
        """Renews the token. After a refusal, raises that again for a while without asking."""
        if (last := self._refusal) and (left := self._refused_until - time.monotonic()) > 0:
            raise ServerError(last.fault, last.message, last.summary, last.retry_after and left)
        try:
            await self._renew(auth)
        except ServerError as error:
            error.summary = f"its token endpoint at {error.summary}"
            seconds = min(error.retry_after or _REFUSAL_HOLDS_SECONDS, LONGEST_RETRY_AFTER)
            self._refusal, self._refused_until = error, time.monotonic() + seconds
            raise

    async def _renew(self, auth: Auth) -> None:
        client = ClientCredentials(
            auth.token_url or "", auth.client_id or "", reveal(auth.client_secret), auth.scope
        )
        request, response = await client.ask(partial(web.exchange, self._http))
        granted = web.result_of(request, response)
        try:
            token, seconds = read_token(granted, default_seconds=3600)
        except ValueError:
            problem = f"{shown(request.url)} gave no access token. Check `token_url`."
            raise ToolError(problem) from None
        secrets.replace(self._token, token)
        self._token = token
        self._renew_at = time.monotonic() + seconds - min(30, seconds / 4)


def _with_key(url: httpx.URL, name: str, key: str) -> httpx.URL:
    """Adds the key to the query. httpx would encode the whole query again, delimiters too."""
    pairs = filter(None, url.query.decode().split("&"))
    others = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) != name]
    return url.copy_with(query="&".join([*others, urlencode({name: key})]).encode())
