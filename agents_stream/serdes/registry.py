"""Fetches schemas from a registry with Confluent's API."""

from dataclasses import dataclass
from urllib.parse import quote
from uuid import UUID

import httpx

from agents_stream.core.errors import Fault, RunError, ServerError
from agents_stream.core.http import Http, basic_auth, cause_of, shown
from agents_stream.core.jsonio import Json, decode
from agents_stream.serdes.settings import SchemaRegistry

ANSWER_SECONDS = 10
_MAX_ID = 2**31 - 1
_NO_SUCH_SCHEMA = (40401, 40402, 40403)
_NOT_OFFERED = (400, 403, 404, 405, 422, 501)
_FAULTS = {401: Fault.CREDENTIALS, 403: Fault.FORBIDDEN, 404: Fault.NOT_FOUND}


@dataclass(frozen=True)
class RegisteredSchema:
    kind: str
    """`AVRO`, `PROTOBUF` or `JSON`."""
    text: str
    referenced: dict[str, str]
    """The schemas that it refers to, by name, each after those that it uses."""
    id: int | None
    """The registry gives it only with a subject's version."""


class RegistryClient:
    """Tries each request once. Raises ServerError in an outage, and RunError for no such schema."""

    def __init__(self, settings: SchemaRegistry, http: Http) -> None:
        url = httpx.URL(settings.url)
        self.address = shown(url)
        """The URL, without credentials."""
        self._base = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._http = http
        username = settings.username or url.username
        password = settings.password.get_secret_value() or url.password
        self._headers = {"authorization": basic_auth(username, password)} if username else {}

    async def by_id(self, schema_id: int | UUID) -> RegisteredSchema:
        kind = "GUID" if isinstance(schema_id, UUID) else "ID"
        what = f"{kind} {schema_id}"
        # The registry would answer with a bare 404, which reads as an outage.
        if isinstance(schema_id, int) and schema_id > _MAX_ID:
            raise self._unknown(what)
        return await self._complete(await self._get(f"/schemas/{kind.lower()}s/{schema_id}", what))

    async def by_subject(self, subject: str, version: int | None = None) -> RegisteredSchema:
        """Fetch that version of the subject, or else its latest."""
        what = f"subject '{subject}'" + (f" and version {version}" if version else "")
        return await self._complete(await self._get(_path_of(subject, version), what))

    async def latest_if_offered(self, subject: str) -> RegisteredSchema | None:
        entry = await self._fetch(_path_of(subject), is_optional=True)
        return await self._complete(entry) if "schema" in entry else None

    async def subjects_of(self, schema_id: int) -> set[str]:
        """Return the subjects that have this schema, if the registry tells."""
        versions = await self._fetch(f"/schemas/ids/{schema_id}/versions", is_optional=True)
        return {each["subject"] for each in versions} if isinstance(versions, list) else set()

    async def _complete(self, entry: Json) -> RegisteredSchema:
        kind, referenced = entry.get("schemaType") or "AVRO", await self._referenced(entry, {})
        return RegisteredSchema(kind, entry["schema"], referenced, entry.get("id"))

    async def _referenced(self, entry: Json, found: dict[str, str]) -> dict[str, str]:
        for link in entry.get("references") or ():
            if link["name"] not in found:
                path = _path_of(link["subject"], link["version"])
                inner = await self._get(path, f"subject '{link['subject']}'")
                await self._referenced(inner, found)
                found[link["name"]] = inner["schema"]
        return found

    async def _get(self, path: str, what: str) -> Json:
        if "schema" not in (entry := await self._fetch(path)):
            raise self._unknown(what)
        return entry

    async def _fetch(self, path: str, is_optional: bool = False) -> Json:
        request = httpx.Request("GET", self._base + path, headers=self._headers)
        try:
            response = await self._http.send(request, ANSWER_SECONDS)
        except TimeoutError:
            raise self._outage(Fault.TIMEOUT, f"gave no answer in {ANSWER_SECONDS} s") from None
        except httpx.RequestError as error:
            raise self._outage(Fault.UNREACHABLE, f"can't be reached: {cause_of(error)}") from None
        try:
            body = decode(response.content)
        except ValueError:
            body = None
        entry, status = body if isinstance(body, dict) else {}, response.status_code
        # Not every registry has these paths, or lets every client read them.
        if is_optional and (response.is_success or status in _NOT_OFFERED):
            return body if isinstance(body, list) else entry
        # A bare 404 may be a proxy's, or a wrong URL, and says nothing about the schema. But a
        # registry that is older than GUIDs has no such path, and one record must not stop all.
        code = entry.get("error_code")
        unknown = status == 404 and (code in _NO_SUCH_SCHEMA or path.startswith("/schemas/guids/"))
        if unknown or (response.is_success and "schema" in entry):
            return entry
        raise self._outage(_FAULTS.get(status, Fault.UNAVAILABLE), f"answered {status}")

    def _unknown(self, what: str) -> RunError:
        message = f"The registry at {self.address} has no schema with {what}."
        return RunError("unknown_schema", message)

    def _outage(self, fault: Fault, cause: str) -> ServerError:
        summary = f"schema registry at {self.address} {cause}"
        return ServerError(fault, f"The {summary}.", f"the {summary}")


def _path_of(subject: str, version: int | None = None) -> str:
    return f"/subjects/{quote(subject, safe='')}/versions/{version or 'latest'}"
