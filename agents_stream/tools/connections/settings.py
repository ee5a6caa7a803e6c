"""The settings of one entry under `connections:`."""

from typing import Annotated, Literal, Self
from urllib.parse import urljoin, urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from agents_stream.core.component import Component
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.tools.connections.openapi import OpenApi, Operation
from agents_stream.tools.server import origin_of

Url = Annotated[str, AfterValidator(check_url)]

_KEYS = {
    "api_key": ("key",),
    "bearer": ("token",),
    "basic": ("username", "password"),
    "oauth2": ("token_url", "client_id", "client_secret"),
}


class Auth(Component):
    """A connection's credentials. Write secrets as `${VAR}`."""

    type: Literal["api_key", "bearer", "basic", "oauth2"]
    """`oauth2` is the client credentials grant. Its token is renewed as needed."""
    key: SecretStr | None = None
    """For `api_key`: the key."""
    header: str = "X-API-Key"
    """For `api_key`: the header that carries the key."""
    query: str | None = None
    """For `api_key`: a query parameter that carries the key, in place of the header."""
    token: SecretStr | None = None
    """For `bearer`: the token."""
    username: str | None = None
    """For `basic`: the user name."""
    password: SecretStr | None = None
    """For `basic`: the password."""
    token_url: Url | None = None
    """For `oauth2`: the URL of the token endpoint."""
    client_id: str | None = None
    """For `oauth2`: the client's ID."""
    client_secret: SecretStr | None = None
    """For `oauth2`: the client's secret."""
    scope: str | None = None
    """For `oauth2`: scopes, separated by spaces."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if missing := [key for key in _KEYS[self.type] if getattr(self, key) is None]:
            raise ValueError(f"`type: {self.type}` needs {' and '.join(missing)}. Add it")
        for secret in (self.key, self.token, self.password, self.client_secret):
            secrets.add(reveal(secret))
        return self


class ConnectionSettings(Component):
    """An HTTP API, with `base_url` or `openapi`, or a database, with `database`."""

    base_url: Url | None = None
    """The API's URL. By default, it is the first server in the `openapi` document.

    If that server is only a path, the path is added to a `base_url` that has none.
    """
    openapi: OpenApi | None = None
    """The path of an OpenAPI 3 document, JSON or YAML, relative to the flow's folder."""
    servers: dict[str, Url] = {}
    """For paths and operations that have their own `servers`.

    It maps the URL in the document to the URL to call, which may be the same. `auth` is sent there
    too.
    """
    auth: Auth | None = None
    """The credentials. They are sent only to this API's host and those under `servers`."""
    database: SecretStr | None = None
    """A SQLAlchemy URL. A relative SQLite path starts at the flow's folder."""

    @property
    def url(self) -> str:
        declared = self.openapi.server if self.openapi else ""
        if self.base_url and not urlsplit(self.base_url).path and _is_path(declared):
            return urljoin(self.base_url, declared)
        return self.base_url or declared

    def server_of(self, operation: Operation) -> str:
        """Returns the URL that the operation's path is added to. Raises ValueError."""
        listed = {name.rstrip("/"): url for name, url in self.servers.items()}
        for declared in operation.servers:
            if url := listed.get(declared.rstrip("/")):
                return url.rstrip("/")
        urls = [self._placed(each).rstrip("/") for each in operation.servers or [self.url]]
        own = [url for url in urls if origin_of(url) == origin_of(self.url)]
        url = (own or urls)[0]
        if not url.startswith(("http://", "https://")):
            raise ValueError("its server has no host. Add `base_url` to the connection")
        declared = (operation.servers or [url])[0]
        if operation.servers and "{" in url:
            raise ValueError(
                f"its server {url} has a variable with no default. "
                "List it under the connection's `servers`"
            )
        if self.auth and not own:
            raise ValueError(
                f"its server is on another host, which must not get `auth` unasked. Add "
                f"`servers: {{'{declared}': '{url}'}}` to the connection, or use one with no `auth`"
            )
        return check_url(url)

    def _placed(self, declared: str) -> str:
        """Returns a declared server's URL, with `base_url` in place of the document's host."""
        root = (self.openapi.server if self.openapi else "").rstrip("/")
        if declared == self.url:
            return declared
        if root and f"{declared}/".startswith(f"{root}/"):
            return self.url.rstrip("/") + declared.removeprefix(root)
        if urlsplit(declared).netloc and origin_of(declared) in (
            origin_of(root),
            origin_of(self.url),
        ):
            declared = "/" + urlsplit(declared).path.lstrip("/")
        return urljoin(f"{self.url.rstrip('/')}/", declared)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.database:
            secrets.add_from_url(reveal(self.database))
            if self.base_url or self.openapi or self.auth:
                raise ValueError("a database's credentials go in its URL. Keep only `database`")
        elif not self.url.startswith(("http://", "https://")) and not (
            self.openapi and self.openapi.has_other_servers
        ):
            raise ValueError("it has no address. Add `base_url` for an API, or `database`")
        return self


def _is_path(url: str) -> bool:
    return url.startswith("/") and not url.startswith("//") and "{" not in url


def reveal(secret: SecretStr | None) -> str:
    """Returns a secret's text without surrounding white space, or an empty string for None."""
    return secret.get_secret_value().strip() if secret else ""
