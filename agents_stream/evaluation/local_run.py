"""One run on a stage. Messages are handled one at a time, and delays pass at once."""

import uuid
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, field

from agents_stream.core.data import Stored
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine import escalations
from agents_stream.engine.messages import (
    ChildStart,
    Decided,
    Effects,
    End,
    Notice,
    Reply,
    Send,
    send_context,
)
from agents_stream.engine.records import Decision, Escalation, Trace
from agents_stream.engine.wait_state import WAIT, WaitHeader
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.flow.graph import START
from agents_stream.steps.context import Address, Cause, Halt, Iteration, Origin, RunContext, Usage
from agents_stream.steps.outcomes import Blocked, Done
from agents_stream.steps.step import Driver, Moment

Watcher = Callable[[Moment], Awaitable[None]]


@dataclass
class RunOutcome:
    """How a rehearsal went."""

    status: str = "waiting"
    output: Json = None
    error: Cause | None = None
    traces: list[Trace] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return sum((trace.usage for trace in self.traces), Usage())


class _State(dict[str, bytes]):
    def get(self, key: str, kind: type[Stored]) -> Stored | None:  # type: ignore[override]
        return kind.model_validate_json(self[key]) if key in self else None


class LocalRun(Driver):
    """The watcher answers an `escalation` moment by setting its result to a Decision."""

    is_watching = True

    def __init__(self, stage: LocalFlow, watcher: Watcher) -> None:
        self.performance = RunOutcome()
        self._stage = stage
        self._watcher = watcher
        self._run_id = uuid.uuid4().hex
        self._sends: deque[Send] = deque()
        self._questions: deque[Escalation] = deque()
        self._states: dict[tuple[str, str], _State] = defaultdict(_State)

    async def run(self, event: Json, upstream: dict[str, Json] | None = None) -> RunOutcome:
        """`upstream` gives other nodes' outputs, and `$item`, to a node that runs alone."""
        await self._begin(deepcopy(event), deepcopy(upstream or {}))
        while self.performance.status == "waiting":
            if self._sends:
                await self._deliver(self._sends.popleft())
            elif self._questions:
                await self._ask(self._questions.popleft())
            elif not self._skip_to_next_deadline():
                break
        return self.performance

    async def reach(self, moment: Moment) -> None:
        await self._watcher(moment)
        ours = moment.step and moment.step.context.run_id == self._run_id
        if ours and (moment.kind, moment.stage, moment.name) == ("node", "after", self._stage.node):
            self._end_alone(moment)

    async def _begin(self, event: Json, upstream: dict[str, Json]) -> None:
        starter, node = self._stage.engine.starter, self._stage.node
        item, index = upstream.pop("$item", None), upstream.pop("$index", 0)
        known = {name: _entry(value) for name, value in upstream.items()}
        event = known.pop(START, {}).get("output", {}) if event is None else event
        context = starter.new_context(self._run_id, Origin(), event)
        try:
            # A node alone may need only a part of the event, or none of it.
            event = await starter.accept(context, event)
        except RunError as error:
            if node is None:
                return self._apply(None, starter.turn_away(context, error))
        if node is None:
            return self._apply(None, starter.admit(context, event))
        context.vars = {START: {"output": event}} | known
        if loop := self._stage.flow.graph.vertices[node].loop:
            nowhere = Address(flow="", node=loop, run_id="", wait_id="", slot="")
            context.frames = (Iteration(reply_to=nowhere, index=index, item=item),)
        self._sends.append(send_context(self._stage.flow.name, node, context))
        return None

    async def _deliver(self, send: Send) -> None:
        engine, place, message = (
            self._stage.engines[send.flow],
            (send.flow, send.node),
            send.message,
        )
        if isinstance(message, ChildStart):
            return self._apply(place, await engine.starter.admit_child(message))
        assert isinstance(message, RunContext | Reply | Decided)
        # A copy, as from a topic, so that an edit in one branch stays in that branch.
        message = type(message).model_validate_json(encode(message))
        executor = engine.executors[send.node]
        return self._apply(place, await executor.handle(message, self._states[place], self))

    async def _ask(self, question: Escalation) -> None:
        moment = Moment("escalation", "before", question.name, None, question.details, question)
        await self._watcher(moment)
        if isinstance(moment.result, Decision) and (to := escalations.address_of(question.id)):
            # However long the person looked at it, the decision is in time.
            on_time = {"id": question.id, "decided_at": question.opened_at}
            decided = Decided(
                to=to,
                inbox=self._stage.flow.name,
                decision=moment.result.model_copy(update=on_time),
            )
            self._sends.append(Send(to.flow, to.node, to.run_id, decided))

    def _skip_to_next_deadline(self) -> bool:
        waits = [
            (header.due, place, header)
            for place, state in self._states.items()
            for key in state
            if key.startswith(WAIT) and (header := state.get(key, WaitHeader)) and header.due
        ]
        if waits:
            due, (flow, node), header = min(waits, key=lambda wait: wait[0])
            executor = self._stage.engines[flow].executors[node]
            self._apply((flow, node), executor.on_due(header, due, self._states[flow, node]))
        return bool(waits)

    def _apply(self, place: tuple[str, str] | None, effects: Effects) -> None:
        performance = self.performance
        performance.traces += effects.traces
        for key, stored in effects.state.items():
            assert place
            if stored is None:
                self._states[place].pop(key, None)
            else:
                self._states[place][key] = encode(stored)
        for output in effects.outputs:
            match output:
                case Send():
                    self._sends.append(output)
                case Notice(record=Escalation(status="open") as question):
                    self._questions.append(question)
                case End(result) if performance.status == "waiting":
                    performance.status, performance.output = result.status, result.output
                    performance.error = result.error

    def _end_alone(self, moment: Moment) -> None:
        performance, outcome = self.performance, moment.subject
        if isinstance(outcome, Done):
            performance.status, performance.output = "succeeded", moment.value
        elif isinstance(outcome, Halt):
            performance.status, performance.error = outcome.status, outcome.cause
        else:
            performance.status = "blocked" if isinstance(outcome, Blocked) else "failed"
            performance.error = Cause(code=outcome.code, message=outcome.message, node=moment.name)


def _entry(value: Json) -> Json:
    """`{"output": …}` may be left out."""
    is_entry = isinstance(value, dict) and value and value.keys() <= {"output", "error"}
    return value if is_entry else {"output": value}
