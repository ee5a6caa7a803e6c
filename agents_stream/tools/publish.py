"""The `publish` tool, which writes a record to a topic. A connector's `topic` does so too."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from pydantic import PositiveInt, model_validator

from agents_stream.core.component import TopicName
from agents_stream.core.errors import ToolError
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.serdes.fitting import Misfit
from agents_stream.serdes.settings import InputRegistry, SchemaRegistry
from agents_stream.steps.outcomes import Publication
from agents_stream.steps.spans import TOOL_REQUEST
from agents_stream.steps.step import Step
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import ParameterTool
from agents_stream.tools.endpoint import Attempt, Endpoint, FixedLimits, Phase
from agents_stream.tools.server import Probe, Servers
from agents_stream.tools.tracing import note_request

if TYPE_CHECKING:
    from agents_stream.serdes.writer import RecordWriter

# A value that doesn't fit has the subject fetched again, but no more often than this.
REFRESH_SECONDS = 5


class PublishTool(ParameterTool):
    """Writes a record to a topic, exactly once. See [Publishing](input.md#publishing)."""

    topic: TopicName
    """A topic on the flow's cluster. It is created if it is missing."""
    key: Template | None = None
    """The record's key, as text. By default, it is the run ID."""
    headers: dict[str, Template] = {}
    """The record's headers, as text."""
    value: JsonTemplate | None = None
    """The record's value. By default, it is the arguments."""
    format: Literal["json", "avro", "protobuf", "json_schema"] = "json"
    """All but `json` are written in Confluent's wire format, with the schema of `subject`."""
    subject: str | None = None
    """The registry's subject that has the value's schema, such as `replies-value`."""
    subject_version: PositiveInt | None = None
    """The version of `subject`. By default, the latest."""
    message: str | None = None
    """For `protobuf`: the message's name. By default, the schema's first."""
    schema_registry: SchemaRegistry | None = None
    """The registry that has `subject`. By default, `input.schema_registry`."""

    @model_validator(mode="after")
    def _keys_fit_the_format(self) -> Self:
        if self.value is None and not (self.args or self.parameters):
            raise ValueError("there is nothing to publish. Add `value`")
        if self.format != "json" and not self.subject:
            raise ValueError(
                f"`format: {self.format}` needs a schema. Name its subject, as in "
                f"`subject: {self.topic}-value`"
            )
        for key in ("subject", "subject_version", "schema_registry"):
            if self.format == "json" and getattr(self, key):
                raise ValueError(
                    f"plain JSON has no `{key}`. Set `format` to avro, protobuf or json_schema"
                )
        if self.message and self.format != "protobuf":
            raise ValueError("`message` is only for `format: protobuf`. Remove it")
        if "" in self.headers:
            raise ValueError("a header's name is empty. Give it one")
        return self

    def output_schema(self) -> Schema:
        return object_of({"published": {"type": "string"}})

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "topic", "topic", self.topic

    async def open(self, name: str, resources: Resources) -> list[Action]:
        subject = None if self.format == "json" else _Subject(self, name, resources)
        run, schema = partial(self._publish, subject), self.declared_arguments()
        return [Action(self, name, self.description, schema, run, times_itself=bool(subject))]

    async def load_writer(self, resources: Resources) -> "RecordWriter":
        """Fetch the subject's schema. Raises ServerError."""
        from agents_stream.core.http import Http
        from agents_stream.serdes.registry import RegistryClient
        from agents_stream.serdes.writer import load_writer

        settings = self.schema_registry or resources[InputRegistry].settings
        assert settings and self.subject and self.format != "json"
        client = RegistryClient(settings, resources[Http])
        return await load_writer(
            client, self.format, self.subject, self.subject_version, self.message
        )

    async def _publish(self, subject: "_Subject | None", call: Invocation) -> Publication:
        record = await publication(call, self.topic, self.key, self.value)
        if record.value is None and self.value:
            await self.value.defined_value(call.scope)  # a mistyped path must not publish `null`
        headers = {name: await text.text(call.scope) for name, text in self.headers.items()}
        if headers:
            call.span.attributes[TOOL_REQUEST]["headers"] = headers
        value = await subject.write(call.step, record.value) if subject else record.value
        return replace(record, value=value, headers=record.headers | headers)


async def publication(
    call: Invocation, topic: str, key: Template | None, value: JsonTemplate | None
) -> Publication:
    """Make a call's record. By default its key is the run ID, and its value the arguments."""
    text = await key.text(call.scope) if key else call.step.context.run_id
    content = await value.value(call.scope) if value else call.arguments
    note_request(call, topic=topic, key=text, value=content)
    return Publication(topic, text, content, call.key, call.trace_headers)


class _Subject:
    """Writes values with a subject's schema. It waits out the registry's outages, as tools do."""

    def __init__(self, tool: PublishTool, name: str, resources: Resources) -> None:
        self._tool = tool
        self._load = partial(tool.load_writer, resources)
        # A server of its own, so that a missing subject pauses no other.
        server = resources[Servers].at(self, "the schema registry")
        self._endpoint = Endpoint(FixedLimits(tool.timeout), name, server, Probe(self._load))
        self._writer: RecordWriter | None = None
        self._loaded_at = 0.0
        self._loading = asyncio.Lock()

    async def write(self, step: Step, value: Json) -> bytes:
        """Raises ToolError."""
        writer = self._writer or await self._fetch(step)
        try:
            try:
                return writer.write(value)
            except Misfit:
                if self._tool.subject_version or self._is_fresh:
                    raise
            writer = await self._fetch(step)
            return writer.write(value)
        except Misfit as misfit:
            raise ToolError(
                f"Nothing was published to {self._tool.topic}: {misfit}"
                f"{'' if str(misfit).endswith('?') else '.'} Make the value fit schema "
                f"{writer.schema_id} of subject '{self._tool.subject}', or register one that fits."
            ) from None

    @property
    def _is_fresh(self) -> bool:
        return bool(self._writer) and time.monotonic() - self._loaded_at < REFRESH_SECONDS

    async def _fetch(self, step: Step) -> "RecordWriter":
        await self._endpoint.call(step, self._refresh)
        assert self._writer
        return self._writer

    async def _refresh(self, attempt: Attempt) -> None:
        attempt.phase = Phase.CONNECTING  # none of the run's data is sent, so none is to blame
        async with self._loading:
            if not self._is_fresh:
                self._writer, self._loaded_at = await self._load(), time.monotonic()
