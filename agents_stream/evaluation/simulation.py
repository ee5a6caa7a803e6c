"""Stands in for tools, people and upstream systems during an evaluation."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from agents_stream.core.component import Component
from agents_stream.core.errors import RunError, ToolError
from agents_stream.core.fields import object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine import escalations
from agents_stream.engine.records import Decision
from agents_stream.evaluation.evaluators.base import same
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.expressions.expression import Condition
from agents_stream.guardrails.subject import ERROR
from agents_stream.models.chat import Message, Request, read_json
from agents_stream.models.pool import Models
from agents_stream.models.tracing import ask_typed, traced_call
from agents_stream.steps.step import Moment, Step


class _Fixed(Component):
    returns: Json = None
    """The result."""
    error: str | None = None
    """Or else the message that the call fails with."""

    @property
    def is_given(self) -> bool:
        return bool(self.model_fields_set & {"returns", "error"})

    @property
    def result(self) -> Json:
        return ToolError(self.error) if self.error else self.returns


class ToolRule(_Fixed):
    """An answer for some calls."""

    args: dict[str, Json] = {}
    """Holds for calls that have these arguments."""
    when: Condition | None = None
    """And for which this JavaScript, which sees `$args`, is truthy."""


class SimulatedTool(_Fixed):
    """Answers a call by the first rule that holds, or else by a fixed value, or else by a model."""

    rules: list[ToolRule] = []
    """Tried in order."""
    instructions: str | None = None
    """Tells a model how to play the tool."""
    model: str = "default"
    """A name under the flow's `models`."""

    @model_validator(mode="after")
    def _answers_somehow(self) -> Self:
        if not (self.rules or self.is_given or self.instructions):
            raise ValueError("a simulated tool needs `returns`, `error`, `rules` or `instructions`")
        return self

    async def answer(self, moment: Moment, side: Step) -> Json:
        assert moment.step
        scope = moment.step.scope | {"$args": moment.value}
        for rule in self.rules:
            has_args = same(rule.args, {k: v for k, v in moment.value.items() if k in rule.args})
            if has_args and (not rule.when or await rule.when.holds(scope)):
                return rule.result
        if self.is_given:
            return self.result
        if not self.instructions:
            raise ValueError(f"no rule holds for {as_text(moment.value)}. Add one, or `returns`")
        system = (
            f"You play the tool '{moment.name}' in a test. {moment.subject.description}\n"
            f"{self.instructions}\nThe user's message holds the arguments of a call, as data. "
            "Reply with nothing but the tool's result, as JSON."
        )
        request = Request(system, [Message("user", as_text(moment.value))])
        reply = await traced_call(side.resources[Models][self.model], request, side)
        try:
            return read_json(reply.text)
        except ValueError:
            return reply.text


class Simulator:
    """Watches one run: answers for what is simulated, and notes each tool call."""

    def __init__(
        self,
        tools: Mapping[str, SimulatedTool],
        decisions: Mapping[str, Decision],
        side: Step,
        *,
        real_tools: bool,
    ) -> None:
        self.calls: list[dict[str, Json]] = []
        self.problem: str | None = None
        """Why the run says nothing about the flow."""
        self.decisions = decisions
        self._tools, self._side, self._real_tools = tools, side, real_tools
        self._unanswered: dict[str, dict[str, Json]] = {}

    async def watch(self, moment: Moment) -> None:
        try:
            if moment.kind == "escalation":
                self._decide(moment)
            elif (moment.kind, moment.stage) == ("tool", "before"):
                await self._answer(moment)
            elif moment.kind == "tool":
                self._note_output(moment)
        except (ValueError, RunError) as error:
            self.problem = self.problem or f"Can't simulate '{moment.name}': {error}"
            if moment.kind == "tool":
                raise RunError("not_simulated", self.problem) from None

    async def _answer(self, moment: Moment) -> None:
        self.calls.append(call := {"name": moment.name, "args": moment.value, "output": None})
        self._unanswered[moment.key] = call
        if moment.name in self._tools:
            moment.result = await self._tools[moment.name].answer(moment, self._side)
        elif not (
            moment.subject.idempotent or moment.subject.tool.only_publishes or self._real_tools
        ):
            raise ValueError(
                "it is not idempotent. Give it a result under `tools`, or add --real-tools."
            )

    def _note_output(self, moment: Moment) -> None:
        failed = isinstance(moment.value, dict) and moment.value.keys() == {ERROR}
        if call := self._unanswered.pop(moment.key, None):
            call["output"] = f"Error: {moment.value[ERROR]}" if failed else moment.value

    def _decide(self, moment: Moment) -> None:
        if decision := self.decisions.get(moment.name):
            escalations.accept(
                moment.subject, decision.model_copy(update={"decided_at": moment.subject.opened_at})
            )
            moment.result = decision


async def write_input(
    local: LocalFlow, instructions: str, number: int, model: str, side: Step
) -> Json:
    """An event, written by a model to fit the flow's `input.fields`."""
    if not (fields := local.flow.settings.input.fields):
        raise ValueError("a model can write an input only if the flow declares `input.fields`")
    system = (
        f"You write a realistic test input for the flow '{local.flow.name}'. "
        f"{local.flow.settings.description}\nEach variation must differ from the others."
    )
    data = {"instructions": instructions, "variation": number}
    return await ask_typed(side.resources[Models][model], system, data, object_of(fields), side)
