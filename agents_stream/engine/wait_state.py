"""How a wait is stored, and which runs do nothing but wait."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from fractions import Fraction
from typing import Annotated, Literal, Protocol

from pydantic import Field

from agents_stream.core.data import OMIT_EMPTY, Data, Omissible, Stored
from agents_stream.steps.context import Address, Answer, Branch, RunContext
from agents_stream.steps.outcomes import Ask

WAIT = "wait/"
PARKED = "parked/"
ANSWER = "answer/"
AT_ONCE = 1.0  # a deadline that has long passed


class State(Protocol):
    """Read access to one node's stored records, for the runs of one partition."""

    def __contains__(self, key: str) -> bool: ...

    def get(self, key: str, kind: type[Stored]) -> Stored | None: ...


class Slot(Data):
    """One open ask of a wait."""

    waits_for: Literal["timer", "question", "child_run", "loop_item", "event", "timeout"]
    """`timeout`: its deadline has passed, and the message that says so is on its way."""
    deadline: float | None
    flow: str | None = None
    """The flow of the child run that it waits for."""
    extended: Annotated[float, OMIT_EMPTY] = 0
    """How many seconds of pauses have been added to that child run's deadline."""

    @property
    def due(self) -> float | None:
        """When its node times it out. A conversation's owner does that for an event."""
        return None if self.waits_for == "event" else self.deadline


class WaitHeader(Data):
    """The small part of a wait, which changes with each answer."""

    v: Literal[1] = 1
    kind: Literal["wait"] = "wait"
    run_id: str
    wait_id: str
    flow_version: Omissible = None
    """The run's, if the flow has been deployed."""
    started_at: datetime
    opened_at: datetime
    batch: str | None
    within: str | None
    """The slot that the waiting run will answer, if it is in a loop or a child run."""
    share: str
    """The fraction of the run, or of that item or child run, that waits here: below 1 in a fork."""
    open: dict[str, Slot]
    total: int
    begun: int
    """How many slots have been opened; at a merge, how many branches have arrived."""
    is_cancellable: Annotated[bool, OMIT_EMPTY] = False
    """A new event cancels its timers and questions, so their timeouts go by way of the owner."""
    is_superseded: Annotated[bool, OMIT_EMPTY] = False
    """A new event or an operator is ending its run, so no more loop items begin."""

    @property
    def due(self) -> float | None:
        return min((slot.due for slot in self.open.values() if slot.due), default=None)


class Parked(Data):
    """The large part of a wait, written once: the run's context and all its asks."""

    v: Literal[1] = 1
    kind: Literal["parked"] = "parked"
    context: RunContext = Field(alias="token")
    asks: dict[str, Annotated[Ask, Field(discriminator="kind")]] = {}


class Answered(Data):
    """An answer, kept until the wait has them all."""

    v: Literal[1] = 1
    kind: Literal["answered"] = "answered"
    answer: Answer


def key_of(prefix: str, run_id: str, wait_id: str, slot: str | int | None = None) -> str:
    return f"{prefix}{run_id}/{wait_id}" + ("" if slot is None else f"/{slot}")


def position_of(context: RunContext) -> tuple[str | None, Fraction]:
    """Return the `within` and `share` of a wait that this context opens."""
    share = Fraction(1)
    answers: Address | None = context.parent.reply_to if context.parent else None
    for frame in context.frames:
        if isinstance(frame, Branch):
            share /= frame.count
        else:
            answers, share = frame.reply_to, Fraction(1)
    return key_of("", answers.run_id, answers.wait_id, answers.slot) if answers else None, share


def waiting_runs(headers: Iterable[WaitHeader], not_before: float = 0) -> dict[str, WaitHeader]:
    """Return, by ID, the runs that have nothing to do until a decision, an event or a time comes.

    A deadline earlier than `not_before` counts as work to do.
    """
    groups: dict[str, list[WaitHeader]] = defaultdict(list)
    for header in headers:
        groups[header.within or header.run_id].append(header)

    def is_idle(header: WaitHeader, name: str, slot: Slot) -> bool:
        if slot.waits_for == "timeout" or (slot.deadline and slot.deadline < not_before):
            return False
        inner = key_of("", header.run_id, header.wait_id, name)
        is_outside = slot.waits_for in ("timer", "question", "event")
        return is_outside or all_parked(groups.get(inner, []))

    def all_parked(group: list[WaitHeader]) -> bool:
        idle = [h for h in group if all(is_idle(h, name, slot) for name, slot in h.open.items())]
        if len(idle) == 1:
            return idle[0].share == "1"
        return sum(Fraction(header.share) for header in idle) == 1

    return {key: g[0] for key, g in groups.items() if not g[0].within and all_parked(g)}
