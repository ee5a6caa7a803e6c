"""A worker's tasks share one producer, and hand runs to each other in memory."""

import threading

import psutil

from agents_stream import Client, load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.records import FINISHED
from agents_stream.runtime.kafka.worker import fetcher
from agents_stream.runtime.kafka.worker.fetcher import ONLY_COPIES
from agents_stream.runtime.kafka.worker.worker import serve
from tests.chaos.harness import WORKER
from tests.chaos.worker import aim_at, held_file
from tests.kafka.test_delivery import ONE, events, held
from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.servers import after, answer

MIXED = """
input: {id: n}
nodes:
  a: {type: script, code: "return $vars.start.output.n", next: route}
  route: {type: switch, cases: [{when: $vars.a.output >= 0, next: ask}]}
  ask: {type: agent, prompt: "{{ $vars.a.output }}", next: z}
  z: {type: script, code: "return Number($vars.ask.output.content)"}
"""
# A worker whose commits wait for the steps that run ahead, however busy the machine is.
PATIENT = """
from agents_stream.cli.main import main
from agents_stream.runtime.kafka.worker import committer
committer.LINGER_SECONDS = 10
main()
"""


def one_at_a_time(kafka, name, numbers):
    for n in numbers:
        kafka.produce(f"{name}.input", events([n]))
        kafka.wait_for(f"{name}.results", n + 1)


def test_a_run_takes_one_transaction_for_each_effect_and_shows_on_every_topic(
    cli, kafka, model, flow_file, name
):
    model.script = lambda request: answer(request.prompt)
    flow = flow_file(MIXED, partitions=12)
    worker = cli.start("worker", flow, command=(WORKER[0], "-c", PATIENT)).ready()
    one_at_a_time(kafka, name, range(2))

    run_ids = {result["run_id"] for result in kafka.records(f"{name}.results")}
    topics = [*(f"node.{node}" for node in ("a", "route", "ask", "z")), "results"]
    written = {topic: kafka.messages(f"{name}.{topic}") for topic in topics}
    assert all({m.key().decode() for m in each} == run_ids for each in written.values())
    # All of a transaction's records have one timestamp, which no other has.
    assert len({m.timestamp() for each in written.values() for m in each}) == 2 * 2
    finished = [
        t for t in topics if all(FINISHED[0] in dict(m.headers() or ()) for m in written[t])
    ]
    assert finished == ["node.a", "node.route", "node.z"]

    sockets = psutil.Process(worker.popen.pid).net_connections()
    assert len(sockets) < 25
    worker.kill()
    ledger = cli.status(flow)
    assert (ledger["succeeded"], sum(node["lag"] for node in ledger["nodes"].values())) == (2, 0)


def test_no_effect_begins_before_its_commit_and_a_crash_repeats_no_result(
    cli, kafka, model, flow_file, name
):
    model.script = lambda request: answer(request.prompt)
    flow = flow_file(MIXED)
    worker = cli.start("worker", flow, command=WORKER).ready()
    one_at_a_time(kafka, name, range(2))
    aim_at(cli.folder, f"{name}.node.ask", 0)
    kafka.produce(f"{name}.input", events([2]))
    eventually(held_file(cli.folder, worker).exists)
    assert len(kafka.messages(f"{name}.node.ask", "read_uncommitted")) == 3
    worker.kill()
    assert len(model.calls) == 2

    successor = cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", 3)
    assert successor.stop() == 0
    assert [result["output"] for result in kafka.records(f"{name}.results")] == [0, 1, 2]
    assert len(model.calls) == 3


def test_a_slow_script_holds_up_no_commit_and_its_dead_letter_has_its_offset(
    cli, kafka, flow_file, name
):
    flow = flow_file("""
        input: {id: n}
        nodes:
          a:
            type: script
            time_limit: 30s
            code: |
              const n = $vars.start.output.n, end = Date.now() + (n ? 0 : 4000);
              while (Date.now() < end);
              if (n == 2) throw new Error("planted");
              return n;
        """)
    cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", events(range(3)))
    assert [result["event_id"] for result in kafka.wait_for(f"{name}.results", 3)][-1] == 0
    (letter,) = kafka.records(f"{name}.dead")
    offsets = {m.key().decode(): m.offset() for m in kafka.messages(f"{name}.node.a")}
    assert letter["source"]["offset"] == offsets[letter["run_id"]]


def test_a_node_that_has_had_only_handovers_still_reads_its_topic(cli, kafka, flow_file, name):
    worker = cli.start("worker", flow_file("nodes: {a: {type: script, code: return 1}}")).ready()
    kafka.produce(f"{name}.input", [{}] * 2 * ONLY_COPIES)
    kafka.wait_for(f"{name}.results", 2 * ONLY_COPIES)
    eventually(lambda: worker.metric("agents_stream_lag") == 0)
    kafka.produce(f"{name}.node.a", [b"foreign"])
    assert kafka.wait_for(f"{name}.dead", 1, 15)[0]["error"]["code"] == "unreadable_record"


async def test_a_trim_spares_what_is_finished_but_not_yet_fetched(
    kafka, flow_file, name, monkeypatch
):
    flow = load_flow(flow_file(ONE))
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        serve(cluster, flow) as worker,
        Client(flow, bootstrap=kafka.bootstrap) as client,
    ):
        (consumer,), source = worker.consumers, (f"{name}.node.ask", 0)
        processor = await until(lambda: consumer.tasks.processors.get(source))
        with monkeypatch.context() as patched:
            patched.setattr(fetcher, "_gets_only_copies", lambda each: each is processor)
            patched.setattr(fetcher.Fetcher, "wake", lambda *_: None)
            await until(lambda: source in consumer.tasks.fetcher._resting)
            await client.run({"n": 0})
            await until(lambda: processor.checkpointer.committed_low > processor.position)
            await consumer._trim()
        await until(lambda: processor.position >= 2 or worker.shared.meters.restarts)
        assert not worker.shared.meters.restarts


def test_upstreams_record_is_an_event_whatever_its_headers(cli, kafka, flow_file, name):
    body = f"input: {{topic: up.node.{name}}}\nnodes: {{a: {{type: script, code: return 1}}}}"
    flow = flow_file(body)
    kafka.create(f"up.node.{name}")
    cli.start("worker", flow).ready().stop()
    kafka.produce(f"up.node.{name}", [{}], headers=[FINISHED])
    assert cli.status(flow)["backlog"] == 1
    cli.start("worker", flow)
    assert kafka.wait_for(f"{name}.results", 1)[0]["status"] == "succeeded"


def test_partitions_move_once_their_calls_have_finished(cli, kafka, model, flow_file, name):
    gate = threading.Event()
    model.script = lambda _: held(gate, answer("fine"))
    flow = flow_file(ONE, partitions=2)
    old = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", events(range(40)))
    eventually(lambda: model.in_flight == 40)

    new, of_ask = cli.start("worker", flow).ready(), f'{{flow="{name}",node="ask"}}'
    eventually(lambda: new.metric("agents_stream_partitions") == 2)  # of `start`, which is idle
    assert new.metric(f"agents_stream_partitions{of_ask}") == 0
    gate.set()
    eventually(lambda: new.metric(f"agents_stream_partitions{of_ask}") == 1)
    assert old.stop() == 0
    assert len(kafka.wait_for(f"{name}.results", 40)) == len(model.calls)
    assert "resume from its checkpoint" not in old.output + new.output


def test_a_live_event_overtakes_the_rows_that_wait(cli, kafka, model, flow_file, write, name):
    model.script = lambda _: after(0.05, answer("fine"))
    flow = flow_file(ONE, partitions=2, max_in_flight=2)
    cli.start("run", flow, "--input", write("rows.jsonl", events(range(3000))), "--output", "o.csv")
    kafka.wait_for(f"{name}.node.ask", 3000)
    kafka.produce(f"{name}.input", events([-1]))
    eventually(lambda: any(request.prompt == "-1" for request in list(model.calls)), 20)
    assert len(model.calls) < 1500
