"""What every node type declares."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from agents_stream.core.component import Component, Duration
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.expressions.templates import JsonTemplate
from agents_stream.guardrails.guardrail import Guardrail
from agents_stream.steps.outcomes import Done, Outcome
from agents_stream.steps.step import Step
from agents_stream.tools.base import Tool

Logic: TypeAlias = Callable[[Step], Awaitable[Outcome]]
"""What a node does with one run."""
KeyPath: TypeAlias = tuple[str | int, ...]
"""The keys and list indexes that lead to a value in a file."""
_NAMES_NODES = "node or list"


def _as_list(given: Json) -> Json:
    return [given] if isinstance(given, str) else given or []


class _Edge(tuple[str, ...]):
    """Marks a value of a `Targets` key, so that it is found however deeply it is nested."""


def _edges_in(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, tuple[str, ...]]]:
    if isinstance(value, _Edge):
        yield path, tuple(value)
    elif isinstance(value, Component):
        for name, field in type(value).model_fields.items():
            item, key = getattr(value, name), (*path, field.alias or name)
            # A default is not validated, so it lacks the mark.
            yield from _edges_in(
                _Edge(_as_list(item)) if _NAMES_NODES in field.metadata else item, key
            )
    elif isinstance(value, dict | list | tuple):
        for index, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _edges_in(item, (*path, index))


Targets: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_Edge), _NAMES_NODES
]
"""A key that names the next node, or a list of nodes to fork to. It is an edge of the graph."""


class Retry(Component):
    """`retry: 2` is short for `retry: {attempts: 3}`."""

    attempts: PositiveInt = 3
    """How often the node runs at most, the first time included."""
    delay: Duration = 1
    """The pause before the second attempt. It doubles each time, up to a minute."""


def _as_retry(given: Json) -> Json:
    return {"attempts": int(given) + 1} if str(given).isdigit() else given


class Node(Component):
    """Keys that all nodes share."""

    type: str
    description: str = ""
    """A note for people who read the flow."""
    next: Targets = ()
    """Where the run goes on. A list forks; with none, the run or the branch ends."""
    on_error: Targets = ()
    """Where the run goes if this node fails, with the cause in `$vars.<node>.error`. Such a node
    doesn't wait out a tool's outage."""
    retry: Annotated[Retry | None, BeforeValidator(_as_retry)] = None
    """Runs the node again if it fails. An agent repeats no finished non-idempotent call; a
    failed loop item or child run starts over, with the same idempotency keys."""
    timeout: Duration | None = None
    """The longest that one attempt may take, not counting waits, outages and queueing for a
    tool's server."""
    remember: dict[str, JsonTemplate] = {}
    """Fields of the [conversation's](conversations.md) state to set when the node is done. They
    may read its output."""

    @model_validator(mode="after")
    def _timeout_takes_effect(self) -> Self:
        if self.timeout and self.type in ("delay", "for_each", "merge"):
            raise ValueError(
                f"a {self.type} only waits. Put `timeout` on the nodes that do the work"
            )
        return self

    @abstractmethod
    async def open(self, name: str, resources: Resources) -> Logic:
        """Prepare the node, once in each process, and return the function that handles a run.

        That function may raise RunError in place of returning Failed or Blocked.
        """

    @classmethod
    def target_keys(cls) -> list[str]:
        """The top-level keys that are declared as `Targets`."""
        fields = cls.model_fields.items()
        return [field.alias or name for name, field in fields if _NAMES_NODES in field.metadata]

    def exits(self) -> Iterator[tuple[KeyPath, tuple[str, ...]]]:
        """The node's outgoing edges: each `Targets` key, with the nodes that it names."""
        return _edges_in(self, ())

    def output_schema(self) -> Schema:
        """The JSON Schema against which `check` verifies reads of `$vars.<node>.output`."""
        return {}

    def local_names(self, within: KeyPath) -> dict[str, Schema]:
        """The extra names, such as `$args`, that an expression under this key may use."""
        return {}

    def warnings(self) -> Iterator[tuple[KeyPath, str]]:
        """What `check` should say about settings that are valid but unlikely to be meant."""
        return iter(())

    def conversation_keys(self) -> list[str]:
        """The keys of this node that work only in a conversation."""
        return ["remember"] if self.remember else []

    def remembers_after(self, done: Done) -> bool:
        """Whether `remember` applies when the node ends this way."""
        return True

    def restores_placeholders(self) -> bool:
        return any(tool.unmask for _, tool in self.all_tools())

    def all_tools(self) -> Iterator[tuple[KeyPath, Tool]]:
        return iter(())

    def own_guardrails(self) -> Sequence[Guardrail]:
        return ()

    def all_guardrails(self) -> Iterator[tuple[KeyPath, Guardrail]]:
        tools = ((path, tool.guardrails) for path, tool in self.all_tools())
        for path, guardrails in (((), self.own_guardrails()), *tools):
            for index, guardrail in enumerate(guardrails):
                yield (*path, "guardrails", index), guardrail

    def names_used(self) -> Iterator[tuple[KeyPath, str, str]]:
        """The models, connections and so on that it refers to, each as (key, kind, name)."""
        parts: list[tuple[KeyPath, Tool | Guardrail]] = [*self.all_tools(), *self.all_guardrails()]
        for path, part in parts:
            for key, kind, name in part.names_used():
                yield (*path, key), kind, name


class PlainNode(Node):
    """A node that needs no preparation."""

    async def open(self, name: str, resources: Resources) -> Logic:
        return self.run

    @abstractmethod
    async def run(self, step: Step) -> Outcome:
        """Handle one run. May raise RunError in place of returning Failed or Blocked."""
