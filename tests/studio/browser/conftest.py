"""A studio and real Chromium. With `--studio-of COMMIT`, the studio is that commit's command."""

import asyncio
import os
import subprocess
from contextlib import AsyncExitStack
from dataclasses import dataclass

import httpx
import pytest

from agents_stream import load_flow
from agents_stream.monitor.config import load_config
from agents_stream.monitor.service import Monitor
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve as serve_flow
from agents_stream.studio.access import Access
from agents_stream.studio.server import listen, serve
from agents_stream.studio.studio import Studio
from agents_stream.studio.workspace import Workspace

TOKENS = {"owner": "owners-token", "reviewer": "reviewers-token"}


@dataclass
class OpenStudio:
    home: str
    api: httpx.AsyncClient
    """It holds the owner's token."""
    pages: list

    async def open(self, page, route="", role="owner"):
        """Signs the page in, and goes to a route such as `runs?status=failed`."""
        self.pages.append(page)
        await page.add_init_script(
            f"sessionStorage.setItem('agents-stream.token', '{TOKENS[role]}')"
        )
        await page.goto(f"{self.home}#/{route}")


@pytest.fixture
async def studio(request, kafka, api, studio_home, start_studio, monkeypatch):
    """Serves a flow file's studio in this process, which costs far less than the command.

    Its workers stay on the version that the file has at first. `${API}` is the scripted API.
    Calls that block, such as `kafka.wait_for`, stop the studio too: give them to a thread.
    """
    monkeypatch.setenv("API", api.url)
    opened = []
    async with AsyncExitStack() as stack:

        async def in_process(flow, workers, monitor):
            cluster = await stack.enter_async_context(Cluster.open(Connection(kafka.bootstrap)))
            tasks = []
            if workers:
                await stack.enter_async_context(serve_flow(cluster, load_flow(flow), grace=0))
            if monitor:
                running = await stack.enter_async_context(Monitor.start(cluster, load_config(flow)))
                tasks.append(asyncio.create_task(running.run()))
            listener = stack.enter_context(listen("127.0.0.1", 0))
            served = Studio(Workspace(flow), cluster, [])
            tasks.append(asyncio.create_task(serve(served, Access(TOKENS, ()), listener, print)))
            stack.push_async_callback(cancel_and_wait, tasks)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        async def as_command(flow, workers, monitor):
            process = start_studio(
                flow,
                *["--workers"] * workers,
                *["--no-monitor"] * (not monitor),
                **(os.environ | {"PYTHONPATH": str(request.getfixturevalue("source_of_commit"))}),
                AGENTS_STREAM_STUDIO_TOKEN=TOKENS["owner"],
                AGENTS_STREAM_REVIEWER_TOKEN=TOKENS["reviewer"],
            )
            return process.link.partition("#")[0]

        async def studio(flow, *, workers=False, monitor=False):
            start = as_command if request.config.getoption("studio_of") else in_process
            home = await start(flow, workers, monitor)
            signed = {"authorization": f"Bearer {TOKENS['owner']}"}
            client = httpx.AsyncClient(
                base_url=f"{home}api", headers=signed, timeout=90, trust_env=False
            )
            await stack.enter_async_context(client)
            while any(
                service["state"] == "starting"
                for service in (await client.get("/status")).json()["services"]
            ):
                await asyncio.sleep(0.2)
            return OpenStudio(home, client, opened)

        yield studio
        for page in opened:  # or it would report that the studio has gone
            await page.context.close()


@pytest.fixture(scope="session")
def source_of_commit(pytestconfig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("commit")
    export = ["git", "archive", pytestconfig.getoption("studio_of"), "agents_stream"]
    archive = subprocess.check_output(export, cwd=pytestconfig.rootpath)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder
