"""What every request's body has in common."""

from pydantic import BaseModel, ConfigDict, model_validator

from agents_stream.core.jsonio import Json, decode, encode


class Body(BaseModel):
    """A mistyped key is refused: ignored, it could turn a retry of one run into a retry of all."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _is_plain_json(cls, given: Json) -> Json:
        """FastAPI's parser lets through lone surrogates, and any depth."""
        return decode(encode(given))
