"""The `connector` tool."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Self

from pydantic import PositiveInt, model_validator

from agents_stream.core.component import TopicName
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.urls import SAFE_METHODS
from agents_stream.core.wording import suggest
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.arguments import MERGE_PATCH, Patch
from agents_stream.tools.base import PagingTool, ParameterTool
from agents_stream.tools.connections.openapi import Operation
from agents_stream.tools.connections.pool import Connections
from agents_stream.tools.connections.settings import ConnectionSettings
from agents_stream.tools.endpoint import Endpoint
from agents_stream.tools.publish import publication
from agents_stream.tools.server import Probe
from agents_stream.tools.tracing import note_request

_QUOTED = re.compile(r"'(?:[^']|'')*'|--[^\n]*")
_PLACEHOLDER = re.compile(r"(?<![:\w\\]):(\w+)(?!:)")


class ConnectorTool(ParameterTool, PagingTool):
    """Does one of three things: calls an API's `operations`, runs `sql`, or writes to a `topic`."""

    connection: str | None = None
    """A name under `connections`, for `operations` and `sql`."""
    operations: list[str] = []
    """Operation IDs, or `GET /path` where there is none. Each becomes a tool of that name."""
    sql: str | None = None
    """One SQL statement, with `:name` for an argument. It returns `rows` or `rows_affected`."""
    max_rows: PositiveInt = 1000
    """For `sql`: the most rows to return. With more, the result has `truncated: true`."""
    topic: TopicName | None = None
    """A topic on the flow's cluster. The record commits with the run's progress."""
    key: Template | None = None
    """For `topic`: the record's key. By default, it is the run ID."""
    value: JsonTemplate | None = None
    """For `topic`: the record's value. By default, it is the arguments."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(bool, (self.operations, self.sql, self.topic))) != 1:
            raise ValueError("a connector needs exactly one of `operations`, `sql` and `topic`")
        if bool(self.connection) == bool(self.topic):
            raise ValueError("`operations` and `sql` need a `connection`, and `topic` takes none")
        if self.operations and self.parameters:
            raise ValueError(
                "an operation's parameters come from its document. Remove `parameters`"
            )
        if self.sql and "{{" in _QUOTED.sub("", self.sql):
            raise ValueError("data is never written into SQL. Use :name, and bind it under `args`")
        known = [*self.parameters, *self.args]
        for name in _PLACEHOLDER.findall(_QUOTED.sub("", self.sql or "")):
            if name not in known:
                raise ValueError(
                    f"the SQL uses :{name}, which is no argument. {suggest(name, known)}"
                )
        return self

    def declared_arguments(self) -> Schema:
        return object_of({}, others=True) if self.operations else super().declared_arguments()

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        if self.connection:
            yield "connection", "connection", self.connection
        if self.topic:
            yield "topic", "topic", self.topic

    def misfits(
        self, connections: Mapping[str, ConnectionSettings], *, as_node: bool
    ) -> Iterator[tuple[str, str]]:
        """Yields (key, problem) for each setting that doesn't fit the tool's connection."""
        if not (settings := connections.get(self.connection or "")):
            return
        if self.sql and not settings.database:
            yield "sql", f"connection '{self.connection}' has no `database`. Add one"
        elif self.operations and not settings.openapi:
            yield "operations", f"connection '{self.connection}' has no `openapi` document. Add one"
        elif as_node and len(self.operations) > 1:
            yield "operations", "a node makes one call. List one operation"
        elif settings.openapi:
            taken: dict[str, Schema] = {}
            for name in self.operations:
                try:
                    if name not in settings.openapi.names:
                        raise ValueError(
                            f"it is unknown. {suggest(name, settings.openapi.names[:2000])}"
                        )
                    operation = settings.openapi.operation(name)
                    settings.server_of(operation)
                    schema = operation.schema
                except ValueError as error:
                    yield "operations", f"'{name}' can't be called: {str(error).splitlines()[0]}"
                    return
                taken |= schema["properties"]
                if as_node and (unset := [k for k in schema["required"] if k not in self.args]):
                    yield "args", f"'{name}' needs {', '.join(unset)}. Add it under `args`"
            for name in self.args.keys() - taken.keys():
                yield "args", f"no operation takes '{name}'. {suggest(name, taken)}"

    async def open(self, name: str, resources: Resources) -> list[Action]:
        connections = resources[Connections]
        if self.topic:
            publish = partial(publication, topic=self.topic, key=self.key, value=self.value)
            return [Action(self, name, self.description, self.declared_arguments(), publish)]
        assert self.connection
        if sql := self.sql:
            database = connections.database(self.connection)
            endpoint = Endpoint(self, name, database.server, Probe(database.probe), has_key=False)

            async def query(call: Invocation) -> Json:
                send = partial(database.execute, sql, call.arguments, self.max_rows)
                note_request(call, connection=self.connection, sql=sql)
                return await endpoint.call(call.step, send, call.span)

            schema = self.declared_arguments()
            return [Action(self, name, self.description, schema, query, times_itself=True)]
        document = connections.settings[self.connection].openapi
        assert document
        return [
            self._action(self.connection, document.operation(each), resources)
            for each in self.operations
        ]

    def _action(self, connection: str, operation: Operation, resources: Resources) -> Action:
        from agents_stream.tools.connections.request import build_request
        from agents_stream.tools.paging import fetch_pages
        from agents_stream.tools.web import endpoint_at

        name, schema, api = operation.name, operation.schema, resources[Connections].api(connection)
        server = resources[Connections].settings[connection].server_of(operation)
        endpoint = endpoint_at(server, self, name, resources)
        repeatable = operation.method in SAFE_METHODS

        async def run(call: Invocation) -> Json:
            headers = call.trace_headers
            if not repeatable or self.idempotent is False:
                headers["idempotency-key"] = call.key
            request = build_request(server, operation, call.arguments, headers)
            return await fetch_pages(
                request,
                lambda each: endpoint.call(call.step, partial(api.send, each), call.span),
                self,
                call,
            )

        merges = MERGE_PATCH in operation.media_type
        in_body = [k for k, p in operation.parameters.items() if p.location in ("field", "body")]
        patch = (
            Patch(frozenset(in_body), merges) if merges or operation.method == "PATCH" else Patch()
        )
        description = (f"{self.description} {operation.description}".strip() + patch.note).strip()
        return Action(
            self,
            name,
            description,
            schema,
            run,
            repeatable,
            fills_defaults=False,
            patch=patch,
            times_itself=True,
        )
