"""The owner of conversations: it alone starts a key's runs, and answers or cancels their waits.

A message is applied with no await, so a key's messages take effect in the order of their partition.
Time passes for a key only by its watermark: an event's timestamp, or a TimePassed message.
"""

import asyncio
from collections.abc import Callable, Mapping
from itertools import islice
from typing import TypeAlias

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.core.hashes import stable_id
from agents_stream.engine.conversations.messages import (
    Arrival,
    EventWanted,
    MatchEvents,
    OwnerMessage,
    Remembered,
    RunEnded,
    SlotChanged,
    SlotTimedOut,
    TimePassed,
)
from agents_stream.engine.conversations.runs import KeyRuns
from agents_stream.engine.conversations.state import (
    CANCEL,
    HEADER,
    SCOPE,
    SLOTS,
    TIMEOUT,
    ConversationHeader,
    Deadlines,
    OpenSlots,
    OpenWait,
    PendingCancel,
    StoredKey,
    WaitScope,
    counted,
    part_of,
)
from agents_stream.engine.messages import Effects, send_reply
from agents_stream.engine.packing import load
from agents_stream.engine.start import SEEN, Mark, RunStarter
from agents_stream.engine.wait_state import AT_ONCE, State
from agents_stream.expressions.expression import Condition, Scope
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import DECISIONS, START
from agents_stream.nodes.wait import WaitNode
from agents_stream.steps.context import SUPERSEDED, Address, Answer, Cause

# A long queue is matched a few events at a time, so that other keys get their turns.
MATCHED_AT_ONCE = 50

Verdicts: TypeAlias = Mapping[int, bool | RunError]
"""What a wait's `when` gave for some queued events, by their numbers."""


class ConversationOwner:
    """Handles the messages and timers of conversations, under the flow's current version."""

    def __init__(self, flow: Flow, starter: RunStarter, flow_of: Callable[[str], Flow]) -> None:
        """`flow_of` returns the flow that runs of some version go on under."""
        self.flow = flow
        self.starter = starter
        self._flow_of = flow_of
        settings = flow.settings.conversation
        # A flow that has dropped its `conversation` still works off its queues.
        self.keep = settings.keep if settings else None
        self.cancels = settings is not None and settings.while_waiting == "cancel"

    async def handle(self, message: OwnerMessage, state: State) -> Effects:
        """Only MatchEvents awaits. Its place among the key's other messages does not matter."""
        verdicts = await self._match(message, state) if isinstance(message, MatchEvents) else {}
        return _Update(self, StoredKey(message.key, state)).apply(message, verdicts)

    def due_of(self, state_key: str, value: bytes) -> float | None:
        part = part_of(state_key)
        if part == HEADER:
            times = load(value, Deadlines)
            if times.wait and not self.node_of(times.wait):
                return AT_ONCE
            return times.idle_since + self.keep if times.idle_since and self.keep else times.due
        if part.startswith(SEEN):
            return load(value, Mark).due
        if part.startswith(TIMEOUT):
            return load(value, SlotTimedOut).deadline
        return AT_ONCE if part.startswith(CANCEL) else None

    def barrier_of(self, state_key: str) -> str | None:
        """The node that must have routed all its records before this timer fires."""
        part = part_of(state_key)
        if part.startswith(CANCEL):
            return DECISIONS
        return START if part == HEADER or part.startswith(TIMEOUT) else None

    def on_due(self, state_key: str, state: State, now: float) -> Effects:
        part = part_of(state_key)
        if part == HEADER and (header := state.get(state_key, ConversationHeader)):
            # Through the log, where it is behind the events that the barrier has waited for.
            return Effects([TimePassed(key=header.key, until=now).send(self.flow.name)])
        if part.startswith(CANCEL) and (cancel := state.get(state_key, PendingCancel)):
            return Effects([send_reply(cancel.to, _superseded(cancel.to))], {state_key: None})
        if part.startswith(TIMEOUT) and (late := state.get(state_key, SlotTimedOut)):
            again = late.replace(has_passed_barrier=True)
            return Effects([again.send(self.flow.name)], {state_key: None})
        return Effects(state={state_key: None})

    def node_of(self, wait: OpenWait) -> WaitNode | None:
        node = self._flow_of(wait.flow_version).nodes.get(wait.to.node)
        return node if isinstance(node, WaitNode) else None

    async def _match(self, message: MatchEvents, state: State) -> Verdicts:
        stored = StoredKey(message.key, state)
        wait = stored.header.wait
        if not (wait and wait.to == message.to and (node := self.node_of(wait)) and node.when):
            return {}
        scope = kept.scope if (kept := stored.get(SCOPE, WaitScope)) else {}
        events = dict(islice(stored.queue(wait.cursor), MATCHED_AT_ONCE))
        tries = (_try(node.when, scope | {"$event": each.event}) for each in events.values())
        return dict(zip(events, await asyncio.gather(*tries), strict=True))


async def _try(when: Condition, scope: Scope) -> bool | RunError:
    try:
        return await when.holds(scope)
    except RunError as error:
        return error


def _superseded(to: Address) -> Answer:
    message = "A newer event of this conversation came while the run was waiting."
    return Answer(status="blocked", cause=Cause(code=SUPERSEDED, message=message, node=to.node))


class _Update:
    """Applies one message to one key, and then does what has become possible."""

    def __init__(self, owner: ConversationOwner, stored: StoredKey) -> None:
        self._owner = owner
        self._stored = stored
        self._now = clock.time()
        self._effects = Effects()
        self._runs = KeyRuns(owner.flow, owner.starter, stored, self._now)

    @property
    def _header(self) -> ConversationHeader:
        return self._stored.header

    def apply(self, message: OwnerMessage, verdicts: Verdicts) -> Effects:
        self._take_in(message)
        header, started = self._header, Effects()
        header.due = None
        if isinstance(message, MatchEvents) and header.wait and header.wait.to == message.to:
            header.wait = header.wait.replace(is_matching=False)
        else:
            verdicts = {}
        if header.wait and not header.wait.is_matching:
            self._serve(header.wait, verdicts)
        if header.run_id is None:
            started = self._runs.start_next()
        elif self._owner.cancels and header.queued_live and not header.wait:
            self._cancel_slots()
        is_idle = not (header.run_id or header.queued)
        header.idle_since = (header.idle_since or self._now) if is_idle else None
        if not header.queued:
            header.first = header.end
        self._effects.state = self._stored.changes()
        return started.plus(self._effects)

    def _take_in(self, message: OwnerMessage) -> None:
        header = self._header
        match message:
            case Arrival():
                if not message.is_retry:
                    self._expire(message.at)
                self._effects = self._runs.enqueue(message)
            case Remembered():
                self._stored.remember(message)
            case RunEnded() if message.run_id == header.run_id:
                self._runs.end(message.status)
                self._close_wait()
                self._stored.put(SLOTS, None)
            case EventWanted():
                self._open_wait(message)
            case SlotChanged() if message.run_id == header.run_id:
                slots = [each for each in self._open_slots() if each.to != message.to]
                slots += [message] * bool(message.waits_for)
                self._stored.put(SLOTS, OpenSlots(slots=slots) if slots else None)
            case SlotTimedOut(has_passed_barrier=False):
                self._stored.put(TIMEOUT + stable_id(message.to), message)
            case SlotTimedOut():
                self._time_out(message)
            case TimePassed():
                header.watermark = max(header.watermark, message.until)
                self._expire(message.until)

    def _expire(self, time: float) -> None:
        keep, idle_since = self._owner.keep, self._header.idle_since
        if keep and idle_since and idle_since + keep <= time:
            self._stored.erase()

    def _open_wait(self, message: EventWanted) -> None:
        header, to = self._header, message.to
        if to.run_id != header.run_id:
            problem = RunError("no_conversation", "The run is not under way in its conversation.")
            self._effects.outputs.append(send_reply(to, _failed(to, problem)))
            return
        since = self._now - header.lag
        header.wait = OpenWait(
            to=to,
            flow_version=message.flow_version,
            since=since,
            deadline=since + message.timeout if message.timeout else None,
            cursor=header.first,
        )
        self._stored.put(SCOPE, WaitScope(scope=message.scope) if message.scope else None)

    def _serve(self, wait: OpenWait, verdicts: Verdicts) -> None:
        """Go through the queue in order, until an event or the deadline decides the wait."""
        header, deadline = self._header, wait.deadline
        if not (node := self._owner.node_of(wait)):
            problem = RunError("flow_changed", f"'{wait.to.node}' is no longer a `wait`.")
            return self._answer(wait, _failed(wait.to, problem), wait.since)
        for number, arrival in self._stored.queue(wait.cursor):
            if arrival.is_retry:
                continue
            if deadline and arrival.at >= deadline:
                return self._answer(wait, Answer(status="timed_out"), deadline)
            verdict = verdicts.get(number) if node.when else True
            if verdict is None:
                header.wait = wait.replace(cursor=number, is_matching=True)
                again = MatchEvents(key=header.key, to=wait.to)
                return self._effects.outputs.append(again.send(self._owner.flow.name))
            if isinstance(verdict, RunError):
                return self._answer(wait, _failed(wait.to, verdict), arrival.at)
            if verdict:
                return self._answer(wait, self._deliver(number, arrival), arrival.at)
            if self._owner.cancels and arrival.is_live:
                return self._answer(wait, _superseded(wait.to), arrival.at)
        if deadline and header.watermark >= deadline:
            return self._answer(wait, Answer(status="timed_out"), deadline)
        header.wait, header.due = wait.replace(cursor=header.end), deadline
        return None

    def _deliver(self, number: int, arrival: Arrival) -> Answer:
        header, context = self._header, arrival.context
        self._stored.remove(number, arrival)
        if row := context.origin.row:
            header.delivered_rows = counted(header.delivered_rows, row.batch, 1)
        receipt = self._runs.receipt(arrival, "delivered")
        self._effects.outputs.append(receipt)
        self._effects.counts += ("dequeued", "delivered")
        return Answer(
            status="succeeded", output=arrival.event, matched=context.matched, receipt=receipt
        )

    def _answer(self, wait: OpenWait, answer: Answer, time: float) -> None:
        """`time` is when live traffic would have given the answer. The key's clock goes there."""
        self._effects.outputs.append(send_reply(wait.to, answer))
        self._header.lag = max(self._now - max(time, wait.since), 0)
        self._close_wait()

    def _close_wait(self) -> None:
        self._header.wait = None
        self._stored.put(SCOPE, None)

    def _open_slots(self) -> list[SlotChanged]:
        return kept.slots if (kept := self._stored.get(SLOTS, OpenSlots)) else []

    def _time_out(self, late: SlotTimedOut) -> None:
        # A slot that is no longer listed has had its answer, or is being cancelled.
        is_listed = any(each.to == late.to for each in self._open_slots())
        if is_listed or late.run_id != self._header.run_id:  # a child run may outlive its parent
            self._effects.outputs.append(send_reply(late.to, Answer(status="timed_out")))

    def _cancel_slots(self) -> None:
        for slot in self._open_slots():
            if slot.waits_for == "question":
                self._stored.put(CANCEL + stable_id(slot.to), PendingCancel(to=slot.to))
            else:
                self._effects.outputs.append(send_reply(slot.to, _superseded(slot.to)))
        self._stored.put(SLOTS, None)


def _failed(to: Address, error: RunError) -> Answer:
    return Answer(
        status="failed", cause=Cause(code=error.code, message=error.message, node=to.node)
    )
