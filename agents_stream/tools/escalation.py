"""The `escalation` tool."""

from typing import Annotated, Literal, Self

from pydantic import Field as Constraint
from pydantic import model_validator

from agents_stream.core import clock
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.fields import Field, Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.core.wording import suggest
from agents_stream.expressions.templates import Template
from agents_stream.steps.context import Answer
from agents_stream.steps.outcomes import Question
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import ParameterTool

PRIORITIES = ("urgent", "high", "normal", "low")


class EscalationTool(ParameterTool):
    """Asks a person, who sees the arguments: by default one `question`.

    The result is `{outcome, fields, by, comment, timed_out}`.
    """

    outcomes: Annotated[dict[str, Literal["continue", "end"]], Constraint(min_length=1)] = {
        "approve": "continue",
        "reject": "end",
    }
    """What the person can choose. `end` ends the run as blocked."""
    fields: dict[str, Field] = {}
    """Typed values that the person gives with an outcome that continues."""
    assignee: Template | None = None
    """The person or team that should decide. `review list` filters by it."""
    priority: Template | None = None
    """`urgent`, `high`, `normal` (the default) or `low`. The queue is sorted by it."""
    on_timeout: str | None = None
    """The outcome when `timeout` passes, with only the fields' defaults. Without one, the call
    fails."""

    @model_validator(mode="after")
    def _choices_exist(self) -> Self:
        if (outcome := self.on_timeout) is not None:
            if outcome not in self.outcomes:
                fix = suggest(outcome, self.outcomes)
                raise ValueError(f"`on_timeout` names no outcome: '{outcome}'. {fix}")
            if self.timeout is None:
                raise ValueError("`on_timeout` needs a `timeout`, such as 2d")
        if self.priority and self.priority.parts == [self.priority.prefix]:
            _check_priority(self.priority.prefix)
        return self

    def declared_arguments(self) -> Schema:
        if self.parameters or self.args:
            return super().declared_arguments()
        return object_of({"question": {"type": "string"}})

    def output_schema(self) -> Schema:
        others: dict[str, Schema] = {name: {} for name in ("outcome", "by", "comment", "timed_out")}
        return object_of(others | {"fields": object_of(self.fields)})

    async def open(self, name: str, resources: Resources) -> list[Action]:
        async def ask(call: Invocation) -> Question:
            try:
                priority = await self.priority.text(call.scope) if self.priority else "normal"
                _check_priority(priority)
            except ValueError as error:
                raise RunError("expression_error", str(error)) from None
            return Question(
                deadline=clock.time() + self.timeout if self.timeout else None,
                name=name,
                description=self.description,
                details=call.arguments,
                outcomes=self.outcomes,
                fields=self.fields,
                assignee=await self.assignee.text(call.scope) if self.assignee else None,
                priority=priority,
                on_timeout=self.on_timeout,
            )

        schema = self.declared_arguments()
        return [Action(self, name, self.description, schema, ask, repeatable=True, waits=True)]

    def settle(self, answer: Answer) -> Json:
        if answer.status == "timed_out" and self.on_timeout:
            defaults = {name: f["default"] for name, f in self.fields.items() if "default" in f}
            decision = {"outcome": self.on_timeout, "fields": defaults, "by": None, "comment": None}
        else:
            decision = super().settle(answer)
        outcome, timed_out = decision["outcome"], answer.status == "timed_out"
        if outcome not in self.outcomes:
            raise RunError("flow_changed", f"The outcome '{outcome}' is no longer in the flow.")
        if self.outcomes[outcome] == "continue":
            return decision | {"timed_out": timed_out}
        if timed_out:
            raise RunBlocked("escalation_timeout", f"Nobody decided in time, so: '{outcome}'.")
        comment = f": {decision['comment']}" if decision["comment"] else "."
        raise RunBlocked("rejected", f"{decision['by'] or 'A person'} chose '{outcome}'{comment}")


def _check_priority(priority: str) -> None:
    if priority not in PRIORITIES:
        raise ValueError(f"unknown priority '{priority}'. {suggest(priority, PRIORITIES)}")
