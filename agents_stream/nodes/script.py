"""The `script` node."""

from functools import cached_property

from pydantic import PositiveInt

from agents_stream.core.component import Duration
from agents_stream.core.fields import Field, Schema, Shape, object_of
from agents_stream.core.jsonio import Json
from agents_stream.expressions.expression import Script
from agents_stream.expressions.javascript import UNDEFINED, Limits
from agents_stream.nodes.base import PlainNode
from agents_stream.steps.outcomes import Done, Failed, Outcome
from agents_stream.steps.step import Step


class ScriptNode(PlainNode):
    """JavaScript with no I/O. What it returns is the node's output."""

    code: Script
    """The body of a function."""
    outputs: dict[str, Field] = {}
    """If declared, the returned object must fit, and `check` knows its fields."""
    time_limit: Duration = Limits.seconds
    """The most CPU time that the script may use."""
    memory_mb: PositiveInt = Limits.megabytes
    """The most memory that the script may use, including the `$vars` that it reads."""

    @cached_property
    def _shape(self) -> Shape:
        return Shape(self.output_schema())

    def output_schema(self) -> Schema:
        return object_of(self.outputs) if self.outputs else {}

    async def run(self, step: Step) -> Outcome:
        async with step.driver.crash_guard():
            output = await self.code.run(step.scope, Limits(self.time_limit, self.memory_mb))
        return self.outcome_of(output)

    def outcome_of(self, output: Json) -> Done | Failed:
        if output is UNDEFINED:
            return Failed("script_error", "The script returned nothing. End it with `return {…}`.")
        try:
            return Done(self._shape.accept(output) if self.outputs else output)
        except ValueError as error:
            return Failed("invalid_output", f"The script's result doesn't fit `outputs`: {error}")
