"""An agent's state: `Agent` is shared by all runs, and `Transcript` belongs to one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.expressions.templates import Template
from agents_stream.guardrails.masks import unmask
from agents_stream.models.chat import Message, Request, ToolOffer, read_json
from agents_stream.models.model import PROBE, Model
from agents_stream.nodes.agent_context import AgentContext
from agents_stream.nodes.agent_guard import AgentGuard
from agents_stream.nodes.agent_history import AgentHistory
from agents_stream.nodes.agent_memory import AgentMemory
from agents_stream.steps.context import Answer
from agents_stream.tools.action import Action


@dataclass
class Agent:
    """An opened agent node: its model, prompts, tools and guardrails."""

    model: Model
    system: Template | None
    prompt: Template
    actions: dict[str, Action]
    outputs: dict[str, Schema]
    guard: AgentGuard
    memory: AgentMemory | None
    history: AgentHistory | None
    context: AgentContext | None
    unmask: bool | list[str]
    max_iterations: int
    max_repairs: int
    writer: "Agent | None" = None
    """The same agent with `memory.writer` as its model, and only the outputs that this writes."""

    @cached_property
    def offers(self) -> list[ToolOffer]:
        return [ToolOffer(a.name, a.description, a.offered_schema) for a in self.actions.values()]

    @cached_property
    def shape(self) -> Shape | None:
        return Shape(object_of(self.outputs), checks_formats=True) if self.outputs else None

    @cached_property
    def format_note(self) -> str:
        if not self.shape:
            return ""
        schema = as_text(self.shape.schema)
        return f"Give your final answer as one JSON object that fits this schema:\n{schema}"

    @cached_property
    def varies_from(self) -> int | None:
        """The offset of the first run data in the system prompt. Providers can cache up to it."""
        if not self.system or all(isinstance(part, str) for part in self.system.parts):
            return None
        return len(self.format_note) + 2 * bool(self.format_note) + len(self.system.prefix)

    def with_format_note(self, system: str) -> str:
        """Adds the output schema to a system prompt: first if the prompt varies, to be cached."""
        parts = (
            (system, self.format_note) if self.varies_from is None else (self.format_note, system)
        )
        return "\n\n".join(filter(None, parts))

    def sample_requests(self) -> list[Request]:
        """Returns one request of each form that runs send, with the real tools and no run data."""
        schema = self.shape.schema if self.shape else None
        first = Request(self.format_note, PROBE.messages, self.offers, schema)
        return [first, replace(first, must_answer=True)] if schema and self.offers else [first]

    def read_answer(self, text: str, masks: Mapping[str, str]) -> dict[str, Json]:
        """Parses an answer into the node's output. Raises ValueError with what the model must
        fix."""
        if not text.strip():
            raise ValueError("it is empty")
        if not self.shape:
            return {"content": text}
        try:
            given = read_json(text)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if isinstance(given, dict):
            if isinstance(given.get("content"), str):
                text = given["content"]
            given = {name: value for name, value in given.items() if name in self.outputs}
        return {"content": text} | self._accept(self.shape, given, masks)

    def _accept(self, shape: Shape, given: Json, masks: Mapping[str, str]) -> dict[str, Json]:
        """Validates an answer. A placeholder fits if its value does, but errors never quote it."""
        if (restored := unmask(given, masks, True)) == given:
            return shape.accept(given)
        for values in (restored, unmask(given, masks, self.unmask)):
            with suppress(ValueError):
                accepted = shape.accept(values).items()
                return {k: v if values.get(k) == given.get(k) else given[k] for k, v in accepted}
        shape.accept(given)
        raise ValueError("a placeholder stands for a value that doesn't fit its field")


class Agents(dict[str, Agent]):
    """A flow's open agents, by node."""


@dataclass
class Transcript:
    """One run's progress through the agent loop, from which it resumes after a wait or a crash.

    It is saved in Kafka as the step's continuation, so its field names can't change.
    """

    opening: dict[str, Json] | None = None
    """The prompts as guardrails left them. If None, they are rendered from `$vars` again."""
    examples: list[Message] | None = None
    """The few-shot turns from memory that precede the prompt. None until memory is consulted."""
    settled: dict[str, Json] = field(default_factory=dict)
    """The outputs that memory has decided, if it left the others to its `writer`."""
    told: dict[str, Json] = field(default_factory=dict)
    """The outputs that people gave in escalations, for memory to learn."""
    passages: list[Json] | None = None
    """The passages that `context` puts into the prompt. None until it has been searched."""
    messages: list[Message] = field(default_factory=list)
    reply: Message | None = None
    """The model's latest reply, until guardrails have let it pass."""
    answers: dict[str, Answer] = field(default_factory=dict)
    """The answers to those of the last message's tool calls that waited, by call index."""
    results: dict[str, Message] = field(default_factory=dict)
    """The results of the last message's tool calls, by index, until all move to `messages`."""
    screened: int = 0
    """How many of the `results` have passed the guardrails."""
    cut: list[str] = field(default_factory=list)
    """The indexes of the `results` that were too long to save, so are checked and cut already."""
    unsettled: dict[str, str] = field(default_factory=dict)
    """The idempotency keys of calls whose outcome is unknown, by a hash of tool and arguments."""
    must_answer: bool = False
    iterations: int = 0
    repairs: int = 0
    retried_at: int = 0
    """The value of `iterations` when the node's latest retry began."""
