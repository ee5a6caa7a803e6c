from types import SimpleNamespace

import pytest

from agents_stream.models import limiter
from agents_stream.tools import endpoint


@pytest.fixture
def traced():
    """A trace context, and the `headers` that give it to an event."""
    trace_id, span_id = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    under = f"00-{trace_id}-{{}}-01".format
    headers = {"traceparent": under(span_id), "tracestate": "a=1"}
    return SimpleNamespace(trace_id=trace_id, span_id=span_id, under=under, headers=headers)


@pytest.fixture
def quick(monkeypatch):
    """Backoffs and the short limit on repeats, at about a fiftieth of their length."""
    for module in (limiter, endpoint):
        monkeypatch.setattr(module, "backoff", lambda failures, longest=10: 0.02 * min(failures, 5))
    monkeypatch.setattr(endpoint, "SHORT_RETRY_SECONDS", 0.5)
