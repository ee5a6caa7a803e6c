"""Runs one event through a flow or a node on the local runtime, one message at a time."""

import uuid
from collections import deque
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

from agents_stream.core.clock import JumpingClock
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.packing import load
from agents_stream.engine.records import Decision, Escalation, Result, Trace
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.flow.graph import START
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.events import RUN_HEADER
from agents_stream.runtime.local.runtime import LocalRuntime, Watcher
from agents_stream.runtime.serializer import SizeLimits, Writes
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Address, Cause, Halt, Iteration, Origin, Usage
from agents_stream.steps.outcomes import Blocked, Done
from agents_stream.steps.step import Moment

# These runs carry every variable, so Kafka's limit would fail some that fit in production.
_NO_SIZE_LIMIT = 2**40


@dataclass
class RunOutcome:
    """How the run has ended, or `waiting`, and its traces so far."""

    status: str = "waiting"
    output: Json = None
    error: Cause | None = None
    traces: list[Trace] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return sum((trace.usage for trace in self.traces), Usage())


class LocalRun:
    """One run, whose clock jumps over delays and timeouts.

    The watcher answers an `escalation` moment by setting its result to a Decision.
    """

    def __init__(self, local: LocalFlow, watcher: Watcher) -> None:
        self.outcome = RunOutcome()
        self._local = local
        self._watcher = watcher
        self._run_id = uuid.uuid4().hex
        self._topics = Topics(local.flow.name)
        self._clock = JumpingClock()
        self._unanswered: deque[Escalation] = deque()
        self.runtime = LocalRuntime(
            local.engines.values(),
            self._clock,
            watcher=self._watch,
            on_commit=self._note,
            limits=SizeLimits(_NO_SIZE_LIMIT),
            learns=False,
        )

    async def run(self, event: Json, upstream: dict[str, Json] | None = None) -> RunOutcome:
        """`upstream` gives other nodes' outputs, and `$item`, to a node that runs alone."""
        runtime = self.runtime
        runtime.append([await self._first_record(deepcopy(event), deepcopy(upstream or {}))])
        while self.outcome.status == "waiting":
            if runtime.pending:
                await runtime.deliver(runtime.take_pending())
            elif self._unanswered:
                await self._ask(self._unanswered.popleft())
            elif due := runtime.next_due:
                self._clock.jump_to(due)
                runtime.fire_due_timers()
            else:
                break
        return self.outcome

    async def _first_record(self, event: Json, upstream: dict[str, Json]) -> Outgoing:
        node, run_id = self._local.node, self._run_id.encode()
        item, index = upstream.pop("$item", None), upstream.pop("$index", 0)
        known = {name: _as_vars_entry(value) for name, value in upstream.items()}
        event = known.pop(START, {}).get("output", {}) if event is None else event
        if node is None:
            return Outgoing(self._topics.input, None, encode(event), [(RUN_HEADER, run_id)])
        starter = self._local.engine.current.starter
        context = starter.new_context(self._run_id, Origin(), event)
        with suppress(RunError):  # a node alone may need only a part of the event, or none of it
            event = await starter.validate(context, event)
        context.vars = {START: {"output": event}} | known
        if loop := self._local.flow.graph.vertices[node].loop:
            nowhere = Address(flow="", node=loop, run_id="", wait_id="", slot="")
            context.frames = (Iteration(reply_to=nowhere, index=index, item=item),)
        return Outgoing(self._topics.node(node), run_id, encode(context))

    async def _ask(self, question: Escalation) -> None:
        moment = Moment("escalation", "before", question.name, None, question.details, question)
        await self._watcher(moment)
        if isinstance(moment.result, Decision):
            decision = moment.result.model_copy(update={"id": question.id})
            record = Outgoing(self._topics.decisions, None, encode(decision))
            # However long the person looked at it, the decision is in time.
            self.runtime.append([record], question.opened_at.timestamp())

    async def _watch(self, moment: Moment) -> None:
        await self._watcher(moment)
        ours = moment.step and moment.step.context.run_id == self._run_id
        if ours and (moment.kind, moment.stage, moment.name) == ("node", "after", self._local.node):
            self._end_with_node(moment)

    def _note(self, writes: Writes) -> None:
        outcome = self.outcome
        outcome.traces += writes.traces
        for topic, _, value, *_ in writes.records:
            if topic == self._topics.escalations and value:
                if (escalation := load(value, Escalation)).status == "open":
                    self._unanswered.append(escalation)
            elif topic == self._topics.results and value and outcome.status == "waiting":
                result = load(value, Result)
                outcome.status, outcome.output = result.status, result.output
                outcome.error = result.error

    def _end_with_node(self, moment: Moment) -> None:
        outcome, ending = self.outcome, moment.subject
        if isinstance(ending, Done):
            outcome.status, outcome.output = "succeeded", moment.value
        elif isinstance(ending, Halt):
            outcome.status, outcome.error = ending.status, ending.cause
        else:
            outcome.status = "blocked" if isinstance(ending, Blocked) else "failed"
            outcome.error = Cause(code=ending.code, message=ending.message, node=moment.name)


def _as_vars_entry(value: Json) -> Json:
    """Wrap a bare output in `{"output": …}`, which users may leave out."""
    is_entry = isinstance(value, dict) and value and value.keys() <= {"output", "error"}
    return value if is_entry else {"output": value}
