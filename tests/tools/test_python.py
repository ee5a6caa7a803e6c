import pytest

from agents_stream import FlowError, load_flow
from tests.support.servers import answer, call, calls

TOOLS = '''
import asyncio, dataclasses, datetime, sys, threading, typing

@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1

def order(lines: list[Line], day: datetime.date, speed: typing.Literal["fast", "slow"] = "slow",
          *, idempotency_key: str):
    """Place an order."""
    return {"first": lines[0], "year": day.year, "speed": speed, "key": idempotency_key}

async def double(n: int, /, schema: str = ""):
    await asyncio.sleep(0)
    return n * 2

eight = threading.Barrier(8)
def meet(): return eight.wait(30) >= 0
def broken(): raise KeyError("sku")
def quits(): sys.exit(3)
def exhausted(): next(iter([]))
def opaque(): return object()
def untyped(socket: asyncio.Lock): ...
'''


@pytest.fixture(autouse=True)
def tools(write):
    write("tools.py", TOOLS)


def agent(function):
    tool = f"{{type: python, function: 'tools:{function}'}}"
    return f"nodes: {{a: {{type: agent, prompt: hi, tools: {{t: {tool}}}}}}}"


async def test_hints_give_the_schema_and_the_arguments_types(bench, model):
    arguments = {"lines": [{"sku": "A"}], "day": "2030-01-31"}
    model.reply_with(calls(call("t", arguments)), answer("done"))
    flow = await bench(agent("order"))
    await flow.start()
    offered = model.calls[0].json["tools"][0]["function"]
    assert offered["description"] == "Place an order."
    assert list(offered["parameters"]["properties"]) == ["lines", "day", "speed"]
    assert offered["parameters"]["properties"]["speed"]["enum"] == ["fast", "slow"]
    known = flow.spans("execute_tool")[0].attributes
    assert known["gen_ai.tool.call.result"] == {
        "first": {"sku": "A", "count": 1},
        "year": 2030,
        "speed": "slow",
        "key": known["agents_stream.idempotency_key"],
    }


async def test_an_async_function_runs_as_a_node(bench):
    flow = await bench(
        "nodes: {a: {type: python, function: 'tools:double', args: {n: '{{ 21 }}'}}}"
    )
    assert (await flow.run()).output == 42


async def test_sync_functions_do_not_hold_each_other_up(bench, model):
    model.reply_with(calls(*[call("t", {})] * 8), answer("done"))
    await (await bench(agent("meet"))).run()
    assert model.calls[1].tool_results == ["true"] * 8


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("broken", "KeyError: 'sku'"),
        ("quits", "SystemExit: 3"),
        ("exhausted", "StopIteration"),
        ("opaque", "not JSON"),
    ],
)
async def test_a_failure_goes_back_to_the_model(bench, model, function, words):
    model.reply_with(calls(call("t", {})), answer("sorry"))
    assert (await (await bench(agent(function))).run()).status == "succeeded"
    assert words in model.calls[1].tool_results[0]


def test_hints_that_are_not_json_are_found_by_check(flow_file):
    with pytest.raises(FlowError, match="don't describe JSON"):
        load_flow(flow_file(agent("untyped")))


async def test_a_module_named_like_a_standard_one_is_the_flows_own(bench, write):
    write("email.py", "def send(): return 'mine'")
    flow = await bench("nodes: {a: {type: python, function: 'email:send'}}")
    assert (await flow.run()).output == "mine"
