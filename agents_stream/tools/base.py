"""What every tool type declares, and how one of its actions is called."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

from pydantic import PositiveInt

from agents_stream.core.component import Component, Duration
from agents_stream.core.errors import RunBlocked, ToolError
from agents_stream.core.expressions import Scope
from agents_stream.core.fields import Field, Schema, Shape, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.outcomes import Ask, Publication
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.core.step import Step
from agents_stream.core.templates import JsonTemplate
from agents_stream.core.token import Answer

DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True, slots=True)
class Invocation:
    step: Step
    arguments: dict[str, Json]
    scope: Scope
    """The step's scope, with `$args`."""
    key: str
    """The idempotency key."""


class Tool(Component):
    """Keys that all tools share."""

    type: str
    description: str = ""
    """Tells the model when to use the tool."""
    args: dict[str, JsonTemplate] = {}
    """Arguments that are fixed, or bound from `$vars`. The model neither sees nor sets them."""
    idempotent: bool | None = None
    """Whether a repeat does no harm. If not, progress is saved before and after each call."""
    timeout: Duration | None = None
    """60 s if not set; no limit for a tool that waits (`flow`, `agent`, `escalation`)."""
    max_result_chars: PositiveInt = 20_000
    """A longer result is cut before the model sees it, with a note."""

    @abstractmethod
    async def open(self, name: str, resources: Resources) -> list["Action"]:
        """What the model is offered: one action, or several for a server's tools."""

    def declared_arguments(self) -> Schema | None:
        """The schema of `$args`, where the flow file shows it."""
        return None

    def output_schema(self) -> Schema:
        return {}

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        """What it names elsewhere, as (its key, the kind of thing, the name)."""
        return iter(())

    def settle(self, answer: Answer) -> Json:
        """The result of a call that waited."""
        if answer.status == "succeeded":
            return answer.output
        if answer.cause is None:
            raise ToolError(f"No answer came within the `timeout` of {self.timeout:g} s.")
        message = f"Node '{answer.cause.node}' of the called flow: {answer.cause.message}"
        if answer.status == "blocked":
            raise RunBlocked(answer.cause.code, message)
        raise ToolError(message)


class ParameterTool(Tool):
    """A tool whose parameters are declared in the flow file."""

    parameters: dict[str, Field] = {}
    """The typed arguments, seen by templates as `$args`."""

    def declared_arguments(self) -> Schema:
        return object_of({name: {} for name in self.args} | self.parameters)


@dataclass(frozen=True)
class Action:
    """One thing that can be called."""

    tool: Tool
    name: str
    description: str
    schema: Schema
    run: Callable[[Invocation], Awaitable[Json | Ask | Publication]]
    repeatable: bool = False
    """The default for the tool's `idempotent`."""
    waits: bool = False
    """It only returns an ask, so there is nothing to repeat or to time."""
    passes_others: bool = False
    """It takes fixed arguments that its schema doesn't name."""
    in_process: bool = False
    """It runs the user's own code here, where it could take the worker down."""
    turns: asyncio.Semaphore | None = None
    """Bounds its calls. Time spent queuing for a turn doesn't count against the timeout."""

    @property
    def idempotent(self) -> bool:
        chosen = self.tool.idempotent
        return self.waits or (self.repeatable if chosen is None else chosen)

    @cached_property
    def offered_schema(self) -> Schema:
        fixed = self.tool.args
        return self.schema | {
            "properties": {k: v for k, v in self._shape.fields.items() if k not in fixed},
            "required": [name for name in self.schema.get("required", ()) if name not in fixed],
        }

    @cached_property
    def _shape(self) -> Shape:
        return Shape(self.schema)

    async def call(
        self, step: Step, scope: Scope, chosen: dict[str, Json], key: str
    ) -> Json | Ask | Publication:
        """Check the arguments and run. Raises ToolError if the caller might do better."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.name,
            "gen_ai.tool.call.arguments": chosen,
            "agents_stream.idempotency_key": key,
        }
        with step.spans.record(f"execute_tool {self.name}", attributes) as span:
            arguments = await self._arguments(scope, chosen)
            span.attributes["gen_ai.tool.call.arguments"] = arguments
            metadata = scope["$metadata"] | {"idempotency_key": key}
            scope = {**scope, "$args": arguments, "$metadata": metadata}
            result = await self._run(Invocation(step, arguments, scope, key))
            if not isinstance(result, Ask | Publication):
                result = span.attributes["gen_ai.tool.call.result"] = secrets.hide_within(result)
            return result

    async def _arguments(self, scope: Scope, chosen: dict[str, Json]) -> dict[str, Json]:
        # A tool with several actions fixes an argument only for those that take it.
        fixed = {
            name: await template.value(scope)
            for name, template in self.tool.args.items()
            if name in self._shape.fields or self.passes_others
        }
        try:
            return self._shape.accept(chosen | fixed)
        except ValueError as error:
            raise ToolError(secrets.hide(f"Invalid arguments for '{self.name}': {error}")) from None

    async def _run(self, invocation: Invocation) -> Json:
        seconds = None if self.waits else self.tool.timeout or DEFAULT_TIMEOUT
        guard = invocation.step.driver.hazard() if self.in_process else nullcontext()
        try:
            async with self.turns or nullcontext(), guard, asyncio.timeout(seconds):
                return await self.run(invocation)
        except TimeoutError:
            raise ToolError(f"'{self.name}' ran past its `timeout` of {seconds:g} s.") from None
        except ToolError as error:
            raise ToolError(secrets.hide(error.message)) from None


def deliver(step: Step, result: Json | Publication) -> Json:
    """Queue a publication. The caller records the result with no await in between."""
    if not isinstance(result, Publication):
        return result
    step.publications.append(result)
    return {"published": result.topic}
