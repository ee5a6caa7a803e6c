"""Rebuilds a past run from its traces, to replay it or to make a test case of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agents_stream.client.history import RunHistory
from agents_stream.core.errors import AgentsStreamError, ToolError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Trace
from agents_stream.flow.graph import START
from agents_stream.guardrails.subject import dotted, walk
from agents_stream.steps.step import Moment

_ALTERED = re.compile(r"<[A-Z][A-Z0-9_]{2,}>|\[secret\]|\[…[\d,]+ characters…\]|\[left out")


@dataclass(frozen=True)
class RecordedCall:
    node: str
    name: str
    arguments: Json
    result: Json
    error: str | None


class Recording:
    def __init__(self, history: RunHistory) -> None:
        # Of a step that was tried twice, the later attempt is the one that counted.
        attempts = sorted(history.steps, key=lambda step: step.attempt)
        steps = sorted({s.step_id: s for s in attempts}.values(), key=lambda step: step.started_at)
        self.result = history.result
        self.outputs = {step.node: step.output for step in steps if step.status == "succeeded"}
        self.event = self.outputs.pop(START, None)
        self.calls = [call for step in steps for call in _calls(step)]
        self._unused = list(self.calls)
        if self.event is None:
            raise AgentsStreamError(
                "The run's event is not in its trace. The run is unknown or a retry, its event was "
                "refused, or the flow has `traces.content: none`. Choose another run."
            )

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
        return list(dict.fromkeys(inputs + outputs + results))

    def answer(self, moment: Moment) -> bool:
        """Give a call its recorded result: that of the same arguments, or else the next one."""
        assert moment.step
        mine = [c for c in self._unused if (c.node, c.name) == (moment.step.node, moment.name)]
        if not mine:
            return False
        call = next((each for each in mine if each.arguments == moment.value), mine[0])
        self._unused.remove(call)
        moment.result = ToolError(call.error) if call.error else call.result
        return True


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


def _is_altered(value: Json) -> bool:
    return isinstance(value, str) and bool(_ALTERED.search(value))
