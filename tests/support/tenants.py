import threading
from contextlib import asynccontextmanager

from agents_stream import Client
from agents_stream.runtime.kafka.runtime import open_kafka
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import when
from tests.support.servers import answer

TENANT = 'tenant: "{{ $vars.start.output.account }}"'
INPUT = f"input: {{id: id, {TENANT}}}\n"
REPLY = 'nodes: {reply: {type: agent, prompt: "{{ $metadata.tenant }}"}}\n'


def events(account, count, **more):
    return [{"id": f"{account}-{n}", "account": account, **more} for n in range(count)]


@asynccontextmanager
async def on_kafka(flow, kafka):
    """Yields a client. Its `worker` serves the flow in this process."""
    async with (
        open_kafka(kafka.bootstrap) as runtime,
        serve(runtime.cluster, flow) as worker,
        Client(flow, runtime.cluster) as client,
    ):
        client.worker = worker
        yield client


def hold(model):
    """The model answers nothing until the returned event is set."""
    gate = threading.Event()
    model.script = lambda request: when(gate.is_set, answer("fine"))
    return gate


def served(model):
    """The tenant of each call, in order, where that is the prompt."""
    return [call.prompt for call in model.calls]
