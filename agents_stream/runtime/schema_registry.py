"""Events in Confluent's wire format: a zero byte, a schema's ID, then Avro or JSON."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

import httpx
import jsonschema_rs

from agents_stream.core.errors import RunError
from agents_stream.core.fields import object_of
from agents_stream.core.http import Http, basic_auth, cause_of, shown
from agents_stream.core.jsonio import Json, decode
from agents_stream.core.log import log
from agents_stream.core.wording import clip, describe
from agents_stream.flow.input import Input
from agents_stream.models.limiter import backoff

if TYPE_CHECKING:
    from agents_stream.runtime.avro import AvroSchema

Decoder = Callable[[bytes], Json]
_NO_SUCH_SCHEMA = (40401, 40402, 40403)
_NOT_OFFERED = (400, 403, 404, 405, 422, 501)


class Registry:
    def __init__(self, events: Input, http: Http) -> None:
        settings = events.schema_registry
        assert settings
        self.outage: str | None = None
        self._url = httpx.URL(settings.url)
        self._http = http
        username = settings.username or self._url.username
        password = settings.password.get_secret_value() or self._url.password
        self._headers = {"authorization": basic_auth(username, password)} if username else {}
        self._decoders: dict[int, Decoder] = {}
        self._topic = events.topic
        self._required = object_of(events.fields)["required"]
        self._fetching = asyncio.Lock()

    async def decode(self, value: bytes) -> Json:
        """Decode an event, waiting out any outage of the registry. Raises RunError."""
        if len(value) < 5:
            raise RunError("undecodable", "The event starts with a zero byte and has no schema ID.")
        schema_id = int.from_bytes(value[1:5], "big")
        try:
            if schema_id not in self._decoders:
                async with self._fetching:
                    if schema_id not in self._decoders:
                        self._decoders[schema_id] = await self._decoder(schema_id)
            return self._decoders[schema_id](value[5:])
        except RunError:
            raise
        except Exception as error:  # fastavro raises whatever the bytes lead it into
            cause = clip(describe(error).splitlines()[0], 500)
            message = f"The event can't be read with schema {schema_id}: {cause}."
            raise RunError("undecodable", message) from None

    async def _decoder(self, schema_id: int) -> Decoder:
        entry = await self._get(f"/schemas/ids/{schema_id}", f"ID {schema_id}")
        kind = entry.get("schemaType") or "AVRO"
        if kind not in ("AVRO", "JSON"):
            raise RunError("undecodable", f"Schema {schema_id} is {kind}. Use Avro or JSON Schema.")
        if kind == "JSON":
            return _json_decoder(decode(entry["schema"]), await self._referenced(entry, {}))
        writer = await self._avro(entry)
        # Only events that would fail take anything from a later schema.
        missing = [name for name in self._required if name not in writer.fields]
        if not (writer.fields and missing and (latest := await self._latest(schema_id))):
            return writer.read
        return lambda data: (event := writer.read(data)) | latest.fill(event, missing)

    async def _avro(self, entry: Json) -> "AvroSchema":
        from agents_stream.runtime.avro import AvroSchema  # fastavro is slow to import

        return AvroSchema(decode(entry["schema"]), (await self._referenced(entry, {})).values())

    async def _latest(self, schema_id: int) -> "AvroSchema | None":
        """Fetch the newest version of the schema's only subject, or else of the topic's."""
        versions = await self._fetch(f"/schemas/ids/{schema_id}/versions", is_optional=True)
        subjects = {each["subject"] for each in versions} if isinstance(versions, list) else set()
        if len(subjects) != 1 and not self._topic:
            return None
        subject = subjects.pop() if len(subjects) == 1 else f"{self._topic}-value"
        path = f"/subjects/{quote(subject, safe='')}/versions/latest"
        entry = await self._fetch(path, is_optional=True)
        is_avro = "schema" in entry and (entry.get("schemaType") or "AVRO") == "AVRO"
        return await self._avro(entry) if is_avro else None

    async def _referenced(self, entry: Json, found: dict[str, Json]) -> dict[str, Json]:
        """Fetch the schemas that it refers to, by name, each after those that it uses."""
        for link in entry.get("references") or ():
            if link["name"] not in found:
                path = f"/subjects/{quote(link['subject'], safe='')}/versions/{link['version']}"
                inner = await self._get(path, f"subject {link['subject']}")
                await self._referenced(inner, found)
                found[link["name"]] = decode(inner["schema"])
        return found

    async def _get(self, path: str, what: str) -> Json:
        if "schema" not in (entry := await self._fetch(path)):
            message = f"The registry at {shown(self._url)} has no schema with {what}."
            raise RunError("unknown_schema", f"{message} Check which registry upstream uses.")
        return entry

    async def _fetch(self, path: str, is_optional: bool = False) -> Json:
        url = str(self._url.copy_with(userinfo=b"")).rstrip("/") + path
        failures = 0
        while isinstance(entry := await self._try(url, is_optional), str):
            failures += 1
            if self.outage is None:
                log.warning("schema registry paused", url=shown(self._url), reason=entry)
            self.outage = f"The schema registry at {shown(self._url)} {entry}."
            await asyncio.sleep(backoff(failures, longest=5))
        self.outage = None
        return entry

    async def _try(self, url: str, is_optional: bool) -> dict[str, Json] | list[Json] | str:
        """Make one request. Returns the registry's JSON, or text that says why it is down."""
        try:
            response = await self._http.send(httpx.Request("GET", url, headers=self._headers), 10)
        except TimeoutError:
            return "gave no answer in 10 s"
        except httpx.RequestError as error:
            return f"can't be reached: {cause_of(error)}"
        try:
            body = decode(response.content)
        except ValueError:
            body = None
        entry = body if isinstance(body, dict) else {}
        # Not every registry has these paths, or lets every client read them.
        if is_optional and (response.is_success or response.status_code in _NOT_OFFERED):
            return body if isinstance(body, list) else entry
        # A bare 404 may be a proxy's, or a wrong URL, and says nothing about the schema.
        unknown = response.status_code == 404 and entry.get("error_code") in _NO_SUCH_SCHEMA
        if unknown or (response.is_success and "schema" in entry):
            return entry
        return f"answered {response.status_code}"


def _json_decoder(schema: Json, referenced: dict[str, Json]) -> Decoder:
    def retrieve(uri: str) -> Json:
        return next(inner for name, inner in referenced.items() if uri.endswith(name))

    validator = jsonschema_rs.validator_for(schema, retriever=retrieve)

    def read(data: bytes) -> Json:
        validator.validate(event := decode(data))
        return event

    return read
