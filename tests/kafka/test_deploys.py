from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls, refusal

BEFORE = """
input: {id: id}
nodes:
  look: {type: script, code: "return {a: 1}", next: route}
  route:
    type: switch
    cases:
      - {when: $vars.start.output.id == 'kept', next: kept}
      - {when: $vars.start.output.id == 'needy', next: needy}
      - {when: $vars.start.output.id == 'queued', next: queued}
    default: removed
  kept: {type: escalation, args: {question: kept}}
  needy: {type: escalation, args: {question: needy}}
  removed: {type: escalation, args: {question: removed}}
  queued: {type: script, code: return 1}
"""
AFTER = """
input: {id: id}
nodes:
  look: {type: script, code: "return {a: 1}", next: route}
  route: {type: switch, cases: [{when: $vars.start.output.id == 'kept', next: kept}], default: needy}
  kept: {type: escalation, args: {question: kept}, next: added}
  added: {type: script, code: return 'new ending'}
  needy: {type: escalation, args: {question: needy}, next: reads}
  reads: {type: script, code: return $vars.look.output.a}
"""


def test_an_edit_is_warned_of_and_no_run_hangs(cli, kafka, flow_file, name):
    flow = flow_file(BEFORE)
    served = [f"--node={node}" for node in ("start", "look", "route", "kept", "needy", "removed")]
    old = cli.start("worker", flow, *served).ready()
    kafka.produce(f"{name}.input", [{"id": key} for key in ("kept", "needy", "removed", "queued")])
    asked = {each["event_id"]: each for each in kafka.wait_for(f"{name}.escalations", 3)}
    (queued,) = kafka.wait_for(f"{name}.node.queued", 1)
    old.stop()
    assert "No open run" in cli("check", flow, "--live").stdout

    flow_file(AFTER)
    warning = cli("check", flow, "--live", expect=2).stdout
    assert "the node 'removed' was removed" in warning
    assert "now reads $vars.look.output.a" in warning
    named = [key for key, each in (asked | {"queued": queued}).items() if each["run_id"] in warning]
    assert sorted(named) == ["needy", "queued", "removed"]

    cli.start("worker", flow).ready()
    for key in ("kept", "needy"):
        cli("review", "decide", flow, asked[key]["id"], "--outcome", "approve")
    results = {result["event_id"]: result for result in kafka.wait_for(f"{name}.results", 4)}
    finished = results.pop("kept")
    assert (finished["output"], finished["flow_version"]) == ("new ending", queued["flow_version"])
    assert {result["error"]["code"] for result in results.values()} == {"flow_changed"}
    assert cli.json("review", "list", flow, "--json") == []
    ledger = cli.status(flow)
    assert [ledger[count] for count in ("received", "failed", "waiting", "running")] == [4, 3, 0, 0]


def test_check_live_tests_topics_partition_counts_and_models(cli, kafka, model, flow_file, name):
    flow = flow_file("nodes: {a: {type: agent, prompt: hi}}")
    said = cli("check", flow, "--live").stdout
    assert f"{name}.state.a (partitions=1, cleanup.policy=compact)" in said
    assert "Model 'default' answers" in said
    assert not any(topic.startswith(name) for topic in kafka.topics())

    kafka.create(f"{name}.state.a", cleanup_policy="delete")
    model.reply_with(refusal(401, "bad key"))
    said = cli("check", flow, "--live", expect=2).stdout
    assert "Set cleanup.policy=compact" in said
    assert "Check its `api_key`" in said

    kafka.create(f"{name}.node.start")
    kafka.create(f"{name}.node.a", partitions=3)
    assert f"{name}.node.a has 3" in cli("check", flow, "--live", expect=2).stdout
    assert "must share one partition count" in cli("worker", flow, expect=2).stderr


def test_the_ledger_keeps_the_counts_of_an_earlier_upstream_topic(cli, kafka, flow_file, name):
    for count, topic in enumerate([f"{name}-old", f"{name}-new"], 1):
        flow = flow_file(
            f"input: {{topic: {topic}}}\nnodes: {{a: {{type: script, code: return 1}}}}"
        )
        worker = cli.start("worker", flow).ready()
        kafka.produce(topic, [{}])
        kafka.wait_for(f"{name}.results", count)
        worker.stop()
    kafka.admin.delete_topics([f"{name}-old"])[f"{name}-old"].result()
    eventually(lambda: f"{name}-old" not in kafka.topics())
    ledger = cli.status(flow)
    assert (ledger["received"], ledger["succeeded"]) == (2, 2)


def test_check_live_sends_each_agents_tools_and_schema(cli, model, api, flow_file):
    flow = flow_file("""
        nodes:
          sort: {type: agent, prompt: hi, outputs: {code: {type: string, pattern: "^x$"}}, next: reply}
          reply:
            type: agent
            prompt: hi
            outputs: {sent: boolean}
            tools: {refund: {type: http, method: POST, url: "${API}"}}
        """)

    def fussy(request):
        if b'"pattern":' in request.body:
            return refusal(400, "Invalid schema for response_format: no patterns")
        return calls(call("refund", {})) if "tools" in request.json else answer("OK")

    model.script = fussy
    said = " ".join(cli("check", flow, "--live").stdout.split())
    assert "For agent 'sort', model 'default' refused a schema" in said
    assert "takes the tools and schema of agent 'reply'" in said
    assert ("sent" in str(model.seen[-1].json["response_format"]), api.seen) == (True, [])

    no_tools = refusal(400, "This model does not support tools")
    model.script = lambda request: no_tools if "tools" in request.json else answer("OK")
    said = " ".join(cli("check", flow, "--live", expect=2).stdout.split())
    assert "With the tools and schema of agent 'reply'" in said
    assert "does not support tools" in said
