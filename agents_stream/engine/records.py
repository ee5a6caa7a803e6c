"""What a flow publishes for others to read. `topics/` is generated from these models."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data, Omissible
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.engine.packing import Blob
from agents_stream.flow.graph import START
from agents_stream.steps.context import Address, Cause, Delivery, Origin, Receipt, Status, Usage
from agents_stream.steps.spans import Span


class Result(Data):
    """How a run ended. There is exactly one for each run."""

    v: Literal[1] = 1
    run_id: str
    event_id: str | int | None
    flow_version: str
    """The version that the run began under."""
    continued_under: str | None = None
    """The latest other version that ran a step of it, outside its loops and child runs."""
    status: Status
    output: Json
    error: Cause | None
    usage: Usage
    started_at: datetime
    finished_at: datetime
    retry_of: str | None
    """The failed run that this one retried."""
    replay_of: Omissible = None
    """The run whose event this one replayed."""
    origin: Origin
    tenant: Omissible = None
    conversation_key: Omissible = None
    event_ids: Annotated[list[str | int | None] | None, OMIT_NONE] = None
    """In a conversation, all of the run's events: its burst, and then those that its waits took."""
    receipts: Annotated[list[Receipt], OMIT_EMPTY] = Field(default_factory=list)
    """One for each of those events that has no result of its own."""


class Trace(Data):
    """One attempt at one step. Of a step's attempts, the highest is the one that counted."""

    v: Literal[1] = 1
    run_id: str
    event_id: str | int | None = None
    """Masked only if it is plainly personal data."""
    tenant: Omissible = None
    retry_of: Omissible = None
    """The failed run that this one retries."""
    flow: str
    flow_version: str
    """The version that ran this step."""
    node: str
    step_id: str
    attempt: int = 1
    """One more for each crash or failed commit that the step may have been caught in."""
    status: Status | Literal["waiting", "resumed", "refused"]
    """`resumed`: a decision or a timeout came. `refused`: a decision did, and changed nothing."""
    ends: Status | None = None
    """How the run ended, if this step wrote its result or answered its parent."""
    started_at: datetime
    duration_ms: float
    place: list[int] = []
    """The index in each `for_each` around the step."""
    parent: Address | None = None
    """For a child run, the wait that it answers."""
    traceparent: Omissible = None
    """The span that the run is part of: its event's, or for a child run the call's."""
    tracestate: Omissible = None
    output: Json = None
    error: Cause | None = None
    usage: Usage
    spans: list[Span] = []

    @property
    def children(self) -> list[dict[str, str]]:
        """The `flow` and `run_id` of each child run that the step began."""
        waits = self.status == "waiting" and isinstance(self.output, dict)
        return self.output.get("children", []) if waits else []

    @property
    def escalations(self) -> list[str]:
        """The ID of each escalation that the step opened."""
        waits = self.status == "waiting" and isinstance(self.output, dict)
        return self.output.get("escalations", []) if waits else []


class Decision(Data):
    """A person's answer to an escalation. Any system may publish one."""

    v: Literal[1] = 1
    id: str | None = None
    """The escalation's ID, unless the record's key holds it."""
    outcome: str
    fields: dict[str, Json] = {}
    by: str | None = None
    """Who decided. It is recorded, not verified."""
    comment: str | None = None
    decision_id: str | None = None
    """Any text, echoed when the decision is accepted or refused."""
    decided_at: datetime | None = None
    """Set from the record's timestamp."""


class Escalation(Data):
    """A question for a person. A second record with the same key closes it."""

    v: Literal[1] = 1
    id: str
    status: Literal["open", "decided", "timed_out", "cancelled"]
    flow: str
    node: str
    run_id: str
    root_run_id: str
    """The run that an event started. It differs from `run_id` inside a child run."""
    event_id: str | int | None
    tenant: Omissible = None
    name: str
    """The name of the tool or node that asks."""
    description: str
    details: dict[str, Json]
    """The arguments, such as `question`."""
    outcomes: dict[str, Literal["continue", "end"]]
    fields: dict[str, Schema]
    """What to give with an outcome that continues."""
    assignee: str | None
    priority: str
    opened_at: datetime
    deadline: datetime | None
    on_timeout: Omissible = None
    """The outcome that applies if nobody decides by the deadline."""
    decision: Decision | None = None
    labels: Annotated[tuple[str, ...], OMIT_EMPTY] = ()
    """Hashes of its run's key and event IDs, by which `forget` finds it."""


class Refusal(Data):
    """A decision that changed nothing, and why."""

    v: Literal[1] = 1
    id: str | None
    """The escalation's ID."""
    decision_id: str | None
    reason: str
    refused_at: datetime


_DELIVERIES = TypeAdapter(list[Delivery], config={"defer_build": True})


class Position(Data):
    """Where a record is in Kafka."""

    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.topic}, partition {self.partition}, offset {self.offset}"


class DeadLetter(Data):
    """A failed run, with what a retry needs."""

    v: Literal[1] = 1
    run_id: str
    event_id: str | int | None
    flow_version: str
    error: Cause
    failed_at: datetime
    origin: Origin
    source: Position | None
    """The record that was being handled."""
    restart: list[Delivery] | Blob = []
    """The failed node's run context, and those of the fork's other branches; packed if large."""
    original: Blob | None = None
    """The bytes of a record that never became a run. If too large, only `source` has them."""
    upstream: Annotated[dict[str, Json] | None, OMIT_NONE] = None
    """With `original`: what the flow reads of that record, as `$metadata` has it."""
    queued_under: Omissible = None
    """With `original`: the conversation key that the event had been given."""
    read_at: Annotated[float | None, OMIT_NONE] = None
    """In a conversation, for an event that began no run: when it was first read."""
    headers: Annotated[dict[str, Blob], OMIT_EMPTY] = Field(default_factory=dict)
    """With `original`: the headers that name its schema."""

    @property
    def can_retry(self) -> bool:
        """False if the run's state or its event could not be kept."""
        return bool(self.restart or self.original or (self.error.node == START and self.source))

    @property
    def conversation_key(self) -> str | None:
        """The key under which the failed run began, if it began under one."""
        snapshots = (delivery.context.conversation for delivery in self.deliveries())
        return next((snapshot.key for snapshot in snapshots if snapshot), None)

    @property
    def key(self) -> str | None:
        """Its conversation's key, whether or not its run had begun."""
        return self.conversation_key or self.queued_under

    def deliveries(self) -> list[Delivery]:
        packed = self.restart
        return _DELIVERIES.validate_json(packed.open()) if isinstance(packed, Blob) else packed
