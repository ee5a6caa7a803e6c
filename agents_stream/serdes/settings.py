"""How a flow file names a schema registry."""

from typing import Annotated

from pydantic import AfterValidator, SecretStr, field_validator

from agents_stream.core.component import Component
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url


class SchemaRegistry(Component):
    """A registry with Confluent's API."""

    url: Annotated[str, AfterValidator(check_url)]
    """Such as `http://registry:8081`."""
    username: str = ""
    """The user name, for basic authentication."""
    password: SecretStr = SecretStr("")
    """Write it as `${VAR}`."""

    @field_validator("password")
    @classmethod
    def _note_secret(cls, password: SecretStr) -> SecretStr:
        secrets.add(password.get_secret_value())
        return password
