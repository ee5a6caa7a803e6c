"""Reads keys and values as JSON, each with the schema that wrote it."""

from collections.abc import Callable, Sequence
from uuid import UUID

from agents_stream.core.errors import RunError, ServerError
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import clip, describe
from agents_stream.serdes.framing import Frame, split_indexes
from agents_stream.serdes.registry import RegisteredSchema, RegistryClient

Decoder = Callable[[Frame], Json]


class RecordReader:
    """Fetches each schema once. A format's library is imported when it is first needed."""

    def __init__(
        self,
        client: RegistryClient,
        what: str,
        required: Sequence[str] = (),
        subject: str | None = None,
    ) -> None:
        """`what` names the records in errors.

        An Avro schema that lacks one of the `required` fields gets it from the latest schema of
        its own subject, or else of `subject`.
        """
        self._client = client
        self._what = what
        self._required = required
        self._subject = subject
        self._decoders: dict[int | UUID, Decoder | str] = {}
        """Text says why that schema can't be used."""

    def knows(self, schema_id: int | UUID) -> bool:
        return schema_id in self._decoders

    async def load(self, schema_id: int | UUID) -> None:
        """Raises ServerError in an outage, and RunError if the registry has no such schema."""
        try:
            self._decoders[schema_id] = await self._decoder(schema_id)
        except ServerError:
            raise
        except RunError as error:
            fix = "Check which registry upstream uses."
            raise RunError(error.code, f"{error.message} {fix}") from None
        except Exception as error:  # each library has its own for an invalid schema
            self._decoders[schema_id] = first_line(error)

    def read(self, frame: Frame) -> Json:
        """Decode with a schema that has been loaded. Raises RunError."""
        cause = decoder = self._decoders[frame.schema_id]
        if not isinstance(decoder, str):
            try:
                return decoder(frame)
            except Exception as error:  # a decoder raises whatever the bytes lead it into
                cause = first_line(error)
        message = f"The {self._what} can't be read with schema {frame.schema_id}: {cause}."
        raise RunError("undecodable", message)

    async def _decoder(self, schema_id: int | UUID) -> Decoder:
        schema = await self._client.by_id(schema_id)
        if schema.kind == "AVRO":
            return await self._avro(schema_id, schema)
        if schema.kind == "PROTOBUF":
            return await _protobuf(schema)
        if schema.kind == "JSON":
            from agents_stream.serdes.json_schema import JsonSchema

            checked = JsonSchema(schema)
            return lambda frame: checked.read(frame.data)
        raise ValueError(f"it is {schema.kind}. Use Avro, Protobuf or JSON Schema")

    async def _avro(self, schema_id: int | UUID, schema: RegisteredSchema) -> Decoder:
        from agents_stream.serdes.avro import AvroSchema

        writer = AvroSchema.of(schema)

        def read(frame: Frame) -> Json:
            # Bytes left over show that a header was copied from another record, or that a binary
            # key only happens to start like an ID.
            return writer.read(frame.data, whole=frame.in_header or self._what == "key")

        # Only events that would fail take anything from a later schema.
        missing = [name for name in self._required if name not in writer.fields]
        if not (writer.fields and missing and (latest := await self._latest_avro(schema_id))):
            return read
        newer = AvroSchema.of(latest)
        return lambda frame: (event := read(frame)) | newer.fill(event, missing)

    async def _latest_avro(self, schema_id: int | UUID) -> RegisteredSchema | None:
        subjects = await self._client.subjects_of(schema_id) if isinstance(schema_id, int) else ()
        subject = min(subjects) if len(subjects) == 1 else self._subject
        latest = await self._client.latest_if_offered(subject) if subject else None
        return latest if latest and latest.kind == "AVRO" else None


async def _protobuf(schema: RegisteredSchema) -> Decoder:
    from agents_stream.serdes.protobuf import read_message
    from agents_stream.serdes.protoc import compile_schema

    file = await compile_schema(schema)

    def read(frame: Frame) -> Json:
        if frame.message_names is not None:
            return read_message(file.first_named(frame.message_names), frame.data)
        if frame.in_header:
            return read_message(file.at(split_indexes(frame.indexes or b"\0")[0]), frame.data)
        indexes, data = split_indexes(frame.data)
        return read_message(file.at(indexes), data)

    return read


def first_line(error: Exception) -> str:
    text = str(error) if type(error) is ValueError else describe(error)
    return clip(text.partition("\n")[0], 500).rstrip(".")
