"""The `start` node: checks events, drops duplicates, and begins runs, child runs and retries."""

from dataclasses import dataclass, replace
from typing import Literal

from agents_stream.core import clock
from agents_stream.core.data import Data
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.resources import Resources
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    NodeMessage,
    Send,
    send_context,
)
from agents_stream.engine.records import DeadLetter
from agents_stream.engine.routing import Router
from agents_stream.engine.tracing import cause_of, trace_of_step
from agents_stream.engine.wait_state import State
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.steps.context import NOTHING_SPENT, Delivery, Halt, Origin, RunContext, Usage
from agents_stream.steps.step import Driver, Step

MAX_EVENT_ID = 512
# Key prefixes in the `start` node's state.
SEEN = "seen/"
RETRIED = "retried/"


@dataclass(frozen=True, slots=True)
class Event:
    """An event as a runtime has decoded it."""

    value: Json = None
    problem: RunError | None = None
    """Why it could not be decoded. Its run then fails with this error."""


class Mark(Data):
    """Notes an event ID that was seen, or a failed run that was retried."""

    v: Literal[1] = 1
    kind: Literal["mark"] = "mark"
    run_id: str
    """The run that the event or the retry started."""
    due: float | None = None
    """When to forget it, in seconds since the epoch."""


class RunStarter:
    """Begins the runs of one version of a flow. The ledger counts each as received here."""

    def __init__(
        self, flow: Flow, router: Router, resources: Resources, lookahead: Lookahead
    ) -> None:
        self._flow = flow
        self._router = router
        self._resources = resources
        self._lookahead = lookahead

    async def on_event(
        self, run_id: str, origin: Origin, event: Event, *, awaited: bool = False
    ) -> Effects:
        """Begin a run, or fail an invalid event. One that is `awaited` always gets a result."""
        context = self.new_context(run_id, origin, event.value)
        if event.problem:
            return self.reject(context, event.problem)
        try:
            valid = await self.validate(context, event.value)
        except RunError as error:
            return self.reject(context, error)
        if not self._flow.settings.input.dedupe or context.event_id is None:
            return self._begin(context, valid)
        # Duplicates may arrive on any partition, so one more hop brings them together.
        candidate = Candidate(context=context, event=valid, awaited=awaited)
        send = Send(self._flow.name, START, str(context.event_id), candidate)
        return Effects([send], if_too_large=lambda error: self.reject(context, error))

    def on_candidate(self, candidate: Candidate, state: State) -> Effects:
        """Begin a run, unless the event's ID was seen within `input.dedupe`."""
        context = candidate.context.replace(flow_version=self._flow.version)
        key, now = f"{SEEN}{context.event_id}", clock.time()
        seen = state.get(key, Mark)
        if seen is None or (seen.due or 0) <= now or context.origin.retry_of:
            effects = self._begin(context, candidate.event)
            due = now + (self._flow.settings.input.dedupe or 0)
            effects.state[key] = Mark(run_id=context.run_id, due=due)
            return effects
        if candidate.awaited or context.origin.row:
            message = f"An event with this ID has already started run {seen.run_id}."
            return self.reject(context, RunBlocked("duplicate", message))
        return Effects(counter="duplicates")

    async def on_child(self, start: ChildStart) -> Effects:
        """Begin a run for another flow's call. It answers its parent, and has no result."""
        context = self.new_context(start.run_id, start.origin, start.event).replace(
            parent=start.parent, key_seed=start.key_seed, matched=start.matched
        )
        try:
            return self._begin(context, await self.validate(context, start.event))
        except RunError as error:
            return self.reject(context, error)

    async def on_retry(
        self, letter: DeadLetter, original: Event | NodeMessage | None, state: State
    ) -> Effects:
        """Begin a new run for a failed one, unless it has been retried already.

        `original` is the record that failed, read again, if the letter has nothing to restart.
        """
        run_id = retry_id(letter.run_id)
        origin = letter.origin.model_copy(update={"retry_of": letter.run_id, "row": None})
        if original is None:
            effects = self._restart(run_id, origin, letter.deliveries())
        elif isinstance(original, Event):
            effects = await self.on_event(run_id, origin, original)
        else:
            # A newer release wrote this message. Its own run is still open, and now goes on.
            own_run = original.run_id if isinstance(original, RunContext) else original.to.run_id
            effects = Effects([Send(self._flow.name, letter.error.node, own_run, original)])
        if state.get(key := f"{RETRIED}{letter.run_id}", Mark):
            return Effects()
        return _always_storing(effects, key, Mark(run_id=run_id))

    def new_context(self, run_id: str, origin: Origin, event: Json = None) -> RunContext:
        name = self._flow.settings.input.id
        event_id = event.get(name) if name and isinstance(event, dict) else None
        usable = type(event_id) in (str, int) and len(str(event_id)) <= MAX_EVENT_ID
        return RunContext(
            run_id=run_id,
            event_id=event_id if usable else None,
            flow_version=self._flow.version,
            started_at=clock.now(),
            origin=origin,
            vars={},
            usage=NOTHING_SPENT,
        )

    async def validate(self, context: RunContext, event: Json) -> dict[str, Json]:
        """Return the event with its defaults filled in. Raises RunError if it is invalid.

        It first notes in the context what guardrails would match, so that traces hide it.
        """
        if self._lookahead.is_active:
            await self._lookahead.learn(step := self._step(context), event)
            context.matched = step.matched
        if not isinstance(event, dict):
            raise RunError(
                "invalid_input", f"An event must be a JSON object, not {kind_of(event)}."
            )
        try:
            return self._flow.input_shape.accept(event)
        except ValueError as error:
            message = f"The event doesn't fit the flow's `input.fields`: {error}."
            raise RunError("invalid_input", message) from None

    def reject(self, context: RunContext, error: RunError, node: str = START) -> Effects:
        """End a run as failed or blocked before any node has run."""
        status: Literal["blocked", "failed"] = (
            "blocked" if isinstance(error, RunBlocked) else "failed"
        )
        cause = cause_of(self._flow, context, error.code, error.message, node)
        halt = Halt(status=status, cause=cause, restart=[])
        return Effects(
            self._router.after_halt(START, context, halt),
            traces=[trace_of_step(self._flow, self._step(context), status, None, cause)],
            counter=None if context.parent else "received",
        )

    def _begin(self, context: RunContext, event: dict[str, Json]) -> Effects:
        started = context.replace(vars={START: {"output": event}}, last=(START,))
        return Effects(
            [self._router.enter(started)],
            traces=[trace_of_step(self._flow, self._step(context), "succeeded", event, None)],
            if_too_large=lambda error: self.reject(context.replace(matched={}), error),
            counter=None if context.parent else "received",
        )

    def _restart(self, run_id: str, origin: Origin, deliveries: list[Delivery]) -> Effects:
        """Send the failed run's contexts to their nodes again, under a new run ID."""
        flow, fresh = self._flow, self.new_context(run_id, origin)
        stranded = any(self._router.variables.stranding(d.context, d.node) for d in deliveries)
        effects = Effects(if_too_large=lambda error: self.reject(fresh, error), counter="received")
        for delivery in deliveries:
            old = delivery.context
            context = old.replace(
                run_id=run_id,
                origin=origin,
                key_seed=old.key_seed or old.run_id,
                # A stranded run keeps its version, so that its node says what is wrong.
                flow_version=old.flow_version if stranded else flow.version,
                started_at=fresh.started_at,
                usage=Usage(),
                visit=old.visit and old.visit.model_copy(update={"failures": 0}),
            )
            effects.outputs.append(send_context(flow.name, delivery.node, context))
        return effects

    def _step(self, context: RunContext) -> Step:
        step = Step(self._flow.name, START, START, context, self._resources, Driver())
        with step.spans.record(START, {}):
            return step


def retry_id(failed_run_id: str) -> str:
    """The ID that a retry of this run gets."""
    return stable_id("retry", failed_run_id)


def _always_storing(effects: Effects, key: str, value: Data) -> Effects:
    """Add a state change to the effects, and to those that replace them if they are too large."""
    smaller = effects.if_too_large
    return replace(
        effects,
        state=effects.state | {key: value},
        if_too_large=smaller and (lambda error: _always_storing(smaller(error), key, value)),
    )
