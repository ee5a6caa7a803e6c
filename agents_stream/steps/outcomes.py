"""How a step can end, and what it can wait for."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from pydantic import Field

from agents_stream.core.data import Data, Omissible
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json


class Timer(Data):
    """Asks to go on at a time."""

    kind: Literal["timer"] = "timer"
    deadline: float = Field(gt=0, lt=3e11, allow_inf_nan=False)
    """Seconds since the epoch, as all deadlines are."""


class Question(Data):
    """Asks a person for a decision."""

    kind: Literal["question"] = "question"
    deadline: float | None
    name: str
    description: str
    details: dict[str, Json]
    outcomes: dict[str, Literal["continue", "end"]]
    fields: dict[str, Schema]
    assignee: str | None
    priority: str
    on_timeout: Omissible = None


class ChildRun(Data):
    """Asks for a run of another flow, or of a published agent."""

    kind: Literal["child_run"] = "child_run"
    deadline: float | None
    flow: str
    flow_version: Omissible = None
    event: dict[str, Json]
    key_seed: str


class LoopItem(Data):
    """Asks for one pass through a loop's own nodes."""

    kind: Literal["loop_item"] = "loop_item"
    deadline: None = None
    index: int
    item: Json


class NextEvent(Data):
    """Asks the owner of the run's conversation for an event. The owner keeps the time."""

    kind: Literal["event"] = "event"
    deadline: float | None
    """The latest that it can time out. In a backlog, records' timestamps make that earlier."""
    timeout: float | None
    scope: dict[str, Json]
    """What the node's `when` reads, beside `$event`."""


Ask: TypeAlias = Timer | Question | ChildRun | LoopItem | NextEvent
"""One thing that a step waits for."""


@dataclass(frozen=True, slots=True)
class Done:
    """The node succeeded with this output."""

    output: Json
    next: tuple[str, ...] | None = None
    """Where the run goes on, if the node chooses that itself."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Stores the run until every ask is answered. The node then runs again, with the answers."""

    asks: dict[str, Ask]
    parallel: int | None = None
    """How many asks may be open at once."""


@dataclass(frozen=True, slots=True)
class Blocked:
    """A policy ends the run. Neither `retry` nor `on_error` applies."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Failed:
    """The node failed. Its `retry` and `on_error` apply."""

    code: str
    message: str


Outcome: TypeAlias = Done | Wait | Blocked | Failed


@dataclass(frozen=True, slots=True)
class Publication:
    """A record for a topic of the user's, written together with the step's own progress."""

    topic: str
    key: str | None
    value: Json | bytes
    """Bytes are written as they are, and anything else as JSON."""
    idempotency_key: str
    headers: dict[str, str] = field(default_factory=dict)


class Hold(Exception):
    """Raised when a guardrail wants a person's decision. The node turns it into a Wait."""

    def __init__(self, slot: str, question: "Question") -> None:
        self.slot = slot
        self.question = question
