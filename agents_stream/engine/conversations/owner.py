"""The owner of conversations: it alone starts a key's runs, and answers or cancels their waits.

A message is applied with no await, so a key's messages take effect in the order of their partition.
"""

import asyncio
from itertools import islice

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.engine.controls import Controls
from agents_stream.engine.conversations.messages import (
    Arrival,
    EventWanted,
    Forget,
    MatchEvents,
    OwnerMessage,
    Remembered,
    RunEnded,
    SlotChanged,
    SlotTimedOut,
    TimePassed,
    WaitCancelled,
)
from agents_stream.engine.conversations.runs import KeyRuns, cancel_of
from agents_stream.engine.conversations.state import (
    CANCEL,
    HEADER,
    QUEUE,
    SCOPE,
    TIMEOUT,
    ConversationHeader,
    Deadlines,
    OpenWait,
    PendingCancel,
    StoredKey,
    WaitScope,
    part_of,
)
from agents_stream.engine.conversations.waits import MATCHED_AT_ONCE, KeyWaits, Verdicts, superseded
from agents_stream.engine.messages import Effects, send_reply
from agents_stream.engine.packing import load
from agents_stream.engine.start import SEEN, Mark
from agents_stream.engine.versions import Versions
from agents_stream.engine.wait_state import AT_ONCE, State
from agents_stream.expressions.expression import Condition, Scope
from agents_stream.flow.graph import DECISIONS, START
from agents_stream.nodes.wait import WaitNode


class ConversationOwner:
    """Handles the messages and timers of conversations, under the version that each key gets."""

    def __init__(self, versions: Versions, controls: Controls) -> None:
        self._versions = versions
        self._controls = controls
        self._name = versions.current.flow.name

    @property
    def _keep(self) -> float | None:
        # A flow that has dropped its `conversation` still works off its queues.
        settings = self._versions.current.flow.settings.conversation
        return settings.keep if settings else None

    def versions_for(self, message: OwnerMessage, state: State) -> list[str]:
        """Return the versions that must be loaded before the message is handled."""
        header = StoredKey(message.key, state).header
        needed = [*header.versions, *filter(None, [_waiting_version(message, header)])]
        return [*needed, message.context.flow_version] if isinstance(message, Arrival) else needed

    async def handle(self, message: OwnerMessage, state: State) -> Effects:
        """Only MatchEvents awaits. Its place among the key's other messages does not matter."""
        verdicts = await self._match(message, state) if isinstance(message, MatchEvents) else {}
        stored, now = StoredKey(message.key, state), clock.time()
        runs = KeyRuns(self._versions, self._controls, stored, now)
        waiting = self._versions.loaded.get(_waiting_version(message, stored.header) or "")
        waits = KeyWaits((waiting or self._versions.for_new(message.key)).flow, stored, runs, now)
        effects = self._take_in(message, stored, runs, waits)
        header, started = stored.header, Effects()
        header.due = None
        if header.run_id is None:
            started = runs.start_next()
        elif not self._is_ending(header.wait):
            is_ours = isinstance(message, MatchEvents) and waits.stop_matching(message.to)
            node = self._node_of(header.wait) if header.wait else None
            waits.go_on(node, verdicts if is_ours else {})
        stored.tidy(now)
        effects.state = stored.changes()
        return started.plus(effects).plus(waits.effects).plus(runs.cancelled)

    def due_of(self, state_key: str, value: bytes) -> float | None:
        part = part_of(state_key)
        if part == HEADER:
            times = load(value, Deadlines)
            wait = times.wait
            if wait and not (self._versions.is_pinned(wait.flow_version) or self._node_of(wait)):
                return AT_ONCE
            return times.idle_since + self._keep if times.idle_since and self._keep else times.due
        if part.startswith(SEEN):
            return load(value, Mark).due
        if part.startswith(TIMEOUT):
            return load(value, SlotTimedOut).deadline
        if part.startswith(QUEUE) and self._controls.has_cancels:
            return AT_ONCE if cancel_of(self._controls, self._name, load(value, Arrival)) else None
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
            return Effects([TimePassed(key=header.key, until=now).send(self._name)])
        if part.startswith(CANCEL) and (cancel := state.get(state_key, PendingCancel)):
            return Effects([send_reply(cancel.to, superseded(cancel.to))], {state_key: None})
        if part.startswith(TIMEOUT) and (late := state.get(state_key, SlotTimedOut)):
            again = late.replace(has_passed_barrier=True)
            return Effects([again.send(self._name)], {state_key: None})
        if part.startswith(QUEUE) and (arrival := state.get(state_key, Arrival)):
            return self._cancel_queued(int(part.removeprefix(QUEUE)), arrival, state, now)
        return Effects(state={state_key: None})

    def _cancel_queued(self, number: int, arrival: Arrival, state: State, now: float) -> Effects:
        stored = StoredKey(arrival.key, state)
        runs = KeyRuns(self._versions, self._controls, stored, now)
        runs.end_if_cancelled(number, arrival)
        stored.tidy(now)
        return runs.cancelled.plus(Effects(state=stored.changes()))

    def _is_ending(self, wait: OpenWait | None) -> bool:
        """Whether the wait's run has been cancelled. Its node will say so with WaitCancelled."""
        return bool(wait and wait.run and self._controls.cancel_of(self._name, wait.run))

    def _take_in(
        self, message: OwnerMessage, stored: StoredKey, runs: KeyRuns, waits: KeyWaits
    ) -> Effects:
        header = stored.header
        match message:
            case Arrival():
                if not message.is_repeat:
                    self._expire(stored, message.at)
                return runs.enqueue(message)
            case Remembered():
                stored.remember(message)
            case RunEnded() if message.run_id == header.run_id:
                runs.end(message.status)
                waits.forget()
            case EventWanted():
                waits.open(message)
            case WaitCancelled():
                waits.cancel(message.to, message.answer)
            case Forget():
                stored.forget()
            case SlotChanged() if message.run_id == header.run_id:
                waits.note_slot(message)
            case SlotTimedOut():
                waits.time_out_slot(message)
            case TimePassed():
                header.watermark = max(header.watermark, message.until)
                self._expire(stored, message.until)
        return Effects()

    def _expire(self, stored: StoredKey, time: float) -> None:
        idle_since = stored.header.idle_since
        if self._keep and idle_since and idle_since + self._keep <= time:
            stored.erase()

    def _node_of(self, wait: OpenWait) -> WaitNode | None:
        node = self._versions.of(wait.flow_version).flow.nodes.get(wait.to.node)
        return node if isinstance(node, WaitNode) else None

    async def _match(self, message: MatchEvents, state: State) -> Verdicts:
        stored = StoredKey(message.key, state)
        wait = stored.header.wait
        if not (wait and wait.to == message.to and (node := self._node_of(wait)) and node.when):
            return {}
        scope = kept.scope if (kept := stored.get(SCOPE, WaitScope)) else {}
        events = dict(islice(stored.queue(wait.cursor), MATCHED_AT_ONCE))
        tries = (_try(node.when, scope | {"$event": each.event}) for each in events.values())
        return dict(zip(events, await asyncio.gather(*tries), strict=True))


def _waiting_version(message: OwnerMessage, header: ConversationHeader) -> str | None:
    wait = message if isinstance(message, EventWanted) else header.wait
    return wait.flow_version if wait else None


async def _try(when: Condition, scope: Scope) -> bool | RunError:
    try:
        return await when.holds(scope)
    except RunError as error:
        return error
