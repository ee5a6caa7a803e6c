"""The base class of every stored record."""

from functools import partial
from operator import is_, not_
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agents_stream.core import settings

OMIT_NONE = Field(exclude_if=partial(is_, None))
"""Annotates a field that a record leaves out, rather than write a null."""
OMIT_EMPTY = Field(exclude_if=not_)
"""Annotates a field that a record leaves out while it is false, zero or empty."""
Omissible: TypeAlias = Annotated[str | None, OMIT_NONE]
_set = object.__setattr__


class Data(BaseModel):
    """Part of a stored record. Readers skip unknown fields, so a release can add some."""

    model_config = ConfigDict(
        use_attribute_docstrings=settings.field_descriptions,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def replace(self, **changes: Any) -> Self:
        """Return a shallow copy with these fields changed, for half the cost of `model_copy`."""
        copy = object.__new__(type(self))
        _set(copy, "__dict__", self.__dict__ | changes)
        _set(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(changes))
        _set(copy, "__pydantic_extra__", None)
        _set(copy, "__pydantic_private__", None)
        return copy


Stored = TypeVar("Stored", bound=Data)
