import gc
import json
import os
import subprocess
import sys
import textwrap
import uuid
import warnings
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import uvloop

from agents_stream import load_flow
from agents_stream.cli.main import GC_THRESHOLDS
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.support.bench import Bench
from tests.support.fork_server import ForkServer
from tests.support.kafka import Kafka
from tests.support.processes import Shell
from tests.support.registry import SchemaRegistry
from tests.support.servers import Server, answer


def pytest_addoption(parser):
    parser.addoption(
        "--studio-of",
        metavar="COMMIT",
        help="Run tests/studio/browser against that commit's studio, to see a fault's test fail.",
    )
    parser.addoption(
        "--patience",
        type=float,
        default=90,
        metavar="SECONDS",
        help="How long a browser test waits for the page.",
    )


def pytest_configure():
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through every module and test again


class Loop(uvloop.Loop):
    """The commands' loop. If its warning of an open socket raised, closing would wait for good."""

    def close(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            super().close()
        for each in caught:
            warnings.warn(each.message, stacklevel=1)


def pytest_asyncio_loop_factories():
    return {"uvloop": Loop}


def docker_answers():
    sockets = (Path("/var/run/docker.sock"), Path.home() / ".docker/run/docker.sock")
    if not (os.environ.get("DOCKER_HOST") or any(map(Path.exists, sockets))):
        return False
    # In a process of its own, since a failed attempt leaks a socket, and warnings fail tests.
    ping = "from testcontainers.core.docker_client import DockerClient as D; D().client.ping()"
    return subprocess.run([sys.executable, "-c", ping], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Real Apache Kafka: the one named, or a container, or the embedded one. Never a skip."""
    if bootstrap := os.environ.get("AGENTS_STREAM_BOOTSTRAP"):
        yield Kafka(bootstrap)
    elif docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for setting in ("REPLICATION_FACTOR", "MIN_ISR"):
            container.with_env(f"KAFKA_TRANSACTION_STATE_LOG_{setting}", "1")
        with container:
            yield Kafka(container.get_bootstrap_server())
    else:
        folder = tmp_path_factory.getbasetemp()
        shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
        with embedded_broker(Home(shared / "broker")) as bootstrap:
            yield Kafka(bootstrap)


@pytest.fixture
def model():
    with Server(lambda request: answer("fine")) as server:
        yield server


@pytest.fixture
def api():
    with Server(lambda request: {"ok": True}) as server:
        yield server


@pytest.fixture
def registry():
    with SchemaRegistry() as server:
        yield server


@pytest.fixture(scope="session")
def used_names():
    return []


@pytest.fixture
def name(request, used_names):
    """A flow's name that no other test has used on the broker.

    Earlier tests' topics are deleted now and then. With thousands, every listing would be slow.
    """
    name = f"f{uuid.uuid4().hex[:10]}"
    if "kafka" in request.fixturenames:
        if len(used_names) >= 5:
            request.getfixturevalue("kafka").delete(used_names)
            used_names.clear()
        used_names.append(name)
    return name


@pytest.fixture
def write(tmp_path):
    def write(file, content):
        if isinstance(content, list):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        path = tmp_path / file
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    return write


@pytest.fixture
def flow_file(write, model, name):
    """Writes a flow as a user would, less its name and its model, which is the scripted one."""

    def flow_file(body, file="flow.yaml", flow=name, partitions=1, **settings):
        default = {"provider": "openai", "base_url": f"{model.url}/v1", "model": "scripted"}
        head = f"name: {flow}\npartitions: {partitions}\n"
        if "models:" not in body:
            head += f"models: {json.dumps({'default': default | settings})}\n"
        return write(file, head + textwrap.dedent(body))

    return flow_file


@pytest.fixture
async def bench(flow_file, api):
    """Opens a flow in this process. `${API}` is the scripted API."""
    async with AsyncExitStack() as stack:

        async def bench(body, environment=None, seed=0, **settings):
            flow = load_flow(flow_file(body, **settings), {"API": api.url, **(environment or {})})
            return await stack.enter_async_context(Bench(flow, seed))

        yield bench


@pytest.fixture(scope="session")
def forks():
    with ForkServer() as server:
        yield server


@pytest.fixture
def offline(tmp_path, forks):
    """The command line, with no broker named."""
    with Shell(tmp_path, forks) as shell:
        yield shell


@pytest.fixture
def cli(tmp_path, forks, kafka, api):
    with Shell(tmp_path, forks, AGENTS_STREAM_BOOTSTRAP=kafka.bootstrap, API=api.url) as shell:
        yield shell
