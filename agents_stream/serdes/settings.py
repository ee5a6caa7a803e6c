"""How a flow file names a schema registry."""

from dataclasses import dataclass
from typing import Annotated, Literal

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
    apicurio_id: Literal["contentId", "globalId"] = "contentId"
    """Which of Apicurio's headers has the ID that `url` takes: `globalId` in its legacy ID mode."""

    @field_validator("password")
    @classmethod
    def _note_secret(cls, password: SecretStr) -> SecretStr:
        secrets.add(password.get_secret_value())
        return password


@dataclass(frozen=True)
class InputRegistry:
    """The flow's `input.schema_registry`, for the nodes that name none of their own."""

    settings: SchemaRegistry | None
