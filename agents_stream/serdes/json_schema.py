"""Reads and writes JSON that a registry's JSON Schema describes."""

import jsonschema_rs

from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import clip
from agents_stream.serdes.fitting import Misfit
from agents_stream.serdes.registry import RegisteredSchema


class JsonSchema:
    def __init__(self, schema: RegisteredSchema) -> None:
        def retrieve(uri: str) -> Json:
            return next(decode(text) for n, text in schema.referenced.items() if uri.endswith(n))

        self._validator = jsonschema_rs.validator_for(decode(schema.text), retriever=retrieve)

    def read(self, data: bytes) -> Json:
        self._validator.validate(value := decode(data))
        return value

    def write(self, value: Json) -> bytes:
        """Raises Misfit."""
        if error := next(self._validator.iter_errors(value), None):
            raise Misfit(tuple(error.instance_path), f"is invalid: {clip(error.message, 300)}")
        return encode(value)
