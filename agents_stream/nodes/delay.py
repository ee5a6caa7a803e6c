"""The `delay` node."""

from datetime import UTC, datetime
from typing import Self

from pydantic import Field, model_validator

from agents_stream.core import clock
from agents_stream.core.component import parse_duration
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.wording import clip
from agents_stream.expressions.templates import Template
from agents_stream.nodes.base import PlainNode
from agents_stream.steps.outcomes import Done, Failed, Outcome, Timer, Wait
from agents_stream.steps.step import Step


class DelayNode(PlainNode):
    """Pauses the run without occupying a worker. Its output is `{until}`."""

    duration: Template | None = Field(None, alias="for")
    """How long, such as `10m` or `2d`."""
    until: Template | None = None
    """An ISO 8601 time with its zone, such as `2030-01-31T09:00:00Z`."""

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        given = self.duration or self.until
        if not given or (self.duration and self.until):
            raise ValueError("a delay needs either `for` or `until`, such as `for: 10m`")
        if given.parts == [given.prefix]:
            self._deadline(given.prefix)
        return self

    def output_schema(self) -> Schema:
        return object_of({"until": {"type": "string"}})

    async def run(self, step: Step) -> Outcome:
        if step.continuation is None:
            given = self.duration or self.until
            assert given
            try:
                step.continuation = self._deadline(await given.text(step.scope))
            except ValueError as error:
                return Failed("invalid_delay", clip(str(error), 500))
        if step.answers is None and step.continuation > clock.time():
            return Wait({"0": Timer(deadline=step.continuation)})
        return Done({"until": datetime.fromtimestamp(step.continuation, UTC).isoformat()})

    def _deadline(self, text: str) -> float:
        if self.duration:
            return clock.time() + parse_duration(text)
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError(f"'{text}' is not a time like 2030-01-31T09:00:00Z") from None
        if moment.tzinfo is None:
            raise ValueError(f"'{text}' has no time zone. Add Z, or an offset such as +01:00")
        return moment.timestamp()
