import pytest

from agents_stream import Client, load_flow
from agents_stream.runtime.kafka import key_followers, reading, tail
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from agents_stream.studio import variables

FLOW = """
conversation: {key: "{{ $vars.start.output.ticket }}"}
nodes:
  reply:
    type: agent
    history: 2
    prompt: "{{ $vars.start.output.text }}"
    guardrails: [{check: rule, contains: [bluebird], stage: pre, action: log}]
    remember: {last: "{{ $vars.start.output.text }}"}
output: {said: "{{ $vars.start.output.text }}"}
"""


@pytest.fixture
async def talked(studio_api, flow_file, kafka):
    """A studio with no monitor, after one event each of the keys a, b and c, in that order."""
    flow = load_flow(file := flow_file(FLOW))
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        serve(cluster, flow, grace=0),
        Client(flow, cluster) as client,
    ):
        for key in "abc":
            await client.run({"ticket": key, "text": "Project bluebird"})
            await client.conversation(key)  # it waits until the state has the run's end
    return await studio_api(file), file


async def test_a_key_is_listed_as_it_is_even_if_a_variable_has_that_value(talked, monkeypatch):
    monkeypatch.setattr(variables, "SHORTEST_IN_DATA", 1)
    variables.variables.learn("${WHO}", {"WHO": "b"})
    listed = (await talked[0].get("/conversations")).json()
    assert [each["key"] for each in listed["keys"]] == ["c", "b", "a"]


async def test_a_timeline_masks_says_what_it_lacks_and_reads_only_what_is_new(talked, monkeypatch):
    studio, file = talked
    monkeypatch.setattr(key_followers, "SEARCHED_RECORDS", 4)
    monkeypatch.setattr(key_followers, "KEPT_KEYS", 2)

    async def timeline(key):
        return (await studio.get("/conversations/timeline", params={"key": key})).json()

    newest, oldest = await timeline("c"), await timeline("a")
    assert "bluebird" not in str(newest)
    assert newest["stored"]["state"] == {"last": "Project <MATCH>"}
    (run,) = newest["runs"]
    assert (run["status"], run["is_traced"], run["changes"]) == ("succeeded", False, None)
    assert run["finished_at"]
    # Its result lies beyond what is searched, so only the key's own list tells of it.
    assert [(each["status"], each["finished_at"]) for each in oldest["runs"]] == [
        ("succeeded", None)
    ]
    assert oldest["may_have_older_runs"]

    listed = (await studio.get("/conversations")).json()
    assert ([each["key"] for each in listed["keys"]], listed["is_partial"]) == (["c", "b"], True)

    read, asked = tail.read, []
    for module in (tail, reading):
        monkeypatch.setattr(
            module, "read", lambda c, ranges: asked.extend(ranges.values()) or read(c, ranges)
        )
    assert await timeline("c") == newest
    assert asked and not any(asked)

    file.write_text(file.read_text() + "traces: {content: none}\n")
    await studio.get("/flow")
    assert "Project" not in str(await timeline("c"))
