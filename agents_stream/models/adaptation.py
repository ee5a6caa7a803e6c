"""Adapts a request that a server has rejected, and remembers what worked for later requests."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from agents_stream.core.errors import Fault
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip
from agents_stream.models.chat import Request
from agents_stream.models.dialects import Dialects
from agents_stream.models.error_responses import ErrorResponse
from agents_stream.models.quirks import (
    FOREIGN_REASONING,
    NO_FORMAT,
    QUIRKS,
    SCHEMA_COMPLAINT,
    Quirk,
)

MAX_REMEMBERED_SCHEMAS = 1024


class SchemaMode(IntEnum):
    """How much of a request's schemas is sent: all, a simplified form, or no response format."""

    FULL = 0
    PLAIN = 1
    NO_FORMAT = 2


_SENT = {
    SchemaMode.PLAIN: "it is sent with types and choices only",
    SchemaMode.NO_FORMAT: "it stands in the prompt only",
}


@dataclass(frozen=True, slots=True)
class Adaptation:
    """The changes that a request needs for one server to accept it."""

    quirks: tuple[Quirk, ...] = ()
    schemas: SchemaMode = SchemaMode.FULL
    complaint: str = ""
    """The server's error message about the schemas."""
    drops_reasoning: bool = False

    @property
    def warning(self) -> str:
        """The warning for a simplified schema.

        It omits `complaint`, which may quote another run.
        """
        return f"refused a schema, so {_SENT[self.schemas]}. Replies are still checked against it."

    def request(self, request: Request, dialects: Dialects) -> Request:
        """Apply the changes that come before the provider writes the request's body."""
        if self.drops_reasoning:
            request = replace(request, messages=[replace(m, native={}) for m in request.messages])
        return dialects.translate(request, plainly=self.schemas > SchemaMode.FULL)

    def body(self, body: dict[str, Json]) -> dict[str, Json]:
        """Apply the changes to the body that the provider has written."""
        for quirk in self.quirks + NO_FORMAT * (self.schemas is SchemaMode.NO_FORMAT):
            body = quirk.apply(body)
        return body

    def alternatives(self, error: ErrorResponse) -> Iterator["Adaptation"]:
        """Yield the adaptations that might avoid this error, the least lossy first."""
        if error.fault is Fault.REJECTED:
            for quirk in QUIRKS:
                if error.says(quirk.complaint):
                    yield replace(self, quirks=(*self.quirks, quirk))
            if error.says(FOREIGN_REASONING):
                yield replace(self, drops_reasoning=True)
        # Ollama answers 500 to a schema that it can't turn into a grammar.
        blames_request = error.fault is Fault.REJECTED or error.status == 500
        if blames_request and error.says(SCHEMA_COMPLAINT):
            complaint = clip(secrets.hide(error.message), 300)
            for schemas in _SENT:
                if schemas > self.schemas:
                    yield replace(self, schemas=schemas, complaint=complaint)


class Adaptations:
    """The adaptations that have worked for one model.

    A rejected field is adapted in all requests, and a rejected schema only where it is used.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._for_all = Adaptation()
        self._by_schema: dict[str, Adaptation] = {}

    def known(self, request: Request) -> Adaptation:
        own = self._by_schema.get(_schemas_of(request)) if self._by_schema else None
        return replace(own, quirks=self._for_all.quirks) if own else self._for_all

    def remember(self, request: Request, taken: Adaptation) -> None:
        for quirk in taken.quirks:
            if quirk not in self._for_all.quirks:
                log.info("model refuses a field", model=self._model, field=quirk.field)
                self._for_all = Adaptation((*self._for_all.quirks, quirk))
        if taken.schemas:
            if len(self._by_schema) >= MAX_REMEMBERED_SCHEMAS:
                self._by_schema.clear()
            self._by_schema[_schemas_of(request)] = replace(taken, drops_reasoning=False)


def _schemas_of(request: Request) -> str:
    tools = [tool.parameters for tool in request.tools]
    return stable_id(tools, None if request.offers_tools else request.schema)
