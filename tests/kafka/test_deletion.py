import json

import pytest

from agents_stream import (
    AgentsStreamError,
    BrokerError,
    Client,
    FlowError,
    SetupError,
    load_flow,
    load_outline,
)
from agents_stream.monitor.store import store_path
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.registry import publish, read_cards
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.gates import until
from tests.support.rollouts import KEY

ECHO = "nodes: {echo: {type: script, code: return $vars.start.output}}"


@pytest.fixture
async def cluster(kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_HOME", str(tmp_path / ".agents-stream"))
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        yield cluster


def named(names, name):
    return {each.removeprefix(name) for each in names if each.startswith(name)}


async def delete(file, cluster, **options):
    async with Client(load_outline(file, {}), cluster) as client:
        return await client.delete(**options)


async def test_the_command_deletes_all_of_a_flow_and_nothing_else(
    cli, kafka, cluster, flow_file, name, monkeypatch
):
    flow_file(ECHO, "child.yaml", flow=f"{name}_child")
    file = flow_file(
        f"""
        input: {{topic: {name}.orders}}
        nodes:
          tell: {{type: publish, topic: {name}.shadow, value: 1, next: call}}
          call: {{type: flow, path: child.yaml, next: ask}}
          ask: {{type: escalation, args: {{question: why}}}}
        """,
        api_key="${SHOP_KEY}",
    )
    flow = load_flow(file, {"SHOP_KEY": "a-key-that-the-command-lacks"})
    await publish(cluster, load_flow(flow_file(f"version: 1\n{ECHO}", "agent.yaml")))
    async with serve(cluster, flow), Client(flow, cluster) as client:
        kafka.produce(f"{name}.orders", [{"n": 1}])
        await until(client.escalations)
        with pytest.raises(SetupError, match=f"in use.* {name}.all-nodes has 1 member"):
            await client.delete()
    monkeypatch.setenv("AGENTS_STREAM_DEPLOY_KEY", KEY)
    async with Client(flow, cluster) as client:
        await client.rollouts.deploy()
    monitor = cli.start("monitor", file)
    await until(lambda: monitor.events("monitor started"))
    with pytest.raises(SetupError, match=f"{name}.monitor.* has 1 member. A monitor is writing"):
        await delete(file, cluster)
    monitor.stop()
    kafka.produce(f"{name}.orders", [{"n": 2}, {"n": 3}])
    for topic in ("node.removed", "state.removed", "notes"):
        kafka.create(f"{name}.{topic}")
    for group in ("start", "removed", "followers", "dashboard", "v1.all-nodes"):
        kafka.commit(f"{name}.{group}", f"{name}.orders")
    before = named(kafka.topics(), name)

    unasked = cli("delete", file, expect=2)
    assert "--yes" in unasked.stderr
    assert "running 0, waiting 1, backlog 2" in unasked.stdout
    assert f"one by one:\n  {name}_child\n" in unasked.stdout
    assert f"  {name}.node.removed\n" in unasked.stdout
    assert "Nothing was deleted" in cli("delete", file, "--dry-run", "--yes").stderr
    assert named(kafka.topics(), name) == before
    assert store_path(name).exists()

    done = cli("delete", file, "--yes", "--json")
    others = {topic for topic in before if topic.startswith(("_child.", ".v1."))}
    assert named(kafka.topics(), name) == {".orders", ".shadow", ".notes", *others}
    assert named(kafka.groups(), name) == {".dashboard", ".v1.all-nodes", "_child.all-nodes"}
    assert list(store_path(name).parent.glob("*.sqlite*")) == []
    assert json.loads(done.stdout)["kept"] == [f"{name}.orders", f"{name}.shadow"]
    assert f"reads {name}.orders again" in done.stderr
    assert f"{name}.v1" in {card.flow for card in await read_cards(cluster)}
    with pytest.raises(SetupError, match=f"'{name}' has no topics at {kafka.bootstrap}"):
        await delete(file, cluster)


async def test_a_flow_of_the_same_name_starts_clean(kafka, cluster, flow_file, name):
    flow = load_flow(flow_file(f"input: {{topic: up-{name}, id: n, dedupe: 1d}}\n{ECHO}"))
    kafka.produce(f"up-{name}", [{"n": 1}])
    for _ in range(2):
        async with Client(flow, cluster) as client:
            async with serve(cluster, flow):
                assert (await client.run({"n": 2}, timeout=60)).status == "succeeded"
                await until(lambda: len(kafka.records(f"{name}.results")) == 2)
            ledger = (await client.delete()).ledger
            assert (ledger.received, ledger.succeeded, ledger.duplicates) == (2, 2, 0)
            with pytest.raises(AgentsStreamError, match="not open"):
                await client.ledger()
        await cluster.lookup_client.force_metadata_update()
        assert named(kafka.topics(), name) == set()


async def test_a_deletion_that_was_cut_off_goes_on(kafka, cluster, flow_file, name, monkeypatch):
    await publish(cluster, load_flow(file := flow_file(f"version: 2\n{ECHO}")))
    delete_topics = cluster.admin.delete_topics

    async def fail_at_the_state(topics):
        if ".state." in topics[0]:
            raise TimeoutError
        return await delete_topics(topics)

    assert (await delete(file, cluster, dry_run=True)).card == f"{name}:2"
    with monkeypatch.context() as patch:
        patch.setattr(cluster.admin, "delete_topics", fail_at_the_state)
        with pytest.raises(BrokerError, match=r"has stopped\. .*delete it again"):
            await delete(file, cluster)
    left = {".v2.state.echo", ".v2.state.start", ".v2.traces"}
    await until(lambda: named(kafka.topics(), name) == left)
    assert named((await delete(file, cluster)).topics, name) == left
    assert named(kafka.topics(), name) == set()
    assert f"{name}.v2" not in {card.flow for card in await read_cards(cluster)}


async def test_an_input_topic_is_kept_even_if_it_is_the_flows_own(kafka, cluster, flow_file, name):
    file = flow_file(f"input: {{topic: {name}.input}}\n{ECHO}")
    async with Client(file, cluster) as client:
        await client.delete()
    assert named(kafka.topics(), name) == {".input"}


async def test_a_name_with_an_unset_variable_deletes_nothing(kafka, cluster, flow_file, name):
    kafka.create(f"{name}.results")
    with pytest.raises(FlowError, match=r"name: \$\{STAGE\} is not set"):
        await delete(flow_file(ECHO, flow=f"{name}${{STAGE}}"), cluster)
    async with Client.local(flow_file(ECHO)) as client:
        with pytest.raises(AgentsStreamError, match="local client"):
            await client.delete()
    assert named(kafka.topics(), name) == {".results"}
