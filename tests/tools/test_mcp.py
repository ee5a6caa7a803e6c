import json
import socket
import sys

import aiohttp
import pytest

from agents_stream import SetupError
from agents_stream.runtime.kafka.embedded.server import free_port
from agents_stream.tools import mcp_session
from tests.support.kafka import eventually
from tests.support.servers import Status, answer, call, calls

SERVER = '''
import os, signal, sys
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("stock", log_level="CRITICAL")

@server.tool()
def in_stock(sku: str, shop: str) -> dict:
    """How many are left."""
    if sku == "crash":
        os._exit(1)
    if sku == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    if sku == "unknown":
        raise ToolError("no such SKU")
    return {"left": 3, "shop": shop, "sees_key": "WORKER_ONLY" in os.environ}

@server.tool()
def delete_all() -> str:
    return "deleted"

@server.tool()
def update(ctx: Context, bio: str | None = "", plan: str = "free", nick: str = "anon") -> dict:
    seen = ctx.request_context
    sent = {"meta": seen.meta["traceparent"], "header": seen.request.headers["traceparent"]}
    return sent | {"arguments": seen.params["arguments"]}

if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
'''
STDIO = f"command: {json.dumps([sys.executable, 'server.py'])}"


@pytest.fixture(autouse=True)
def server(write):
    return write("server.py", SERVER)


def node(transport, allow="in_stock"):
    args = "{sku: '{{ $vars.start.output.sku }}', shop: main}"
    return f"nodes: {{a: {{type: mcp, {transport}, allow: [{allow}], args: {args}}}}}"


async def test_an_agent_gets_only_the_allowed_tools(bench, model, monkeypatch):
    monkeypatch.setenv("WORKER_ONLY", "1")
    turn = calls(
        call("in_stock", {"sku": "A"}), call("delete_all", {}), call("in_stock", {"sku": "unknown"})
    )
    model.reply_with(turn, answer("done"))
    tool = f"{{type: mcp, {STDIO}, allow: [in_stock], args: {{shop: main}}}}"
    await (
        await bench(f"nodes: {{a: {{type: agent, prompt: hi, tools: {{stock: {tool}}}}}}}")
    ).run()
    (offered,) = (each["function"] for each in model.calls[0].json["tools"])
    assert (offered["description"], list(offered["parameters"]["properties"])) == (
        "How many are left.",
        ["sku"],
    )
    found, refused, failed = model.calls[1].tool_results
    assert json.loads(found) == {"left": 3, "shop": "main", "sees_key": False}
    assert "no tool 'delete_all'" in refused
    assert "no such SKU" in failed


async def test_a_server_that_dies_is_started_again(bench):
    flow = await bench(node(f"{STDIO}, retry_for: 1ms"))
    error = (await flow.run({"sku": "crash"})).error
    assert (error.code, "may have taken effect" in error.message) == ("tool_error", True)
    assert (await flow.run({"sku": "A"})).output["left"] == 3


async def test_a_server_that_a_call_leaves_stuck_is_started_again(bench, monkeypatch):
    monkeypatch.setattr(mcp_session, "STUCK_SECONDS", 0.2)
    flow = await bench(node(f"{STDIO}, retry_for: 1ms, timeout: 1s"))
    assert "ran past its `timeout`" in (await flow.run({"sku": "freeze"})).error.message
    assert (await flow.run({"sku": "A"})).output["left"] == 3


async def test_a_tool_is_called_over_streamable_http(bench, offline, server):
    port = free_port()
    offline.start(server, port, command=[sys.executable])
    eventually(lambda: listens(port))
    flow = await bench(node(f"url: 'http://127.0.0.1:{port}/mcp'"))
    assert (await flow.run({"sku": "A"})).output["left"] == 3


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (node(STDIO, "in_stok"), "Did you mean 'in_stock'"),
        (node("command: [no-such-server]"), "Check its `command` or `url`"),
    ],
)
async def test_a_wrong_server_or_tool_stops_the_worker_at_its_start(bench, body, words):
    with pytest.raises(SetupError, match=words):
        await bench(body)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_worker_waits_for_a_server_that_is_late_and_then_gone(
    cli, kafka, flow_file, server, name
):
    port = free_port()
    worker = cli.start("worker", flow_file(node(f"url: 'http://127.0.0.1:{port}/mcp'")))
    eventually(lambda: worker.events("waiting for an MCP server"), explain=lambda: worker.output)
    first = cli.start(server, port, command=[sys.executable])
    worker.ready()
    first.kill()
    kafka.produce(f"{name}.input", [{"sku": "A"}] * 5)
    assert "can't be reached" in eventually(lambda: worker.events("tool paused"))[0]["reason"]
    cli.start(server, port, command=[sys.executable])
    assert [r["output"]["left"] for r in kafka.wait_for(f"{name}.results", 5)] == [3] * 5


async def test_a_gateways_refusals_are_waited_out(bench, offline, server, api):
    port, refusals = free_port(), []
    offline.start(server, port, command=[sys.executable])
    eventually(lambda: listens(port))

    async def gateway(request):
        if refusals:
            return refusals.pop(0)
        headers = request.headers | {"host": f"127.0.0.1:{port}"}
        url = f"http://127.0.0.1:{port}/mcp"
        async with aiohttp.request(request.method, url, headers=headers, data=request.body) as got:
            kept = {
                k: v for k, v in got.headers.items() if k.lower().startswith(("mcp-", "content-t"))
            }
            return Status(got.status, await got.text(), kept)

    api.script = gateway
    flow = await bench(node("url: '${API}/mcp'"))
    api.seen.clear()
    refusals += [Status(429, "", {"retry-after": "1"}), Status(503)]
    assert (await flow.run({"sku": "A"})).output["left"] == 3
    first, second, third = [request for request in api.seen if b"tools/call" in request.body]
    assert second.at - first.at >= 0.99
    assert len({r.json["params"]["_meta"]["idempotency_key"] for r in (first, second, third)}) == 1


async def test_a_server_gets_what_was_asked_and_the_trace_context(
    bench, offline, server, model, traced
):
    port = free_port()
    offline.start(server, port, command=[sys.executable])
    eventually(lambda: listens(port))
    model.reply_with(calls(call("update", {"bio": None, "plan": None})), answer("done"))
    tool = f"{{type: mcp, url: 'http://127.0.0.1:{port}/mcp', allow: [update]}}"
    flow = await bench(f"nodes: {{a: {{type: agent, prompt: hi, tools: {{t: {tool}}}}}}}")
    await flow.client.run({}, headers=traced.headers)
    parent = traced.under(flow.spans("execute_tool")[0].span_id)
    assert json.loads(model.calls[1].tool_results[0]) == {
        "arguments": {"bio": None},
        "meta": parent,
        "header": parent,
    }
