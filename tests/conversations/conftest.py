from contextlib import AsyncExitStack
from textwrap import dedent

import pytest

from agents_stream.testing import FlowTester

HEAD = """
name: desk
models: {default: {provider: openai, base_url: "http://127.0.0.1:1/v1", model: scripted}}
"""


@pytest.fixture
def desk_file(tmp_path):
    """Writes a flow that is keyed by the event's `t`, and has these `conversation` settings."""

    def desk_file(body, conversation="", input="id: id, topic: upstream"):
        key = 'key: "{{ $vars.start.output.t }}"'
        keyed = "" if conversation is None else f"conversation: {{{key}, {conversation}}}\n"
        path = tmp_path / "flow.yaml"
        path.write_text(f"{HEAD}input: {{{input}}}\n{keyed}{dedent(body)}")
        return path

    return desk_file


@pytest.fixture
async def desk(desk_file):
    async with AsyncExitStack() as stack:

        async def desk(body, conversation="", input="id: id, topic: upstream", **options):
            tester = FlowTester(desk_file(body, conversation, input), **{"seed": 1} | options)
            return await stack.enter_async_context(tester)

        yield desk
