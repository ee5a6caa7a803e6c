"""Authentication and access control for the studio.

A flow file can run programs, so every request is refused unless a rule here allows it.
"""

import hmac
import os
import re
import secrets as random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agents_stream.core.errors import SetupError
from agents_stream.core.secrets import secrets

Role: TypeAlias = Literal["owner", "reviewer"]

TOKEN_VARIABLES: dict[Role, str] = {
    "owner": "AGENTS_STREAM_STUDIO_TOKEN",
    "reviewer": "AGENTS_STREAM_REVIEWER_TOKEN",
}
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_FOR_REVIEWERS = re.compile(
    r"/api/(?:session|claims/[^/]+|escalations(?:/[^/]+(?:/decision|/input)?)?)"
)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
}


@dataclass(frozen=True)
class Access:
    """The bearer token of each role, and the host names that the studio answers to."""

    tokens: Mapping[Role, str] = field(repr=False)
    hosts: Collection[str] = ()
    """The host names that are allowed besides the loopback ones."""

    @classmethod
    def from_environment(cls, hosts: Collection[str]) -> Self:
        """Read each role's token from its variable, or make a random one. Raises SetupError."""
        tokens: dict[Role, str] = {}
        for role, name in TOKEN_VARIABLES.items():
            # Removed from the environment, so that no `${VAR}` and no tool's process can read it.
            tokens[role] = os.environ.pop(name, "").strip() or random.token_urlsafe(24)
            if not re.fullmatch(r"[!-~]+", tokens[role]):
                raise SetupError(f"{name} holds a space or a non-ASCII character. Choose another.")
            secrets.add(tokens[role])
        if tokens["owner"] == tokens["reviewer"]:
            raise SetupError(f"{' and '.join(TOKEN_VARIABLES.values())} are equal. Change one.")
        return cls(tokens, [_host_name(host) or host for host in hosts])

    def role_of(self, headers: Headers) -> Role | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        for role, token in self.tokens.items():
            if scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode()):
                return role
        return None

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        """Return the HTTP status and message to refuse a request with, or None to allow it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if _host_name(host) not in (*LOOPBACK, *self.hosts):
            return 403, "The studio doesn't answer to this Host. Start it with --allow-host NAME."
        # A proxy may rewrite Host, so an allowed name is trusted as an origin too.
        site = (origin or "").partition("://")[2]
        if origin is not None and site != host and _host_name(site) not in self.hosts:
            return 403, "This request comes from another site. Open the studio's own link."
        if not path.startswith("/api"):
            return None
        if (role := self.role_of(headers)) is None:
            return 401, "The token is missing or wrong. Open the link that the studio printed."
        if role == "reviewer" and not _FOR_REVIEWERS.fullmatch(path):
            return 403, "A reviewer's token can only read and answer escalations."
        return None


class AccessMiddleware:
    """ASGI middleware that enforces `Access`, and adds security headers to every response."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caching = "no-store" if scope["path"].startswith("/api") else "no-cache"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {"cache-control": caching})
            await send(message)

        app = self._app
        if refusal := self._access.refusal(scope["path"], Headers(scope=scope)):
            status, detail = refusal
            challenge = {"www-authenticate": "Bearer"} if status == 401 else None
            app = JSONResponse({"detail": detail}, status, challenge)
        await app(scope, receive, send_with_headers)


def _host_name(address: str) -> str | None:
    try:
        return None if "@" in address else urlsplit(f"//{address}").hostname
    except ValueError:
        return None
