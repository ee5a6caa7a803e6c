"""The messages that nodes send each other, and the effects of handling one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from agents_stream.core.data import OMIT_EMPTY, Data, Omissible
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import DeadLetter, Decision, Escalation, Refusal, Result, Trace
from agents_stream.steps.context import (
    Address,
    Answer,
    Delivery,
    Origin,
    Parent,
    Receipt,
    RunContext,
)
from agents_stream.steps.examples import Example
from agents_stream.steps.outcomes import Publication


class Reply(Data):
    """Answers one slot of a wait. Only the first reply to a slot counts."""

    v: Literal[1] = 1
    kind: Literal["reply"] = "reply"
    to: Address
    answer: Answer


class Decided(Data):
    """Carries a person's decision to the wait that it answers."""

    v: Literal[1] = 1
    kind: Literal["decided"] = "decided"
    to: Address
    inbox: str
    """The flow whose `decisions` topic it came from."""
    decision: Decision


class ChildStart(Data):
    """Asks a flow's `start` node for a child run."""

    v: Literal[1] = 1
    kind: Literal["child_start"] = "child_start"
    run_id: str
    event: dict[str, Json]
    origin: Origin
    parent: Parent
    key_seed: str
    matched: dict[str, str] = {}
    flow_version: Omissible = None
    """The version that was deployed with its parent's."""
    after_cancel: Annotated[int, OMIT_EMPTY] = 0


class RetryRequest(Data):
    """Asks the `start` node to retry a failed run. It is keyed by that run, and counts once."""

    v: Literal[1] = 1
    kind: Literal["retry"] = "retry"
    letter: DeadLetter
    forced: Annotated[bool, OMIT_EMPTY] = False
    """Retry it even if its conversation's key has run since."""
    flow_version: Omissible = None
    """The deployed version to retry it under. By default, the one that a new run would get."""


class Candidate(Data):
    """An event that starts a run unless it is a duplicate. It is keyed by its event ID."""

    v: Literal[1] = 1
    kind: Literal["candidate"] = "candidate"
    context: RunContext = Field(alias="token")
    event: dict[str, Json]
    awaited: Annotated[bool, OMIT_EMPTY] = False
    """A client waits for this event's result, so it gets one even as a duplicate."""
    keeps_version: Annotated[bool, OMIT_EMPTY] = False
    """A retry has named its version."""


NodeMessage: TypeAlias = Annotated[RunContext | Reply | Decided, Field(discriminator="kind")]
StartMessage: TypeAlias = Annotated[
    RetryRequest | Candidate | ChildStart | RunContext, Field(discriminator="kind")
]
NODE_MESSAGE = TypeAdapter[NodeMessage](NodeMessage, config={"defer_build": True})
START_MESSAGE = TypeAdapter[StartMessage](StartMessage, config={"defer_build": True})


@dataclass(frozen=True, slots=True)
class Send:
    """Puts a message on a node's topic."""

    flow: str
    node: str
    key: str
    message: Data


@dataclass(frozen=True, slots=True)
class End:
    """Publishes a run's result and, if it failed, its dead letter."""

    result: Result
    restart: list[Delivery]
    """What a retry of the run would deliver."""
    upstream: dict[str, Json] | None = None
    event: dict[str, Json] | None = None
    """The event to retry, if it failed before it could begin a run, in a record of our own."""
    key: str | None = None
    """That event's conversation key."""
    read_at: float | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """Publishes an escalation, or the refusal of a decision, on the topics of the flow `inbox`."""

    inbox: str
    record: Escalation | Refusal
    erases: bool = False
    """Write a tombstone in place of the escalation."""


Output: TypeAlias = Send | End | Notice | Receipt | Publication | Example


@dataclass(slots=True)
class Effects:
    """What handling one message brings about. Outputs and state changes commit together."""

    outputs: list[Output] = field(default_factory=list)
    state: dict[str, Data | None] = field(default_factory=dict)
    """New values by key. None deletes the key."""
    traces: list[Trace] = field(default_factory=list)
    if_too_large: Callable[[RunError], "Effects"] | None = None
    """Returns smaller effects that fail the run, for when these exceed a topic's size limit."""
    counts: tuple[str, ...] = ()
    """The ledger's counters that each go up by one. Results are counted from `outputs`."""

    def plus(self, more: "Effects") -> "Effects":
        """Return both together. `more` also goes with whatever replaces these if too large."""
        smaller = self.if_too_large
        return Effects(
            self.outputs + more.outputs,
            self.state | more.state,
            self.traces + more.traces,
            smaller and (lambda error: smaller(error).plus(more)),
            self.counts + more.counts,
        )


def send_context(flow: str, node: str, context: RunContext) -> Send:
    return Send(flow, node, context.run_id, context)


def send_reply(to: Address, answer: Answer) -> Send:
    return Send(to.flow, to.node, to.run_id, Reply(to=to, answer=answer))
