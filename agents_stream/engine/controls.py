"""An operator's pauses and cancels: their records, and which steps and runs they apply to."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextvars import Token
from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from agents_stream.core.data import OMIT_EMPTY, Data, Omissible
from agents_stream.engine.identity import BATCH, RUN, RunIdentity, identity_of
from agents_stream.steps.context import RunContext
from agents_stream.steps.gate import Gate, current_gate

PAUSED_BY = "Paused by "
"""Starts the reason that `status` and `/healthz` give for an operator's pause."""
CANCELLED_BY = "Cancelled by "
# An event that is dated this long after a cancel came after it, whatever its offset: upstream's
# topic may have been recreated.
CLOCK_SLACK_SECONDS = 600
# For this long after a worker learns of a cancel, the run's records may still be on their way.
_CANCELLING_SECONDS = 60
_OLD_CANCEL_SECONDS = 24 * 3600


class Control(Data):
    """What every control records."""

    v: Literal[1] = 1
    id: str
    by: str
    """Who gave it. It is recorded, not verified."""
    at: datetime
    reason: Omissible = None

    @property
    def signature(self) -> str:
        said = f"{self.by} at {self.at:%Y-%m-%d %H:%M:%S} UTC"
        return f"{said}: {self.reason.rstrip('.')}." if self.reason else f"{said}."


class Pause(Control):
    """Holds the steps of a node, or else the flow's events, steps and child runs."""

    kind: Literal["pause"] = "pause"
    node: str | None = None

    def __str__(self) -> str:
        return PAUSED_BY + self.signature


class Resume(Control):
    """Ends a node's pause, or else all of the flow's."""

    kind: Literal["resume"] = "resume"
    node: str | None = None


class Cancel(Control):
    """Ends the runs that have one of these labels, and whose events came before it."""

    kind: Literal["cancel"] = "cancel"
    labels: tuple[str, ...]
    """`all`, `run:<ID>`, `batch:<ID>`, or `key:`, `event:`, `tenant:` or `tenants-key:` and a hash.
    A batch's later rows count too."""
    ends: dict[str, dict[int, int]]
    """Where each partition of the topics that `start` reads ended when it was given."""
    tenant: Omissible = None
    """The tenant that it was limited to, for the record. The labels are what counts."""
    has_later_dates: Annotated[bool, OMIT_EMPTY] = False
    """Some of those records were dated far ahead, so only their offsets tell them from new ones."""
    forgets: Annotated[bool, OMIT_EMPTY] = False
    """The runs are being erased, so they store nothing more."""

    def __str__(self) -> str:
        return CANCELLED_BY + self.signature

    @property
    def forgotten(self) -> list[str]:
        """The IDs of the runs that it erases."""
        runs = (label.removeprefix(RUN) for label in self.labels if label.startswith(RUN))
        return list(runs) if self.forgets else []

    def follows(self, topic: str, partition: int, offset: int, seconds: float) -> bool:
        """Whether it was given after this record was published."""
        is_below = offset < self.ends.get(topic, {}).get(partition, 0)
        is_newer = seconds >= self.at.timestamp() + CLOCK_SLACK_SECONDS
        return is_below and (self.has_later_dates or not is_newer)


AnyControl: TypeAlias = Annotated[Pause | Resume | Cancel, Field(discriminator="kind")]
CONTROL = TypeAdapter[AnyControl](AnyControl, config={"defer_build": True})


class FlowControls:
    """What one flow's controls add up to."""

    def __init__(self) -> None:
        self.pauses: dict[str | None, Pause] = {}
        """By node, and under None for the whole flow. It is replaced and never changed."""
        self.given: list[AnyControl] = []
        """All of them, oldest first."""
        self.forgotten: set[str] = set()
        """The IDs of the runs that `forget` has named."""
        self.last_cancel = 0
        """The newest cancel's number."""
        self._cancels: list[tuple[int, Cancel]] = []
        self._by_label: dict[str, list[tuple[int, Cancel]]] = defaultdict(list)
        self._paused_times: list[tuple[float, float | None]] = []

    def apply(self, number: int, control: AnyControl) -> None:
        """`number` rises from one control to the next, from 1."""
        was_paused, at = bool(self.pauses), control.at.timestamp()
        self.given.append(control)
        match control:
            case Pause(node=node):
                self.pauses = {node: control} | self.pauses
            case Resume(node=node):
                self.pauses = {n: p for n, p in self.pauses.items() if node not in (None, n)}
            case Cancel():
                self.last_cancel = number
                self._cancels.append((number, control))
                self.forgotten.update(control.forgotten)
                for label in control.labels:
                    self._by_label[label].append((number, control))
        if self.pauses and not was_paused:
            self._paused_times.append((at, None))
        elif was_paused and not self.pauses:
            self._paused_times.append((self._paused_times.pop()[0], at))

    def pause_of(self, node: str) -> Pause | None:
        return self.pauses.get(None) or self.pauses.get(node)

    def paused_seconds(self, since: float, now: float) -> float:
        """How long the flow, or any of its nodes, has been paused between these times."""
        return sum(max((end or now) - max(start, since), 0) for start, end in self._paused_times)

    def cancel_before(self, topic: str, partition: int, offset: int, seconds: float) -> int:
        """Return the number of the last cancel that was given before this record, or 0."""
        position = topic, partition, offset, seconds
        count = bisect_left(self._cancels, True, key=lambda each: each[1].follows(*position))
        return self._cancels[count - 1][0] if count else 0

    def may_cancel(self, after_cancel: int, batch: str | None) -> bool:
        """A quick test that spares working out most runs' labels."""
        return after_cancel < self.last_cancel or f"{BATCH}{batch}" in self._by_label

    def cancel_of(self, run: RunIdentity) -> Cancel | None:
        """Return a cancel that applies to the run: one that forgets it, if there is one."""
        found = [
            cancel
            for label in run.labels
            for number, cancel in self._by_label.get(label, ())
            if number > run.after_cancel or label.startswith(BATCH)
        ]
        return max(found, key=lambda cancel: cancel.forgets, default=None)


class Controls:
    """The controls of the flows that a process serves, and of the flows that call those."""

    def __init__(self) -> None:
        self.flows: dict[str, FlowControls] = defaultdict(FlowControls)
        self.follow_caller: Callable[[str, str], Awaitable[None]] | None = None
        """Given a flow and the root of a call to it, returns once the root's controls are here."""
        self.has_cancels = self.has_pauses = False
        self.listeners: set[Callable[[AnyControl], None]] = set()
        self.held_for_callers: Counter[tuple[str, str]] = Counter()
        """By flow and node, the steps of child runs whose callers are paused."""
        self._steps: set[OpenStep] = set()
        self._cancelling_until = 0.0

    @property
    def are_active(self) -> bool:
        """Whether anything is paused, or a cancel is so new that its runs may not have ended."""
        return self.has_pauses or time.monotonic() < self._cancelling_until

    def apply(self, flow: str, number: int, control: AnyControl) -> None:
        self.flows[flow].apply(number, control)
        if isinstance(control, Cancel):
            self.has_cancels = True
            if time.time() - control.at.timestamp() < _OLD_CANCEL_SECONDS:
                self._cancelling_until = time.monotonic() + _CANCELLING_SECONDS
        self._update_steps()
        for listener in list(self.listeners):
            listener(control)

    def reset(self, flow: str) -> None:
        """Drop a flow's controls, since it has been deleted."""
        self.flows[flow] = FlowControls()
        self._update_steps()

    def cancel_of(self, flow: str, run: RunContext | RunIdentity) -> Cancel | None:
        if not self.has_cancels:
            return None
        identity = identity_of(flow, run) if isinstance(run, RunContext) else run
        return self.flows[identity.flow].cancel_of(identity)

    def step(self, flow: str, node: str, run: RunContext | RunIdentity) -> "OpenStep":
        """Return a context manager that gives a step its gate, and keeps that up to date."""
        return OpenStep(self, self._steps, flow, node, run)

    def pause_of(self, flow: str, node: str) -> Pause | None:
        """The pause of this node, or else of a caller whose child runs it holds. Thread-safe."""
        if not self.has_pauses:
            return None
        if flow in self.flows and (own := self.flows[flow].pause_of(node)):
            return own
        return next(filter(None, (step.pause for step in self._steps_at(flow, node))), None)

    def holds_all(self, flow: str, node: str) -> bool:
        """Whether this node has steps under way, and a pause holds each of them."""
        steps = self._steps_at(flow, node)
        return bool(steps) and all(step.gate.is_held for step in steps)

    def _update_steps(self) -> None:
        self.has_pauses = any(each.pauses for each in self.flows.values())
        for step in self._steps:
            step.update()

    def _steps_at(self, flow: str, node: str) -> list["OpenStep"]:
        return [step for step in list(self._steps) if (step.flow, step.node) == (flow, node)]


class OpenStep:
    """A step that is under way. Inside `with`, its gate is the current one."""

    __slots__ = (
        "_controls",
        "_is_held_for_caller",
        "_open",
        "_run",
        "_token",
        "flow",
        "gate",
        "node",
        "pause",
    )

    def __init__(
        self,
        controls: Controls,
        open_steps: set["OpenStep"],
        flow: str,
        node: str,
        run: RunContext | RunIdentity,
    ) -> None:
        self.flow, self.node, self.gate = flow, node, Gate()
        self.pause: Pause | None = None
        self._is_held_for_caller = False
        self._controls, self._open, self._run = controls, open_steps, run

    def __enter__(self) -> Gate:
        self._open.add(self)
        self._token: Token[Gate] = current_gate.set(self.gate)
        self.update()
        return self.gate

    def __exit__(self, *_: object) -> None:
        self._open.remove(self)
        self._count_as_held(False)
        current_gate.reset(self._token)
        # A background task that the step began has inherited the gate.
        self.gate.update(is_paused=False, cancelled=None)

    def update(self) -> None:
        flows, run = self._controls.flows, self._run
        self.pause = own = flows[self.flow].pause_of(self.node)
        if isinstance(run, RunContext) and run.parent:
            self.pause = own or flows[run.parent.root_flow].pauses.get(None)
            self._count_as_held(self.pause is not own)
        cancel = self._controls.cancel_of(self.flow, run)
        self.gate.update(is_paused=bool(self.pause), cancelled=str(cancel) if cancel else None)

    def _count_as_held(self, is_held: bool) -> None:
        if change := is_held - self._is_held_for_caller:
            self._is_held_for_caller = is_held
            self._controls.held_for_callers[self.flow, self.node] += change
