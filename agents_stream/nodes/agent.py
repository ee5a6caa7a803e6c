"""The `agent` node: its keys in a flow file, and how it is opened.

`AgentNode.open` builds an `Agent` (agent_state.py), and each step runs an `AgentLoop`
(agent_loop.py). The loop checks text through agent_guard.py and calls tools through
tools/action.py. agent_context.py, agent_memory.py and agent_history.py each serve one key.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field as Constraint
from pydantic import NonNegativeInt, PositiveInt, ValidationInfo, field_validator, model_validator

from agents_stream.core.component import Component
from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.fields import Field, Schema, Shape, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.expressions.expression import Scope
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.grounding.memory.settings import MemorySettings
from agents_stream.guardrails.anonymizer import Anonymizer
from agents_stream.guardrails.chain import LoadedGuardrail
from agents_stream.guardrails.guardrail import AnyGuardrail, Guardrail, Stage
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_context import CITATIONS, AgentContext, ContextSource
from agents_stream.nodes.agent_guard import AgentGuard
from agents_stream.nodes.agent_history import MAX_EXCHANGES, AgentHistory, Unmasking
from agents_stream.nodes.agent_loop import AgentLoop
from agents_stream.nodes.agent_memory import AgentMemory, Memories
from agents_stream.nodes.agent_state import Agent, Agents
from agents_stream.nodes.base import KeyPath, Logic, Node
from agents_stream.steps.outcomes import Outcome
from agents_stream.steps.step import Step
from agents_stream.tools.action import Action
from agents_stream.tools.base import Tool, open_actions
from agents_stream.tools.types import AnyTool


class AgentInput(Component):
    """One entry under an agent's `inputs`."""

    type: Field
    """A type name or a JSON Schema."""
    value: JsonTemplate
    """Usually one `{{ }}`. A value of another type fails the run before any model call."""
    description: str = ""
    """A note for people who read the flow."""


class AgentNode(Node):
    """A model that may call tools until it has an answer.

    Its output is `content`, the text of that answer, beside the declared `outputs`.
    """

    model: str = "default"
    """A name under `models`."""
    system: Template | None = None
    """The system prompt."""
    prompt: Template
    """The first user message."""
    inputs: dict[str, AgentInput] = {}
    """Typed values that the prompts and tools see as `$inputs`."""
    outputs: dict[str, Field] = {}
    """Typed fields that the model must fill. `content` is then their JSON, unless declared too."""
    tools: dict[str, AnyTool] = {}
    """What the model may call. Calls in one turn run together."""
    context: list[ContextSource] = []
    """Indexes to search. The passages that the model is shown are the output's `citations`."""
    memory: MemorySettings | None = None
    """Past decisions, which save model calls. See [Memory](memory.md)."""
    history: Annotated[int, Constraint(ge=0, le=MAX_EXCHANGES)] = 0
    """How many of its last exchanges in the [conversation](conversations.md) the model is sent, as
    earlier turns."""
    guardrails: list[AnyGuardrail] = []
    """Checks on the agent as a whole, on each model call or on each tool."""
    unmask: bool | list[str] = False
    """Restores placeholders in its output: all, or those of the listed types."""
    max_iterations: PositiveInt = 25
    """The most model calls for one run."""
    max_repairs: NonNegativeInt = 3
    """How many turns in a row may be an invalid answer, or tool calls that all fail."""

    @field_validator("tools")
    @classmethod
    def _providers_take_the_names(cls, tools: dict[str, Tool]) -> dict[str, Tool]:
        for name in tools:
            if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
                raise ValueError(f"'{name}' is not a tool name. Use up to 64 letters, digits or _")
        return tools

    @model_validator(mode="after")
    def _guardrails_have_their_fields(self) -> Self:
        entering = [*(f"inputs.{name}" for name in self.inputs), "prompt", "system"]
        taken = [tool.guardrail_fields() for _, tool in self.all_tools()]
        arguments = None if None in taken else [name for names in taken for name in names or ()]
        sees: dict[str, dict[Stage, list[str] | None]] = {
            "agent": {"pre": entering, "post": list(self.outputs or ["content"])},
            "llm": {
                "pre": None if taken else ["prompt", "system"],
                "post": ["content", "arguments"],
            },
            "tool": {"pre": arguments, "post": None},
        }
        for each in self.guardrails:
            each.check_paths(sees[each.scope or "agent"])
            if (
                each.action == "filter"
                and each.applies("agent", "pre", "agent")
                and not self.inputs
            ):
                raise ValueError(
                    "a `filter` before an agent drops from its `inputs`. "
                    "Declare some, or set `stage: post`"
                )
        return self

    @field_validator("context")
    @classmethod
    def _context_has_its_names(
        cls, context: list[ContextSource], info: ValidationInfo
    ) -> list[ContextSource]:
        if context and "citations" in info.data.get("outputs", ()):
            raise ValueError("`context` fills the output `citations`. Rename it under `outputs`")
        names = [*info.data.get("tools", ()), *(source.tool_name for source in context)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two searches or tools are called '{twice}'. Give one a `name`")
        return context

    @field_validator("memory")
    @classmethod
    def _memory_suits_the_outputs(
        cls, memory: MemorySettings | None, info: ValidationInfo
    ) -> MemorySettings | None:
        if memory and info.context and "outputs" in info.data:
            memory.check(info.data["outputs"], info.context.folder)
        return memory

    def output_schema(self) -> Schema:
        cited = {"citations": CITATIONS} if self.context else {}
        return object_of({"content": {"type": "string"}} | self.outputs | cited)

    def local_names(self, within: KeyPath) -> dict[str, Schema]:
        names = {}
        if self.inputs and within[0] != "inputs":
            names["$inputs"] = self._inputs_schema()
        if within[0] == "tools" and within[2:3] != ("args",):
            names["$args"] = self.tools[str(within[1])].declared_arguments() or {}
        return names

    def all_tools(self) -> Iterator[tuple[KeyPath, Tool]]:
        for name, tool in self.tools.items():
            yield ("tools", name), tool
        for place, source in enumerate(self.context):
            yield ("context", place), source.tool

    def names_used(self) -> Iterator[tuple[KeyPath, str, str]]:
        yield ("model",), "model", self.model
        if self.memory and self.memory.writer:
            yield ("memory", "writer"), "model", self.memory.writer
        yield from super().names_used()

    def warnings(self) -> Iterator[tuple[KeyPath, str]]:
        if self.memory and (warning := self.memory.warning(self.outputs)):
            yield ("memory",), warning

    def conversation_keys(self) -> list[str]:
        return [*super().conversation_keys(), *["history"] * bool(self.history)]

    def restores_placeholders(self) -> bool:
        return bool(self.unmask) or super().restores_placeholders()

    def own_guardrails(self) -> Sequence[Guardrail]:
        return self.guardrails

    async def open(self, name: str, resources: Resources) -> Logic:
        authored = [part for part in self.prompt.parts if isinstance(part, str)]
        guardrails = [
            await LoadedGuardrail.open(declared, resources, authored)
            for declared in self.guardrails
        ]
        if memory := await self.open_memory(name, resources) if self.memory else None:
            await memory.load_file()
        guard = AgentGuard(guardrails, self.outputs)
        agent = resources[Agents][name] = Agent(
            model=resources[Models][self.model],
            system=self.system,
            prompt=self.prompt,
            actions=await self._open_tools(name, resources, guardrails),
            outputs=self.outputs,
            guard=guard,
            memory=memory,
            history=AgentHistory(self.history, resources[Unmasking]) if self.history else None,
            context=await self._open_context(resources, guardrails, guard),
            unmask=self.unmask,
            max_iterations=self.max_iterations,
            max_repairs=self.max_repairs,
        )
        if memory and self.memory and self.memory.writer:
            model = resources[Models][self.memory.writer]
            agent.writer = replace(agent, model=model, outputs=memory.written)
        shape = Shape(self._inputs_schema())

        async def run(step: Step) -> Outcome:
            scope = step.scope
            if self.inputs:
                inputs = await agent.guard.inputs(step, await self._read_inputs(scope, shape))
                scope = scope | {"$inputs": dict.fromkeys(self.inputs) | inputs}
            return await AgentLoop(agent, step, scope).run()

        return run

    async def open_memory(self, name: str, resources: Resources) -> AgentMemory:
        """Opens the agent's memory, still empty, and registers it in `Memories`."""
        from agents_stream.grounding.memory.memory import Memory

        assert self.memory
        memory = await Memory.open(name, self.memory, self.outputs, resources.folder)
        resources[Memories][name] = memory
        resources.push_async_callback(memory.aclose)
        return AgentMemory(memory, self.prompt, await Anonymizer.open(self.guardrails, resources))

    def _inputs_schema(self) -> Schema:
        return object_of({name: declared.type for name, declared in self.inputs.items()})

    async def _read_inputs(self, scope: Scope, shape: Shape) -> dict[str, Json]:
        values = {name: await given.value.value(scope) for name, given in self.inputs.items()}
        try:
            return shape.accept(values)
        except ValueError as error:
            raise RunError("invalid_input", f"The agent's `inputs` don't fit: {error}") from None

    async def _open_tools(
        self, node: str, resources: Resources, guardrails: list[LoadedGuardrail]
    ) -> dict[str, Action]:
        actions: dict[str, Action] = {}
        searches = {each.tool_name: self._search(each) for each in self.context if not each.query}
        for name, tool in (self.tools | searches).items():
            for action in await open_actions(tool, name, resources, guardrails):
                if actions.setdefault(action.name, action) is not action:
                    raise SetupError(
                        f"Agent '{node}' has two tools named '{action.name}', one from '{name}'. "
                        "Rename one, or leave it out."
                    )
        return actions

    async def _open_context(
        self, resources: Resources, guardrails: list[LoadedGuardrail], guard: AgentGuard
    ) -> AgentContext | None:
        if not self.context:
            return None
        up_front = [
            (source.query, action)
            for source in self.context
            if source.query
            for action in await open_actions(
                self._search(source), source.tool_name, resources, guardrails
            )
        ]
        return AgentContext(guard, up_front, [source.tool_name for source in self.context])

    def _search(self, source: ContextSource) -> Tool:
        return source.tool.model_copy(update={"of_agent": self.guardrails})
