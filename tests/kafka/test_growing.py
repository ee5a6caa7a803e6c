"""`grow` raises a flow's partition count, and loses and repeats nothing."""

import asyncio
import json
from collections import Counter

import pytest

from agents_stream import BrokerError, Client, SetupError, load_flow, load_outline
from agents_stream.engine.conversations.state import prefix_of
from agents_stream.runtime.handlers import ConversationsHandler
from agents_stream.runtime.kafka.cluster import Cluster, partition_of
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.growth import mover
from agents_stream.runtime.kafka.growth.grower import Grower
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.conversations import event, lines
from tests.support.gates import until, when
from tests.support.servers import answer, call, calls, refusal

# Each key is named for where its first run stands when the workers stop.
DESK = """
input: {id: id, dedupe: 1h, topic: %s}
conversation: {key: "{{ $vars.start.output.t }}", state: {n: 0}}
nodes:
  count:
    type: script
    code: return $conversation.state.n + 1
    remember: {n: "{{ $vars.count.output }}"}
    next: route
  route:
    type: switch
    cases:
      - {when: $vars.count.output > 1 && !$vars.start.output.t.startsWith('pay'), next: end}
      - {when: $vars.start.output.t.startsWith('hold'), next: hold}
      - {when: $vars.start.output.t.startsWith('pay'), next: pay}
    default: [each, join]
  hold: {type: wait, when: $event.thanks, next: end}
  pay:
    type: agent
    history: 1
    prompt: "{{ $vars.start.output.id }}"
    tools: {pay: {type: http, method: POST, url: "${API}/pay"}}
    next: end
  each:
    type: for_each
    items: [0, 1]
    nodes: {ask: {type: escalation, args: {question: "{{ $index }}"}}}
    next: join
  join: {type: merge, next: end}
  end: {type: script, code: return $vars.count.output}
"""
KEYS = [f"{kind}{n}" for kind in ("hold", "pay", "fork") for n in range(4)]
CALLER = """
input: {id: id, dedupe: 1h}
nodes:
  fetch: {type: http, url: "${API}/{{ $vars.start.output.id }}", next: call}
  call: {type: flow, path: child.yaml}
"""
ASK = "nodes: {ask: {type: escalation, args: {question: '?'}}}"


@pytest.fixture
async def cluster(kafka):
    # A fenced producer fails more futures than anyone looks at.
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster


async def reaches(client, **expected):
    found = {}

    async def has_reached():
        await asyncio.sleep(0.2)  # reading it takes CPU from the worker
        ledger = await client.ledger()
        found.update({name: getattr(ledger, name) for name in expected})
        return found == expected and ledger

    try:
        return await until(has_reached)
    except TimeoutError:
        pytest.fail(f"the ledger has {found}, not {expected}")


def standing(ledger):
    nodes = {name: (node.lag, node.waits) for name, node in ledger.nodes.items()}
    return ledger.model_dump(exclude={"nodes", "oldest_unfinished_seconds"}), nodes


async def cut_off(client, monkeypatch, is_last):
    """Grow, and stop in the second transaction that `is_last` picks.

    That is left open, for the next `grow` to abort. Only one on `meta` is never begun, since
    readers would wait for its timeout.
    """
    commit, picked = TransactionalProducer.commit, []

    async def die(_):
        raise TimeoutError

    async def commit_or_die(producer, records):
        picked.extend([records] * any(map(is_last, records)))
        if len(picked) == 2 and records[0].key == b"growth":
            raise TimeoutError
        await commit(producer, records, die if len(picked) == 2 else None)

    with monkeypatch.context() as patch, pytest.raises(BrokerError, match="was cut off"):
        patch.setattr(TransactionalProducer, "commit", commit_or_die)
        await client.grow(3)


async def test_conversations_and_open_runs_go_on_though_it_is_cut_off(
    cluster, kafka, flow_file, model, api, name, monkeypatch
):
    kafka.create(upstream := f"{name}-up", 4)
    flow = load_flow(flow_file(DESK % upstream, partitions=2), {"API": api.url})
    is_grown = False

    def send(numbers, keys=KEYS, **more):
        for partition in range(4):
            ours = [key for key in keys if key.endswith(str(partition))]
            events = [event(f"{key}-{n}", key, **more) for n in numbers for key in ours]
            kafka.produce(upstream, events, partition=partition)

    def script(request):
        if sum(message["role"] == "user" for message in request.messages) > 1:
            return answer("It has a history.")
        if request.tool_results:
            return when(lambda: is_grown, answer("paid"))
        return calls(call("pay", {}, "call-1"))

    model.script = script
    async with Client(flow, cluster) as client:
        with monkeypatch.context() as patch:
            async with serve(cluster, flow, grace=0):
                send([1, 2])
                await reaches(client, waiting=8, queued=12)
                await until(lambda: sum(bool(each.tool_results) for each in model.calls) == 4)
                asked = await client.escalations()
                firsts = {each.run_id: each for each in asked}.values()
                assert all(await asyncio.gather(*(client.decide(e, "approve") for e in firsts)))
                await reaches(client, waiting=8)
                # The owner stalls, so that each key has several events on its topic.
                patch.setattr(ConversationsHandler, "_handle", lambda *_: asyncio.Future())
                send([3, 4, 5])
                await reaches(client, queued=48)
                with pytest.raises(SetupError, match=r"is being served\. Stop its workers"):
                    await client.grow(3)
        before, conversation = standing(await client.ledger()), await client.conversation("hold0")
        plan = await client.grow(3, dry_run=True)
        assert (plan.waits, plan.unfinished) == (16, 40)
        assert len(kafka.partitions(f"{name}.node.pay")) == 2

        monkeypatch.setattr(mover, "BATCH_RECORDS", 7)
        for is_last in (
            lambda record: record.topic.endswith(".state.start") or record.key == b"growth",
            lambda record: record.value is None and b"/queue/" in record.key,
            lambda record: record.topic.endswith(".node.conversation-keys"),
            lambda record: record.key == b"growth",
        ):
            await cut_off(client, monkeypatch, is_last)
        assert standing(await client.ledger()) == before
        assert await client.conversation("hold0") == conversation
        with pytest.raises(SetupError, match="is being grown to 3 partitions"):
            async with serve(cluster, flow):
                pass
        with pytest.raises(SetupError, match="Finish that first"):
            await client.grow(6)

        # Upstream and reviewers carry on meanwhile.
        send([1, 6])
        send([7], KEYS[:4], thanks=True)
        still_open = await client.escalations()
        assert not any(await asyncio.gather(*(client.decide(e, "approve") for e in still_open)))
        assert (await client.grow(3)).is_resumed
        is_grown = True
        async with serve(cluster, flow):
            ledger = await reaches(client, succeeded=72, running=0, waiting=0, backlog=0)

        results = kafka.records(f"{name}.results")
        assert sorted((r["event_ids"][0], r["output"]) for r in results) == [
            (f"{key}-{n}", n) for key in sorted(KEYS) for n in range(1, 7)
        ]
        assert lines(ledger) == {"received": 72, "duplicates": 12, "delivered": 4}
        assert not any(node.waits for node in ledger.nodes.values())
        assert len(api.seen) == 4  # each step went on from its saved payment
        assert await client.escalations() == []
        assert (await client.history(asked[0].run_id)).status == "succeeded"
    counts = {
        t.removeprefix(name): len(d.partitions) for t, d in kafka.topics().items() if name in t
    }
    assert {count for t, count in counts.items() if t.startswith((".node.", ".state."))} == {3}
    assert {counts[t] for t in (".input", ".results", ".escalations", ".decisions")} == {2}
    for node in ("pay", "each", "join", "ask", "hold"):
        latest = {
            (m.partition(), m.key()): m.value() for m in kafka.messages(f"{name}.state.{node}")
        }
        assert all(key.endswith(b"/checkpoint") for (_, key), value in latest.items() if value)


async def test_writers_that_know_only_the_old_count_lose_nothing(
    cluster, kafka, flow_file, api, name, monkeypatch
):
    child = load_flow(
        flow_file(
            "nodes: {work: {type: http, url: '${API}/child'}}", "child.yaml", flow=f"{name}_child"
        ),
        {"API": api.url},
    )
    flow = load_flow(flow_file(CALLER), {"API": api.url})
    is_grown, own = False, ["start", "fetch", "call"]

    def script(request):
        if request.path == "/child":
            return when(lambda: is_grown or len(api.seen) < 3, {"ok": True})
        return refusal(400, "no") if "bad" in request.path and not is_grown else {}

    api.script = script
    ids = [f"{kind}{n}" for kind in ("good", "bad") for n in range(6)]
    async with Client(flow, cluster) as client, serve(cluster, child):
        async with serve(cluster, flow, own, grace=0) as zombie:
            first = await client.run({"id": "first"})  # the child's worker now knows the count
            kafka.produce(f"{name}.input", [{"id": each} for each in ids])
            await reaches(client, failed=6, running=6)
            letters = [each async for each in client.dead_letters()]
            await client.retry(*letters[:3])  # and so does the client
            await reaches(client, failed=9, running=6)
            await until(lambda: sum(each.path == "/child" for each in api.seen) == 7)

            # As if the worker had joined just after the check.
            monkeypatch.setattr(Grower, "_count_workers", lambda _: asyncio.sleep(0, 0))
            assert f"{name}.input" in (await client.grow(4)).topics
            is_grown = True
            with pytest.raises(SetupError, match=r"being grown|has been grown to 4 partitions"):
                async with asyncio.timeout(30):  # sooner than it would rejoin its group
                    await zombie.failure

        await client.retry(*letters)  # the first three count only once
        for partition in range(4):
            kafka.produce(
                f"{name}.input", [{"id": i} for i in ids[partition::4]], partition=partition
            )
        async with serve(cluster, flow, own):
            ledger = await reaches(client, succeeded=10, failed=9, duplicates=12, running=0)
        assert ledger.nodes["call"].waits == 0
        assert await client.result_of(first.run_id) == first
    ended = Counter(r["event_id"] for r in kafka.records(f"{name}.results") if not r["error"])
    assert ended == Counter(["first", *ids[:6], *(each.event_id for each in letters[3:])])
    grown_at = max(m.timestamp()[1] for m in kafka.messages(f"{name}.meta") if m.key() == b"growth")
    late = [m for node in ("start", "call") for m in kafka.messages(f"{name}.node.{node}")]
    late = [m for m in late if m.timestamp()[1] >= grown_at]
    assert any(m.partition() != partition_of(m.key(), 4) for m in late), "no writer was stale"


async def test_a_cancel_still_applies_to_a_retry_that_is_moved(cluster, flow_file):
    flow = load_flow(flow_file("nodes: {fail: {type: script, code: throw 1}}"))
    async with Client(flow, cluster) as client:
        async with serve(cluster, flow):
            await client.run({})
        (retried,) = await client.retry(*[each async for each in client.dead_letters()])
        await client.cancel(all=True)
        await client.grow(2)
        async with serve(cluster, flow):
            assert (await retried.result(60)).error.code == "cancelled"


async def test_what_it_refuses_is_left_as_it_was(cluster, kafka, flow_file, name):
    flow = load_flow(path := flow_file(ASK, partitions=2))
    async with Client(load_outline(path), cluster) as client:
        with pytest.raises(SetupError, match="has no topics here"):
            await client.grow(3)
    async with Client.local(flow) as client:
        with pytest.raises(SetupError, match="Only Kafka has partitions"):
            await client.grow(3)
    async with Client(flow, cluster) as client:
        assert not (await client.grow()).is_needed
        for count, words in ((1, "can't lower that to 1"), (1001, "1 to 1000"), ("3", "not '3'")):
            with pytest.raises(SetupError, match=words):
                await client.grow(count)
        for key, value in (("0/novel/1", {"v": 1}), ("0/checkpoint", {"v": 3})):
            kafka.produce(f"{name}.state.ask", [value], key=key, partition=0)
            with pytest.raises(SetupError, match=f"'{key}' that can't be moved: this release"):
                await client.grow(3)
            kafka.produce(f"{name}.state.ask", [None], key=key, partition=0)
        kafka.produce(f"{name}.node.ask", [b"x" * 1_048_000], partition=1)
        with pytest.raises(SetupError, match="partition 1, offset 0 can't be moved: it is over"):
            await client.grow(3)
    assert len(kafka.partitions(f"{name}.state.ask")) == 2
    assert kafka.records(f"{name}.meta") == []


def test_the_command_evens_out_topics_and_keeps_expired_keys_event_ids(cli, kafka, flow_file, name):
    # As after a conversation has expired, and one topic has been grown by hand.
    for node in ("start", "conversation-keys"):
        kafka.create(f"{name}.node.{node}", 2 if node == "start" else 1)
        kafka.create(f"{name}.state.{node}")
    mark = {"v": 1, "kind": "mark", "run_id": "r", "due": 4e9}
    state, key = f"{name}.state.conversation-keys", f"{prefix_of('expired')}seen/e"
    kafka.produce(state, [mark], key=f"0/{key}")
    flow = flow_file(ASK, partitions=3)

    asked = cli("grow", flow, stdin="", expect=2)
    assert f"{name}.node.start: 2 -> 3" in asked.stdout
    assert "add --yes" in asked.stderr
    assert f"Grew '{name}' to 3 partitions" in cli("grow", flow, "--yes").stdout
    marks = {
        (m.partition(), m.key().decode())
        for m in kafka.messages(state)
        if json.loads(m.value()) == mark
    }
    assert marks == {(p, f"{p}/{key}") for p in range(3)}
