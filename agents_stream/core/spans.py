"""Spans: the timed parts of one step, named after OpenTelemetry's GenAI conventions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from agents_stream.core.errors import Hold
from agents_stream.core.jsonio import Json
from agents_stream.core.token import Data, Omissible
from agents_stream.core.wording import describe


class Span(Data):
    """A step's first span covers all of it. The others are its model and tool calls."""

    name: str
    span_id: Omissible = None
    """Set if a tool was given it in a `traceparent`. Other spans' IDs derive from their place."""
    started_at: datetime
    duration_ms: float = 0
    error: str | None = None
    attributes: dict[str, Json]


class Spans(list[Span]):
    @contextmanager
    def record(self, name: str, attributes: dict[str, Json]) -> Iterator[Span]:
        span = Span(name=name, started_at=datetime.now(UTC), attributes=attributes)
        self.append(span)
        began = time.perf_counter()
        try:
            yield span
        except Hold:
            raise
        except Exception as error:
            span.error = getattr(error, "message", None) or describe(error)
            raise
        finally:
            span.duration_ms = round((time.perf_counter() - began) * 1000, 3)
