"""The base class of every stored record."""

from typing import Annotated, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agents_stream.core import settings

Omissible: TypeAlias = Annotated[str | None, Field(exclude_if=lambda text: text is None)]
"""Text that a record leaves out, rather than write a null."""


class Data(BaseModel):
    """Part of a stored record. Readers skip unknown fields, so a release can add some."""

    model_config = ConfigDict(
        use_attribute_docstrings=settings.field_descriptions,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


Stored = TypeVar("Stored", bound=Data)
