"""What takes no traffic: versions that can't be loaded, and records that aren't properly signed."""

import json
from hashlib import sha256

from confluent_kafka import TopicPartition

from agents_stream.engine.packing import Blob
from tests.support.kafka import eventually
from tests.support.rollouts import KEY, all_bytes, deploy, follow, send, versions
from tests.support.servers import answer, refusal

SAY = "input: {id: id}\nnodes: {say: {type: script, code: \"return 'WORD'\"}}"
OTHER_KEY = "another-key-that-is-long-enough"


def saying(flow_file, word):
    return flow_file(SAY.replace("WORD", word))


def test_a_version_that_a_worker_cannot_load_takes_no_traffic(
    cli, kafka, model, flow_file, write, name, tmp_path
):
    def refused(body, **options):
        said = cli("deploy", flow_file(body, **options), expect=2, **only_here).stderr
        assert "takes no traffic" in said
        return said

    (tmp_path / "site-packages").mkdir()
    write("site-packages/only_here.py", "")
    write("tools.py", "import only_here\ndef look() -> int: return 1")
    only_here = {"PYTHONPATH": str(tmp_path / "site-packages"), "SHOP_TOKEN": "only-set-here"}
    old = deploy(cli, flow := saying(flow_file, "old"))
    worker = follow(cli, flow)
    assert "There is no index 'help'" in refused(
        "nodes: {a: {type: agent, prompt: x, context: [{index: help}]}}"
    )
    assert "No module named 'only_here'" in refused(
        'nodes: {a: {type: python, function: "tools:look"}}'
    )
    call = 'input: {id: id}\nnodes: {a: {type: http, url: "${API}", headers: {x-token: "${SHOP_TOKEN}"}}}'
    assert "${SHOP_TOKEN} is not set" in refused(call)
    later = (
        f"input: {{topic: {name}-up, from: 2200-01-01}}\nnodes: {{a: {{type: script, code: '1'}}}}"
    )
    assert "is in the future" in refused(later)
    model.reply_with(refusal(404, "The model `scripted` does not exist", "model_not_found"))
    assert "does not exist" in refused("nodes: {a: {type: agent, prompt: x}}")
    assert send(kafka, name, [{"id": 0}], 1)[0]["flow_version"] == old
    assert len(versions(cli, flow)["history"]) == 1

    assert worker.stop() == 0
    assert "none has tried to load it" in cli("deploy", flow_file(call), **only_here).stderr
    worker = follow(cli, flow)
    assert send(kafka, name, [{"id": 1}], 2)[1]["flow_version"] == old
    health = json.loads(worker.get("/healthz")[1])
    assert health["status"] == "degraded"
    assert "${SHOP_TOKEN} is not set" in health["reasons"][0]


def test_a_tampered_or_replayed_record_is_refused(cli, kafka, flow_file, name):
    def reasons(worker):
        return [
            each["reason"][:24] for each in worker.events("a record of the deploy log is refused")
        ]

    old = deploy(cli, flow := saying(flow_file, "old"))
    new = deploy(cli, saying(flow_file, "new"))
    worker = follow(cli, flow)
    first, second = [m for m in kafka.messages(f"{name}.deploys") if m.key() == b"deployment"]
    said = cli("deploy", saying(flow_file, "theirs"), expect=2, AGENTS_STREAM_DEPLOY_KEY=OTHER_KEY)
    assert "its signature is wrong" in said.stderr
    assert (
        "signed with another"
        in cli("rollback", flow, expect=2, AGENTS_STREAM_DEPLOY_KEY=OTHER_KEY).stderr
    )

    altered = json.loads(first.value()) | {
        "sequence": 3,
        "follows": sha256(second.value()).hexdigest(),
    }
    for value, headers in (
        (first.value(), first.headers()),
        (altered, first.headers()),
        (altered, []),
    ):
        kafka.produce(f"{name}.deploys", [value], key=first.key(), headers=headers)
    for part in kafka.messages(f"{name}.versions"):
        content = Blob(**json.loads(part.value())).open().replace(b"'new'", b"'forged'")
        kafka.produce(f"{name}.versions", [Blob.of(content).model_dump()], key=part.key())
    eventually(lambda: len(reasons(worker)) == 4)
    wrong, replayed = "its signature is wrong. ", "it doesn't follow the la"
    assert reasons(worker) == [wrong, replayed, wrong, wrong]
    assert send(kafka, name, [{"id": 0}], 1)[0]["output"] == "new"

    assert worker.stop() == 0
    follow(cli, flow)
    assert send(kafka, name, [{"id": 1}], 2)[1]["output"] == "new"
    assert [each["version"] for each in versions(cli, flow)["history"]] == [old, new]


def test_a_version_whose_only_copy_is_altered_is_not_loaded(cli, kafka, flow_file, name):
    deploy(cli, flow := saying(flow_file, "true"))
    parts = kafka.messages(topic := f"{name}.versions")
    for future in kafka.admin.delete_records([TopicPartition(topic, 0, len(parts))]).values():
        future.result()
    for part in parts:
        content = Blob(**json.loads(part.value())).open().replace(b"'true'", b"'forged'")
        kafka.produce(topic, [Blob.of(content).model_dump()], key=part.key())
    worker = follow(cli, flow)
    assert worker.health() == "paused"
    assert "have been altered" in worker.get("/healthz")[1]
    deploy(cli, flow)
    assert send(kafka, name, [{"id": 0}], 1)[0]["output"] == "true"


def test_no_credential_is_in_any_topic(cli, kafka, model, api, flow_file, write, name):
    planted = {
        "MODEL_KEY": "planted-model-key",
        "SHOP": "planted-in-a-header",
        "HOOK": f"{api.url}/hook?token=planted-in-a-url",
        "UNUSED_SECRET": "planted-but-unused",
    }
    body = """
    # The old key was planted-in-a-comment.
    input: {id: id}
    nodes:
      ask: {type: agent, prompt: "Say ${GREETING}", next: call}  # planted-after-a-value
      call: {type: http, url: "${HOOK}", headers: {authorization: "Bearer ${SHOP}"}}
    """
    model.key, api.script = planted["MODEL_KEY"], lambda request: {"echo": request.headers}
    flow = flow_file(body, api_key="${MODEL_KEY}")
    deploy(cli, flow, GREETING="hello from the deploy", **planted)
    follow(cli, flow, GREETING="hello from the worker", **planted)
    assert send(kafka, name, [{"id": 0}], 1)[0]["status"] == "succeeded"
    assert [request.prompt for request in model.calls] == ["Say hello from the deploy"]
    (call,) = api.calls
    assert (call.path, call.headers["authorization"]) == (
        "/hook?token=planted-in-a-url",
        "Bearer planted-in-a-header",
    )

    said = cli(
        "deploy", flow_file(body, api_key="planted-in-the-file"), expect=2, GREETING="", **planted
    )
    assert "flow.yaml:3:" in said.stderr
    assert "models.default.api_key: a credential is written here" in said.stderr
    stored = all_bytes(kafka, name)
    assert b"${MODEL_KEY}" in stored
    assert b"planted" not in stored + said.stderr.encode()
    assert KEY.encode() not in stored


def test_only_followers_serve_a_deployed_flow_and_run_only_sends(
    cli, kafka, model, flow_file, write, name
):
    body = "input: {id: id}\nnodes: {ask: {type: escalation, args: {question: Go}, next: say}, say: {type: agent, prompt: Hi}}"
    plain = cli.start("worker", flow := flow_file(body)).ready()
    kafka.produce(f"{name}.input", [{"id": "early"}])
    (asked,) = kafka.wait_for(f"{name}.escalations", 1)
    assert "never been deployed" in cli("deploy", flow, "--share", "10%", expect=2).stderr
    assert (
        "AGENTS_STREAM_DEPLOY_KEY is not set"
        in cli("deploy", flow, expect=2, AGENTS_STREAM_DEPLOY_KEY="").stderr
    )
    assert f"{name}.deploys" not in kafka.topics()
    follower = follow(cli, flow)
    assert (follower.health(), plain.running) == ("paused", True)

    assert "1 worker without --follow will now stop" in cli("deploy", flow).stderr
    assert plain.popen.wait(30) == 2
    assert "--follow" in plain.output
    assert "has been deployed" in cli("worker", flow, expect=2).stderr
    deployed = deploy(cli, saying(flow_file, "deployed"))
    model.reply_with(answer("pinned"))
    cli("review", "decide", flow, asked["id"], "--outcome", "approve")
    assert kafka.wait_for(f"{name}.results", 1)[0]["output"]["content"] == "pinned"

    done = cli(
        "run", saying(flow_file, "edited"), "--input", write("rows.jsonl", [{"id": 1}, {"id": 2}])
    )
    assert [json.loads(line)["output"] for line in done.stdout.splitlines()] == ["deployed"] * 2
    assert f"its workers run the rows, under {deployed}" in done.stderr


def test_a_change_of_input_needs_a_whole_deploy_which_workers_follow(cli, kafka, flow_file, name):
    old = deploy(cli, flow := saying(flow_file, "old"))
    worker = follow(cli, flow)
    body = f"""
    input: {{topic: {name}-desk, path: data, id: id}}
    conversation: {{key: "{{{{ $vars.start.output.KEY }}}}"}}
    nodes: {{hold: {{type: wait}}}}
    """
    flow_file(body.replace("KEY", "ticket"))
    for option in (["--share", "10%"], ["--shadow"]):
        said = cli("deploy", flow, *option, expect=2).stderr
        assert f"differs from {old} in `conversation.key`, `input.path`, `input.topic`" in said
    deploy(cli, flow)
    events = [{"data": {"id": n, "ticket": 7}} for n in range(3)]
    kafka.produce(f"{name}-desk", events)
    (result,) = kafka.wait_for(f"{name}.results", 1)
    assert (result["event_ids"], worker.running) == ([0, 1], True)
    eventually(lambda: cli.status(flow)["waiting"] == 1)
    said = cli("deploy", flow_file(body.replace("KEY", "id")), expect=2).stderr
    assert "First let its 1 open run finish" in said


def test_another_variable_for_a_credential_takes_effect_under_the_same_version(
    cli, kafka, api, flow_file, name
):
    def edit(variable):
        return flow_file(
            'nodes: {a: {type: http, url: "${API}", query: {api_key: "${VARIABLE}"}}}'.replace(
                "VARIABLE", variable
            )
        )

    cli.environment |= {"TEST_TOKEN": "for-tests", "PROD_TOKEN": "for-real"}
    version = deploy(cli, flow := edit("TEST_TOKEN"))
    follow(cli, flow)
    send(kafka, name, [{}], 1)
    done = cli("deploy", edit("PROD_TOKEN"))
    assert f"Version {version} was deployed before" in done.stderr
    assert "Workers fill in PROD_TOKEN." in done.stdout
    send(kafka, name, [{}], 2)
    assert [call.path for call in api.calls] == ["/?api_key=for-tests", "/?api_key=for-real"]
