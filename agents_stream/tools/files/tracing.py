"""Keeps a file tool's thousands of model calls from swelling the trace and the run context."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from agents_stream.core import clock
from agents_stream.steps.context import Usage
from agents_stream.steps.spans import Span, Spans
from agents_stream.steps.step import Step

TRACED_SPANS = 20
# These attributes are dropped, since they hold a file's text or may quote it.
_CONTENT = (
    "gen_ai.system_instructions",
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "agents_stream.guardrail.reason",
)
_SUMMED = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")


class CallTracer:
    """Collects one tool call's usage and its first spans, and sums up the rest in one span."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.usage = Usage()
        self._began = clock.now(), time.perf_counter()
        self._traced = 0
        self._untraced: Counter[str] = Counter()
        self._tokens: Counter[str] = Counter()

    @contextmanager
    def substep(self, masks: dict[str, str], matched: dict[str, str]) -> Iterator[Step]:
        """Yields a copy of the step with its own spans, usage and placeholders."""
        substep = copy(self.step)
        substep.spans, substep.usage, substep.masks, substep.matched = (
            Spans(),
            Usage(),
            masks,
            matched,
        )
        try:
            yield substep
        finally:
            self.usage += substep.usage
            for span in substep.spans:
                self._keep(span)

    def close(self) -> None:
        """Adds the usage and the summary span to the step."""
        self.step.usage += self.usage
        if self._untraced:
            started_at, began = self._began
            rest = Span(
                name=f"{self._untraced.total():,} more spans",
                started_at=started_at,
                duration_ms=round((time.perf_counter() - began) * 1000, 3),
                attributes={"agents_stream.spans": dict(self._untraced), **self._tokens},
            )
            self.step.spans.append(rest)

    def _keep(self, span: Span) -> None:
        if self._traced < TRACED_SPANS:
            self._traced += 1
            span.attributes = {k: v for k, v in span.attributes.items() if k not in _CONTENT}
            self.step.spans.append(span)
            return
        self._untraced[span.name] += 1
        self._tokens.update({k: span.attributes[k] for k in _SUMMED if k in span.attributes})
