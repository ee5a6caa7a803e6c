"""Events in Confluent's wire format: a zero byte, a schema's ID, then Avro or JSON."""

import asyncio
import io
from base64 import b64encode
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx
import jsonschema_rs
from pydantic_core import to_json

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http, basic_auth, cause_of, shown
from agents_stream.core.jsonio import Json, decode
from agents_stream.core.log import log
from agents_stream.core.wording import clip, describe
from agents_stream.flow.settings import SchemaRegistry
from agents_stream.models.limiter import backoff

Decoder = Callable[[bytes], Json]
_NO_SUCH_SCHEMA = (40401, 40402, 40403)


class Registry:
    def __init__(self, settings: SchemaRegistry, http: Http) -> None:
        self.outage: str | None = None
        self._url = httpx.URL(settings.url)
        self._http = http
        username = settings.username or self._url.username
        password = settings.password.get_secret_value() or self._url.password
        self._headers = {"authorization": basic_auth(username, password)} if username else {}
        self._decoders: dict[int, Decoder] = {}
        self._fetching = asyncio.Lock()

    async def decode(self, value: bytes) -> Json:
        """Waits out an outage of the registry. Raises RunError."""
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
        referenced = await self._referenced(entry, {})
        build = _avro_decoder if kind == "AVRO" else _json_decoder
        return build(decode(entry["schema"]), referenced)

    async def _referenced(self, entry: Json, found: dict[str, Json]) -> dict[str, Json]:
        """By name, each after those that it uses."""
        for link in entry.get("references") or ():
            if link["name"] not in found:
                path = f"/subjects/{quote(link['subject'], safe='')}/versions/{link['version']}"
                inner = await self._get(path, f"subject {link['subject']}")
                await self._referenced(inner, found)
                found[link["name"]] = decode(inner["schema"])
        return found

    async def _get(self, path: str, what: str) -> Json:
        url = str(self._url.copy_with(userinfo=b"")).rstrip("/") + path
        failures = 0
        while isinstance(entry := await self._try(url), str):
            failures += 1
            if self.outage is None:
                log.warning("schema registry paused", url=shown(self._url), reason=entry)
            self.outage = f"The schema registry at {shown(self._url)} {entry}."
            await asyncio.sleep(backoff(failures, longest=5))
        self.outage = None
        if "schema" not in entry:
            message = f"The registry at {shown(self._url)} has no schema with {what}."
            raise RunError("unknown_schema", f"{message} Check which registry upstream uses.")
        return entry

    async def _try(self, url: str) -> dict[str, Json] | str:
        """The registry's own answer, or else what is wrong with the registry."""
        try:
            response = await self._http.send(httpx.Request("GET", url, headers=self._headers), 10)
        except TimeoutError:
            return "gave no answer in 10 s"
        except httpx.RequestError as error:
            return f"can't be reached: {cause_of(error)}"
        try:
            entry = dict(decode(response.content))
        except (ValueError, TypeError):
            entry = {}
        # A bare 404 may be a proxy's, or a wrong URL, and says nothing about the schema.
        unknown = response.status_code == 404 and entry.get("error_code") in _NO_SUCH_SCHEMA
        if unknown or (response.is_success and "schema" in entry):
            return entry
        return f"answered {response.status_code}"


def _avro_decoder(schema: Json, referenced: dict[str, Json]) -> Decoder:
    import fastavro

    named: dict[str, Any] = {}
    for inner in referenced.values():
        fastavro.parse_schema(inner, named)
    parsed = fastavro.parse_schema(schema, named)

    def read(data: bytes) -> Json:
        return decode(to_json(_plain(fastavro.schemaless_reader(io.BytesIO(data), parsed))))

    return read


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and value - value != 0:
        return None  # JSON has no NaN or infinity
    return b64encode(value).decode() if isinstance(value, bytes) else value


def _json_decoder(schema: Json, referenced: dict[str, Json]) -> Decoder:
    def retrieve(uri: str) -> Json:
        return next(inner for name, inner in referenced.items() if uri.endswith(name))

    validator = jsonschema_rs.validator_for(schema, retriever=retrieve)

    def read(data: bytes) -> Json:
        validator.validate(event := decode(data))
        return event

    return read
