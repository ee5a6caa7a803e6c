import asyncio
import json
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle

import pytest
import sqlalchemy

from agents_stream.runtime.kafka.embedded.server import free_port
from agents_stream.tools import endpoint
from tests.models.test_outages import run_together
from tests.support.bench import node_of
from tests.support.gates import until, when
from tests.support.kafka import eventually
from tests.support.servers import Server, Status, after, answer, call, calls
from tests.tools.test_connector import GET_ORDER, OPENAPI

URL = "'${API}/{{ $vars.start.output.text }}'"


def node(keys="", url=URL):
    return f"nodes: {{a: {{type: http, method: POST, url: {url}, {keys}}}}}"


def posts(api, path=None):
    return [r for r in list(api.seen) if r.method == "POST" and path in (None, r.path)]


def statuses(results):
    return sorted(result.status for result in results)


async def outage_of(flow, node="a"):
    executor = flow.engine.executors[node]
    return await until(lambda: executor.outage)


async def tried_for(api, seconds, running):
    """Return once the server has had requests over this long a time, or the runs have ended."""
    await until(lambda: running.done() or (api.seen and api.seen[-1].at - api.seen[0].at > seconds))


def test_three_kinds_of_outage_pause_say_why_and_lose_nothing(
    cli, kafka, model, api, flow_file, name
):
    port = free_port()
    model.script = lambda r: answer(r.tool_results[0]) if r.tool_results else calls(call("pay", {}))
    api.reply_with(Status(503, "secret of a customer"))
    with Server(lambda _: Status(429, "", {"retry-after": "1"})) as throttling:
        flow = flow_file(f"""
            nodes:
              fork: {{type: script, code: return 1, next: [down, busy, gone]}}
              down:
                type: agent
                prompt: hi
                tools: {{pay: {{type: http, method: POST, url: "${{API}}/pay"}}}}
                next: join
              busy: {{type: http, url: "{throttling.url}", next: join}}
              gone: {{type: http, url: "http://127.0.0.1:{port}", next: join}}
              join: {{type: merge}}
            output: "{{{{ $vars.down.output.content }}}}"
            """)
        worker = cli.start("worker", flow).ready()
        kafka.produce(f"{name}.input", [{}] * 30)

        def reasons():
            nodes = cli.status(flow)["nodes"]
            found = [nodes[each]["paused"] for each in ("down", "busy", "gone")]
            return all(found) and found

        for reason, words in zip(eventually(reasons), ("503", "429", "refused"), strict=True):
            assert words in reason
        assert (worker.health(), worker.metric("agents_stream_tool_paused")) == ("paused", 3)
        assert len({event["tool"] for event in worker.events("tool paused")}) == 3
        assert "customer" not in worker.output + worker.get("/healthz")[1]

        api.script = throttling.script = lambda _: {"paid": True}
        with Server(lambda _: {}, port):
            results = kafka.wait_for(f"{name}.results", 30)
    assert [json.loads(result["output"]) for result in results] == [{"paid": True}] * 30
    assert kafka.records(f"{name}.dead") == []
    assert len({request.headers["idempotency-key"] for request in posts(api)}) == 30
    assert (worker.health(), len(worker.events("tool resumed")) >= 3) == ("ok", True)


def test_a_flow_and_its_child_share_a_servers_cap(cli, api, flow_file, write, name):
    api.script = lambda _: after(0.2, {})
    flow_file("nodes: {a: {type: http, url: '${API}/child'}}", "child.yaml", f"{name}_child")
    flow = flow_file("""
        nodes:
          a: {type: http, url: "${API}/parent", max_in_flight: 6, next: b}
          b: {type: flow, path: child.yaml}
        """)
    assert "40 succeeded" in cli("run", flow, "--input", write("in.jsonl", [{"n": 1}] * 40)).stderr
    assert api.most_in_flight == 6


def test_a_wrong_url_stops_run_and_eval(cli, flow_file, write):
    flow = flow_file(node(url=f"'http://127.0.0.1:{free_port()}'"))
    cases = write("cases.yaml", "cases: [{input: {}, expected: {}}]")
    running = cli.start("run", flow, "--input", write("in.jsonl", [{"n": 1}]))
    evaluating = cli.start("eval", flow, "--set", cases, "--real-tools")
    for process in (running, evaluating):
        assert process.popen.wait(90) == 2
        assert "Connection refused" in process.output.splitlines()[-1]


@pytest.mark.parametrize(("status", "probed"), [(503, 503), (500, 500), (502, 404)])
async def test_one_run_outlasts_a_long_outage(bench, api, quick, status, probed):
    """Also behind a gateway that answers the probe itself."""
    api.script = lambda request: Status(status if request.method == "POST" else probed)
    flow = await bench(node("max_attempts: 1"))
    running = asyncio.ensure_future(flow.run({"text": "pay"}))
    assert str(status) in await outage_of(flow)
    await tried_for(api, 3 * endpoint.SHORT_RETRY_SECONDS, running)
    api.reply_with({})
    assert (await running).status == "succeeded"
    assert len({request.headers["idempotency-key"] for request in posts(api)}) == 1
    assert {(r.method, r.path, r.body) for r in api.seen if r.method != "POST"} == {
        ("OPTIONS", "/", b"")
    }


async def test_a_server_that_is_down_is_waited_for_beyond_retry_for(bench, api, quick):
    api.reply_with(Status(503))
    flow = await bench(node("retry_for: 1ms"))
    running = asyncio.ensure_future(run_together(flow, "abc"))
    await until(lambda: len(posts(api)) > 12)
    api.reply_with({})
    assert statuses(await running) == ["succeeded"] * 3


@pytest.mark.parametrize("count", [1, 4, 14])
@pytest.mark.parametrize("reply", [500, 503, "silence"])
async def test_bad_records_fail_though_they_are_all_the_traffic(bench, api, quick, count, reply):
    api.script = lambda r: (
        Status(404)
        if r.method != "POST"
        else after(60, {})
        if reply == "silence"
        else Status(reply)
    )
    flow = await bench(node(f"retry_for: 300ms, timeout: {0.05 if reply == 'silence' else 60}"))
    results = await run_together(flow, ["bad"] * count)
    assert [result.error.code for result in results] == ["tool_error"] * count
    assert flow.engine.executors["a"].outage is None


async def test_a_lone_500_fails_long_before_retry_for(bench, api, quick):
    api.script = lambda request: Status(500, "it broke") if request.path == "/bad" else {}
    assert "500: it broke" in (await (await bench(node())).run({"text": "bad"})).error.message


async def test_a_500_for_every_call_is_an_outage_though_the_probe_is_answered(bench, api, quick):
    api.script = lambda request: Status(500) if request.method == "POST" else {}
    running = asyncio.ensure_future(run_together(await bench(node()), "abc"))
    await tried_for(api, 4 * endpoint.SHORT_RETRY_SECONDS, running)
    api.reply_with({})
    assert statuses(await running) == ["succeeded"] * 3


async def test_the_last_500_of_an_outage_is_not_blamed_on_its_call(bench, api, quick):
    api.script = lambda request: Status(500) if request.method == "POST" else {}
    running = asyncio.ensure_future(run_together(await bench(node()), "abc"))
    await tried_for(api, 4 * endpoint.SHORT_RETRY_SECONDS, running)
    held, answered = [], []

    def recover(request):
        if request.method != "POST":
            return {}
        if request.path == "/a" and not held:
            held.append(request)
            return when(lambda: len(answered) == 2, Status(500), 0.05)
        if not held:
            return Status(500)
        answered.append(request)
        return {}

    api.script = recover
    assert statuses(await running) == ["succeeded"] * 3


async def test_bad_records_fail_soon_if_others_sent_with_them_succeeded(bench, api, quick):
    api.script = lambda r: Status(500) if r.path == "/x" else after(0.01, {})
    results = await run_together(await bench(node()), "xxxxxo")
    assert statuses(results) == ["failed"] * 5 + ["succeeded"]


@pytest.mark.parametrize(("seconds", "failures"), [(60, 8), (0.3, 0)])
async def test_on_error_queues_only_while_the_server_answers(bench, api, seconds, failures):
    api.script = lambda _: after(seconds, {})
    flow = await bench("""
        nodes:
          a: {type: http, url: "${API}", timeout: 1.5s, max_in_flight: 1, on_error: b}
          b: {type: script, code: return 1}
        """)
    began = time.monotonic()
    await run_together(flow, "x" * 8)
    assert [node_of(record) for record in flow.pending].count("b") == failures
    assert time.monotonic() - began < 8  # one after the other, the timeouts would take 12 s


async def test_a_bad_record_fails_though_throttling_comes_between(bench, api, quick):
    replies = cycle([Status(500, "it broke"), Status(429)])
    api.script = lambda request: next(replies) if request.method == "POST" else {}
    result = await (await bench(node("retry_for: 0.1ms"))).run({"text": "bad"})
    assert "it broke" in result.error.message


async def test_a_bad_record_among_others_fails_and_pauses_nothing(bench, api, quick):
    api.script = lambda request: Status(503) if request.path == "/bad" else {}
    flow = await bench(node("max_attempts: 2"))
    await flow.enqueue({"text": "bad"})
    bad = asyncio.ensure_future(flow.runtime.deliver(flow.pending.pop()))
    while not bad.done():
        assert (await flow.run({"text": "good"})).status == "succeeded"
    (failed,) = [result for result in flow.results if result.error]
    assert "while other calls succeeded" in failed.error.message


@pytest.mark.parametrize("refusal", [Status(503), Status(429, "", {"retry-after": "0.05"})])
async def test_a_broken_endpoint_does_not_stall_its_neighbour(bench, api, quick, refusal):
    api.script = lambda request: refusal if request.path == "/broken" else {}
    flow = await bench("""
        nodes:
          pick: {type: switch, cases: [{when: "$vars.start.output.text == 'x'", next: a}], default: b}
          a: {type: http, url: "${API}/broken"}
          b: {type: http, url: "${API}/fine"}
        """)
    await run_together(flow, "x" * 200)
    records = flow.take_all_pending()
    stuck = asyncio.gather(*map(flow.runtime.deliver, records))
    await outage_of(flow)
    for _ in range(3):
        assert (await flow.run({"text": "y"})).status == "succeeded"
    assert len(flow.results) == 3
    stuck.cancel()
    await asyncio.wait([stuck])
    stuck.exception()


async def test_on_error_does_not_wait_for_a_pause_that_another_node_caused(bench, api):
    api.reply_with(Status(429, "", {"retry-after": "3000"}))
    flow = await bench("""
        nodes:
          hasty: {type: http, url: "${API}/1", on_error: a}
          a: {type: http, url: "${API}/2"}
        """)
    waiting = asyncio.ensure_future(flow.run())
    await outage_of(flow)
    await run_together(flow, "x")
    assert [node_of(record) for record in flow.pending] == ["a"]
    assert [request.path for request in api.seen] == ["/1", "/2", "/1"]
    waiting.cancel()


async def test_neither_queueing_nor_an_outage_counts_against_timeouts(bench, api, model):
    api.reply_with(Status(429, "", {"retry-after": "2.5"}), lambda _: after(0.1, {}))
    model.reply_with(calls(*[call("get", {})] * 25), answer("done"))
    tool = "{type: http, url: '${API}', timeout: 2s, max_in_flight: 1}"
    flow = await bench(
        f"nodes: {{a: {{type: agent, prompt: hi, timeout: 2s, tools: {{get: {tool}}}}}}}"
    )
    assert (await flow.run()).status == "succeeded"
    assert (model.calls[1].tool_results, api.most_in_flight) == (["{}"] * 25, 1)


async def test_calls_in_flight_are_capped_by_default(bench, api):
    api.script = lambda _: when(lambda: len(api.seen) >= 64, {}, 0.1)
    await run_together(await bench(node()), map(str, range(150)))
    assert api.most_in_flight == 64


async def test_a_repeat_is_the_same_request_with_a_key(bench, api, quick):
    api.reply_with(Status(503), {})
    keys = "idempotent: false, query: {n: '{{ Math.random() }}'}"
    await (await bench(f"nodes: {{a: {{type: http, url: '${{API}}', {keys}}}}}")).run()
    first, second = ((request.path, request.headers["idempotency-key"]) for request in api.seen)
    assert first == second


async def test_a_redirect_to_a_dead_host_is_no_outage(bench, api, quick):
    api.script = lambda r: Status(302, "", {"location": f"http://127.0.0.1:{dead}"})
    dead = free_port()
    result = await (await bench(node("retry_for: 1ms"))).run({"text": "x"})
    assert "Connection refused" in result.error.message


async def test_an_outage_of_the_token_endpoint_is_waited_out(bench, api, write, quick):
    write("shop.yaml", OPENAPI)
    with Server(lambda _: Status(500)) as tokens:
        auth = f"{{type: oauth2, token_url: '{tokens.url}', client_id: i, client_secret: s}}"
        shop = f"{{base_url: '${{API}}', openapi: shop.yaml, auth: {auth}}}"
        tool = GET_ORDER.replace("type:", "retry_for: 1ms, type:")
        flow = await bench(f"connections: {{shop: {shop}}}\nnodes: {{a: {tool}}}")
        running = asyncio.ensure_future(run_together(flow, "x" * 20))
        assert "token endpoint" in await outage_of(flow)
        tokens.reply_with({"access_token": "granted-token"})
        assert statuses(await running) == ["succeeded"] * 20
    assert (len(api.seen), len(tokens.seen) < 20) == (20, True)


def inserting(path, keys=""):
    return f"""
        connections: {{db: {{database: "sqlite:///{path}"}}}}
        nodes: {{a: {{type: connector, connection: db, sql: insert into notes values (1), {keys}}}}}
        """


def notes_in(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("create table if not exists notes (n)")
        return db.execute("select count(*) from notes").fetchone()[0]


def test_a_database_that_is_down_is_waited_for(cli, kafka, flow_file, tmp_path, name):
    worker = cli.start("worker", flow_file(inserting("mounted/shop.db"))).ready()
    kafka.produce(f"{name}.input", [{}] * 10)
    assert "database 'db'" in eventually(lambda: worker.events("tool paused"))[0]["reason"]
    (tmp_path / "disk").mkdir()
    notes_in(tmp_path / "disk/shop.db")
    (tmp_path / "disk").rename(tmp_path / "mounted")
    assert {result["status"] for result in kafka.wait_for(f"{name}.results", 10)} == {"succeeded"}
    assert notes_in(tmp_path / "mounted/shop.db") == 10


async def test_a_locked_database_is_waited_for(bench, tmp_path, quick):
    notes_in(tmp_path / "shop.db")
    flow = await bench(inserting("shop.db?timeout=0.01"))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("begin exclusive")
        running = asyncio.ensure_future(flow.run())
        assert "is locked" in await outage_of(flow)
    assert ((await running).status, notes_in(tmp_path / "shop.db")) == ("succeeded", 1)


@pytest.fixture
def on_database():
    """Calls a function at the first of each SQLAlchemy event, in the database's thread."""
    counts, listeners = defaultdict(int), []

    def on_database(target, event, act):
        def listener(*arguments):
            counts[event] += 1
            if counts[event] == 1:
                act(*arguments)

        sqlalchemy.event.listen(target, event, listener)
        listeners.append((target, event, listener))

    yield on_database
    for each in listeners:
        sqlalchemy.event.remove(*each)


@pytest.mark.parametrize(("keys", "status"), [("", "failed"), ("idempotent: true", "succeeded")])
async def test_sql_that_may_have_run_is_repeated_only_if_idempotent(
    bench, tmp_path, quick, on_database, keys, status
):
    notes_in(tmp_path / "shop.db")
    on_database(sqlalchemy.Engine, "commit", lambda c: c.connection.dbapi_connection.close())
    result = await (await bench(inserting("shop.db", keys))).run()
    assert result.status == status
    assert status == "succeeded" or "may have run" in result.error.message


async def test_sql_that_timed_out_while_connecting_runs_once(bench, tmp_path, quick, on_database):
    notes_in(tmp_path / "shop.db")
    late, may_connect = [], threading.Event()

    def connect_late(connection):
        late.append(connection)
        may_connect.wait(60)

    on_database(sqlalchemy.Engine, "engine_connect", connect_late)
    assert (await (await bench(inserting("shop.db", "timeout: 1s"))).run()).status == "succeeded"
    may_connect.set()
    await until(lambda: late[0].closed)
    assert notes_in(tmp_path / "shop.db") == 1
