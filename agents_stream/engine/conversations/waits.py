"""The owner's side of a run's waits: it delivers an event, times the wait out, or cancels it."""

from collections.abc import Mapping
from typing import TypeAlias

from agents_stream.core.errors import RunError
from agents_stream.core.hashes import stable_id
from agents_stream.engine.conversations.messages import (
    Arrival,
    EventWanted,
    MatchEvents,
    SlotChanged,
    SlotTimedOut,
)
from agents_stream.engine.conversations.runs import KeyRuns
from agents_stream.engine.conversations.state import (
    CANCEL,
    SCOPE,
    SLOTS,
    TIMEOUT,
    OpenSlots,
    OpenWait,
    PendingCancel,
    StoredKey,
    WaitScope,
    counted,
)
from agents_stream.engine.messages import Effects, send_reply
from agents_stream.flow.flow import Flow
from agents_stream.nodes.wait import WaitNode
from agents_stream.steps.context import SUPERSEDED, Address, Answer, Cause

# A long queue is gone through a few events at a time, so that other keys get their turns.
MATCHED_AT_ONCE = 50

Verdicts: TypeAlias = Mapping[int, bool | RunError]
"""What a wait's `when` gave for some queued events, by their numbers."""


class KeyWaits:
    """Changes the waits of one key's run, for one message. What that brings is in `effects`."""

    def __init__(self, flow: Flow, stored: StoredKey, runs: KeyRuns, now: float) -> None:
        self.effects = Effects()
        self._flow = flow
        self._stored = stored
        self._runs = runs
        self._now = now
        settings = flow.settings.conversation
        self._cancels = settings is not None and settings.while_waiting == "cancel"

    def open(self, message: EventWanted) -> None:
        header, to = self._stored.header, message.to
        if to.run_id != header.run_id:
            problem = RunError("no_conversation", "The run is not under way in its conversation.")
            return self._reply(to, _failed(to, problem))
        if message.is_caught_up:
            header.lag = 0
        since = self._now - header.lag
        wait = OpenWait(
            to=to,
            flow_version=message.flow_version,
            since=since,
            deadline=since + message.timeout if message.timeout else None,
            cursor=header.first,
            is_reusable=not (message.scope or self._cancels),
            run=message.run,
        )
        header.wait = wait.replace(cursor=header.unmatched.get(wait.name, 0) * wait.is_reusable)
        return self._stored.put(SCOPE, WaitScope(scope=message.scope) if message.scope else None)

    def stop_matching(self, to: Address) -> bool:
        """Note that a MatchEvents message has come, and return whether its wait is still open."""
        header = self._stored.header
        if not (header.wait and header.wait.to == to):
            return False
        header.wait = header.wait.replace(is_matching=False)
        return True

    def cancel(self, to: Address, answer: Answer) -> None:
        """Give an operator's cancel as the answer, if that wait is still open."""
        if (wait := self._stored.header.wait) and wait.to == to:
            self._answer(wait, answer, wait.since)

    def note_slot(self, message: SlotChanged) -> None:
        slots = self._slots
        changed = OpenSlots(
            slots=[each for each in slots.slots if each.to != message.to]
            + [message] * bool(message.waits_for),
            cancelling=[to for to in slots.cancelling if to != message.to],
            is_superseded=slots.is_superseded or message.was_cancelled,
        )
        self._stored.put(SLOTS, changed if changed != OpenSlots() else None)

    def time_out_slot(self, late: SlotTimedOut) -> None:
        if not late.has_passed_barrier:
            return self._stored.put(TIMEOUT + stable_id(late.to), late)
        # A slot that is no longer listed has had its answer, or is being cancelled.
        is_listed = any(each.to == late.to for each in self._slots.slots)
        if is_listed or late.run_id != self._stored.header.run_id:  # a child may outlive its parent
            self._reply(late.to, Answer(status="timed_out"))
        return None

    def forget(self) -> None:
        """The run has ended."""
        self._close()
        self._stored.put(SLOTS, None)

    def go_on(self, node: WaitNode | None, verdicts: Verdicts) -> None:
        """Do what the queue and the time now call for. `node` is that of the open `wait`."""
        header = self._stored.header
        if (wait := header.wait) and not node:
            problem = RunError("flow_changed", f"'{wait.to.node}' is no longer a `wait`.")
            self._answer(wait, _failed(wait.to, problem), wait.since)
        elif wait and node and not wait.is_matching:
            # A run that a parallel branch has lost to an event must not take that event.
            if (slots := self._slots).is_superseded:
                self._answer(wait, superseded(wait.to), wait.since)
            elif not slots.cancelling:
                self._serve(wait, node, verdicts)
        if self._cancels and header.queued_live and not header.wait:
            self._cancel_slots()

    def _serve(self, wait: OpenWait, node: WaitNode, verdicts: Verdicts) -> None:
        """Go through the queue in order, until an event or the deadline decides the wait."""
        header, deadline = self._stored.header, wait.deadline
        for count, (number, arrival) in enumerate(self._runs.queue(wait.cursor)):
            is_late = deadline is not None and arrival.at >= deadline and not arrival.is_repeat
            if is_late:
                wait = wait.replace(is_reusable=False)
            if is_late and deadline and arrival.at - header.disorder >= deadline:
                break  # so are all behind it
            is_candidate = not (is_late or arrival.is_repeat)
            verdict = is_candidate and (verdicts.get(number) if node.when else True)
            if verdict is None or count == MATCHED_AT_ONCE:
                header.wait = wait.replace(cursor=number, is_matching=True)
                again = MatchEvents(key=header.key, to=wait.to)
                return self.effects.outputs.append(again.send(self._flow.name))
            if isinstance(verdict, RunError):
                return self._answer(wait, _failed(wait.to, verdict), arrival.at)
            if verdict:
                return self._answer(wait, self._deliver(number, arrival), arrival.at)
            if is_candidate and self._cancels and arrival.is_live:
                return self._answer(wait, superseded(wait.to), arrival.at)
            if arrival.is_over_limit:
                self.effects = self.effects.plus(self._runs.evict(number, arrival))
            if wait.is_reusable:
                header.unmatched = header.unmatched | {wait.name: number + 1}
        if deadline and header.watermark >= deadline:
            return self._answer(wait, Answer(status="timed_out"), deadline)
        header.wait, header.due = wait.replace(cursor=header.end), deadline
        return None

    def _deliver(self, number: int, arrival: Arrival) -> Answer:
        header, context = self._stored.header, arrival.context
        self._stored.take(number, arrival)
        if row := context.origin.row:
            header.delivered_rows = counted(header.delivered_rows, row.batch, 1)
        receipt = self._runs.receipt(arrival, "delivered")
        self.effects.outputs.append(receipt)
        self.effects.counts += ("dequeued", "delivered")
        return Answer(
            status="succeeded", output=arrival.event, matched=context.matched, receipt=receipt
        )

    def _answer(self, wait: OpenWait, answer: Answer, time: float) -> None:
        """`time` is when live traffic would have given the answer. The key's clock goes there."""
        self._reply(wait.to, answer)
        self._stored.header.lag = max(self._now - max(time, wait.since), 0)
        self._close()

    def _close(self) -> None:
        self._stored.header.wait = None
        self._stored.put(SCOPE, None)

    def _cancel_slots(self) -> None:
        if not (slots := self._slots).slots:
            return
        for slot in slots.slots:
            if slot.waits_for == "question":
                self._stored.put(CANCEL + stable_id(slot.to), PendingCancel(to=slot.to))
            else:
                self._reply(slot.to, superseded(slot.to))
        cancelling = [*slots.cancelling, *(slot.to for slot in slots.slots)]
        self._stored.put(SLOTS, slots.replace(slots=[], cancelling=cancelling))

    @property
    def _slots(self) -> OpenSlots:
        return self._stored.get(SLOTS, OpenSlots) or OpenSlots()

    def _reply(self, to: Address, answer: Answer) -> None:
        self.effects.outputs.append(send_reply(to, answer))


def superseded(to: Address) -> Answer:
    message = "A newer event of this conversation came while the run was waiting."
    return Answer(status="blocked", cause=Cause(code=SUPERSEDED, message=message, node=to.node))


def _failed(to: Address, error: RunError) -> Answer:
    cause = Cause(code=error.code, message=error.message, node=to.node)
    return Answer(status="failed", cause=cause)
