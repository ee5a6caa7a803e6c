"""What became of a local run's events."""

from dataclasses import dataclass, field
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Trace
from agents_stream.steps.context import Cause, Usage

UNFINISHED = ("queued", "waiting")


class EventOutcome(Data):
    """How the run that took an event has ended."""

    status: str = "queued"
    """The run's, which may be `waiting`. With no run: `queued`, `skipped` or `duplicate`."""
    receipt: Literal["merged", "delivered"] | None = None
    """Set if the event went to another event's run."""
    output: Json = None
    error: Cause | None = None


@dataclass
class RunOutcome:
    """The last event's status, output and error, and the traces of all runs so far."""

    status: str = "waiting"
    output: Json = None
    error: Cause | None = None
    traces: list[Trace] = field(default_factory=list)
    events: list[EventOutcome] = field(default_factory=list)
    state: dict[str, Json] | None = None
    """In a conversation, the state of the last event's key."""

    @property
    def usage(self) -> Usage:
        return sum((trace.usage for trace in self.traces), Usage())
