"""The `switch` node."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from agents_stream.core.component import Component
from agents_stream.core.fields import Schema, object_of
from agents_stream.expressions.expression import Condition
from agents_stream.nodes.base import KeyPath, PlainNode, Targets
from agents_stream.steps.outcomes import Done, Outcome
from agents_stream.steps.step import Step


class Case(Component):
    """One entry under a switch's `cases`."""

    when: Condition
    """A JavaScript expression, without `{{ }}`."""
    next: Targets
    """Where the run goes if it is truthy. A list forks, and `[]` ends."""


class SwitchNode(PlainNode):
    """Follows the first case that holds. Its output is `{case, next}`."""

    cases: Annotated[list[Case], Field(min_length=1)]
    """Tried in order."""
    default: Targets = ()
    """Where the run goes if no case holds. Without it, the run or the branch ends."""

    @model_validator(mode="after")
    def _has_no_next(self) -> Self:
        if self.next:
            raise ValueError("a switch chooses its own way on. Rename its `next` to `default`")
        return self

    def exits(self) -> Iterator[tuple[KeyPath, tuple[str, ...]]]:
        for index, case in enumerate(self.cases):
            yield ("cases", index, "next"), case.next
        yield ("default",), self.default
        yield ("on_error",), self.on_error

    def output_schema(self) -> Schema:
        return object_of({"case": {}, "next": {"type": "array"}})

    async def run(self, step: Step) -> Outcome:
        for index, case in enumerate(self.cases):
            if await case.when.holds(step.scope):
                return Done({"case": index, "next": list(case.next)}, case.next)
        return Done({"case": None, "next": list(self.default)}, self.default)
