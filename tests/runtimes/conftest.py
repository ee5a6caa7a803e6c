import uuid
from pathlib import Path

import pytest

from agents_stream import Client, load_flow
from tests.support.processes import Shell
from tests.support.servers import Server, Status, answer, call, calls

FLOW = Path(__file__).with_name("flow.yaml")


def look_up_then_answer(request):
    if request.tool_results:
        return answer({"found": request.tool_results[0]})
    return calls(call("look_up", {"word": request.prompt}))


@pytest.fixture(scope="module")
def orders():
    """The IDs that the API knows."""
    return set()


@pytest.fixture(scope="module")
def environment(orders):
    def respond(request):
        if request.path.startswith("/look-up"):
            return request.path
        order = request.path.rpartition("/")[2]
        return {"order": order} if order in orders else Status(404, {"error": "no such order"})

    with Server(look_up_then_answer) as model, Server(respond) as api:
        yield {"NAME": f"f{uuid.uuid4().hex[:10]}", "MODEL": model.url, "API": api.url}


@pytest.fixture(scope="module")
def flow(environment):
    return load_flow(FLOW, environment)


@pytest.fixture(scope="module")
def served(kafka, environment, tmp_path_factory):
    """The address of a broker on which a worker serves the flow."""
    folder = tmp_path_factory.mktemp("worker")
    with Shell(folder, AGENTS_STREAM_BOOTSTRAP=kafka.bootstrap, **environment) as shell:
        shell.start("worker", FLOW)
        yield kafka.bootstrap


@pytest.fixture(params=["local", "kafka"])
def new_client(request, flow):
    if request.param == "local":
        return Client.local(flow)
    return Client(flow, request.getfixturevalue("served"))


@pytest.fixture
async def client(new_client):
    async with new_client:
        yield new_client
