"""Rebuilds a past run from its traces, to replay it or to make a test case of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from agents_stream.client.history import RunHistory
from agents_stream.core.errors import AgentsStreamError, RunBlocked, ToolError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.escalations import address_of
from agents_stream.engine.records import Escalation, Trace
from agents_stream.engine.tracing import STATE_ATTRIBUTE, counted_steps
from agents_stream.evaluation.recorded_decisions import RecordedDecision, decisions_in
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.guardrails.redaction import CUT, MASKED
from agents_stream.guardrails.subject import dotted, walk
from agents_stream.nodes.wait import WaitNode
from agents_stream.steps.context import ENDED_FROM_OUTSIDE, SUPERSEDED, Cause
from agents_stream.steps.step import Moment


@dataclass(frozen=True)
class RecordedCall:
    node: str
    name: str
    arguments: Json
    result: Json
    error: str | None


@dataclass(frozen=True)
class _BlockedCall:
    arguments: Json
    cause: Cause


class Recording:
    def __init__(self, history: RunHistory) -> None:
        steps = counted_steps(history.steps)
        self.result = history.result
        self._ran = {step.node for step in steps}
        self.outputs = {step.node: step.output for step in steps if step.status == "succeeded"}
        self.event = self.outputs.pop(START, None)
        spans = (span for step in steps if step.node == START for span in step.spans)
        self._state = next((span.attributes.get(STATE_ATTRIBUTE) for span in spans), None)
        self.calls = [call for step in steps for call in _calls(step)]
        self.decisions = list(decisions_in(steps))
        self._unused, self._unused_decisions = list(self.calls), list(self.decisions)
        self._blocks = dict(_blocked_calls(steps))
        if self.event is None:
            raise AgentsStreamError(
                "The run's event is not in its trace. The run is unknown or a retry, its event was "
                "refused, or the flow has `traces.content: none`. Choose another run."
            )
        self.run_id = steps[0].run_id
        """For the ID of a merged or delivered event, that of the run which took it."""

    def keys(self, flow: Flow, node: str | None) -> dict[str, Json]:
        """The record's key, and the conversation's key and state, where the replay reads them."""
        given: dict[str, Json] = {}
        readers, result = _readers(flow, node), self.result
        key = result.origin.key if result else None
        # One that begins with a zero byte is in a registry's format, which the result doesn't undo.
        if key is not None and key[:1] != "\0" and "key" in flow.upstream_fields_of(readers):
            given["$metadata"] = {"key": key}
        if node and result and result.conversation_key and flow.settings.conversation:
            given["$conversation"] = {"key": result.conversation_key}
        if "state" in flow.conversation_fields_of(readers) and isinstance(self._state, dict):
            given["$conversation"] = given.get("$conversation", {}) | {"state": self._state}
        return given

    def lacking(self, flow: Flow, node: str | None) -> list[str]:
        """List what the flow, or this node, depends on and traces don't hold."""
        readers, result, keys = _readers(flow, node), self.result, self.keys(flow, node)
        of_record = flow.upstream_fields_of(readers) - keys.get("$metadata", {}).keys()
        if result and result.origin.key is None and result.origin.key_base64 is None:
            of_record.discard("key")  # it had none
        lacking = [f"`$metadata.{name}`" for name in sorted(of_record)]
        read = flow.conversation_fields_of(readers)
        nodes = {name: each for name, each in flow.nodes.items() if name in readers}
        if "state" in read and not isinstance(self._state, dict):
            lacking.append("`$conversation.state`")
        debounces = flow.settings.conversation and flow.settings.conversation.debounce
        merged = any(r.status == "merged" for r in result.receipts) if result else debounces
        if "events" in read and merged:
            lacking.append("the other events of its burst")
        for name, each in nodes.items():
            if getattr(each, "history", 0) and name in self._ran:
                lacking.append(f"the history of '{name}'")
            if isinstance(each, WaitNode) and self.outputs.get(name) is not None:
                lacking.append(f"the event that '{name}' took")
        error = result.error if result else None
        if error and error.code == SUPERSEDED and node not in self.outputs:
            lacking.append("the event that superseded it")
        return lacking

    def altered(self) -> list[str]:
        """List the places where masking or shortening has changed the recorded data."""
        inputs = [f"input.{dotted(path)}" for path, value in walk(self.event) if _is_altered(value)]
        outputs = [
            f"the output of '{node}'"
            for node, out in self.outputs.items()
            if _is_altered(as_text(out))
        ]
        results = [
            f"a result of '{call.name}'" for call in self.calls if _is_altered(as_text(call.result))
        ]
        state = ["the conversation's state"] * _is_altered(as_text(self._state))
        decisions = [
            f"a decision on '{each.name}'"
            for each in self.decisions
            if each.decision and _is_altered(as_text(each.decision.fields))
        ]
        return list(dict.fromkeys(inputs + state + outputs + results + decisions))

    def answer(self, moment: Moment) -> bool:
        """Give a call its recorded result: that of the same arguments, or else the next one.

        For a call that blocked the run, that is a RunBlocked. An escalation gets none, since
        `decision_on` answers it.
        """
        assert moment.step
        action, block = moment.subject, self._blocks.get((moment.step.node, moment.name))
        if action.tool.type == "escalation":
            return False
        mine = [c for c in self._unused if (c.node, c.name) == (moment.step.node, moment.name)]
        is_same = any(each.arguments == moment.value for each in mine)
        can_block = action.waits or action.post.guardrails
        if block and can_block and not is_same and (not mine or block.arguments == moment.value):
            moment.result = RunBlocked(block.cause.code, block.cause.message)
            return True
        if not mine:
            return False
        call = next((each for each in mine if each.arguments == moment.value), mine[0])
        self._unused.remove(call)
        moment.result = ToolError(call.error) if call.error else call.result
        return True

    def decision_on(self, asked: Escalation) -> RecordedDecision | None:
        """How the same wait of the recorded run ended, or else the next one of that name."""
        if not (at := address_of(asked.id)):
            return None
        mine = [
            each
            for each in self._unused_decisions
            if (each.address.flow, each.address.node, each.name) == (at.flow, at.node, asked.name)
        ]
        if not mine:
            return None
        same = (each for each in mine if each.address == at.replace(run_id=self.run_id))
        self._unused_decisions.remove(found := next(same, mine[0]))
        return found


def _readers(flow: Flow, node: str | None) -> list[str | None]:
    return [node, *flow.graph.within(node)] if node else [None, CONVERSATIONS, *flow.nodes]


def _calls(step: Trace) -> Iterator[RecordedCall]:
    for span in step.spans:
        known = span.attributes
        if "gen_ai.tool.name" not in known:
            continue
        only_began = step.status == "waiting" and not (
            span.error or "gen_ai.tool.call.result" in known
        )
        # A rejection or a block is no error of the tool's, so it is not played back as one.
        if not only_began and not (span.error and step.status == "blocked"):
            arguments, result = (
                known.get("gen_ai.tool.call.arguments"),
                known.get("gen_ai.tool.call.result"),
            )
            yield RecordedCall(
                step.node, known["gen_ai.tool.name"], arguments or {}, result, span.error
            )


def _blocked_calls(steps: list[Trace]) -> Iterator[tuple[tuple[str, str], _BlockedCall]]:
    """By node and tool, the calls whose result was blocked or rejected, so that no trace has it."""
    screened = {
        step.node
        for step in steps
        for span in step.spans
        if span.attributes.get("agents_stream.guardrail.scope") == "tool"
        and span.attributes["agents_stream.guardrail.stage"] == "post"
        and span.attributes["agents_stream.guardrail.action"] in ("block", "escalate")
    }
    for step in steps:
        if step.status != "blocked" or not step.error or step.error.code in ENDED_FROM_OUTSIDE:
            continue
        for known in (span.attributes for span in step.spans if span.error == step.error.message):
            kind = known.get("gen_ai.tool.type")
            if kind in ("flow", "agent") or (kind and step.node in screened):
                call = _BlockedCall(known.get("gen_ai.tool.call.arguments"), step.error)
                yield (step.node, known["gen_ai.tool.name"]), call


def _is_altered(value: Json) -> bool:
    return isinstance(value, str) and bool(MASKED.search(value) or CUT.search(value))
