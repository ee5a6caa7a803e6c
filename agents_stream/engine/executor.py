"""Runs one node's logic for a run, with its retries and timeout, and routes the outcome."""

import asyncio
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from agents_stream.core import clock
from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.core.resources import Resources
from agents_stream.core.wording import describe
from agents_stream.engine.conversations.snapshots import remember
from agents_stream.engine.identity import subjects_of
from agents_stream.engine.messages import ChildStart, Decided, Effects, Notice, Output, Reply, Send
from agents_stream.engine.routing import Router, emptied
from agents_stream.engine.tracing import cause_of, note_caller, trace_of_step
from agents_stream.engine.wait_state import State, WaitHeader
from agents_stream.engine.waits import Waits
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.lookahead import Lookahead
from agents_stream.models.model import Model
from agents_stream.nodes.base import Logic
from agents_stream.steps.context import CANCELLED, Branch, Cause, Delivery, Halt, RunContext
from agents_stream.steps.gate import current_gate
from agents_stream.steps.outcomes import Blocked, Done, Failed, Outcome, Wait
from agents_stream.steps.spans import RETRY_DELAY
from agents_stream.steps.step import Driver, Step
from agents_stream.tools.endpoint import Endpoint, Endpoints

LONGEST_RETRY_DELAY = 60


class NodeExecutor:
    """Handles one node's messages. A removed node has no `logic`, and fails the runs it gets."""

    def __init__(
        self,
        flow: Flow,
        node: str,
        logic: Logic | None,
        router: Router,
        resources: Resources,
        models: Sequence[Model] = (),
        lookahead: Lookahead | None = None,
    ) -> None:
        self.flow = flow
        self.node = node
        self.models = models
        self.removed = logic is None
        self._declared = flow.nodes.get(node)
        self._logic = logic
        self._lookahead = lookahead or Lookahead()
        self._router = router
        self._resources = resources
        self._waits = Waits(flow, node, router)

    @property
    def endpoints(self) -> Sequence[Endpoint]:
        return self._resources[Endpoints].of(self.node)

    @property
    def outage(self) -> str | None:
        """Why a model or a tool holds up this node's steps, if one does."""
        outages = [each.outage for each in self.models] + [each.outage for each in self.endpoints]
        return next((outage.reason for outage in outages if outage), None)

    @property
    def degraded(self) -> str | None:
        """Why a fallback takes the calls of one of this node's models, if one does."""
        return next(filter(None, (model.degraded for model in self.models)), None)

    async def handle(
        self, message: RunContext | Reply | Decided, state: State, driver: Driver
    ) -> Effects:
        """Run a step, or apply a reply, a decision or a branch's arrival to a wait."""
        if isinstance(message, Reply):
            return self._waits.on_reply(message, state)
        if isinstance(message, Decided):
            return self._waits.on_decision(message, state)
        frame = message.frames[-1] if message.frames else None
        if isinstance(frame, Branch) and frame.merge == self.node:
            return self._waits.on_arrival(message, frame, state)
        return await self._step(message, driver)

    def on_due(self, header: WaitHeader, now: float, state: State) -> Effects:
        """Time out a wait's late slots or, if the node was removed, fail the waiting run."""
        if self.removed:
            cause = cause_of(
                self.flow, None, *_flow_changed(f"the node '{self.node}' was removed"), self.node
            )
            return self._waits.abandon(header, cause, state)
        return self._waits.on_due(header, now, state)

    def fail(self, context: RunContext, error: RunError) -> Effects:
        """Fail a run here, without running the node."""
        step = self._begin(context, Driver())
        with step.spans.record(self._span_name(), {}):
            pass
        return self._halted(step, Failed(error.code, error.message))

    async def _step(self, context: RunContext, driver: Driver) -> Effects:
        if context.flow_version not in (self.flow.version, self.flow.text_hash):
            context = context.replace(continued_under=self.flow.version)
        step, gate = self._begin(context, driver), current_gate.get()
        if driver.is_watching and not context.visit:
            await step.show("node", "before", self.node, context.vars)
        with step.spans.record(self._span_name(), {}):
            if why := self._router.variables.stranding(context, self.node):
                outcome: Outcome | Halt | None = Failed(*_flow_changed(why))
            else:
                driver.step = step
                outcome = context.halt or await gate.run(partial(self._run_with_retries, step))
                driver.step = None
        if gate.cancelled:
            return await self._cancelled(step, outcome, gate.cancelled)
        assert outcome
        if driver.is_watching and not isinstance(outcome, Wait):
            outcome = await self._show_end(step, outcome)
        if isinstance(outcome, Done):
            return await self._done(step, outcome)
        if not isinstance(outcome, Wait):
            return self._halted(step, outcome)
        effects = self._waiting(step, outcome)
        effects.outputs += step.publications
        effects.if_too_large = lambda error: self._halted(step, Failed(error.code, error.message))
        return effects

    async def _show_end(self, step: Step, outcome: Outcome | Halt) -> Outcome | Halt:
        value = outcome.output if isinstance(outcome, Done) else None
        moment = await step.show("node", "after", self.node, value, outcome)
        return replace(outcome, output=moment.value) if isinstance(outcome, Done) else outcome

    async def _run_with_retries(self, step: Step) -> Outcome:
        retry = self._declared.retry if self._declared else None
        while isinstance(outcome := await self._run(step), Failed) and retry:
            failures = step.visit.failures + 1
            # A user's function may have turned the cancel into a failure.
            if failures >= retry.attempts or current_gate.get().cancelled:
                break
            delay = min(retry.delay * 2 ** min(failures - 1, 20), LONGEST_RETRY_DELAY)
            attributes = {"agents_stream.cause": outcome.message, RETRY_DELAY: delay}
            with step.spans.record("retry", attributes):
                await clock.sleep(delay)
            step.visit, step.answers = step.visit.model_copy(update={"failures": failures}), None
        return outcome

    async def _run(self, step: Step) -> Outcome:
        assert self._logic and self._declared
        try:
            if self._declared.timeout:
                outcome = await self._run_timed(step, self._logic, self._declared.timeout)
            else:
                outcome = await self._logic(step)
            if self._lookahead.is_active and isinstance(outcome, Done):
                await self._lookahead.learn(step, outcome.output)
            return outcome
        except RunBlocked as error:
            return Blocked(error.code, error.message)
        except RunError as error:
            return Failed(error.code, error.message)
        except Exception as error:
            bug = report_bug(error, self.node, step.context.run_id)
            return Failed(bug.code, bug.message)

    async def _run_timed(self, step: Step, logic: Logic, seconds: float) -> Outcome:
        """Run the logic under the node's `timeout`, which doesn't count outages and pauses."""
        work = asyncio.ensure_future(logic(step))
        try:
            left = seconds
            while left > 0:
                tick = min(left, 0.25)
                if (await asyncio.wait([work], timeout=tick))[0]:
                    return work.result()
                is_held_up = step.driver.is_paused or step.held_up
                if not (is_held_up or any(model.outage for model in self.models)):
                    left -= tick
        finally:
            work.cancel()
        return Failed("timeout", f"The node ran past its `timeout` of {seconds:g} s.")

    async def _done(self, step: Step, done: Done) -> Effects:
        assert self._declared
        before, remembered = step.context, list[Output]()

        def fail(error: RunError, place: str = "") -> Effects:
            # What the node has done stays remembered, unless that was to publish, which is undone.
            if step.publications:
                step.context = before
            failure = self._halted(step, Failed(error.code, place + error.message))
            return failure if step.publications else _preceded_by(remembered, failure)

        try:
            if before.conversation:
                remembered = await remember(self._declared, step, done)
        except RunError as error:
            return fail(error)
        targets = self._declared.next if done.next is None else done.next
        try:
            onward = await self._router.after_success(
                self.node, step.finished, done.output, targets
            )
        except RunError as error:
            return fail(error, "The flow's `output`: ")
        trace = trace_of_step(self.flow, step, "succeeded", done.output, None)
        learned = [e.replace(labels=subjects_of(step.flow, step.context)) for e in step.learned]
        outputs = [*remembered, *onward, *learned, *step.publications]
        return Effects(outputs, traces=[trace], if_too_large=fail)

    async def _cancelled(self, step: Step, outcome: Outcome | Halt | None, why: str) -> Effects:
        """End the run here. What a node that is done has remembered is kept; it learns nothing."""
        remembered = list[Output]()
        if isinstance(outcome, Done) and self._declared and step.context.conversation:
            with suppress(RunError):
                remembered = await remember(self._declared, step, outcome)
        effects = self._halted(step, Blocked(CANCELLED, why))
        effects.outputs += step.publications  # their calls are traced as made
        return _preceded_by(remembered, effects)

    def _waiting(self, step: Step, wait: Wait) -> Effects:
        effects = self._waits.park(step.so_far, wait)
        links: dict[str, Json] = {"waits_for": sorted({ask.kind for ask in wait.asks.values()})}
        for output in effects.outputs:
            if isinstance(output, Notice):
                links.setdefault("escalations", []).append(output.record.id)
            elif isinstance(output, Send) and isinstance(output.message, ChildStart):
                note_caller(output.message, step)
                links.setdefault("children", []).append({"flow": output.flow, "run_id": output.key})
        effects.traces.append(trace_of_step(self.flow, step, "waiting", links, None))
        return effects

    def _halted(self, step: Step, outcome: Blocked | Failed | Halt) -> Effects:
        context = step.so_far
        if isinstance(outcome, Halt):
            halt = outcome
        else:
            cause = cause_of(self.flow, context, outcome.code, outcome.message, self.node)
            if isinstance(outcome, Blocked):
                halt = Halt(status="blocked", cause=cause, restart=[])
            else:
                restart = [Delivery(node=self.node, context=context)]
                halt = Halt(status="failed", cause=cause, restart=restart)
        stranded = halt.cause.code == "flow_changed"
        outputs = self._router.after_halt(self.node, context, halt, catch=not stranded)
        traces = [trace_of_step(self.flow, step, halt.status, None, halt.cause)]
        return Effects(
            outputs, traces=traces, if_too_large=lambda _: self._fail_with_less(step, halt.cause)
        )

    def _fail_with_less(self, step: Step, cause: Cause) -> Effects:
        """Fail a run whose failure, with all its data, was over a topic's size limit."""
        # The context as it arrived is known to fit, unlike one with a long conversation in it.
        router, context = self._router, step.context.replace(usage=step.so_far.usage, halt=None)
        if cause.code == CANCELLED:
            halt = Halt(status="blocked", cause=cause, restart=[])
            outputs = router.after_halt(self.node, emptied(context, halt), halt)
            return Effects(outputs, traces=[trace_of_step(self.flow, step, "blocked", None, cause)])
        traces = [trace_of_step(self.flow, step, "failed", None, cause)]
        last_resort = Effects(router.give_up(self.node, context, cause), traces=traces)
        if step.context.halt:
            return last_resort
        outputs = router.after_failure(self.node, context, cause, catch=False)
        return Effects(outputs, traces=traces, if_too_large=lambda _: last_resort)

    def _begin(self, context: RunContext, driver: Driver) -> Step:
        kind = self._declared.type if self._declared else "removed"
        step = Step(self.flow.name, self.node, kind, context, self._resources, driver)
        step.waits_out_outages = not (self._declared and self._declared.on_error)
        return step

    def _span_name(self) -> str:
        kind = self._declared.type if self._declared else "removed"
        return f"{'invoke_agent' if kind == 'agent' else kind} {self.node}"


def _preceded_by(outputs: list[Output], effects: Effects) -> Effects:
    """The owner must hear what was remembered before it hears that the run has ended."""
    smaller = effects.if_too_large
    effects.outputs[:0] = outputs
    effects.if_too_large = smaller and (lambda error: _preceded_by(outputs, smaller(error)))
    return effects


def report_bug(error: Exception, node: str, run_id: str) -> RunError:
    """Log where an unexpected exception came from, and return the error that fails its run."""
    # Not the exception's text, which may quote data that only the run's redactor knows.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("a node raised", node=node, run_id=run_id, frames=frames)
    return RunError("internal_error", f"{describe(error)}. This is a bug: please report it.")


def _flow_changed(why: str) -> tuple[str, str]:
    return "flow_changed", f"The flow has changed: {why}. Restore that, or send the event again."
