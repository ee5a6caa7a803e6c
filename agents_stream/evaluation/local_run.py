"""Plays events through a flow or a node on the local runtime, one message at a time."""

import math
import time
import uuid
from collections.abc import Callable

from agents_stream.core import clock
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.messages import Arrival, RunEnded
from agents_stream.engine.packing import load
from agents_stream.engine.records import Decision, Escalation, Result, Trace
from agents_stream.evaluation.local_conversations import LocalConversations
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.evaluation.outcome import UNFINISHED, EventOutcome, RunOutcome
from agents_stream.evaluation.scenario import InputEvent, Scenario
from agents_stream.evaluation.single_node import SingleNode
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.events import RUN_HEADER, record_run_id
from agents_stream.runtime.local.runtime import LocalRuntime
from agents_stream.runtime.local.scheduler import Watcher
from agents_stream.runtime.serializer import SizeLimits, Writes
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Cause, Halt, Receipt, RunContext
from agents_stream.steps.outcomes import Blocked, Done
from agents_stream.steps.step import Moment

# These runs carry every variable, so Kafka's limit would fail some that fit in production.
_NO_SIZE_LIMIT = 2**40


class LocalRun:
    """The runs of one scenario. The clock jumps over gaps, delays and timeouts.

    The watcher answers an `escalation` moment by setting its result to a Decision. If it does not,
    it is asked again after each later event. `on_event` gets each event's index as it is sent.
    """

    def __init__(
        self,
        local: LocalFlow,
        scenario: Scenario,
        watcher: Watcher,
        on_event: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.outcome = RunOutcome()
        self._local = local
        self._scenario = scenario
        self._watcher = watcher
        self._on_event = on_event
        self._topics = Topics(local.flow.name)
        self._clock = (
            clock.StoppedClock(int(time.time())) if scenario.events[1:] else clock.JumpingClock()
        )
        self._events: dict[str, EventOutcome] = {}
        """By the ID of the run that each would start, in the order in which they were sent."""
        self._last_sent: Record | None = None
        self._taken_by: dict[str, str] = {}
        self._open: dict[str, Escalation] = {}
        self._asked: set[str] = set()
        self._entered: set[str] = set()
        self.runtime = LocalRuntime(
            local.engines.values(),
            self._clock,
            watcher=self._watch,
            on_commit=self._note,
            limits=SizeLimits(_NO_SIZE_LIMIT),
            learns=False,
        )
        self._conversations = LocalConversations(
            self.runtime, local.flow.name, scenario.conversation
        )
        self._single = SingleNode(local, local.node, scenario) if local.node else None

    async def run(self) -> RunOutcome:
        """Send each event in its time, and go on until every run has ended or waits for ever."""
        at = self._clock.time()
        for index, event in enumerate(self._scenario.events):
            await self._run_until(at := at + (event.after or 0))
            self._clock.jump_to(at)
            self._on_event(index)
            self._asked.clear()
            await self._send(event)
        await self._run_until(math.inf)
        outcome, last = self.outcome, self.outcome.events[-1]
        outcome.status, outcome.output, outcome.error = last.status, last.output, last.error
        outcome.state = self._conversations.state
        return outcome

    async def _run_until(self, until: float) -> None:
        runtime = self.runtime
        while True:
            due = runtime.next_due or math.inf
            is_unfinished = any(each.status in UNFINISHED for each in self._events.values())
            if runtime.pending and (is_unfinished or self._local.flow.key_source):
                await self._deliver(runtime.take_pending())
            elif not is_unfinished and until == math.inf:
                return
            elif self._is_owner_due():  # it may cancel an escalation, which is then not asked
                runtime.fire_due_timers(only=CONVERSATIONS)
            elif unasked := [each for each in self._open.values() if each.id not in self._asked]:
                await self._ask(unasked[0])
            elif due <= until < math.inf or (until == math.inf and self._has_deadline()):
                self._clock.jump_to(due)
                runtime.fire_due_timers()
            else:
                return

    def _is_owner_due(self) -> bool:
        owner = self.runtime.nodes.get((self._local.flow.name, CONVERSATIONS))
        return bool(owner and (owner.store.next_due or math.inf) <= self._clock.time())

    def _has_deadline(self) -> bool:
        """Whether time alone moves a run on. The timers of `keep` and `dedupe` don't."""
        is_timed = self._conversations.has_deadline or any(w.due for _, w in self.runtime.waits())
        return is_timed and self.runtime.next_due is not None

    async def _send(self, event: InputEvent) -> None:
        run_id, sent = uuid.uuid4().hex, EventOutcome()
        self.outcome.events.append(sent)
        if self._single:
            self._events[run_id] = sent
            with clock.using(self._clock):
                return await self._send_to_node(self._single, run_id, event)
        key = None if event.key is None else event.key.encode()
        headers = [(name, text.encode()) for name, text in event.headers.items()]
        if event.is_record and (topic := self._local.flow.settings.input.topic):
            value = None if event.record is None else encode(event.record)
            self.runtime.append([Outgoing(topic, key, value, headers)])
            run_id = record_run_id(self._topics.flow, self.runtime.pending[-1])
        else:
            headers.append((RUN_HEADER, run_id.encode()))
            self.runtime.append([Outgoing(self._topics.input, key, encode(event.input), headers)])
        self._events[run_id], self._last_sent = sent, self.runtime.pending[-1]
        return None

    async def _send_to_node(self, single: SingleNode, run_id: str, event: InputEvent) -> None:
        try:
            message = await single.admit(run_id, event)
        except RunError as error:
            cause = Cause(code=error.code, message=error.message, node=START)
            return self._end(run_id, "failed", None, cause)
        if isinstance(message, Arrival):
            self._conversations.send(message)
        elif message:
            self._enter(single, message)
        else:
            self._end(run_id, "skipped")
        return None

    def _enter(self, single: SingleNode, context: RunContext) -> None:
        self._entered.add(context.run_id)
        self._events[context.run_id].status = "waiting"
        self.runtime.append([single.enter(context)])

    async def _deliver(self, record: Record) -> None:
        run_id = (record.key or b"").decode(errors="replace")
        is_event = record.topic in (self._topics.input, self._local.flow.settings.input.topic)
        if is_event and record is not self._last_sent:
            return  # the flow has published it to its own input, which could go on for ever
        if record.topic == self._conversations.topic:
            await self._conversations.deliver(record)
        elif not (self._single and run_id in self._events):
            await self.runtime.deliver(record)
        elif run_id not in self._entered:  # the key's owner has sent it to the flow's first node
            self._enter(self._single, load(record.value or b"", RunContext))
        elif (sent := self._events[run_id]).status in UNFINISHED:
            await self.runtime.deliver(record)
            if sent.status not in UNFINISHED and (key := self._single.key):
                self._conversations.send(RunEnded(key=key, run_id=run_id, status=sent.status))

    async def _ask(self, question: Escalation) -> None:
        self._asked.add(question.id)
        moment = Moment("escalation", "before", question.name, None, question.details, question)
        await self._watcher(moment)
        if isinstance(moment.result, Decision):
            decision = moment.result.model_copy(update={"id": question.id})
            record = Outgoing(self._topics.decisions, None, encode(decision))
            # However long the person looked at it, the decision is in time.
            self.runtime.append([record], question.opened_at.timestamp())
            del self._open[question.id]

    async def _watch(self, moment: Moment) -> None:
        await self._watcher(moment)
        is_end = (moment.kind, moment.stage, moment.name) == ("node", "after", self._local.node)
        if is_end and moment.step and moment.step.context.run_id in self._events:
            self._end_with_node(moment.step.context.run_id, moment)

    def _note(self, writes: Writes) -> None:
        self.outcome.traces += writes.traces
        for topic, _, value, *_ in writes.records:
            if topic == self._topics.escalations and value:
                if (escalation := load(value, Escalation)).status == "open":
                    self._open[escalation.id] = escalation
                else:
                    self._open.pop(escalation.id, None)
            elif topic == self._topics.receipts and value:
                receipt = load(value, Receipt)
                self._taken_by[receipt.id] = receipt.run_id
                taken = self._events[receipt.id]
                taken.status, taken.receipt = "waiting", receipt.status
            elif topic == self._topics.results and value:
                self._note_result(load(value, Result))
        for trace in writes.traces:
            self._note_trace(trace)
        # Both are decided before the next event is sent.
        for counter, status in (("skipped", "skipped"), ("duplicates", "duplicate")):
            if writes.counts.get(counter):
                self.outcome.events[-1].status = status

    def _note_result(self, result: Result) -> None:
        sent, error = self._events.get(result.run_id), result.error
        if error and (error.node, error.code) == (START, "duplicate"):
            self._end(result.run_id, "duplicate")
        elif sent and sent.status in UNFINISHED:
            self._end(result.run_id, result.status, result.output, error)

    def _note_trace(self, trace: Trace) -> None:
        if not (sent := self._events.get(trace.run_id)):
            return
        if sent.status == "queued":
            sent.status = "waiting"
        elif (trace.node, trace.status, sent.status) == (self._local.node, "failed", "succeeded"):
            self._end(trace.run_id, "failed", None, trace.error)  # in its `remember`

    def _end_with_node(self, run_id: str, moment: Moment) -> None:
        if isinstance(ending := moment.subject, Done):
            self._end(run_id, "succeeded", moment.value)
        elif isinstance(ending, Halt):
            self._end(run_id, ending.status, None, ending.cause)
        else:
            cause = Cause(code=ending.code, message=ending.message, node=moment.name)
            self._end(run_id, "blocked" if isinstance(ending, Blocked) else "failed", None, cause)

    def _end(
        self, run_id: str, status: str, output: Json = None, error: Cause | None = None
    ) -> None:
        for own_id, event in self._events.items():
            if self._taken_by.get(own_id, own_id) == run_id:
                event.status, event.output, event.error = status, output, error
