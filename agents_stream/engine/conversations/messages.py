"""The messages for the owner of a conversation. They are keyed by the conversation's key."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data
from agents_stream.core.jsonio import Json
from agents_stream.engine.identity import RunIdentity
from agents_stream.engine.messages import Send
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.steps.context import Address, Answer, Delivery, Exchange, RunContext, Status


class KeyMessage(Data):
    v: Literal[1] = 1
    key: str

    def send(self, flow: str) -> Send:
        return Send(flow, CONVERSATIONS, self.key, self)


class Arrival(KeyMessage):
    """An event or a retry for the key's queue. It is stored there as it is."""

    kind: Literal["arrival"] = "arrival"
    context: RunContext
    """For the run that it may start, with no variables yet."""
    event: dict[str, Json]
    at: float
    """Its record's timestamp, in seconds since the epoch, capped at when it was read."""
    read_at: float = 0
    """When `start` first read it. A retry keeps that."""
    awaited: Annotated[bool, OMIT_EMPTY] = False
    """A client waits for this event's result, so it gets one even as a duplicate."""
    restart: Annotated[list[Delivery], OMIT_EMPTY] = Field(default_factory=list)
    """For the retry of a run that had begun: where it goes on."""
    forced: Annotated[bool, OMIT_EMPTY] = False
    keeps_version: Annotated[bool, OMIT_EMPTY] = False
    """A retry or a replay has named its version, so it doesn't get that of its key."""
    is_over_limit: Annotated[bool, OMIT_EMPTY] = False
    """The queue was full, and holds it only until the open `wait` has looked at it."""

    @property
    def is_retry(self) -> bool:
        return self.context.origin.retry_of is not None

    @property
    def is_repeat(self) -> bool:
        """A retry or a replay is never merged or delivered."""
        return self.is_retry or self.context.origin.replay_of is not None

    @property
    def is_live(self) -> bool:
        """Only a live event debounces or cancels."""
        return not (self.is_repeat or self.context.origin.row)


class Remembered(KeyMessage):
    """What a node that is done adds to the state and to its own history."""

    kind: Literal["remembered"] = "remembered"
    node: str
    fields: dict[str, Json]
    exchange: Exchange | None = None
    history_length: int = 0
    matched: Annotated[dict[str, str], OMIT_EMPTY] = Field(default_factory=dict)
    """The values in these that guardrails have matched. Later runs' traces hide them too."""


class RunEnded(KeyMessage):
    """Frees the key for its next run."""

    kind: Literal["run_ended"] = "run_ended"
    run_id: str
    status: Status


class EventWanted(KeyMessage):
    """A `wait` has begun."""

    kind: Literal["event_wanted"] = "event_wanted"
    to: Address
    flow_version: str
    timeout: float | None
    scope: dict[str, Json]
    is_caught_up: Annotated[bool, OMIT_EMPTY] = False
    """A person has decided in this run, which ends the lag of the key's clock."""
    run: Annotated[RunIdentity | None, OMIT_NONE] = None


class WaitCancelled(KeyMessage):
    """An operator has cancelled a run that is at a `wait`."""

    kind: Literal["wait_cancelled"] = "wait_cancelled"
    to: Address
    answer: Answer


class Forget(KeyMessage):
    """Erases the key's state, histories and runs, and drops what the run under way remembers."""

    kind: Literal["forget"] = "forget"


class SlotChanged(KeyMessage):
    """A run that a new event would cancel has begun or ceased to wait for a person or a time."""

    kind: Literal["slot_changed"] = "slot_changed"
    run_id: str
    """The conversation's run. The slot may be in one of its child runs."""
    to: Address
    waits_for: Literal["timer", "question"] | None
    """None once the slot has its answer."""
    was_cancelled: Annotated[bool, OMIT_EMPTY] = False


class SlotTimedOut(KeyMessage):
    """Such a slot's deadline has passed. It times out unless an event has come that cancels it."""

    kind: Literal["slot_timed_out"] = "slot_timed_out"
    run_id: str
    to: Address
    deadline: float
    has_passed_barrier: bool = False
    """The owner stores it until earlier events have been routed, and then sends it to itself."""


class TimePassed(KeyMessage):
    """From the owner to itself: every event that was published before `until` is ahead of this."""

    kind: Literal["time_passed"] = "time_passed"
    until: float


class MatchEvents(KeyMessage):
    """From the owner to itself: try a wait's `when` on the next few queued events."""

    kind: Literal["match_events"] = "match_events"
    to: Address


class StartNext(KeyMessage):
    """From the owner to itself: go on with the queue, whose first entry started no run."""

    kind: Literal["start_next"] = "start_next"


OwnerMessage: TypeAlias = Annotated[
    Arrival
    | Remembered
    | RunEnded
    | EventWanted
    | WaitCancelled
    | Forget
    | SlotChanged
    | SlotTimedOut
    | TimePassed
    | MatchEvents
    | StartNext,
    Field(discriminator="kind"),
]
OWNER_MESSAGE = TypeAdapter[OwnerMessage](OwnerMessage, config={"defer_build": True})
