"""Chooses the real model server that `make conformance` runs flows against.

That is llama.cpp, started here, unless the environment names another:

    CONFORMANCE_MODEL     the model's name
    CONFORMANCE_BASE_URL  where its API is, if not the provider's own
    CONFORMANCE_API_KEY   its key, if it needs one
    CONFORMANCE_PROVIDER  `openai` by default
    CONFORMANCE_CONTEXT   the size of its context in tokens, 131072 by default. Two tests send
                          a quarter more than that
    CONFORMANCE_SETTINGS  more of a flow's settings for the model, as JSON: {"max_tokens": 4000}
"""

import asyncio
import json
import os
import textwrap
from contextlib import ExitStack

import pytest

from tests.conformance import llama

NAMED = bool(os.environ.get("CONFORMANCE_MODEL"))
SECONDS_A_RUN = 240


def variable(name, default=""):
    return os.environ.get(f"CONFORMANCE_{name}") or default


@pytest.fixture(scope="session")
def start_llama(tmp_path_factory):
    with ExitStack() as stack:

        def start_llama(*options):
            log = tmp_path_factory.mktemp("llama") / "server.log"
            try:
                return stack.enter_context(llama.llama_server(log, *options))
            except llama.Unavailable as error:
                pytest.exit(str(error), returncode=1)

        yield start_llama


@pytest.fixture(scope="session")
def server(start_llama):
    """A flow's settings for the model under test."""
    if not NAMED:
        return start_llama(*llama.WITH_TOOLS)
    return {
        "provider": variable("PROVIDER", "openai"),
        "model": variable("MODEL"),
        "base_url": variable("BASE_URL"),
        "api_key": "${KEY}",
    } | json.loads(variable("SETTINGS", "{}"))


@pytest.fixture(scope="session")
def server_without_tools(start_llama):
    """The same model under its own chat template, which leaves tools out of the prompt."""
    if NAMED:
        pytest.skip("a named server's chat template can't be changed from here")
    return start_llama()


@pytest.fixture
def overlong():
    """Text of a quarter more tokens than the context holds. Each word is at least one."""
    context = int(variable("CONTEXT", "131072")) if NAMED else llama.CONTEXT
    sentence = "The parcel was left at the door on Monday morning. "
    return sentence * (context * 5 // 4 // len(sentence.split()))


@pytest.fixture
def run(bench, server):
    """Runs one event through a flow, and gives its result."""

    async def run(body, event=None, on=server, **settings):
        model = {"temperature": 0, "max_tokens": 200} | on | settings
        models = f"models: {json.dumps({'default': model})}\n"
        flow = await bench(models + textwrap.dedent(body), {"KEY": variable("API_KEY")})
        # A flow waits out an outage, such as a wrong address or key, for ever.
        async with asyncio.timeout(SECONDS_A_RUN):
            return await flow.run(event)

    return run
