import re
from contextlib import AsyncExitStack

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.studio import variables
from agents_stream.studio.access import Access
from agents_stream.studio.app import create_app
from agents_stream.studio.studio import Studio
from agents_stream.studio.workspace import Workspace
from tests.studio.chromium import NO_BROWSER, find_chromium
from tests.support.kafka import eventually

PATIENCE_MS = 90_000


@pytest.fixture
async def studio_api(kafka, tmp_path, monkeypatch):
    """The app in this process, with no workers. The client holds the owner's token."""
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(tmp_path / ".home"))
    for name, fresh in vars(variables.VariableRedactor()).items():
        monkeypatch.setattr(variables.variables, name, fresh)
    async with AsyncExitStack() as stack:

        async def studio_api(flow, hosts=()):
            cluster = await stack.enter_async_context(Cluster.open(Connection(kafka.bootstrap)))
            studio = Studio(Workspace(flow), cluster, [])
            await stack.enter_async_context(studio.running())
            app = create_app(studio, Access({"owner": "own", "reviewer": "review"}, hosts))
            client = httpx.AsyncClient(
                transport=httpx.ASGITransport(app),
                base_url="http://127.0.0.1:8420/api",
                headers={"authorization": "Bearer own"},
            )
            return await stack.enter_async_context(client)

        yield studio_api


@pytest.fixture
def start_studio(cli):
    """The command, as a user starts it. The process gets its `link` and its `reviewer_link`."""

    def start_studio(flow, *options, **environment):
        process = cli.start("studio", flow, "--port", 0, *options, **environment)

        def links():
            found = re.findall(r"http://\S+#token=\S+(?=\n)", process.output)
            return len(found) == 2 and found

        process.link, process.reviewer_link = eventually(links, 90, lambda: process.output)
        return process

    yield start_studio
    for process in cli.processes:
        if process.running:
            process.stop()


@pytest.fixture
async def page():
    """Fails the test for any console error, script's dialog or request to another origin."""
    async with async_playwright() as playwright:
        if not (chromium := find_chromium(playwright)):
            pytest.fail(NO_BROWSER)
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = await browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        troubles, origins = [], set()
        page.on("console", lambda said: said.type == "error" and troubles.append(said.text))
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss())[1])
        page.on("request", lambda request: origins.add(httpx.URL(request.url).netloc))
        yield page
        own = httpx.URL(page.url).netloc
        await browser.close()
    assert troubles == []
    assert origins == {own}
