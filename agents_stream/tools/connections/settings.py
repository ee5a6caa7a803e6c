"""One entry under `connections:`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, SecretStr, model_validator

from agents_stream.core.component import Component
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.tools.connections.openapi import OpenApi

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
    """For `api_key`."""
    header: str = "X-API-Key"
    """For `api_key`: the header that carries it."""
    query: str | None = None
    """For `api_key`: a query parameter that carries it instead."""
    token: SecretStr | None = None
    """For `bearer`."""
    username: str | None = None
    """For `basic`."""
    password: SecretStr | None = None
    """For `basic`."""
    token_url: Url | None = None
    """For `oauth2`."""
    client_id: str | None = None
    """For `oauth2`."""
    client_secret: SecretStr | None = None
    """For `oauth2`."""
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
    """By default, the first server of the `openapi` document."""
    openapi: OpenApi | None = None
    """An OpenAPI 3 document, JSON or YAML, from the flow's folder."""
    auth: Auth | None = None
    """Sent to this API's own host, and to no other."""
    database: SecretStr | None = None
    """A SQLAlchemy URL. A relative SQLite path starts at the flow's folder."""

    @property
    def url(self) -> str:
        return self.base_url or (self.openapi.server if self.openapi else "")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.database:
            secrets.add_from_url(reveal(self.database))
            if self.base_url or self.openapi or self.auth:
                raise ValueError("a database's credentials go in its URL. Keep only `database`")
        elif not self.url.startswith(("http://", "https://")):
            raise ValueError("it has no address. Add `base_url` for an API, or `database`")
        return self


def reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value().strip() if secret else ""
