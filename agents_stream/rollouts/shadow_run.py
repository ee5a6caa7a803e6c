"""Runs a past run's event under another version, in memory, with no effect on anything.

Topics are the local runtime's, so no record leaves it. Tools with effects and people are answered
from the past run, and anything else that could have an effect ends the attempt.
"""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping

from agents_stream.core.clock import StoppedClock
from agents_stream.core.errors import RunBlocked, RunError, ToolError
from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.core.plugins import plugin_of
from agents_stream.core.tenants import scoped
from agents_stream.core.wording import clip, describe
from agents_stream.engine.conversations.messages import OWNER_MESSAGE, Arrival, Remembered
from agents_stream.engine.conversations.runs import HISTORIES
from agents_stream.engine.conversations.state import StoredKey
from agents_stream.engine.engine import Engine
from agents_stream.engine.input import SKIPPED, select
from agents_stream.engine.messages import Effects
from agents_stream.engine.packing import load, unpack
from agents_stream.engine.records import Escalation, Result, Trace
from agents_stream.engine.tracing import HISTORY_ATTRIBUTE, STATE_ATTRIBUTE, redactor_of
from agents_stream.engine.version import FlowVersion
from agents_stream.expressions.references import Reference
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.guardrails.redaction import CUT, MASKED, Matches, Redactor
from agents_stream.rollouts import differences
from agents_stream.rollouts.differences import UNKNOWN, Call, Difference, Ending, RunComparison
from agents_stream.rollouts.past_runs import PastRun
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.local.runtime import LocalRuntime
from agents_stream.runtime.local.scheduler import LocalNode
from agents_stream.runtime.serializer import Writes
from agents_stream.runtime.start_handler import StartHandler
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import ENDED_FROM_OUTSIDE, Usage
from agents_stream.steps.step import Moment

_STORED_DIFFERENCES = 8
_CIRCUMSTANCES = (*ENDED_FROM_OUTSIDE, "queue_full", "crashed_worker")
_WAS_MASKED = "It was given recorded data in which traces had masked some values."
_SENDS_MASKED = "What a tool is given has masked values, so a change in those would not show."
_SENDS_ITEM = "A tool reads `$item`, so an edit of the loop's `items` would not show."


class _NotComparable(RunBlocked):
    """A block, so that neither `retry` nor `on_error` takes it."""

    def __init__(self, why: str) -> None:
        super().__init__("not_comparable", why)


class ShadowRun:
    """`versions` are the open flow and those that it calls, the flow first."""

    def __init__(
        self,
        versions: Mapping[str, FlowVersion],
        past: PastRun,
        before_model_call: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._versions, self._past = versions, past
        self._flow = next(iter(versions.values())).flow
        self._topics = Topics(self._flow.name)
        self._before_model_call = before_model_call
        self._clock = StoppedClock(past.result.started_at.timestamp())
        self._runtime = LocalRuntime(
            map(Engine, versions.values()),
            self._clock,
            watcher=self._watch,
            on_commit=self._note,
            learns=False,
        )
        own = [step for step in past.steps if step.run_id == past.result.run_id]
        self._start = next((step for step in own if step.node == START), None)
        self._recorded = differences.calls_in(past.steps)
        self._answered: dict[str, Call] = {}
        self._decisions = list(past.escalations)
        self._questions: list[Escalation] = []
        self._reads: dict[tuple[str, str, str], Reference] = {}
        """What the calls that were not made would have sent, by flow, tool and text."""
        self._traces: list[Trace] = []
        self._ending: Ending | None = None
        self._obstacle: str | None = None
        self._caveats: dict[str, None] = {}
        self._is_seeded = False
        self._hidden = Matches()

    async def compare(self) -> RunComparison:
        result = self._past.result
        try:
            await self._play()
        except _NotComparable as obstacle:
            self._obstacle = self._obstacle or obstacle.message
        except (ValueError, RunError) as error:  # such as a recording that this release can't read
            self._obstacle = f"It can't be run: {clip(describe(error), 300)}"
        old, found = Ending.of(result), []
        if self._obstacle or not self._ending:
            new, note = self._end_as("unfinished"), self._obstacle
        else:
            found = list(self._differences(old, new := self._ending))
            note = " ".join(self._caveats) or None
            unknown = [each.what for each in found if UNKNOWN in (each.old, each.new)]
            if not (found := [each for each in found if each.what not in unknown]) and unknown:
                self._obstacle = note = f"The traces don't show {unknown[0]}."
        return RunComparison(
            run_id=result.run_id,
            event_id=result.event_id,
            verdict="not_comparable" if self._obstacle else "changed" if found else "same",
            note=note,
            input=await self._event(),
            old=old,
            new=new,
            differences=found,
        )

    def masked(self, comparison: RunComparison) -> RunComparison:
        """Shorten and mask a comparison as a trace would be."""
        redactor = redactor_of(self._flow, self._hidden)
        old, new = (
            e.replace(output=redactor.value(e.output)) for e in (comparison.old, comparison.new)
        )
        found = [
            each.replace(old=redactor.value(each.old), new=redactor.value(each.new))
            for each in comparison.differences[:_STORED_DIFFERENCES]
        ]
        note = comparison.note and redactor.text(comparison.note)
        if note and redactor.content == "none":
            note = note.partition(": ")[0]  # the rest is the run's data
        event = redactor.value(self._start.output if self._start else None)
        event_id = redactor.event_id(comparison.event_id, self._flow.settings.input.id)
        return comparison.replace(
            event_id=event_id, input=event, old=old, new=new, differences=found, note=note
        )

    async def _play(self) -> None:
        runtime, result = self._runtime, self._past.result
        if result.error and result.error.code in _CIRCUMSTANCES:
            raise _NotComparable(f"The past run ended as `{result.error.code}`.")
        if self._past.has_expired:
            raise _NotComparable("Its event has expired.")
        records = self._past.records
        burst = [records[each.id] for each in result.receipts if each.status == "merged"]
        later = [records[each.id] for each in result.receipts if each.status == "delivered"]
        runtime.pending += [*burst, records[result.run_id]]
        while not (self._ending or self._obstacle):
            due = runtime.next_due or math.inf
            if runtime.pending:
                await self._deliver(runtime.pending.popleft())
            elif self._questions:
                self._decide(self._questions.pop(0))
            elif self._waits_for_event() and later and later[0].timestamp / 1000 < due:
                self._clock.jump_to(later[0].timestamp / 1000)
                runtime.pending.append(later.pop(0))
            elif due < math.inf:
                self._clock.jump_to(due)
                runtime.fire_due_timers()
            else:
                raise _NotComparable("It waits for something that the past run never got.")

    async def _deliver(self, record: Record) -> None:
        if not (node := self._runtime.node_for(record.topic)):
            raise _NotComparable(f"Its event is from {record.topic}, which the flow doesn't read.")
        name, flow = node.handler.node, node.handler.engine.flow
        is_event = name == START and ".node." not in record.topic
        if is_event and not any(record is each for each in self._past.records.values()):
            return  # the flow has published it to its own input
        if name == CONVERSATIONS and not self._is_seeded:
            self._seed(node, record)
        declared = flow.nodes.get(name)
        if declared and plugin_of(declared):
            raise _NotComparable(f"'{name}' is a plugin's node, which may have effects.")
        if getattr(declared, "history", 0) and not self._knows_history(name):
            raise _NotComparable(f"The traces don't hold the history of '{name}'.")
        await self._runtime.deliver(record)

    def _seed(self, owner: LocalNode, first: Record) -> None:
        """Give the conversation the state and the histories that the past run began with."""
        arrival, self._is_seeded = OWNER_MESSAGE.validate_json(unpack(first.value or b"")), True
        past = self._past.result
        key = past.conversation_key and scoped(past.tenant, past.conversation_key)
        if not isinstance(arrival, Arrival) or arrival.key != key:
            raise _NotComparable("The past run was in another conversation, or in none.")
        state, histories = self._at_start(STATE_ATTRIBUTE), self._at_start(HISTORY_ATTRIBUTE)
        if "state" in self._flow.conversation_fields_of([None, *self._flow.nodes]):
            self._use(UNKNOWN if state is None else state, "the conversation's state")
        if any(getattr(node, "history", 0) for node in self._flow.nodes.values()):
            self._use(histories, "the agents' histories")
        stored = StoredKey(arrival.key, owner.store)
        stored.header.state = state if isinstance(state, dict) else {}
        stored.header.ended_at = self._clock.time()  # it may have queued behind another run
        if isinstance(histories, dict) and not CUT.search(as_text(histories)):
            for node, exchanges in HISTORIES.validate_python(histories).items():
                for each in exchanges:
                    turn = Remembered(key=arrival.key, node=node, fields={}, exchange=each)
                    stored.remember(turn.replace(history_length=len(exchanges)))
        owner.store.apply(owner.handler.serializer.serialize(Effects(state=stored.changes())).state)

    def _knows_history(self, node: str) -> bool:
        spans = (step.spans[0] for step in self._past.steps if step.node == node and step.spans)
        was_empty = any(s.attributes.get("agents_stream.history.exchanges") == 0 for s in spans)
        return was_empty or self._at_start(HISTORY_ATTRIBUTE) is not None

    def _at_start(self, attribute: str) -> Json:
        spans = self._start.spans if self._start else []
        return spans[0].attributes.get(attribute) if spans else None

    def _waits_for_event(self) -> bool:
        slots = (slot for _, header in self._runtime.waits() for slot in header.open.values())
        if not any(slot.waits_for == "event" for slot in slots):
            return False
        if _event_waits(self._traces) > _event_waits(self._past.steps):
            raise _NotComparable("It waits for an event, and the past run did not.")
        return True

    def _decide(self, question: Escalation) -> None:
        """A person's answer holds only for the very question that they were asked."""
        same = [each for each in self._decisions if each.details == question.details]
        if not (
            past := next((e for e in same if e.name == question.name), same[0] if same else None)
        ):
            asked = clip(as_text(question.details), 300)
            raise _NotComparable(f"'{question.name}' asks what nobody was asked: {asked}")
        self._decisions.remove(past)
        if past.decision:
            decision = past.decision.replace(id=question.id)
            self._runtime.append([Outgoing(self._topics.decisions, None, encode(decision))])
        elif not (past.status == "timed_out" and question.deadline):
            raise _NotComparable(f"Nobody answered '{past.name}' in the past run.")

    async def _watch(self, moment: Moment) -> None:
        assert moment.step
        self._hidden.masks |= moment.step.masks
        self._hidden.matched |= moment.step.matched
        if moment.stage != "before":
            return
        if moment.kind == "model" and self._before_model_call:
            moment.step.held_up += 1  # so that the node's `timeout` doesn't run
            try:
                await self._before_model_call()
            finally:
                moment.step.held_up -= 1
        elif moment.kind == "tool":
            try:
                self._answer(moment, moment.step.flow)
            except _NotComparable as obstacle:
                self._obstacle = self._obstacle or obstacle.message
                raise

    def _answer(self, moment: Moment, flow: str) -> None:
        action, tool = moment.subject, moment.subject.tool
        if action.is_read_only or tool.type in ("flow", "escalation"):
            return
        named = (call for call in self._recorded if (call.flow, call.name) == (flow, moment.name))
        if (
            known := {call.definition for call in named} - {None}
        ) and action.definition not in known:
            raise _NotComparable(f"'{moment.name}' has been edited, and may have effects.")
        reads = [read for each in tool.bindings.values() for read in each.references]
        if moment.step and any(read.name == "$item" for read in reads):
            self._caveats[_SENDS_ITEM] = None
            for loop in moment.step.context.iterations:
                reads += self._versions[flow].flow.reads.get(loop.reply_to.node, ())
        for read in reads:
            is_event = read.keys[:1] == (START,) and flow == self._flow.name
            if read.name == "$vars" and read.keys and not (is_event or read.quoted):
                self._reads[flow, moment.name, read.text] = read
        if tool.type in ("publish", "connector") and tool.only_publishes:
            return
        call = self._answered.get(moment.key) or self._recorded_call(moment, flow)
        self._answered[moment.key] = call
        has_content = self._start is not None and self._start.output is not None
        self._use(call.error or call.result if has_content else UNKNOWN, f"what '{call.name}' gave")
        moment.result = ToolError(call.error) if call.error else call.result

    def _recorded_call(self, moment: Moment, flow: str) -> Call:
        """Return the tool's call with the same arguments, or else its next one."""
        used = [id(call) for call in self._answered.values()]
        kind = flow, moment.name, moment.subject.tool.type
        calls = [
            c for c in self._recorded if (c.flow, c.name, c.type) == kind and id(c) not in used
        ]
        if not calls:
            arguments = clip(as_text(Redactor("full").value(moment.value)), 300)
            raise _NotComparable(
                f"It calls '{moment.name}', which may have effects, and the past run has no such "
                f"call: {arguments}"
            )
        return min(calls, key=lambda call: (call.arguments != moment.value, call.key != moment.key))

    def _use(self, recorded: Json, what: str) -> None:
        if recorded is UNKNOWN or CUT.search(text := as_text(recorded)):
            raise _NotComparable(f"The traces don't hold all of {what}.")
        if MASKED.search(text):
            self._caveats[_WAS_MASKED] = None

    def _note(self, writes: Writes) -> None:
        self._traces += writes.traces
        run_id = self._past.result.run_id
        for topic, _, value, *_ in writes.records:
            if topic == self._topics.escalations and value:
                asked = load(value, Escalation)
                self._questions += [asked] * (asked.status == "open")
            elif topic == self._topics.refusals:
                self._obstacle = self._obstacle or "The past decision doesn't fit the escalation."
            elif topic == self._topics.results and value:
                result = load(value, Result)
                if run_id in (result.run_id, *(receipt.id for receipt in result.receipts)):
                    self._ending = Ending.of(result)
        if writes.counts.get("skipped") and not self._past.result.receipts:
            self._ending = self._end_as("skipped")

    def _end_as(self, status: Json) -> Ending:
        spent = sum((trace.usage for trace in self._traces), Usage())
        return Ending(flow_version=self._flow.version, status=status, usage=spent)

    def _differences(self, old: Ending, new: Ending) -> Iterator[Difference]:
        masked, past = _WAS_MASKED in self._caveats, self._past.steps
        yield from differences.ending_differences(old, new, masked=masked)
        made = differences.calls_in(self._traces)
        old_calls, new_calls = (differences.with_effects(c, made) for c in (self._recorded, made))
        sent = [call.arguments for call in new_calls]
        if self._start:
            yield from differences.call_differences(old_calls, new_calls)
        elif new_calls:
            yield Difference(what="the past run's calls", old=UNKNOWN, new=UNKNOWN)
        for (flow, tool, text), read in self._reads.items():
            if not any((step.flow, step.node) == (flow, read.keys[0]) for step in self._traces):
                continue
            before, after = (differences.value_at(read, flow, s) for s in (past, self._traces))
            sent += [after] * (after is not UNKNOWN)
            if before is UNKNOWN or not differences.is_same(before, after, masked=False):
                yield Difference(what=f"{text}, which '{tool}' sends", old=before, new=after)
        if MASKED.search(as_text(sent)):
            self._caveats[_SENDS_MASKED] = None
        for unasked in self._decisions:
            yield Difference(what=f"the escalation '{unasked.name}'", old=unasked.details, new=None)

    async def _event(self) -> Json:
        record = self._past.records.get(self._past.result.run_id)
        if record and (node := self._runtime.node_for(self._topics.input)):
            assert isinstance(node.handler, StartHandler)
            read = await node.handler.read_event(record)
            try:
                event = await select(self._flow.settings.input, read)
            except RunError:
                event = SKIPPED
            return read.value if event is SKIPPED else event
        return self._start.output if self._start else None


def _event_waits(steps: list[Trace]) -> int:
    waits = [step.output for step in steps if step.status == "waiting"]
    return sum("event" in each["waits_for"] for each in waits if isinstance(each, dict))
