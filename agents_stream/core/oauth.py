"""OAuth's client credentials grant, for tools' connections and for Kafka."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote_plus, urlencode

import httpx

from agents_stream.core.http import basic_auth
from agents_stream.core.jsonio import Json

_HEADERS = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}


@dataclass(frozen=True)
class ClientCredentials:
    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    scope: str | None = None

    async def ask(
        self, send: Callable[[httpx.Request], Awaitable[httpx.Response]]
    ) -> tuple[httpx.Request, httpx.Response]:
        """Ask for a token, and return the last request with its response."""
        client = {"client_id": self.client_id, "client_secret": self.client_secret}
        grant = {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        # Every server must take the secret in a header; some take it only in the form.
        in_header = {"authorization": basic_auth(*map(quote_plus, client.values()))}
        for headers, form in ((in_header, grant), ({}, grant | client)):
            request = httpx.Request(
                "POST", self.token_url, headers=headers | _HEADERS, content=urlencode(form)
            )
            response = await send(request)
            if response.status_code not in (400, 401):
                break
        return request, response


def read_token(granted: Json, default_seconds: float) -> tuple[str, float]:
    """Return a response's access token, and the seconds that it lasts. Raises ValueError."""
    with suppress(LookupError, TypeError):
        if token := granted["access_token"]:
            return str(token), float(granted.get("expires_in") or default_seconds)
    raise ValueError("no access token")
