"""The last release itself runs a flow, and today's workers take over from it."""

import threading
from collections import Counter

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.releases import release_command
from tests.support.servers import answer

FLOW = """
input: {id: n, dedupe: 1h}
nodes:
  read: {type: agent, prompt: "{{ $vars.start.output.n }}", next: route}
  route: {type: switch, cases: [{when: $vars.start.output.n < 3, next: ask}], default: file}
  ask: {type: escalation, args: {question: "Pay?"}, next: file}
  file: {type: script, code: "return Number($vars.read.output.content)"}
"""


@pytest.fixture
def release(tmp_path):
    return release_command(tmp_path)


@pytest.mark.parametrize("old_one", ["is stopped first", "still runs"])
def test_runs_waits_and_counters_go_on_whole(
    cli, kafka, model, flow_file, write, name, release, old_one
):
    upgraded = threading.Event()

    async def reply(request):
        await until(lambda: int(request.prompt) < 10 or upgraded.is_set(), None)
        return answer(request.prompt)

    model.script, flow = reply, flow_file(FLOW, partitions=2)
    old = cli.start("worker", flow, "--grace=0.1s", command=release).ready()
    kafka.produce(f"{name}.input", [{"n": n} for n in range(20)])
    asked = kafka.wait_for(f"{name}.escalations", 3)
    kafka.wait_for(f"{name}.results", 7)
    eventually(lambda: model.in_flight == 10)
    assert {each["v"] for each in kafka.records(f"{name}.state.read")} == {1}
    if old_one == "is stopped first":
        assert old.stop() == 0
    else:
        refused = cli("run", flow, "--input", write("rows.jsonl", [{"n": 99}]), expect=2)
        assert "Upgrade them first" in refused.stderr

    new = cli.start("worker", flow).ready()
    upgraded.set()  # an old worker's calls are answered too, and it tries to commit them
    kafka.produce(f"{name}.input", [{"n": n} for n in range(15, 30)])
    kafka.produce(f"{name}.decisions", [{"id": e["id"], "outcome": "approve"} for e in asked])
    if old_one == "is stopped first":
        old = cli.start("worker", flow, command=release)  # as its supervisor might
    assert old.popen.wait(60) == 2
    assert "If a newer one wrote it, upgrade" in old.output

    kafka.wait_for(f"{name}.results", 30)
    eventually(lambda: cli.status(flow)["duplicates"] == 5)
    assert new.stop() == 0
    assert Counter(r["output"] for r in kafka.records(f"{name}.results")) == Counter(range(30))
    ledger = cli.status(flow)
    assert [ledger[n] for n in ("received", "succeeded", "running", "waiting")] == [30, 30, 0, 0]
    assert "offset was reset" not in new.output


@pytest.mark.parametrize("group", ["start", "all-nodes"])
def test_a_new_flow_begins_where_its_group_was_set_to(cli, kafka, flow_file, name, group):
    kafka.create(upstream := f"{name}-up")
    kafka.produce(upstream, [{"n": n} for n in range(5)])
    seeded = ConsumerGroupTopicPartitions(f"{name}.{group}", [TopicPartition(upstream, 0, 4)])
    kafka.admin.alter_consumer_group_offsets([seeded])[f"{name}.{group}"].result()
    nodes = "nodes: {a: {type: script, code: return 1}}"
    cli.start("worker", flow_file(f"input: {{topic: {upstream}, id: n}}\n{nodes}"))
    assert [result["event_id"] for result in kafka.wait_for(f"{name}.results", 1)] == [4]
