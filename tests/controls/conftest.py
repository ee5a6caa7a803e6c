import threading
from contextlib import AsyncExitStack

import pytest

from agents_stream import Client, load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import when


@pytest.fixture
async def cluster(kafka):
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster


@pytest.fixture
def load(flow_file, api):
    return lambda body, **settings: load_flow(flow_file(body, **settings), {"API": api.url})


@pytest.fixture
async def local(load):
    """Opens a client that runs the flow in this process."""
    async with AsyncExitStack() as stack:
        yield lambda body, **more: stack.enter_async_context(Client.local(load(body, **more)))


@pytest.fixture
async def on_kafka(load, cluster):
    """Opens a client, with a worker in this process."""
    async with AsyncExitStack() as stack:

        async def on_kafka(body, **settings):
            flow = load(body, **settings)
            await stack.enter_async_context(serve(cluster, flow, grace=1))
            return await stack.enter_async_context(Client(flow, cluster))

        yield on_kafka


@pytest.fixture
def hold():
    """`hold(reply)` is a server's reply that waits for `hold.release()`."""
    released = threading.Event()

    def hold(reply):
        return when(released.is_set, reply)

    hold.release = released.set
    yield hold
    released.set()
