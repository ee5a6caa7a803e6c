"""A simple base class for tool plugins, and the guard around every tool plugin's code."""

import inspect
from abc import abstractmethod
from collections.abc import Awaitable
from dataclasses import replace
from typing import ClassVar, Self

from pydantic import model_validator

from agents_stream.core.fields import Schema, object_of, to_schema
from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import Plugin, as_json, expect
from agents_stream.core.registry import PluginKind
from agents_stream.core.resources import Resources
from agents_stream.core.wording import suggest
from agents_stream.steps.outcomes import Outcome
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool

ROUTING_KEYS = ("next", "on_error", "retry", "remember")
"""The keys that a tool also has when it is used as a node."""


class PlainTool(Tool):
    """A tool with one action. Unless the flow gives a `description`, a model gets its docstring."""

    arguments: ClassVar[dict[str, Json]] = {}
    """By name, each a type's name or a JSON Schema. One without a `default` is required."""
    repeatable: ClassVar[bool] = False
    """Whether a repeated call does no harm. It is the default for the key `idempotent`."""

    @model_validator(mode="after")
    def _args_are_declared(self) -> Self:
        for name in self.args:
            if name not in self.arguments:
                fix = suggest(name, self.arguments)
                raise ValueError(f"the tool takes no argument '{name}'. {fix}")
        return self

    def declared_arguments(self) -> Schema:
        return object_of({name: to_schema(field) for name, field in self.arguments.items()})

    async def open(self, name: str, resources: Resources) -> list[Action]:
        description = self.description or inspect.cleandoc(self.__doc__ or "")
        schema = self.declared_arguments()
        return [Action(self, name, description, schema, self.run, repeatable=self.repeatable)]

    @abstractmethod
    async def run(self, call: Invocation) -> Json:
        """Return the result. Raise ToolError for a failure that the model should be told of."""


async def _guard(plugin: Plugin, _tool: Tool, opening: Awaitable[list[Action]]) -> list[Action]:
    def guarded(action: Action) -> Action:
        async def run(call: Invocation) -> Json:
            with plugin.running():
                if isinstance(result := await action.run(call), Outcome):
                    raise TypeError(
                        "it returned a node's outcome. A tool returns its result itself"
                    )
                return as_json(result)

        return replace(action, run=run, in_process=True)

    async def actions() -> list[Action]:
        opened = expect(await opening, list, "a list of Actions")
        return [guarded(expect(each, Action, "an Action")) for each in opened]

    return await plugin.open(actions())


TOOL_PLUGINS = PluginKind(
    "tool",
    (Tool,),
    _guard,
    hooks=("declared_arguments", "output_schema", "names_used"),
    reserved_keys=ROUTING_KEYS,
)
