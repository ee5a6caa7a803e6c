import asyncio
from contextlib import asynccontextmanager

import pytest
from google.rpc import status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from agents_stream.monitor import export, receiver
from agents_stream.monitor.config import load_config
from agents_stream.runtime.kafka.embedded.server import free_port
from tests.monitor.traces import ago, last, span
from tests.support.gates import until
from tests.support.servers import Server, Status

PROTOBUF = {"content-type": "application/x-protobuf"}
PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "old"})


@pytest.fixture
def exporting(writing, sorter, monkeypatch):
    monkeypatch.setattr(export, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(export, "backoff", lambda _: 0.01)
    monkeypatch.setattr(receiver, "TIMEOUT_SECONDS", 0.7)  # too short for the exporter's own retry

    @asynccontextmanager
    async def exporting(url):
        plan = load_config(sorter(otlp={"url": url}))
        work = asyncio.create_task(
            (running := export.SpanExport(writing.writer, lambda: plan)).run()
        )
        writing.add(last(1))
        try:
            yield running
        finally:
            work.cancel()

    return exporting


@pytest.mark.parametrize(
    ("reply", "dropped", "words"),
    [
        (
            Status(400, status_pb2.Status(message="bad ID").SerializeToString().decode(), PROTOBUF),
            2,
            "400: bad ID",
        ),
        *[(Status(code, "<html>"), 2, f"answered {code}") for code in (301, 401, 408, 413, 500)],
        (Status(200, PARTIAL.SerializeToString().decode(), PROTOBUF), 1, "(old)"),
        *[
            (Status(200, page, {"content-type": kind}), 2, f"200 with {kind}, which is no OTLP")
            for page, kind in [
                ("\n<!DOCTYPE html><title>Sign in</title>", "text/html"),
                ("<html>Sign in</html>", "application/json"),
                ("Please sign in.", "text/plain"),
            ]
        ],
        ({"partialSuccess": {"rejectedSpans": "1"}}, 1, "no reason given"),
    ],
)
async def test_refused_spans_are_dropped_and_counted(
    exporting, writing, api, reply, dropped, words
):
    api.reply_with(reply, Status(200))
    async with exporting(api.url) as running:
        assert words in await until(lambda: running.loss)
        writing.add(last(2))
        await until(lambda: not running.loss)
    assert (len(api.seen), running.outage) == (2, None)
    assert api.seen[0].body != api.seen[1].body
    assert running.dropped == writing.writer.fact("dropped_spans") == dropped


@pytest.mark.parametrize(("code", "wait"), [(429, 1), (502, 0), (503, 0), (504, 0)])
async def test_the_listed_statuses_are_retried(exporting, writing, api, code, wait):
    api.reply_with(Status(code, "", {"retry-after": str(wait)} if wait else {}), Status(200))
    async with exporting(api.url) as running:
        await until(lambda: writing.writer.fact("exported"))
    first, second = api.seen
    assert (first.body, running.dropped) == (second.body, 0)
    assert second.at - first.at >= wait


async def test_a_receiver_that_is_down_misses_nothing(exporting, writing):
    async with exporting(f"http://127.0.0.1:{(port := free_port())}") as running:
        assert "refused" in await until(lambda: running.outage)
        with Server(lambda _: Status(200), port) as late:
            await until(lambda: writing.writer.fact("exported"))
    assert (len(late.seen), running.dropped, running.outage) == (1, 0, None)


@pytest.mark.parametrize("body", ["", "OK", "{}"])
async def test_a_lax_receiver_has_taken_the_spans(exporting, writing, api, body):
    api.reply_with(Status(200, body, {"content-type": "text/html"}))
    async with exporting(api.url) as running:
        await until(lambda: writing.writer.fact("exported"))
    assert (running.dropped, running.loss) == (0, None)


async def test_a_calls_failed_attempts_are_its_spans_events(exporting, writing, api):
    failure = {"number": 1, "ended_at": ago(1).isoformat(), "fault": "throttled", "error": "429"}
    writing.add(last(2, spans=[span(), span() | {"failed_attempts": [failure]}]))
    async with exporting(api.url):
        await until(lambda: writing.writer.fact("exported"))
    sent = ExportTraceServiceRequest.FromString(api.seen[0].body).resource_spans[0].scope_spans[0]
    (event,) = [event for each in sent.spans for event in each.events]
    said = {each.key: each.value.string_value for each in event.attributes}
    assert (event.name, said["agents_stream.fault"]) == ("failed attempt", "throttled")
