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


@pytest.fixture
def studio_home(tmp_path, monkeypatch):
    """What a studio in this process keeps is kept apart from other tests'."""
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(tmp_path / ".home"))
    for name, fresh in vars(variables.VariableRedactor()).items():
        monkeypatch.setattr(variables.variables, name, fresh)


@pytest.fixture
async def studio_api(kafka, studio_home):
    """The app in this process, with no workers. The client holds the owner's token."""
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
async def new_page(pytestconfig, tmp_path_factory, monkeypatch):
    """Opens pages that share no storage, as several people's would.

    The test fails for any console error, script's dialog or request to a second origin. One that
    expects the studio to refuse a call adds that status to the page's `refusals`.
    """
    patience = pytestconfig.getoption("patience") * 1000
    expect.set_options(timeout=patience)
    troubles, origins = [], []
    # Playwright's driver is a Node program, which starts anew for each test.
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(tmp_path_factory.getbasetemp() / "node"))
    async with async_playwright() as playwright:
        if not (chromium := find_chromium(playwright)):
            pytest.fail(NO_BROWSER)
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])

        async def new_page():
            context = await browser.new_context(viewport={"width": 1280, "height": 800})
            context.set_default_timeout(patience)
            page, asked = await context.new_page(), set()
            page.refusals = set()
            origins.append(asked)

            def hear(said):
                is_expected = any(f"status of {status}" in said.text for status in page.refusals)
                if said.type == "error" and not is_expected:
                    troubles.append(said.text)

            context.on("console", hear)
            context.on("weberror", lambda event: troubles.append(event.error.stack))
            context.on("dialog", lambda box: (troubles.append(box.message), box.dismiss())[1])
            context.on("request", lambda request: asked.add(httpx.URL(request.url).netloc))
            return page

        yield new_page
        await browser.close()
    assert troubles == []
    assert all(len(asked) == 1 for asked in origins), origins


@pytest.fixture
async def page(new_page):
    return await new_page()
