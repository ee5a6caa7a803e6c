"""What nodes send each other beside tokens, and all that handling one message brings about."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agents_stream.core.data import Data
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Decision, Escalation, Refusal, Result, Trace
from agents_stream.steps.context import Address, Answer, Delivery, Origin, Parent, RunContext
from agents_stream.steps.examples import Example
from agents_stream.steps.outcomes import Publication


class Reply(Data):
    """Fills one slot of a wait. The first for a slot counts."""

    v: Literal[1] = 1
    kind: Literal["reply"] = "reply"
    to: Address
    answer: Answer


class Decided(Data):
    """A decision on its way to the wait that it is for."""

    v: Literal[1] = 1
    kind: Literal["decided"] = "decided"
    to: Address
    inbox: str
    """The flow whose topic it came from."""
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


@dataclass(frozen=True, slots=True)
class Send:
    flow: str
    node: str
    key: str
    message: Data


@dataclass(frozen=True, slots=True)
class End:
    result: Result
    restart: list[Delivery]


@dataclass(frozen=True, slots=True)
class Notice:
    """For the people who watch a flow's escalations."""

    inbox: str
    record: Escalation | Refusal


Output: TypeAlias = Send | End | Notice | Publication | Example


@dataclass(slots=True)
class Effects:
    """Moves and state changes happen together or not at all."""

    outputs: list[Output] = field(default_factory=list)
    state: dict[str, Data | None] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    instead: Callable[[RunError], "Effects"] | None = None
    """What to do if these can't be stored. It fails the run, and carries less."""


def send_context(flow: str, node: str, context: RunContext) -> Send:
    return Send(flow, node, context.run_id, context)


def send_reply(to: Address, answer: Answer) -> Send:
    return Send(to.flow, to.node, to.run_id, Reply(to=to, answer=answer))
