"""An HTTP API that a connection names: signs requests, and calls its operations."""

import asyncio
import time
from urllib.parse import quote_plus, urlencode

import httpx

from agents_stream.core.errors import ServerError, ToolError
from agents_stream.core.http import Http, basic_auth, shown
from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import SAFE_METHODS
from agents_stream.models.limiter import LONGEST_RETRY_AFTER
from agents_stream.tools import web
from agents_stream.tools.connections.openapi import FORM, Operation
from agents_stream.tools.connections.settings import Auth, reveal
from agents_stream.tools.endpoint import Attempt, Phase

_REFUSAL_HOLDS_SECONDS = 0.25


class Api:
    def __init__(self, base_url: str, auth: Auth | None, http: Http) -> None:
        self.base_url = base_url.rstrip("/")
        self._auth = auth
        self._http = http
        self._token, self._renew_at = "", 0.0
        self._renewing = asyncio.Lock()
        self._refusal: ServerError | None = None
        self._refused_until = 0.0

    async def call(self, operation: Operation, arguments: dict[str, Json], key: str) -> Json:
        return await self.send(self.request(operation, arguments, key))

    def request(
        self, operation: Operation, arguments: dict[str, Json], key: str, always_keyed: bool = False
    ) -> httpx.Request:
        def placed(*places: str) -> dict[str, Json]:
            return {k: v for k, v in arguments.items() if operation.places[k] in places}

        path = operation.path
        for name, value in placed("path").items():
            if not (text := _joined(value)):
                raise ToolError(f"The argument '{name}' is part of the path, and can't be empty.")
            path = path.replace(f"{{{name}}}", web.in_url(text))
        query = placed("query") | {k: _joined(v) for k, v in placed("joined").items()}
        headers = {name: web.in_header(_joined(value)) for name, value in placed("header").items()}
        if always_keyed or operation.method not in SAFE_METHODS:
            headers["idempotency-key"] = key
        content = None
        if (
            operation.media_type
            and (body := placed("body").get("body", placed("field"))) is not None
        ):
            headers["content-type"] = operation.media_type
            content = _form(body) if operation.media_type == FORM else encode(body)
        url = web.build_url(self.base_url + path, query)
        return httpx.Request(operation.method, url, headers=headers, content=content)

    async def send(self, request: httpx.Request, attempt: Attempt | None = None) -> Json:
        attempt = attempt or Attempt()
        response = await web.exchange(self._http, await self._signed(request, attempt))
        if response.status_code == 401 and self._auth and self._auth.type == "oauth2":
            # Revoked early. Of the calls that find out together, only the first renews it.
            if request.headers["authorization"] == f"Bearer {self._token}":
                self._renew_at = 0
            response = await web.exchange(self._http, await self._signed(request, attempt))
        return web.result_of(request, response)

    async def _signed(self, request: httpx.Request, attempt: Attempt) -> httpx.Request:
        match auth := self._auth:
            case Auth(type="api_key", query=str(name)):
                request.url = request.url.copy_set_param(name, reveal(auth.key))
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
        """Calls that wait for one token share its refusal, rather than each ask again."""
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
        client = {"client_id": auth.client_id or "", "client_secret": reveal(auth.client_secret)}
        grant = {"grant_type": "client_credentials"} | ({"scope": auth.scope} if auth.scope else {})
        url = httpx.URL(auth.token_url or "")
        # Every server must take the secret in a header; some take it only in the form.
        in_header = {"authorization": basic_auth(*map(quote_plus, client.values()))}
        for headers, form in ((in_header, grant), ({}, grant | client)):
            headers = headers | {"content-type": FORM, "accept": "application/json"}
            request = httpx.Request("POST", url, headers=headers, content=_form(form))
            response = await web.exchange(self._http, request)
            if response.status_code not in (400, 401):
                break
        granted = web.result_of(request, response)
        try:
            token, seconds = str(granted["access_token"]), float(granted.get("expires_in") or 3600)
        except (LookupError, TypeError, ValueError):
            raise ToolError(f"{shown(url)} gave no access token. Check `token_url`.") from None
        secrets.replace(self._token, token)
        self._token = token
        self._renew_at = time.monotonic() + seconds - min(30, seconds / 4)


def _joined(value: Json) -> str:
    return ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _form(fields: Json) -> bytes:
    return urlencode({name: as_text(value) for name, value in fields.items()}).encode()
