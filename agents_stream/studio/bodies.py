"""The base class of the API's request bodies."""

from pydantic import BaseModel, ConfigDict, model_validator

from agents_stream.core.jsonio import Json, decode, encode


class Body(BaseModel):
    """A request body that refuses unknown keys.

    If a mistyped key were ignored, a retry of one run could become a retry of all runs.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _is_plain_json(cls, given: Json) -> Json:
        """Refuse lone surrogates and very deep nesting, which FastAPI's parser lets through."""
        return decode(encode(given))
