"""The `start` node: checks events, drops duplicates, and begins runs, child runs and retries."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

from agents_stream.core import clock
from agents_stream.core.data import Data
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.log import log
from agents_stream.core.resources import Resources
from agents_stream.core.tenants import scoped, unscoped
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.input import SKIPPED, Event, event_id_of, select, with_tenant
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    End,
    RetryRequest,
    Send,
    send_context,
)
from agents_stream.engine.routing import Router
from agents_stream.engine.tracing import HISTORY_ATTRIBUTE, STATE_ATTRIBUTE, cause_of, trace_of_step
from agents_stream.engine.wait_state import State
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.steps.context import (
    NOTHING_SPENT,
    Delivery,
    Halt,
    Origin,
    RunContext,
    Snapshot,
    Usage,
)
from agents_stream.steps.step import Driver, Step

# Key prefixes in the `start` node's state.
SEEN = "seen/"
RETRIED = "retried/"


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
        self.flow = flow
        self._router = router
        self._resources = resources
        self._lookahead = lookahead
        # It is slow, and would hold up other tenants. But an event that a `wait` takes has no turn.
        has_wait = any(node.type == "wait" for node in flow.nodes.values())
        self._looks_in_turn = lookahead.is_active and not has_wait
        self._has_warned = False
        readers = [None, *flow.nodes]
        self._carried = flow.upstream_fields_of(readers)
        self._carries_burst = "events" in flow.conversation_fields_of(readers)

    async def on_event(
        self, run_id: str, origin: Origin, record: Event, *, awaited: bool = False
    ) -> Effects:
        """Begin a run, or fail an invalid event. One that is `awaited` always gets a result."""
        flow, context = self.flow, None
        if flow.key_source and not record.read_at:
            record = replace(record, read_at=clock.time())
        try:
            if (event := await select(flow.settings.input, record)) is SKIPPED:
                return self._skip(run_id, origin)
            context = self.new_context(run_id, origin, event, record)
            valid = await self._admit(context, event, record)
            effects = await self._forward(context, valid, record, awaited=awaited)
        except RunError as error:
            return self._reject_record(context or self.new_context(run_id, origin), record, error)
        effects.if_too_large = lambda error: self._reject_record(
            context.replace(matched={}), record, error
        )
        return effects

    async def _forward(
        self, context: RunContext, event: dict[str, Json], record: Event, *, awaited: bool
    ) -> Effects:
        """Send a valid event to its key's owner, to be deduplicated, or to the first node."""
        flow, dedupes, tenant = self.flow, self.flow.settings.input.dedupe, context.origin.tenant
        if dedupes and context.event_id is None and not self._has_warned:
            self._has_warned = True
            fix = "Check `input.id`, which must lead to text or a whole number."
            log.warning(
                "an event has no ID, so `dedupe` lets it pass", run_id=context.run_id, fix=fix
            )
        if flow.keeps_record_fields:
            context = context.replace(upstream=record.upstream | (context.upstream or {}))
        if source := flow.key_source:
            now, fields = clock.time(), record.fields(flow.upstream_fields)
            arrival = Arrival(
                key=record.conversation_key or scoped(tenant, await source.key_of(event, fields)),
                context=context,
                event=event,
                at=min(record.at or now, now),
                read_at=record.read_at or now,
                awaited=awaited,
                forced=record.forced,
                keeps_version=record.flow_version is not None,
            )
            return Effects([arrival.send(flow.name)], counts=("enqueued",))
        if not dedupes or context.event_id is None or context.origin.replay_of:
            return self.begin(context, event)
        # Duplicates may arrive on any partition, so one more hop brings them together.
        candidate = Candidate(
            context=context, event=event, awaited=awaited, keeps_version=bool(record.flow_version)
        )
        return Effects([Send(flow.name, START, scoped(tenant, str(context.event_id)), candidate)])

    def _reject_record(self, context: RunContext, record: Event, error: RunError) -> Effects:
        # The dead letter has the record's bytes, so it needs no envelope.
        kept = {k: value for k, value in record.upstream.items() if k in self.flow.upstream_fields}
        read_at = record.read_at if self.flow.key_source else None
        return self.reject(context.replace(upstream=kept or None), error, read_at=read_at)

    def on_candidate(self, candidate: Candidate, state: State) -> Effects:
        """Begin a run, unless the event's ID was seen within `input.dedupe`."""
        context = candidate.context.replace(flow_version=self.version_for(candidate.context))
        key, now = SEEN + scoped(context.origin.tenant, str(context.event_id)), clock.time()
        seen = state.get(key, Mark)
        if seen and (seen.due or 0) > now and not context.origin.retry_of:
            return self.duplicate(context, seen, awaited=candidate.awaited)
        effects = self.begin(context, candidate.event)
        due = now + (self.flow.settings.input.dedupe or 0)
        effects.state[key] = Mark(run_id=context.run_id, due=due)
        return effects

    def duplicate(self, context: RunContext, seen: Mark, *, awaited: bool) -> Effects:
        if awaited or context.origin.row:
            message = f"An event with this ID has already started run {seen.run_id}."
            return self.reject(context, RunBlocked("duplicate", message))
        return Effects(counts=("duplicates",))

    async def on_child(self, start: ChildStart) -> Effects:
        """Begin a run for another flow's call. It answers its parent, and has no result."""
        context = self.new_context(start.run_id, start.origin, start.event).replace(
            parent=start.parent,
            key_seed=start.key_seed,
            matched=start.matched,
            after_cancel=start.after_cancel,
        )
        try:
            if self.flow.settings.conversation:
                problem = f"'{self.flow.name}' has a `conversation`, so only events can start it."
                raise RunError("invalid_input", problem)
            # A caller that has no tenants leaves it to this flow's own `input.tenant`.
            record = Event(start.event) if self.flow.settings.input.tenant else None
            return self.begin(context, await self._admit(context, start.event, record))
        except RunError as error:
            return self.reject(context, error)

    async def on_retry(
        self, request: RetryRequest, original: Event | Send | None, state: State, after_cancel: int
    ) -> Effects:
        """Begin a new run for a failed one, unless it has been retried already.

        `original` is the record that failed, read again, if the letter has nothing to restart.
        """
        letter, run_id = request.letter, retry_id(request.letter.run_id)
        origin = letter.origin.replace(retry_of=letter.run_id, row=None, batch=None)
        fresh = self.new_context(run_id, origin).replace(after_cancel=after_cancel)
        if original is None and (key := letter.conversation_key):
            effects = self._queue_retry(key, fresh, request)
        elif original is None:
            effects = self.restart(fresh, letter.deliveries())
        elif isinstance(original, Event):
            read_at = letter.read_at or letter.failed_at.timestamp()
            event = replace(
                original,
                read_at=read_at,
                forced=request.forced,
                flow_version=request.flow_version,
                after_cancel=after_cancel,
            )
            effects = await self.on_event(run_id, origin, event)
        else:
            # A newer release wrote this message. Its own run is still open, and now goes on.
            effects = Effects([original])
        if state.get(mark := f"{RETRIED}{letter.run_id}", Mark):
            return Effects()
        return effects.plus(Effects(state={mark: Mark(run_id=run_id)}))

    def new_context(
        self, run_id: str, origin: Origin, event: Json = None, record: Event | None = None
    ) -> RunContext:
        return RunContext(
            run_id=run_id,
            event_id=event_id_of(self.flow.settings.input, event),
            flow_version=self.flow.version,
            started_at=clock.now(),
            origin=origin,
            vars={},
            usage=NOTHING_SPENT,
            upstream=(record or Event(event)).fields(self._carried) if self._carried else None,
            after_cancel=record.after_cancel if record else 0,
        )

    def version_for(self, queued: RunContext) -> str:
        """Return this version, unless it reads more of upstream's record than the event has kept.

        The run then keeps its own, so that its first node says what is wrong.
        """
        return self.flow.version if self.can_begin(queued) else queued.flow_version

    def can_begin(self, queued: RunContext) -> bool:
        """Whether an event that was read under another version has kept all that this one reads."""
        return self._carried <= (queued.upstream or {}).keys()

    def snapshot(self, key: str, burst: list[Json]) -> Snapshot:
        """Return what a run carries of a conversation that has had no run before."""
        settings = self.flow.settings.conversation
        return Snapshot(
            key=key,
            state=settings.state if settings else {},
            events=burst if self._carries_burst else None,
            is_cancellable=settings is not None and settings.while_waiting == "cancel",
        )

    async def validate(
        self, context: RunContext, event: Json, record: Event | None = None
    ) -> dict[str, Json]:
        """Return the event with its defaults filled in. Raises RunError if it is invalid.

        It first notes in the context what guardrails would match, so that traces hide it.
        With the event's `record`, it also notes the tenant.
        """
        if self._lookahead.is_active:
            await self._look_ahead(context, event)
        return await self._accept(context, event, record)

    async def _admit(
        self, context: RunContext, event: Json, record: Event | None = None
    ) -> dict[str, Json]:
        """As `validate`, but a tenant's valid event is looked ahead at in its turn."""
        if self._looks_in_turn and (context.origin.tenant or (record and self.flow.has_tenants)):
            with suppress(RunError):
                return await self._accept(context, event, record)
        return await self.validate(context, event, record)

    async def _look_ahead(self, context: RunContext, events: Json) -> None:
        await self._lookahead.learn(step := self._step(context), events)
        if context.upstream:
            await self._lookahead.learn(step, context.upstream)
        context.matched = step.matched

    async def _accept(
        self, context: RunContext, event: Json, record: Event | None
    ) -> dict[str, Json]:
        if not isinstance(event, dict):
            raise RunError(
                "invalid_input", f"An event must be a JSON object, not {kind_of(event)}."
            )
        if record and (settings := self.flow.settings.input).tenant:
            context.origin = await with_tenant(settings, context.origin, event, record)
        try:
            return self.flow.input_shape.accept(event)
        except ValueError as error:
            message = f"The event doesn't fit the flow's `input.fields`: {error}."
            raise RunError("invalid_input", message) from None

    def reject(
        self,
        context: RunContext,
        error: RunError,
        node: str = START,
        *,
        queued: Arrival | None = None,
        read_at: float | None = None,
    ) -> Effects:
        """End a run before any node has run. A retry gets what was `queued`, or else the record."""
        status: Literal["blocked", "failed"] = (
            "blocked" if isinstance(error, RunBlocked) else "failed"
        )
        cause = cause_of(self.flow, context, error.code, error.message, node)
        (end,) = self._router.after_halt(
            START, context, Halt(status=status, cause=cause, restart=[])
        )
        if isinstance(end, End) and queued:
            end.result.conversation_key = unscoped(context.origin.tenant, queued.key)
        if isinstance(end, End) and queued and queued.restart:
            end = End(end.result, queued.restart)
        elif isinstance(end, End) and queued:
            end = End(end.result, [], context.upstream, queued.event, queued.key, queued.read_at)
        elif isinstance(end, End):
            end = End(end.result, [], context.upstream, read_at=read_at)
        return Effects(
            [end],
            traces=[trace_of_step(self.flow, self._step(context), status, None, cause)],
            counts=() if context.parent else ("received",),
        )

    def begin(self, context: RunContext, event: dict[str, Json]) -> Effects:
        if self.flow.is_deployed and context.upstream:
            read = {k: value for k, value in context.upstream.items() if k in self._carried}
            context = context.replace(upstream=read or None)
        started = context.replace(vars={START: {"output": event}}, last=(START,))
        if self._looks_in_turn and context.origin.tenant:
            effects = Effects([send_context(self.flow.name, START, started)])
        else:
            effects = self._enter(started, event)
        effects.if_too_large = lambda error: self.reject(context.replace(matched={}), error)
        effects.counts = () if context.parent else ("received",)
        return effects

    async def on_turn(self, started: RunContext) -> Effects:
        """Look ahead at a tenant's event, and send its run to the first node."""
        context, event = started.replace(), started.vars[START]["output"]
        burst = context.conversation and context.conversation.events
        try:
            await self._look_ahead(context, burst or event)
        except RunError as error:
            return self.halt(started, error)
        effects = self._enter(context, event)
        effects.if_too_large = lambda error: self.halt(started, error)
        return effects

    def halt(self, started: RunContext, error: RunError) -> Effects:
        """End a run that has waited for its turn here. A retry waits again."""
        router = self._router
        cause = cause_of(self.flow, started, error.code, error.message, START)
        halt = Halt(status="blocked", cause=cause, restart=[])
        if not isinstance(error, RunBlocked):
            halt = halt.replace(status="failed", restart=[Delivery(node=START, context=started)])
        traces = [trace_of_step(self.flow, self._step(started), halt.status, None, cause)]
        return Effects(
            router.after_halt(START, started, halt),
            traces=traces,
            if_too_large=lambda _: Effects(router.give_up(START, started, cause), traces=traces),
        )

    def _enter(self, context: RunContext, event: Json) -> Effects:
        step = self._step(context)
        if snapshot := context.conversation:
            step.spans[0].attributes[STATE_ATTRIBUTE] = snapshot.state
            if self.flow.is_deployed:
                step.spans[0].attributes[HISTORY_ATTRIBUTE] = snapshot.model_dump().get(
                    "history", {}
                )
        trace = trace_of_step(self.flow, step, "succeeded", event, None)
        return Effects([self._router.enter(context)], traces=[trace])

    def restart(self, retry: RunContext, deliveries: list[Delivery]) -> Effects:
        """Send the failed run's contexts to their nodes again, under the retry's run ID."""
        flow, fresh = self.flow, self.new_context(retry.run_id, retry.origin)
        at_nodes = (each for each in deliveries if each.node != START)
        reasons = (self._router.variables.stranding(d.context, d.node) for d in at_nodes)
        stranding = next(filter(None, reasons), None)

        def renewed(old: RunContext) -> RunContext:
            return old.replace(
                run_id=retry.run_id,
                origin=retry.origin,
                after_cancel=retry.after_cancel,
                key_seed=old.key_seed or old.run_id,
                # A stranded run keeps its version, so that its node says what is wrong.
                flow_version=old.flow_version if stranding else flow.version,
                started_at=fresh.started_at,
                usage=Usage(),
                visit=old.visit and old.visit.model_copy(update={"failures": 0}),
            )

        restart = [each.replace(context=renewed(each.context)) for each in deliveries]
        if stranding and flow.is_deployed:  # workers would load that version, which nobody chose
            effects = self._fail_retry(restart, stranding)
        else:
            effects = Effects([send_context(flow.name, d.node, d.context) for d in restart])
        effects.if_too_large, effects.counts = lambda e: self.reject(fresh, e), ("received",)
        return effects

    def _fail_retry(self, restart: list[Delivery], why: str) -> Effects:
        context = restart[0].context
        message = (
            f"Version {self.flow.version} can't go on with the run: {why}. Retry it with "
            f"--version {context.flow_version}, or send the event again."
        )
        cause = cause_of(self.flow, context, "flow_changed", message, restart[0].node)
        halt = Halt(status="failed", cause=cause, restart=restart)
        outermost = context.replace(flow_version=self.flow.version, frames=())
        return Effects(self._router.after_halt(START, outermost, halt))

    def _queue_retry(self, key: str, context: RunContext, request: RetryRequest) -> Effects:
        restart = request.letter.deliveries()
        context.event_id = request.letter.event_id
        arrival = Arrival(
            key=key,
            context=context,
            event={},
            at=clock.time(),
            restart=restart,
            forced=request.forced,
            keeps_version=request.flow_version is not None,
        )
        return Effects(
            [arrival.send(self.flow.name)],
            if_too_large=lambda error: self.reject(context, error),
            counts=("enqueued",),
        )

    def _skip(self, run_id: str, origin: Origin) -> Effects:
        if not origin.retry_of:
            return Effects(counts=("skipped",))
        # Someone waits for the result of a retry.
        skipped = RunBlocked("skipped", "The flow's `input` now skips this record.")
        return self.reject(self.new_context(run_id, origin), skipped)

    def _step(self, context: RunContext) -> Step:
        step = Step(self.flow.name, START, START, context, self._resources, Driver())
        with step.spans.record(START, {}):
            return step


def retry_id(failed_run_id: str) -> str:
    """The ID that a retry of this run gets."""
    return stable_id("retry", failed_run_id)
