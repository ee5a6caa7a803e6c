"""The base classes of tools, with the keys that they share in a flow file.

A `Tool` is a declaration. Opening it gives one or more `Action`s (action.py), which are called.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from pydantic import PositiveInt, field_validator

from agents_stream.core.component import Component, Duration
from agents_stream.core.errors import RunBlocked, ToolError, UnknownOutcome
from agents_stream.core.fields import Field, Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.expressions.expression import Expression
from agents_stream.expressions.templates import JsonTemplate, expressions_in
from agents_stream.guardrails.chain import GuardrailChain, LoadedGuardrail
from agents_stream.guardrails.guardrail import AnyGuardrail, Guardrail
from agents_stream.models.pool import Models
from agents_stream.steps.context import Answer
from agents_stream.tools.action import BOUND, Action

MAX_PAGES = 10


class Tool(Component):
    """Keys that all tools share."""

    type: str
    description: str = ""
    """Tells the model when to use the tool."""
    args: dict[str, JsonTemplate] = {}
    """Arguments that are fixed, or bound from `$vars`. The model neither sees nor sets them."""
    idempotent: bool | None = None
    """Whether a repeat does no harm. If not, progress is saved before and after each call."""
    read_only: bool | None = None
    """Whether its calls have no effects, so that a [shadow](rollouts.md#what-a-shadow-does) may
    make them. By default that holds only for GET, HEAD, `analyze_files` and `summarize`."""
    timeout: Duration | None = None
    """The limit for one call: 60 s if not set, or none for a file tool or a tool that waits
    (`flow`, `agent`, `escalation`). Time in an outage or a queue doesn't count."""
    max_result_chars: PositiveInt = 20_000
    """A longer result is cut before the model sees it, with a note."""
    guardrails: list[AnyGuardrail] = []
    """Checks on its arguments (`pre`) and its result (`post`)."""
    unmask: bool | list[str] = False
    """Restores placeholders in its arguments: all, or those of the listed types. A file tool
    restores them in what it returns and writes too."""

    calls_models: ClassVar[bool] = False
    """Whether the tool calls a model itself. If so, guardrails with `scope: llm` apply to it."""

    @field_validator("guardrails")
    @classmethod
    def _have_tool_scope(cls, guardrails: list[Guardrail]) -> list[Guardrail]:
        scopes = ["tool", "llm"] if cls.calls_models else ["tool"]
        if any(each.scope not in (None, *scopes) for each in guardrails):
            allowed = " or ".join(f"`scope: {scope}`" for scope in scopes)
            raise ValueError(f"a tool's guardrails have {allowed}. Move others to the agent")
        return guardrails

    @cached_property
    def bindings(self) -> dict[str, Expression]:
        """The expressions through which a run's data reaches the tool without being an argument."""
        found = [
            each
            for key, value in self
            if key not in ("args", "guardrails")
            for each in expressions_in(value, key)
        ]
        return {
            f"{path}_{index}": expression
            for index, (path, expression) in enumerate(found, 1)
            if any(
                read.name not in ("$args", "$metadata") or read.upstream_field
                for read in expression.references
            )
        }

    def check_guardrail_paths(self) -> None:
        """Raises ValueError if a guardrail names a field that it will never see."""
        for each in self.guardrails:
            if each.scope == "llm":
                each.check_paths({"pre": ["prompt", "system"], "post": ["content"]})
            else:
                each.check_paths({"pre": self.guardrail_fields(), "post": None})

    def guardrail_fields(self) -> list[str] | None:
        """Returns the fields that a `pre` guardrail sees, or None if the flow doesn't tell."""
        schema = self.declared_arguments() or {}
        closed = schema.get("additionalProperties") is False
        return [*schema["properties"], *[BOUND] * bool(self.bindings)] if closed else None

    @abstractmethod
    async def open(self, name: str, resources: Resources) -> list[Action]:
        """Returns the actions that can be called: usually one, or several for a server's tools."""

    def declared_arguments(self) -> Schema | None:
        """Returns the schema of `$args`, or None if it is unknown until the tool is opened."""
        return None

    def output_schema(self) -> Schema:
        """Returns the result's schema, against which `check` tests expressions. {} allows all."""
        return {}

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        """Yields (key, kind, name) for each model, index, flow or the like that it refers to."""
        return iter(())

    @property
    def only_publishes(self) -> bool:
        """Whether it writes to a topic, which on the local runtime reaches nothing outside."""
        return any(kind == "topic" for _, kind, _ in self.names_used())

    def settle(self, answer: Answer) -> Json:
        """Turns the answer to a call that waited into its result, or raises the call's error."""
        if answer.status == "succeeded":
            return answer.output
        if answer.cause is None:
            raise UnknownOutcome(f"No answer came within the `timeout` of {self.timeout:g} s.")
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


class ServerTool(Tool):
    """Keys of the tools that call a server: `http`, `connector` and `mcp`."""

    max_in_flight: PositiveInt | None = None
    """The most calls at once to its server, from all of a worker's tools and flows. If several
    tools set it, the lowest applies. The default is 64, or 5 for a database."""
    max_attempts: PositiveInt = 5
    """How many times a call may get a 5xx or a timeout, while the tool's other calls succeed,
    before it fails."""
    retry_for: Duration = 900
    """The longest that a call is repeated after a 5xx or a timeout, unless its server is seen to
    be down."""


class PagingTool(ServerTool):
    """Keys of the tools that make HTTP requests."""

    max_pages: PositiveInt | None = None
    """The most pages that a GET reads, by `Link: rel=next`. If not set: 10 of a JSON list, unless
    the request names its own page or size, and otherwise 1."""


class ToolDefinitions(dict[int, str]):
    """Each tool's `Action.definition`, by the `id` of its declaration."""


class ActionNames(set[str]):
    """The names that a flow's open tools are called by. A server names its own."""


async def open_actions(
    tool: Tool, name: str, resources: Resources, of_agent: Sequence[LoadedGuardrail] = ()
) -> list[Action]:
    """Opens a tool, and gives its actions the tool's guardrails and then its agent's."""
    own = [await LoadedGuardrail.open(declared, resources) for declared in tool.guardrails]
    guardrails = [*own, *(each for each in of_agent if each.declared.scope in ("tool", "llm"))]
    pre, post = (
        GuardrailChain.of(guardrails, "tool", "pre", "tool"),
        GuardrailChain.of(guardrails, "tool", "post", "tool"),
    )
    parts: list[Tool | Guardrail] = [
        tool,
        *(each.declared for each in guardrails),
    ] * tool.calls_models
    named = [used for part in parts for _, kind, used in part.names_used() if kind == "model"]
    models = [resources[Models][model] for model in named]
    definition = resources[ToolDefinitions].get(id(tool))
    actions = await tool.open(name, resources)
    resources[ActionNames].update(action.name for action in actions)
    return [
        replace(
            action,
            pre=replace(pre, tool=action.name),
            post=replace(post, tool=action.name),
            guardrails=guardrails,
            models=models,
            definition=definition,
        )
        for action in actions
    ]
