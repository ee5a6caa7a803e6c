import json
import sys
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.resources import Resource

from agents_stream.monitor.otlp import spans_of
from agents_stream.monitor.runs import OpenRun
from agents_stream.runtime.events import origin_of
from tests.support.servers import answer, call, calls
from tests.tools.test_connector import GET_ORDER, OPENAPI

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def exported(traces):
    runs = {trace.run_id: OpenRun.begun_by(trace, 0) for trace in traces}
    for run_id, run in runs.items():
        own = [trace for trace in traces if trace.run_id == run_id]
        own[-1].ends = "succeeded"
        for trace in own:
            run.take(trace, None)
    return [s for t in traces for s in spans_of(t, runs[t.run_id].run, Resource.get_empty())]


async def test_tools_and_child_runs_stand_under_the_events_span(
    bench, flow_file, write, api, model, name, traced
):
    write("shop.yaml", OPENAPI)
    flow_file("nodes: {inner: {type: http, url: '${API}/inner'}}", "child.yaml", "child")
    script = "import os; print(os.environ['TRACEPARENT'], os.environ['TRACESTATE'])"
    model.reply_with(calls(call("getOrder", {}), call("run", {}), call("sub", {})), answer("done"))
    flow = await bench(f"""
        connections: {{shop: {{base_url: '${{API}}', openapi: shop.yaml}}}}
        nodes:
          a:
            type: agent
            prompt: hi
            tools:
              shop: {GET_ORDER}
              run: {{type: process, command: {json.dumps([sys.executable, "-c", script])}}}
              sub: {{type: flow, path: child.yaml}}
        """)
    await flow.client.run({}, headers=traced.headers)
    spans = exported(flow.traces)
    assert {f"{span.context.trace_id:032x}" for span in spans} == {traced.trace_id}
    names = {traced.under(f"{span.context.span_id:016x}"): span.name for span in spans}
    assert len(names) == len(spans)
    given = [
        (request.headers["traceparent"], request.headers["tracestate"]) for request in api.seen
    ]
    given.append(model.calls[1].tool_results[1].split())
    assert [(names[parent], state) for parent, state in given] == [
        ("execute_tool getOrder", "a=1"),
        ("execute_tool inner", "a=1"),
        ("execute_tool run", "a=1"),
    ]
    parents = {span.name: f"{span.parent.span_id:016x}" for span in spans}
    assert parents[f"run {name}"] == traced.span_id
    assert names[traced.under(parents["run child"])] == "execute_tool sub"


async def test_a_published_record_carries_the_traceparent(bench, traced):
    flow = await bench("nodes: {a: {type: connector, topic: refunds}}")
    await flow.client.run({}, headers=traced.headers)
    (record,) = flow.runtime.topics.records("refunds")
    parent = traced.under(flow.spans("execute_tool")[0].span_id)
    assert dict(record.headers)["traceparent"] == parent.encode()


async def test_without_a_traceparent_tools_get_none(bench, api):
    await (await bench("nodes: {a: {type: http, url: '${API}/x'}}")).run()
    assert "traceparent" not in api.seen[0].headers


@pytest.mark.parametrize(
    ("header", "is_valid"),
    [
        (f"00-{TRACE}-{SPAN}-00", True),
        (f"cc-{TRACE}-{SPAN}-01-later-fields", True),
        (f"00-{TRACE}-{SPAN}-01-later-fields", False),
        (f"ff-{TRACE}-{SPAN}-01", False),
        (f"00-{'0' * 32}-{SPAN}-01", False),
        (f"00-{TRACE}-{'0' * 16}-01", False),
        (f"00-{TRACE.upper()}-{SPAN}-01", False),
    ],
)
def test_only_a_valid_context_is_read(header, is_valid):
    headers = [
        ("tracestate", b"a=1, bad\n=2"),
        ("Traceparent", header.encode()),
        ("tracestate", b"b@c=2"),
    ]
    origin = origin_of(SimpleNamespace(key=None, headers=headers), own_topic=False)
    assert (origin.traceparent, origin.tracestate) == (
        (header, "a=1,b@c=2") if is_valid else (None, None)
    )
