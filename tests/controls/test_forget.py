"""A value is planted in one key's events, and looked for everywhere once the key is forgotten."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from agents_stream import AgentsStreamError, Client, ControlError
from agents_stream.engine.packing import unpack
from agents_stream.monitor.config import load_config
from agents_stream.monitor.service import Monitor
from agents_stream.monitor.store import RunStore, store_path
from agents_stream.rollouts.past_runs import newest_results
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.kafka.worker.worker import serve
from agents_stream.runtime.local.runtime import LocalRuntime
from tests.support.gates import until
from tests.support.servers import answer, refusal

PLANTED, KEY, KEPT = "zanzibarquux", "customer-gone", "ordinaryword"
AGENT = """
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [a, b]}}
    memory: {learn_from_model: true}
"""
FLOW = f"""
input: {{id: id}}
traces: {{content: full}}
retention: {{results: 10d}}
conversation: {{key: "{{{{ $vars.start.output.t }}}}"}}
nodes:
  sort:{AGENT}    history: 3
    remember: {{said: "{{{{ $vars.start.output.text }}}}"}}
    next: call
  call: {{type: flow, path: child.yaml, args: {{text: "{{{{ $vars.start.output.text }}}}"}}, next: ask}}
  ask: {{type: escalation, args: {{question: "{{{{ $vars.start.output.text }}}}"}}, next: pay}}
  pay:
    type: http
    method: POST
    url: "${{API}}/{{{{ $vars.start.output.id }}}}"
    remember: {{late: "{{{{ $vars.start.output.text }}}}"}}
"""


@pytest.fixture
def flow(load, flow_file, model, api, name, hold, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("API", api.url)
    model.script = lambda _: answer({"topic": "a"})
    replies = {"/fails": lambda: refusal(400, "no"), "/slow": lambda: hold({})}
    api.script = lambda request: replies.get(request.path, dict)()
    flow_file(f"traces: {{content: full}}\nnodes:\n  sort:{AGENT}", "child.yaml", f"{name}_c")
    return load(FLOW)


@asynccontextmanager
async def monitoring(cluster, flow, **options):
    async with Monitor.start(cluster, load_config(flow.path), **options) as monitor:
        running = asyncio.create_task(monitor.run())
        yield monitor
        await cancel_and_wait([running])


async def send(client, event_id, key, text, *, approve=True):
    handle = await client.start({"id": event_id, "t": key, "text": f"{text} {event_id}"})

    async def asked():
        return [each for each in await client.escalations() if each.event_id == event_id]

    (escalation,) = await until(asked)
    if approve:
        await client.decide(escalation, "approve")
    return handle


async def read_topics(kafka, name):
    """What can be read in each of the flows' topics, or for a compacted one, survives compaction."""
    found = {}
    for topic, messages in (await asyncio.to_thread(kafka.all_messages, name)).items():
        records = [(m.key() or b"", m.value() or b"") for m in messages]
        if topic.endswith((".escalations", ".memory", ".meta", ".dead")) or ".state." in topic:
            records = [(key, value) for key, value in dict(records).items() if value]
        found[topic] = b"".join(key + unpack(value) for key, value in records)
    return found


def holders(topics, *words):
    return {topic for topic, held in topics.items() if any(w.encode() in held for w in words)}


def in_files(folder, word):
    files = [each for each in folder.rglob("*") if each.is_file()]
    return [each.name for each in files if word.encode() in each.read_bytes()]


async def test_nothing_stays_but_what_it_reports(flow, cluster, kafka, name, api, hold, tmp_path):
    store = RunStore(store_path(name))
    async with serve(cluster, flow), Client(flow, cluster) as client:
        async with monitoring(cluster, flow):
            other = await send(client, "other", "customer-stays", KEPT)
            ended = [await send(client, each, KEY, PLANTED) for each in ("first", "fails")]
            assert [(await each.result(30)).status for each in ended] == ["succeeded", "failed"]
            (letter,) = [each async for each in client.dead_letters()]
            slow = await send(client, "slow", KEY, PLANTED)
            queued = await client.start({"id": "queued", "t": KEY, "text": PLANTED})
            await until(lambda: api.seen[-1].path == "/slow" and len(store.runs().runs) == 4)
            before = holders(await read_topics(kafka, name), PLANTED)
            assert in_files(tmp_path / "home", PLANTED)

            dry = await client.forget(key=KEY, dry_run=True)
            assert (dry.cancelled, dry.examples, dry.escalations, dry.dead_letters) == (2, 4, 3, 1)
            assert holders(await read_topics(kafka, name), PLANTED) == before

            forgetting = asyncio.create_task(client.forget(key=KEY))
            assert (await queued.result(30)).error.code == "cancelled"
            hold.release()  # the payment ends after the erasure, and what it remembers is dropped
            done = await forgetting
            assert (done.pending, done.conversations, len(done.runs)) == (0, [KEY], 7)
            assert (await slow.result(30)).error.code == "cancelled"
            await until(lambda: [run.run_id for run in store.runs().runs] == [other.run_id])

        assert in_files(tmp_path / "home", PLANTED) == []
        logs = {f"{name}.{each}" for each in ("input", "results", "traces")} | {f"{name}_c.traces"}
        topics = await read_topics(kafka, name)
        left = holders(topics, PLANTED, KEY)
        assert {topic for topic in left if ".node." not in topic} == logs
        stores = {"state.conversation-keys", "escalations", "memory", "dead"}
        assert {f"{name}.{each}" for each in stores} | {f"{name}_c.memory"} <= before - left
        assert holders(topics, KEPT) >= {f"{name}.memory", f"{name}.state.conversation-keys"}

        assert before | left <= {each.topic for each in done.remains}
        ends = {e.topic: e.until - datetime.now(UTC) for e in done.remains if e.until}
        assert ends[f"{name}.dead"] <= timedelta(days=1) >= ends[f"{name}.escalations"]
        assert timedelta(days=10) < ends[f"{name}.results"] <= timedelta(days=11)

        assert await client.conversation(KEY) is None
        assert [each async for each in client.dead_letters()] == []
        with pytest.raises(AgentsStreamError, match="has been erased"):
            await client.retry(letter, force=True)
        window = datetime.now(UTC) - timedelta(hours=1), None
        replayed, _ = await newest_results(cluster, name, window, ["succeeded", "failed"], 10)
        assert [each.run_id for each in replayed] == [other.run_id]

        again = await send(client, "again", KEY, KEPT)  # the key may come back
        assert (await again.result(30)).status == "succeeded"
        async with monitoring(cluster, flow, rebuild=True):
            await until(lambda: [run.status for run in store.runs().runs] == ["succeeded"] * 2)
        assert in_files(tmp_path / "home", PLANTED) == []


async def test_with_no_worker_the_next_one_finishes_it(flow, cluster, kafka, cli, name):
    async with Client(flow, cluster) as client:
        async with serve(cluster, flow):
            handle = await send(client, "first", KEY, PLANTED, approve=False)
        run = asyncio.to_thread
        asked = await run(cli, "forget", flow.path, "--event", "first", expect=2)
        assert f"the state and history of the key '{KEY}'" in asked.stderr
        done = await run(cli, "forget", flow.path, "--event", "first", "--yes", expect=3)
        assert done.stdout.startswith("Erasing any monitor's rows of 2 runs (1 unfinished)")
        assert "the results, until 20" in done.stdout
        async with serve(cluster, flow):
            assert (await handle.result(30)).error.code == "cancelled"
            assert await client.conversation(KEY) is None
    left = holders(await read_topics(kafka, name), PLANTED)
    assert {topic.rpartition(".")[2] for topic in left if ".node." not in topic} == {
        "input",
        "traces",
    }


async def test_the_same_in_one_process(flow, model):
    async with Client.local(flow) as client:
        await send(client, "first", KEY, PLANTED, approve=False)
        for given, said in [({"key": "nobody"}, "no run, conversation or"), ({}, "just one of")]:
            with pytest.raises(ControlError, match=said):
                await client.forget(**given)
        assert await client.controls() == []
        done = await client.forget(key=KEY)
        assert (done.examples, done.escalations, done.pending) == (2, 1, 0)
        assert await client.escalations(closed_too=True) == []
        again = await client.forget(key=KEY, dry_run=True)
        assert (again.forgotten_before, len(again.runs), again.examples) == (2, 2, 0)
        await (await send(client, "second", KEY, KEPT)).result(30)
    assert not any(PLANTED.encode() in each.body for each in model.calls[2:])


KEYED = """
input: {id: id, dedupe: 1h, fields: {text: string}}
conversation: {key: "{{ $vars.start.output.t }}"}
nodes:
  header: {type: agent, prompt: go, history: 1, remember: {said: "{{ $vars.start.output.text }}"}, next: hold}
  hold: {type: wait, when: $event.thanks}
"""


@pytest.mark.parametrize("named", [{"key": KEY}, {"event": "first"}], ids=str)
async def test_an_event_that_runs_during_the_search_is_erased(local, monkeypatch, named):
    client = await local(KEYED)
    await client.pause("start")
    await client.start({"id": "first", "t": KEY, "text": PLANTED})

    async def has_remembered():
        return (found := await client.conversation(KEY)) and found.state

    async def slowly(self, flow):
        if (await client.resume()).control:
            await until(has_remembered)
        return set()

    monkeypatch.setattr(LocalRuntime, "called_by", slowly)
    done = await client.forget(**named)
    assert (done.conversations, done.pending, await client.conversation(KEY)) == ([KEY], 0, None)


async def test_the_dead_letter_of_an_invalid_event_is_found_by_its_key(local):
    client = await local(KEYED)
    for key in (KEY, "other"):
        assert (await client.run({"id": key, "t": key, "text": [PLANTED]})).status == "failed"
    assert (await client.forget(key=KEY)).dead_letters == 1
    assert [letter.event_id async for letter in client.dead_letters()] == ["other"]
