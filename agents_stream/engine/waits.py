"""Waits: how a run is stored during a delay, a `wait`, a loop, an escalation, a call or a merge.

Nothing here awaits: each function reads the state and returns its changes in one go,
so the changes to a wait apply one at a time.
"""

from collections.abc import Callable
from itertools import islice

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.core.hashes import stable_id
from agents_stream.engine import escalations
from agents_stream.engine.conversations import slots
from agents_stream.engine.identity import identity_of
from agents_stream.engine.messages import (
    ChildStart,
    Decided,
    Effects,
    Notice,
    Output,
    Reply,
    Send,
    send_context,
    send_reply,
)
from agents_stream.engine.records import Decision, Escalation
from agents_stream.engine.routing import Router, emptied, join_answers, join_branches
from agents_stream.engine.tracing import trace_of_answer
from agents_stream.engine.wait_state import (
    ANSWER,
    PARKED,
    WAIT,
    Answered,
    Parked,
    Slot,
    State,
    WaitHeader,
    key_of,
    position_of,
)
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.masks import present_in
from agents_stream.steps.context import (
    CANCELLED,
    Address,
    Answer,
    Branch,
    Cause,
    Halt,
    Iteration,
    Origin,
    Parent,
    RunContext,
    Usage,
)
from agents_stream.steps.outcomes import ChildRun, LoopItem, Question, Wait

# A cancelled run waits this long for a child run, whose workers may be down or not know of it.
CHILD_GRACE_SECONDS = 3


class Waits:
    """Opens, answers and closes the waits of one node."""

    def __init__(self, flow: Flow, node: str, router: Router) -> None:
        self._flow = flow
        self._node = node
        self._router = router

    def park(self, context: RunContext, wait: Wait) -> Effects:
        """Store the run, and open its first slots."""
        assert context.visit
        wait_id = stable_id(self._node, context.place, context.visit.waits)[:12]
        header = self._header(context, wait_id, total=len(wait.asks))
        parked = Parked(context=context, asks=wait.asks)
        outputs = self._begin(header, parked, wait.parallel or header.total)
        return Effects(outputs, {_key(PARKED, header): parked, _key(WAIT, header): header})

    def on_reply(self, reply: Reply, state: State) -> Effects:
        """Fill the reply's slot. A late or repeated reply does nothing."""
        if not (found := self._find(reply.to, state)):
            return Effects()
        return self._fill(*found, reply.to, reply.answer, None, state)

    def on_decision(self, message: Decided, state: State) -> Effects:
        """Fill the decision's slot, or publish a refusal that says why not."""
        to, decision = message.to, message.decision
        found = self._find(to, state)
        try:
            asked = self._notice(*found, to.slot) if found else None
            if not (found and asked and asked.inbox == message.inbox):
                raise ValueError("the escalation is not open. It was decided or has timed out.")
            assert isinstance(asked.record, Escalation)
            answer = escalations.accept(asked.record, decision)
        except ValueError as error:
            notice = escalations.refusal(
                message.inbox, decision.id, decision.decision_id, str(error)
            )
            trace = trace_of_answer(
                self._flow, to, decision, str(error), found[1].context if found else None
            )
            return Effects([notice], traces=[trace])
        return self._fill(*found, to, answer, decision, state)

    def on_due(self, header: WaitHeader, now: float, state: State) -> Effects:
        """Send a timeout for each late slot. It queues behind the answers that came in time."""
        late = [name for name, slot in header.open.items() if (slot.due or now + 1) <= now]
        fired = {name: Slot(waits_for="timeout", deadline=None) for name in late}
        parked = state.get(_key(PARKED, header), Parked) if header.is_cancellable else None
        outputs: list[Output] = []
        for name in late:
            to = self._address(header, name)
            by_owner = parked and slots.timed_out(to, parked.context, parked.asks[name])
            outputs += by_owner or [send_reply(to, Answer(status="timed_out"))]
        changed = header.model_copy(update={"open": header.open | fired})
        return Effects(outputs, {_key(WAIT, header): changed})

    def cancel(self, header: WaitHeader, parked: Parked, why: str, now: float) -> Effects:
        """Answer the slots that wait for a person, an event or a time. Items end by themselves."""
        cause, outputs = Cause(code=CANCELLED, message=why, node=self._node), list[Output]()
        answer, changed = Answer(status="blocked", cause=cause), dict[str, Slot]()
        for name, slot in header.open.items():
            to = self._address(header, name)
            if slot.waits_for == "child_run":
                soon = now + CHILD_GRACE_SECONDS
                changed[name] = slot.replace(deadline=min(slot.deadline or soon, soon))
            elif by_owner := slots.cancelled(to, parked.context, slot, answer):
                outputs += by_owner
            # A late slot too, since a pause may hold up a timeout that goes by way of the owner.
            elif slot.waits_for != "loop_item":
                outputs.append(send_reply(to, answer))
                changed[name] = Slot(waits_for="timeout", deadline=None)
        ending = header.replace(open=header.open | changed, is_superseded=True)
        return Effects(outputs, {_key(WAIT, header): ending})

    def on_arrival(self, context: RunContext, branch: Branch, state: State) -> Effects:
        """Store a branch at its merge. The first to arrive opens the wait; the last closes it."""
        wait_id = stable_id(self._node, context.place, branch.fork)[:12]
        header = state.get(key_of(WAIT, context.run_id, wait_id), WaitHeader)
        header = (header or self._header(context, wait_id, total=branch.count)).model_copy()
        keys = [_key(PARKED, header, index) for index in range(branch.count)]
        header.begun += 1
        if header.begun < branch.count:
            header.share = str(position_of(context)[1] * header.begun)

            def store(arrived: RunContext) -> Effects:
                changes = {keys[branch.index]: Parked(context=arrived), _key(WAIT, header): header}
                return Effects(state=dict(changes))

            # The branch still arrives, so that the merge ends the run once it has them all.
            effects = store(context)
            effects.if_too_large = lambda error: store(emptied(context, self._halt(context, error)))
            return effects
        stored = [state.get(key, Parked) for key in keys]
        merged = join_branches(
            self._node, [parked.context if parked else context for parked in stored]
        )
        keys.pop(branch.index)
        return self._close(merged, merged, [], [*keys, _key(WAIT, header)])

    def abandon(self, header: WaitHeader, cause: Cause, state: State) -> Effects:
        """Fail the run that waits here, because the node is gone."""
        parked = state.get(_key(PARKED, header), Parked)
        assert parked
        notices = [self._notice(header, parked, slot) for slot in header.open]
        outputs: list[Output] = [_closed(notice, "cancelled", None) for notice in notices if notice]
        for slot in header.open:
            to, ask = self._address(header, slot), parked.asks[slot]
            outputs += slots.closed(to, parked.context, ask, cancelled=False)
        return self._fail(parked.context, cause, outputs, _all_keys(header, parked), catch=False)

    def _find(self, to: Address, state: State) -> tuple[WaitHeader, Parked] | None:
        header = state.get(key_of(WAIT, to.run_id, to.wait_id), WaitHeader)
        if header is None or to.slot not in header.open:
            return None
        parked = state.get(_key(PARKED, header), Parked)
        assert parked
        return header, parked

    def _fill(
        self,
        header: WaitHeader,
        parked: Parked,
        to: Address,
        answer: Answer,
        decision: Decision | None,
        state: State,
    ) -> Effects:
        """Close one slot. Store its answer or, if it was the last, resume the run with them all."""
        still_open = {name: slot for name, slot in header.open.items() if name != to.slot}
        is_superseded = header.is_superseded or answer.cancels
        header = header.replace(open=still_open, is_superseded=is_superseded)
        starts = [] if is_superseded else self._begin(header, parked, 1)
        ask = parked.asks[to.slot]
        outputs = slots.closed(to, parked.context, ask, cancelled=answer.cancels)
        traces = []
        asked = self._notice(header, parked, to.slot)
        if asked and answer.cancels:
            outputs.append(_closed(asked, "cancelled", None))
        elif asked:
            outputs.append(_closed(asked, "decided" if decision else "timed_out", decision))
            traces.append(trace_of_answer(self._flow, to, decision, None, parked.context))
        if header.open:
            return self._keep(header, to.slot, answer, starts, Effects(outputs, traces=traces))
        begun = islice(parked.asks, header.begun)
        earlier = {slot: state.get(_key(ANSWER, header, slot), Answered) for slot in begun}
        answers = {
            slot: (kept.answer if kept else answer).model_copy() for slot, kept in earlier.items()
        }
        context = join_answers(parked.context, answers)
        if decision and context.conversation:
            context.conversation = context.conversation.replace(has_decision=True)
        resumed = _resumed(context, parked, answers)
        keys = [key for key in _all_keys(header, parked) if key != _key(ANSWER, header, to.slot)]
        effects = self._close(resumed, context, outputs, keys)
        effects.traces = traces
        return effects

    def _keep(
        self, header: WaitHeader, slot: str, answer: Answer, starts: list[Output], rest: Effects
    ) -> Effects:
        """Store an answer, and start the next slot. Whichever is too large fails its own slot."""

        def keep(kept: Answer, outputs: list[Output]) -> Effects:
            changes = {
                _key(ANSWER, header, slot): Answered(answer=kept),
                _key(WAIT, header): header,
            }
            return Effects([*outputs, *rest.outputs], dict(changes), rest.traces)

        def failure(error: RunError) -> Answer:
            return Answer(status="failed", cause=self._cause(error))

        def without_answer(error: RunError) -> Answer:
            if answer.status == "blocked":
                return Answer(status="blocked", cause=answer.cause, usage=answer.usage)
            return failure(error).model_copy(update={"usage": answer.usage})

        def without_start(error: RunError) -> list[Output]:
            newest = self._address(header, next(reversed(header.open)))
            return [send_reply(newest, failure(error))] if starts else []

        return _first_that_fits(
            keep(answer, starts),
            lambda error: keep(without_answer(error), starts),
            lambda error: keep(answer, without_start(error)),
            lambda error: keep(without_answer(error), without_start(error)),
        )

    def _close(
        self, resumed: RunContext, smaller: RunContext, outputs: list[Output], keys: list[str]
    ) -> Effects:
        """Delete the wait and resume the run. If `resumed` is too large, fail with `smaller`."""

        def if_too_large(error: RunError) -> Effects:
            if (halt := self._halt(smaller, error)).status == "failed":
                return self._fail(smaller, self._cause(error), outputs, keys, catch=True)
            blocked = self._router.after_halt(self._node, emptied(smaller, halt), halt)
            return Effects(outputs + blocked, dict.fromkeys(keys))

        go_on = send_context(self._flow.name, self._node, resumed)
        return Effects([*outputs, go_on], dict.fromkeys(keys), if_too_large=if_too_large)

    def _fail(
        self,
        context: RunContext,
        cause: Cause,
        outputs: list[Output],
        keys: list[str],
        *,
        catch: bool,
    ) -> Effects:
        """Fail the run and remove its wait: so that it can be retried, if its context fits."""
        router, node = self._router, self._node
        return Effects(
            outputs + router.after_failure(node, context, cause, catch=catch),
            dict.fromkeys(keys),
            if_too_large=lambda _: Effects(
                outputs + router.give_up(node, context, cause), dict.fromkeys(keys)
            ),
        )

    def _halt(self, context: RunContext, error: RunError) -> Halt:
        """Halt a context that is too large. A block stays a block, so `on_error` can't catch it."""
        if context.halt:
            return context.halt.model_copy(update={"restart": []})
        return Halt(status="failed", cause=self._cause(error), restart=[])

    def _cause(self, error: RunError) -> Cause:
        return Cause(code=error.code, message=error.message, node=self._node)

    def _begin(self, header: WaitHeader, parked: Parked, count: int) -> list[Output]:
        """Open the next `count` slots, and return the messages and notices that start them."""
        outputs: list[Output] = []
        for slot, ask in islice(parked.asks.items(), header.begun, header.begun + count):
            child = ask.flow if isinstance(ask, ChildRun) else None
            header.open[slot] = Slot(waits_for=ask.kind, deadline=ask.deadline, flow=child)
            header.begun += 1
            address = self._address(header, slot)
            outputs += slots.opened(address, parked.context, ask)
            if isinstance(ask, Question):
                outputs.append(
                    escalations.notice_of(address, parked.context, ask, header.opened_at)
                )
            elif isinstance(ask, ChildRun):
                outputs.append(_start_child(address, parked.context, ask))
            elif isinstance(ask, LoopItem):
                outputs.append(self._start_item(address, parked.context, ask))
        return outputs

    def _start_item(self, address: Address, context: RunContext, ask: LoopItem) -> Output:
        if self._node not in self._flow.graph.entries:
            message = f"The flow has changed: '{self._node}' is no longer a for_each."
            cause = Cause(code="flow_changed", message=message, node=self._node)
            return send_reply(address, Answer(status="failed", cause=cause))
        frames = (*context.frames, Iteration(reply_to=address, index=ask.index, item=ask.item))
        inner = context.replace(frames=frames, usage=Usage(), visit=None, last=())
        return self._router.enter(inner, self._node)

    def _notice(self, header: WaitHeader, parked: Parked, slot: str) -> Notice | None:
        if not isinstance(ask := parked.asks[slot], Question):
            return None
        address = self._address(header, slot)
        return escalations.notice_of(address, parked.context, ask, header.opened_at)

    def _header(self, context: RunContext, wait_id: str, total: int) -> WaitHeader:
        within, share = position_of(context)
        return WaitHeader(
            run_id=context.run_id,
            wait_id=wait_id,
            flow_version=context.flow_version if self._flow.is_deployed else None,
            started_at=context.started_at,
            opened_at=clock.now(),
            batch=context.origin.row.batch if context.origin.row else None,
            within=within,
            share=str(share),
            open={},
            total=total,
            begun=0,
            is_cancellable=context.cancelled_by is not None,
        )

    def _address(self, header: WaitHeader, slot: str) -> Address:
        return Address(
            flow=self._flow.name,
            node=self._node,
            run_id=header.run_id,
            wait_id=header.wait_id,
            slot=slot,
        )


def _resumed(context: RunContext, parked: Parked, answers: dict[str, Answer]) -> RunContext:
    assert context.visit
    visit = context.visit.replace(answers=answers, waits=context.visit.waits + 1)
    for slot, answer in answers.items():
        if answer.receipt:
            return context.replace(visit=visit.replace(answers=None, continuation=answer.output))
        # A loop or a call passes on its items' and children's blocks itself.
        is_own = not isinstance(parked.asks[slot], LoopItem | ChildRun)
        if is_own and answer.cancels and answer.cause:
            halt = Halt(status="blocked", cause=answer.cause, restart=[])
            return context.replace(visit=visit.replace(answers=None), halt=halt)
    return context.replace(visit=visit)


def _first_that_fits(effects: Effects, *others: Callable[[RunError], Effects]) -> Effects:
    if others:
        effects.if_too_large = lambda error: _first_that_fits(others[0](error), *others[1:])
    return effects


def child_run_id(address: Address) -> str:
    return stable_id("child", address.run_id, address.wait_id, address.slot)


def _start_child(address: Address, context: RunContext, ask: ChildRun) -> Send:
    above, origin = context.parent, context.origin
    start = ChildStart(
        run_id=child_run_id(address),
        event=ask.event,
        origin=Origin(
            traceparent=origin.traceparent, tracestate=origin.tracestate, tenant=origin.tenant
        ),
        parent=Parent(
            reply_to=address,
            root_flow=above.root_flow if above else address.flow,
            root_run_id=above.root_run_id if above else context.run_id,
            depth=above.depth + 1 if above else 1,
            cancelled_by=context.cancelled_by,
            labels=identity_of(address.flow, context).labels,
        ),
        key_seed=ask.key_seed,
        flow_version=ask.flow_version,
        after_cancel=context.after_cancel,
        matched=present_in(ask.event, context.matched),
    )
    return Send(ask.flow, START, start.run_id, start)


def _closed(asked: Notice, status: str, decision: Decision | None) -> Notice:
    return Notice(
        asked.inbox, asked.record.model_copy(update={"status": status, "decision": decision})
    )


def _key(prefix: str, header: WaitHeader, slot: str | int | None = None) -> str:
    return key_of(prefix, header.run_id, header.wait_id, slot)


def _all_keys(header: WaitHeader, parked: Parked) -> list[str]:
    answers = [_key(ANSWER, header, slot) for slot in islice(parked.asks, header.begun)]
    return [*answers, _key(PARKED, header), _key(WAIT, header)]
