import json
import socket
import sys

import pytest

from agents_stream import SetupError
from agents_stream.runtime.embedded.server import free_port
from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls

SERVER = '''
import os, sys
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("stock", log_level="CRITICAL")

@server.tool()
def in_stock(sku: str, shop: str) -> dict:
    """How many are left."""
    if sku == "crash":
        os._exit(1)
    if sku == "unknown":
        raise ToolError("no such SKU")
    return {"left": 3, "shop": shop, "sees_key": "WORKER_ONLY" in os.environ}

@server.tool()
def delete_all() -> str:
    return "deleted"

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
    flow = await bench(node(STDIO))
    assert (await flow.run({"sku": "crash"})).error.code == "tool_error"
    assert (await flow.run({"sku": "A"})).output["left"] == 3


async def test_streamable_http(bench, offline, server):
    port = free_port()
    offline.start(server, port, command=[sys.executable])

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listens)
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
