"""`monitor.webhooks` and `monitor.studio_url` in a flow file."""

from base64 import b64decode
from typing import Annotated, Literal, Self, TypeAlias
from urllib.parse import quote, urlsplit

from pydantic import Field as Constraint
from pydantic import SecretStr, field_validator, model_validator

from agents_stream.core.component import Component
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url

Kind: TypeAlias = Literal["alerts", "escalations"]

_PREFIX = "whsec_"
_MAKE_ONE = f"Make one with `echo {_PREFIX}$(openssl rand -base64 32)`"


class Webhook(Component):
    """An address that is sent alerts and new escalations. See [Alerts](alerts.md#webhooks)."""

    url: SecretStr
    """A credential, so write it as `${VAR}`. Empty: nothing is sent."""
    format: Literal["json", "slack"] = "json"
    """`json` is signed as Standard Webhooks specifies. `slack` is for an incoming webhook."""
    secret: SecretStr = SecretStr("")
    """The signing key that `json` needs: `whsec_` and then 24 to 64 random bytes in base64."""
    send: Annotated[list[Kind], Constraint(min_length=1)] = ["alerts", "escalations"]
    """What it is sent."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, given: SecretStr) -> SecretStr:
        secrets.add(url := given.get_secret_value().strip())
        try:
            return SecretStr(url and check_url(url))
        except ValueError:  # its message may quote a part of the URL
            raise ValueError("expected a URL with http:// or https:// and a valid host") from None

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, given: SecretStr) -> SecretStr:
        secret = given.get_secret_value().strip()
        secrets.add(secret.removeprefix(_PREFIX))
        if secret and not 24 <= len(_key_of(secret)) <= 64:
            raise ValueError(f"expected {_PREFIX} and then 24 to 64 bytes in base64. {_MAKE_ONE}")
        return SecretStr(secret)

    @model_validator(mode="after")
    def _json_is_signed(self) -> Self:
        if self.url and self.format == "json" and not self.secret:
            raise ValueError(
                f"`format: json` needs a `secret`. {_MAKE_ONE}, or write `format: slack`"
            )
        return self

    @property
    def key(self) -> bytes:
        """The bytes that `secret` stands for. It is empty without one."""
        return _key_of(self.secret.get_secret_value())


def _key_of(secret: str) -> bytes:
    encoded = secret.removeprefix(_PREFIX).rstrip("=")
    try:
        return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def check_studio_url(url: str) -> str:
    """Return the address in the form that links begin with, or raise ValueError."""
    parts = urlsplit(url and check_url(url))
    if "?" in url or "#" in url or "@" in parts.netloc:
        raise ValueError(
            "everyone who gets a message sees this address. Leave out its login, and all from "
            "a ? or # on, such as the studio's token"
        )
    return quote(url.rstrip("/"), safe=":/%[]")
