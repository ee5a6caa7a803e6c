"""The `start` node's logic: an event becomes a token, or a failure that says why not."""

from typing import Literal

from agents_stream.core import clock
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.resources import Resources
from agents_stream.engine.messages import ChildStart, Effects
from agents_stream.engine.routing import Router
from agents_stream.engine.tracing import cause_of, trace_of_step
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.steps.context import NOTHING_SPENT, Halt, Origin, RunContext
from agents_stream.steps.step import Driver, Step

MAX_EVENT_ID = 512


class RunStarter:
    def __init__(
        self, flow: Flow, router: Router, resources: Resources, lookahead: Lookahead
    ) -> None:
        self._lookahead = lookahead
        self._flow = flow
        self._router = router
        self._resources = resources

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

    async def accept(self, context: RunContext, event: Json) -> dict[str, Json]:
        """The event with its defaults. Notes its personal data in the token. Raises RunError."""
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

    def admit(self, context: RunContext, event: dict[str, Json]) -> Effects:
        started = context.replace(vars={START: {"output": event}}, last=(START,))
        trace = trace_of_step(self._flow, self._step(context), "succeeded", event, None)
        return Effects(
            [self._router.enter(started)],
            traces=[trace],
            instead=lambda error: self.turn_away(context.replace(matched={}), error),
        )

    async def admit_child(self, start: ChildStart) -> Effects:
        context = self.new_context(start.run_id, start.origin, start.event)
        context = context.replace(
            parent=start.parent, key_seed=start.key_seed, matched=start.matched
        )
        try:
            return self.admit(context, await self.accept(context, start.event))
        except RunError as error:
            return self.turn_away(context, error)

    def turn_away(self, context: RunContext, error: RunError, node: str = START) -> Effects:
        status: Literal["blocked", "failed"] = (
            "blocked" if isinstance(error, RunBlocked) else "failed"
        )
        cause = cause_of(self._flow, context, error.code, error.message, node)
        halt = Halt(status=status, cause=cause, restart=[])
        trace = trace_of_step(self._flow, self._step(context), status, None, cause)
        return Effects(self._router.after_halt(START, context, halt), traces=[trace])

    def _step(self, context: RunContext) -> Step:
        step = Step(self._flow.name, START, START, context, self._resources, Driver())
        with step.spans.record(START, {}):
            return step
