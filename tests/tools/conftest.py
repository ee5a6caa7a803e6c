from functools import partial
from types import SimpleNamespace

import pytest

from agents_stream.models import limiter
from agents_stream.steps.context import Origin
from agents_stream.tools import endpoint
from tests.support import bench


@pytest.fixture
def traced(monkeypatch):
    """The bench's events carry a trace context."""
    trace_id, span_id = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    under = f"00-{trace_id}-{{}}-01".format
    monkeypatch.setattr(
        bench, "Origin", partial(Origin, traceparent=under(span_id), tracestate="a=1")
    )
    return SimpleNamespace(trace_id=trace_id, span_id=span_id, under=under)


@pytest.fixture
def quick(monkeypatch):
    """Backoffs and the short limit on repeats, at about a fiftieth of their length."""
    for module in (limiter, endpoint):
        monkeypatch.setattr(module, "backoff", lambda failures, longest=10: 0.02 * min(failures, 5))
    monkeypatch.setattr(endpoint, "SHORT_RETRY_SECONDS", 0.5)
