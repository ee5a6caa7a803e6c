"""Takes events into a key's queue, and starts its runs from there: one at a time, in bursts."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import reduce
from typing import Literal

from pydantic import TypeAdapter

from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.hashes import stable_id
from agents_stream.engine.controls import Cancel, Controls
from agents_stream.engine.conversations.messages import Arrival, RunEnded, StartNext
from agents_stream.engine.conversations.state import (
    MAX_QUEUE_BYTES,
    RECENT_RUNS,
    RunSummary,
    StoredKey,
    size_of,
)
from agents_stream.engine.identity import identity_of
from agents_stream.engine.messages import Effects
from agents_stream.engine.start import SEEN, Mark, RunStarter
from agents_stream.engine.versions import Versions
from agents_stream.flow.conversation import DEFAULT_MAX_QUEUED
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.masks import without_numbers
from agents_stream.steps.context import CANCELLED, Exchange, Receipt, RunContext, Status

MAX_BURST_EVENTS = 100
# A full queue takes this many more for an open `wait` to look at.
SPARE_EVENTS = 1000
MAX_BURST_BYTES = 256 * 1024
STALE_RETRY = (
    "Its conversation has had another run since, or has expired. A retry could do a thing twice, "
    "or put old data over new. If that is safe, retry it with --force, or in Python with "
    "`force=True`."
)
HISTORIES = TypeAdapter(dict[str, list[Exchange]], config={"defer_build": True})


class KeyRuns:
    """Changes one key's queue and runs, for one message."""

    def __init__(
        self, versions: Versions, controls: Controls, stored: StoredKey, now: float
    ) -> None:
        self.cancelled = Effects()
        """The results of the queued events that were found to be cancelled."""
        self._controls = controls
        self._versions = versions
        self._starter = versions.for_new(stored.header.key).starter
        self._flow = flow = self._starter.flow
        self._settings = flow.settings.conversation
        self._most_queued = self._settings.max_queued if self._settings else DEFAULT_MAX_QUEUED
        self._stored = stored
        self._now = now

    def enqueue(self, arrival: Arrival) -> Effects:
        """Queue an event, unless it is a duplicate, a stale retry or one too many."""
        context, mark = arrival.context, self._mark_of(arrival)
        if cancel := cancel_of(self._controls, self._flow.name, arrival):
            return self._refuse(arrival, RunBlocked(CANCELLED, str(cancel)))
        seen = self._stored.get(mark, Mark) if mark else None
        if seen and (seen.due or 0) > self._now and seen.run_id != context.origin.retry_of:
            awaited = arrival.awaited or arrival.is_retry
            duplicate = self._starter.duplicate(context, seen, awaited=awaited)
            return duplicate.plus(Effects(counts=("dequeued",)))
        if error := self._stale(arrival):
            return self._refuse(arrival, error)
        if self._is_full():
            # It may be the very event that frees the key.
            if not self._stored.header.wait or arrival.is_repeat or self._is_full(SPARE_EVENTS):
                return self._refuse(arrival, self._overflow())
            arrival = arrival.replace(is_over_limit=True)
        if mark and (dedupe := self._flow.settings.input.dedupe):
            self._stored.put(mark, Mark(run_id=context.run_id, due=self._now + dedupe))
        self._stored.push(arrival, notes_version=self._flow.is_deployed)
        return Effects()

    def evict(self, number: int, arrival: Arrival) -> Effects:
        """Fail an event that is over the queue's limit, now that the wait has passed it over."""
        header = self._stored.header
        if header.queued <= self._most_queued and header.queued_bytes <= MAX_QUEUE_BYTES:
            return Effects()  # there is room for it by now
        return self._drop(number, arrival, self._overflow())

    def queue(self, since: int = 0) -> Iterator[tuple[int, Arrival]]:
        """Yield the queued events as the store does, and end those that have been cancelled."""
        for number, arrival in self._stored.queue(since):
            if not self.end_if_cancelled(number, arrival):
                yield number, arrival

    def end_if_cancelled(self, number: int, arrival: Arrival) -> bool:
        if cancel := cancel_of(self._controls, self._flow.name, arrival):
            ended = self._drop(number, arrival, RunBlocked(CANCELLED, str(cancel)))
            self.cancelled.outputs += ended.outputs
            self.cancelled.traces += ended.traces
            self.cancelled.counts += ended.counts
        return cancel is not None

    def start_next(self) -> Effects:
        """Start a run for the oldest burst if that is complete, or else note when it will be."""
        header = self._stored.header
        burst, closes_at = self._next_burst()
        if not burst:
            header.due = closes_at
            return Effects()
        for number, arrival in burst.items():
            self._stored.take(number, arrival)
        header.first = max(burst) + 1
        *merged, newest = burst.values()
        if error := self._stale(newest):
            go_on = Effects([StartNext(key=header.key).send(self._flow.name)])
            return self._refuse(newest, error).plus(go_on)
        context = newest.context
        run = RunSummary(run_id=context.run_id, event_id=context.event_id, status="running")
        header.runs = (*header.runs, run)[-RECENT_RUNS:]
        header.lag = max(self._now - max(closes_at or newest.at, header.ended_at), 0)
        header.state = (self._settings.state if self._settings else {}) | header.state
        effects = self._restart(newest) if newest.restart else self._begin(merged, newest)
        effects.counts += ("dequeued",) * len(burst)

        def fail_each(error: RunError) -> Effects:
            ended = RunEnded(key=header.key, run_id=context.run_id, status="failed")
            failures = (self._refuse(each, error) for each in burst.values())
            return reduce(Effects.plus, failures).plus(Effects([ended.send(self._flow.name)]))

        effects.if_too_large = fail_each
        return effects

    def end(self, status: Status) -> None:
        header = self._stored.header
        header.runs = (*header.runs[:-1], header.runs[-1].replace(status=status))
        header.ended_at, header.lag, header.delivered_rows = self._now - header.lag, 0, {}
        if header.is_forgetting:
            self._stored.forget()

    def receipt(self, arrival: Arrival, status: Literal["merged", "delivered"]) -> Receipt:
        context, run_id = arrival.context, self._stored.header.runs[-1].run_id
        return Receipt(
            id=context.run_id,
            event_id=context.event_id,
            status=status,
            run_id=run_id,
            origin=context.origin,
        )

    def _next_burst(self) -> tuple[dict[int, Arrival], float | None]:
        """Return the burst's events by number, or none while it is open, and when it closes."""
        settings, burst, size = self._settings, dict[int, Arrival](), 0
        debounce = settings.debounce if settings else None
        longest = (settings.max_delay if settings else None) or math.inf
        quiet_at = latest = math.inf
        for number, arrival in self.queue():
            if not (burst or (debounce and arrival.is_live)):
                return {number: arrival}, None
            assert debounce
            size += size_of(arrival)
            is_full = len(burst) == MAX_BURST_EVENTS or size > MAX_BURST_BYTES
            if burst and (is_full or not arrival.is_live or arrival.at >= min(quiet_at, latest)):
                return burst, min(quiet_at, latest, arrival.at)
            if not burst:
                quiet_at, latest = arrival.at, arrival.at + longest
            quiet_at = max(quiet_at, arrival.at + debounce)
            burst[number] = arrival
        if not burst:
            return {}, None
        closes_at = min(quiet_at, latest)
        return (burst if self._stored.header.watermark >= closes_at else {}), closes_at

    def _begin(self, merged: list[Arrival], newest: Arrival) -> Effects:
        receipts = [self.receipt(arrival, "merged") for arrival in merged]
        burst = [*merged, newest]
        starter = self._starter_of(newest)
        snapshot = starter.snapshot(self._stored.header.key, [each.event for each in burst])
        context = newest.context.replace(
            flow_version=starter.version_for(newest.context),
            started_at=datetime.fromtimestamp(self._now, UTC),
            matched={value: kind for each in burst for value, kind in each.context.matched.items()},
            conversation=snapshot.replace(receipts=tuple(receipts)),
        )
        effects = starter.begin(self._with_stored(context, starter.flow), newest.event)
        effects.outputs += receipts
        effects.counts += ("merged",) * len(merged)
        return effects

    def _restart(self, retry: Arrival) -> Effects:
        """Retry a run with the key's state as it is now, so that it overwrites nothing newer."""
        starter = self._starter_of(retry)
        fresh = [
            d.replace(context=self._with_stored(d.context, starter.flow)) for d in retry.restart
        ]
        return starter.restart(retry.context, fresh)

    def _starter_of(self, arrival: Arrival) -> RunStarter:
        key, context = self._stored.header.key, arrival.context
        return self._versions.for_queued(key, context, keeps=arrival.keeps_version).starter

    def _with_stored(self, context: RunContext, flow: Flow) -> RunContext:
        """Give a run the key's state and histories."""
        assert context.conversation
        header, histories = self._stored.header, self._stored.histories(flow.nodes)
        matched = context.matched | header.matched
        for history in histories.values():
            matched |= history.matched
        exchanges = {node: history.exchanges for node, history in histories.items()}
        if context.masks:  # a retry's placeholders may stand for other values in later runs
            exchanges = HISTORIES.validate_python(
                without_numbers(HISTORIES.dump_python(exchanges), context.masks)
            )
        snapshot = context.conversation.replace(state=header.state, history=exchanges)
        return context.replace(conversation=snapshot, matched=matched)

    def _mark_of(self, arrival: Arrival) -> str | None:
        event_id = arrival.context.event_id
        is_checked = self._flow.settings.input.dedupe and event_id is not None
        is_exempt = arrival.restart or arrival.context.origin.replay_of
        return SEEN + stable_id(str(event_id)) if is_checked and not is_exempt else None

    def _stale(self, arrival: Arrival) -> RunError | None:
        is_checked = arrival.is_retry and not arrival.forced
        if is_checked and self._stored.header.has_moved_on(arrival.restart, arrival.read_at):
            return RunError("stale_retry", f"The retry is refused. {STALE_RETRY}")
        return None

    def _is_full(self, spare: int = 0) -> bool:
        header, most_bytes = self._stored.header, MAX_QUEUE_BYTES * (2 if spare else 1)
        return header.queued >= self._most_queued + spare or header.queued_bytes >= most_bytes

    def _overflow(self) -> RunError:
        return RunError(
            "queue_full",
            f"The event's key has a full queue: {self._most_queued:,} events, which is "
            f"`conversation.max_queued`, or {MAX_QUEUE_BYTES // 2**20} MB. `conversation show` "
            "tells what the key waits for. Retry this once it has room.",
        )

    def _drop(self, number: int, arrival: Arrival, error: RunError) -> Effects:
        """End a queued event. It has begun no run, so sending it again is no duplicate."""
        self._stored.remove(number, arrival)
        if mark := self._mark_of(arrival):
            self._stored.put(mark, None)
        return self._refuse(arrival, error)

    def _refuse(self, arrival: Arrival, error: RunError) -> Effects:
        """Fail an event or a retry before it has begun, so that it can be retried."""
        failure = self._starter.reject(arrival.context, error, queued=arrival)
        return failure.plus(Effects(counts=("dequeued",)))


def cancel_of(controls: Controls, flow: str, arrival: Arrival) -> Cancel | None:
    if not controls.has_cancels:
        return None
    return controls.cancel_of(flow, identity_of(flow, arrival.context, arrival.key))
