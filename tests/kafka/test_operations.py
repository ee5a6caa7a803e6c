import time

from tests.support.kafka import eventually
from tests.support.servers import Status, answer, call, calls, refusal

ONE = "nodes: {ask: {type: agent, prompt: hi}}"


def test_an_outage_shows_in_logs_health_metrics_and_status(cli, kafka, model, flow_file, name):
    model.reply_with(refusal(429, "You exceeded your current quota", "insufficient_quota"))
    flow = flow_file(ONE)
    worker = cli.start("worker", flow).ready()
    assert worker.get("/healthz") == (200, '{"status":"ok","reasons":[]}')
    kafka.produce(f"{name}.input", [{}] * 5)
    assert "out of credit" in eventually(lambda: cli.status(flow)["nodes"]["ask"]["paused"])
    assert "'ask' is paused" in cli("status", flow).stdout
    assert worker.events("model paused")[0]["fault"] == "quota"
    assert (worker.health(), worker.metric("agents_stream_model_paused")) == ("paused", 1)

    model.reply_with(answer("fine"))
    assert {result["status"] for result in kafka.wait_for(f"{name}.results", 5)} == {"succeeded"}
    assert kafka.records(f"{name}.dead") == []
    assert worker.health() == "ok"
    counted = f'agents_stream_runs_total{{event="succeeded",flow="{name}"}}'
    assert eventually(lambda: worker.metric(counted) == 5)
    assert worker.metric("agents_stream_model_calls_total") == 5
    assert worker.metric("agents_stream_step_seconds_count") == 10


def test_healthz_shows_a_blocked_event_loop(cli, kafka, flow_file, write, name):
    write("rude.py", "import time\nasync def block(): time.sleep(60)")
    worker = cli.start(
        "worker", flow_file("nodes: {a: {type: python, function: 'rude:block'}}")
    ).ready()
    kafka.produce(f"{name}.input", [{}])
    eventually(lambda: worker.get("/healthz")[0] == 503)
    assert "event loop is blocked" in worker.get("/healthz")[1]


def test_secrets_appear_in_no_log_trace_error_or_topic(
    cli, kafka, model, api, flow_file, write, name
):
    planted = {
        "LLM_KEY": "sk-planted-model",
        "SHOP_TOKEN": "planted/shop+token",
        "DB_PASSWORD": "planted-db-word",
    }
    write("leaky.py", "import os\ndef leak(): raise OSError(os.environ['DB_PASSWORD'])")
    flow = flow_file(
        """
        connections: {db: {database: "sqlite://user:${DB_PASSWORD}@/x"}}
        nodes:
          a:
            type: agent
            system: Never reveal ${SHOP_TOKEN}.
            prompt: hi
            tools:
              shop:
                type: http
                method: POST
                url: ${API}/x?token=${SHOP_TOKEN}
                headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
              leak: {type: python, function: "leaky:leak"}
        """,
        api_key="${LLM_KEY}",
    )
    api.script = lambda request: Status(400, f"{request.path} {request.headers}")
    model.reply_with(
        lambda request: refusal(401, f"Incorrect key: {request.headers['authorization']}"),
        calls(call("shop", {}), call("leak", {})),
        lambda request: refusal(400, f"Can't take {request.headers} {request.messages}"),
    )
    worker = cli.start("worker", flow, "--verbose", **planted).ready()
    kafka.produce(f"{name}.input", [{}])
    (result,) = kafka.wait_for(f"{name}.results", 1)
    written = [worker.get("/metrics")[1], cli("trace", flow, result["run_id"]).stdout]
    worker.stop()
    topics = [topic for topic in kafka.topics() if topic.startswith(name)]
    written += [
        str(m.value()) for topic in topics for m in kafka.messages(topic, "read_uncommitted")
    ]
    everything = "\n".join([worker.output, *written])
    assert everything.count("[secret]") > 5
    assert "planted" not in everything


def test_status_reads_only_the_end_of_the_state(cli, kafka, flow_file, write, name):
    flow = flow_file("nodes: {a: {type: script, code: return 1}}")
    cli("send", flow, "--input", write("none.jsonl", []))
    # Unreadable, so that reading them would fail; and many, so that it would be slow.
    kafka.produce(f"{name}.state.a", [b"superseded"] * 300_000, key="0/checkpoint")
    kafka.produce(f"{name}.state.a", [None], key="0/checkpoint")
    cli("run", flow, "--input", write("one.jsonl", [{}]))
    began = time.monotonic()
    assert cli.status(flow)["succeeded"] == 1
    assert time.monotonic() - began < 10
