"""The steps that a run has yet to finish, and what holds them up."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

from agents_stream.core.data import Data
from agents_stream.engine.tracing import error_text
from agents_stream.guardrails.redaction import Content, Redactor
from agents_stream.steps.context import RunContext
from agents_stream.steps.spans import ATTEMPTS, RETRY_DELAY, Span
from agents_stream.steps.step import Step

MAX_ERROR = 400


class FailingStep(Data):
    """A step under way whose call, or whose node, is to be tried again."""

    run_id: str
    place: list[int]
    """The index in each `for_each` around the step."""
    call: str | None
    """The name of the call's span. None if the node as a whole has failed, and has `retry`."""
    attempts: int
    """Those that this worker has begun."""
    error: str
    """The last, masked as in a trace."""
    failed_at: datetime
    next_try_at: datetime | None
    """At the earliest, since calls take turns in an outage. None if no pause was set."""

    @classmethod
    def of(cls, step: Step, content: Content) -> Self | None:
        """Return None unless the step has an open call that has failed, or waits to be retried."""
        span = next(filter(_is_failing, reversed(step.spans)), None)
        if not span:
            return None
        if span.failed_attempts:
            last, call, attempts = span.failed_attempts[-1], span.name, span.attributes[ATTEMPTS]
            error, failed_at, pause = last.error, last.ended_at, last.pause_seconds
        else:
            call, attempts, failed_at = None, step.visit.failures + 1, span.started_at
            error, pause = span.attributes["agents_stream.cause"], span.attributes[RETRY_DELAY]
        return cls(
            run_id=step.context.run_id,
            place=step.context.place,
            call=call,
            attempts=attempts,
            error=error_text(error, Redactor(content, step), MAX_ERROR),
            failed_at=failed_at,
            next_try_at=failed_at + timedelta(seconds=pause) if pause else None,
        )


class PendingStep(Data):
    """A step that is queued at its node, or under way. It gets a trace only once it has ended."""

    node: str
    place: list[int] = []
    since: datetime | None = None
    """When the run reached the node. Unknown before `start`, and in a tenant's queue."""
    retry_of: str | None = None
    """The failed run that this one retries."""
    is_served: bool = True
    """False if no worker serves the node."""
    paused: str | None = None
    """Who has paused the flow or the node, if anyone has."""
    outage: str | None = None
    """Why the node's work can't go on, as its worker says."""
    failing: FailingStep | None = None
    """Its attempts. A step that waits behind others in an outage may have made none."""

    @classmethod
    def of(
        cls,
        node: str,
        context: RunContext,
        since: float = -1,
        failing: Iterable[FailingStep] = (),
    ) -> Self:
        own = (
            each for each in failing if (each.run_id, each.place) == (context.run_id, context.place)
        )
        return cls(
            node=node,
            place=context.place,
            since=datetime.fromtimestamp(since, UTC) if since > 0 else None,
            retry_of=None if context.parent else context.origin.retry_of,
            failing=next(own, None),
        )


def _is_failing(span: Span) -> bool:
    return span.is_open and bool(span.failed_attempts or RETRY_DELAY in span.attributes)
