"""How a node's work on one token can end, and what it can wait for."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agents_stream.core.data import Data
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json


class Timer(Data):
    kind: Literal["timer"] = "timer"
    deadline: float
    """Seconds since the epoch, as all deadlines are."""


class Question(Data):
    """A decision by a person."""

    kind: Literal["question"] = "question"
    deadline: float | None
    name: str
    description: str
    details: dict[str, Json]
    outcomes: dict[str, Literal["continue", "end"]]
    fields: dict[str, Schema]
    assignee: str | None
    priority: str


class ChildRun(Data):
    """A run of another flow, or of a published agent."""

    kind: Literal["child_run"] = "child_run"
    deadline: float | None
    flow: str
    event: dict[str, Json]
    key_seed: str


class LoopItem(Data):
    """One pass through a loop's own nodes."""

    kind: Literal["loop_item"] = "loop_item"
    deadline: None = None
    index: int
    item: Json


Ask: TypeAlias = Timer | Question | ChildRun | LoopItem


@dataclass(frozen=True, slots=True)
class Done:
    output: Json
    next: tuple[str, ...] | None = None
    """Where the run goes on, if the node chooses that itself."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Park the token until every ask is answered. The node then runs again, with the answers."""

    asks: dict[str, Ask]
    parallel: int | None = None
    """How many asks may be open at once."""


@dataclass(frozen=True, slots=True)
class Blocked:
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Failed:
    code: str
    message: str


Outcome: TypeAlias = Done | Wait | Blocked | Failed


@dataclass(frozen=True, slots=True)
class Publication:
    """A record for a topic of the user's, written together with the step's own progress."""

    topic: str
    key: str | None
    value: Json
    idempotency_key: str
    headers: dict[str, str] = field(default_factory=dict)


class Hold(Exception):
    """No failure: a guardrail wants a person's decision. The node turns it into a wait."""

    def __init__(self, slot: str, question: "Question") -> None:
        self.slot = slot
        self.question = question
