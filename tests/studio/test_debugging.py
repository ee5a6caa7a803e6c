import asyncio

import pytest

from agents_stream.studio.debugging import MOST_SESSIONS
from tests.support.gates import until
from tests.support.servers import after

FLOW = """
nodes:
  fetch: {type: http, url: "${API}/x", next: ask}
  ask: {type: escalation, args: {question: "{{ $vars.fetch.output }}"}}
"""


@pytest.fixture
async def client(studio_api, flow_file, api):
    return await studio_api(flow_file(FLOW.replace("${API}", api.url)))


async def opened(client, **start):
    answer = await client.post("/debug-sessions", json={"event": {}, **start})
    return f"/debug-sessions/{answer.json()['id']}"


async def test_a_tool_and_a_person_can_be_stood_in_for(client, api):
    session = await opened(client, breakpoints=["tool:fetch"])
    await client.post(f"{session}/continue")
    await client.post(f"{session}/result", json={"result": "Sure?"})
    stop = (await client.post(f"{session}/continue")).json()["stop"]
    assert stop["escalation"]["details"] == {"question": "Sure?"} and api.seen == []
    refused = await client.post(f"{session}/decision", json={"outcome": "aprove"})
    assert "Did you mean 'approve'?" in refused.json()["detail"]
    await client.post(f"{session}/decision", json={"outcome": "reject"})
    assert (await client.post(f"{session}/continue")).json()["ending"] == "blocked"


async def test_a_bad_breakpoint_changes_none(client):
    session = await opened(client, breakpoints=["ask"])
    refused = await client.put(f"{session}/breakpoints", json={"breakpoints": ["fetch", "fech"]})
    assert refused.status_code == 400 and "Did you mean 'fetch'?" in refused.json()["detail"]
    assert (await client.post(f"{session}/continue")).json()["stop"]["name"] == "ask"


async def test_a_session_can_be_closed_in_the_middle_of_a_call(client, api):
    api.script = lambda _: after(60, {})
    session = await opened(client)
    going = asyncio.create_task(client.post(f"{session}/continue"))
    await until(lambda: api.seen)
    assert (await client.post(f"{session}/step")).status_code == 409
    await client.delete(session)
    assert (await going).json()["status"] == "ended"


async def test_the_oldest_session_makes_room(client):
    sessions = [await opened(client) for _ in range(MOST_SESSIONS + 1)]
    statuses = [(await client.get(session)).status_code for session in sessions]
    assert statuses == [404] + [200] * MOST_SESSIONS


async def test_an_answer_made_from_the_page_keeps_what_was_hidden(
    studio_api, flow_file, api, monkeypatch
):
    monkeypatch.setenv("SHOP", "The Corner Shop")
    flow = """
nodes:
  fetch: {type: http, url: "${API}/x", next: ask}
  ask:
    type: escalation
    args: {note: "{{ $vars.fetch.output }}"}
    fields: {note: string}
    next: say
  say:
    type: http
    method: POST
    url: "${API}/y"
    body: ["{{ $vars.ask.output.fields.note }}", "${SHOP}"]
"""
    client = await studio_api(flow_file(flow.replace("${API}", api.url)))
    session = await opened(client, breakpoints=["tool:fetch"])
    await client.post(f"{session}/continue")
    shown = (await client.post(f"{session}/result", json={"result": "The Corner Shop"})).json()
    await client.post(f"{session}/result", json={"result": shown["stop"]["answer"]["result"] + "!"})
    stop = (await client.post(f"{session}/continue")).json()["stop"]
    assert stop["escalation"]["details"] == {"note": "${SHOP}!"}
    decision = {"outcome": "approve", "fields": {"note": "${SHOP}!!"}}
    await client.post(f"{session}/decision", json=decision)
    await client.post(f"{session}/continue")
    assert [each.body for each in api.seen] == [b'["The Corner Shop!!","The Corner Shop"]']
