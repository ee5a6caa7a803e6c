"""Writes values in Confluent's wire format, with the schema of a registry's subject."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

from agents_stream.core.errors import Fault, RunError, ServerError
from agents_stream.core.jsonio import Json
from agents_stream.serdes.framing import encode_indexes, prefix
from agents_stream.serdes.reader import first_line
from agents_stream.serdes.registry import RegisteredSchema, RegistryClient

Format: TypeAlias = Literal["avro", "protobuf", "json_schema"]
_FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}


@dataclass(frozen=True)
class RecordWriter:
    schema_id: int
    _head: bytes
    _encode: Callable[[Json], bytes]

    def write(self, value: Json) -> bytes:
        """Raises Misfit."""
        return self._head + self._encode(value)


async def load_writer(
    client: RegistryClient, wanted: Format, subject: str, version: int | None, message: str | None
) -> RecordWriter:
    """Raises ServerError, also if the subject can't be used: that is no record's fault."""
    try:
        schema = await client.by_subject(subject, version)
        if (actual := _FORMATS.get(schema.kind, schema.kind)) != wanted:
            raise ValueError(f"it is {actual}, not {wanted}. Change `format` or `subject`")
        if not isinstance(schema.id, int):
            raise ValueError("the registry gives no ID for it")
        return RecordWriter(schema.id, *await _encoder(schema, prefix(schema.id), message))
    except ServerError:
        raise
    except RunError as error:
        cause = f"{error.message} Register it, or correct `subject`"
    except Exception as error:  # each library has its own for an invalid schema
        cause = f"The schema of subject '{subject}' can't be used: {first_line(error)}"
    raise ServerError(Fault.NOT_FOUND, f"{cause}.", cause)


async def _encoder(
    schema: RegisteredSchema, head: bytes, message: str | None
) -> tuple[bytes, Callable[[Json], bytes]]:
    """A format's library is imported only here, since each is slow to import."""
    if schema.kind == "AVRO":
        from agents_stream.serdes.avro import AvroSchema
        from agents_stream.serdes.avro_writer import AvroWriter

        return head, AvroWriter(AvroSchema.of(schema)).write
    if schema.kind == "JSON":
        from agents_stream.serdes.json_schema import JsonSchema

        return head, JsonSchema(schema).write
    from agents_stream.serdes.protobuf_writer import write_message
    from agents_stream.serdes.protoc import compile_schema

    file = await compile_schema(schema)
    kind = file.named(message) if message else file.at([0])
    return head + encode_indexes(file.paths[kind.full_name]), partial(write_message, kind)
