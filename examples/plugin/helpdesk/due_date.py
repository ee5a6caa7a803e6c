"""A node plugin."""

from datetime import date, datetime, timedelta

from pydantic import PositiveInt

from agents_stream.plugins import (
    Done,
    Failed,
    Outcome,
    PlainNode,
    Schema,
    Step,
    Template,
    object_of,
)


class DueDate(PlainNode):
    """Adds working days to a date. Its output is `{date}`."""

    received: Template
    """An ISO 8601 date or time, such as `2030-01-31`."""
    working_days: PositiveInt = 2
    """How many days from Monday to Friday to add."""
    holidays: list[date] = []
    """Dates that are not working days."""

    def output_schema(self) -> Schema:
        return object_of({"date": {"type": "string"}})

    async def run(self, step: Step) -> Outcome:
        text = await self.received.text(step.scope)
        try:
            day = datetime.fromisoformat(text).date()
        except ValueError:
            return Failed("invalid_date", f"'{text}' is not a date like 2030-01-31.")
        left = self.working_days
        while left:
            day += timedelta(days=1)
            if day.weekday() < 5 and day not in self.holidays:
                left -= 1
        return Done({"date": day.isoformat()})
