import json

import pytest

from agents_stream import FlowError, load_flow
from tests.support.servers import Status, answer, call, calls

PLACES = [(scope, stage) for scope in ("agent", "llm", "tool") for stage in ("pre", "post")]
PLANTED = "xyzzy"


def flow_with(guardrail, on_tool=""):
    return f"""
    nodes:
      a:
        type: agent
        inputs: {{ticket: {{type: object, value: "{{{{ $vars.start.output }}}}"}}}}
        prompt: "{{{{ $inputs.ticket }}}}"
        outputs: {{note: string, kept: string}}
        guardrails: [{guardrail}]
        tools:
          post:
            type: http
            method: POST
            url: ${{API}}
            parameters: {{note: string, kept: string}}
            body: "{{{{ $args }}}}"
            {on_tool}
    """


class Passage:
    """One run through an agent with a tool, with the word planted at one point of it."""

    def __init__(self, model, api, scope, stage):
        self.model, self.api = model, api
        self.point = {
            ("agent", "pre"): "event",
            ("llm", "pre"): "result",
            ("tool", "post"): "result",
            ("llm", "post"): "arguments",
            ("tool", "pre"): "arguments",
            ("agent", "post"): "output",
        }[scope, stage]
        api.script = lambda _: self.content("result")
        model.script = lambda request: (
            answer(self.content("output"))
            if request.tool_results
            else calls(call("post", self.content("arguments")))
        )

    def content(self, point):
        return {"note": f"say {PLANTED}" if point == self.point else "clean", "kept": "yes"}

    def what_went_on(self, flow):
        """What the next in line was given, or None."""
        if self.point == "event":
            return json.loads(self.model.calls[0].prompt) if self.model.calls else None
        if self.point == "arguments":
            return self.api.seen[0].json if self.api.seen else None
        if self.point == "result":
            return json.loads(self.model.calls[1].tool_results[0]) if self.model.calls[1:] else None
        output = flow.results and flow.results[0].output
        return json.loads(output["content"]) if output else None


@pytest.fixture
def passage(bench, model, api):
    async def passage(scope, stage, action, more=""):
        run = Passage(model, api, scope, stage)
        rule = f"{{check: rule, contains: {PLANTED}, scope: {scope}, stage: {stage}, action: {action}, {more}}}"
        flow = await bench(flow_with(rule))
        await flow.start(run.content("event"))
        return flow, run

    return passage


@pytest.mark.parametrize(("scope", "stage"), PLACES)
@pytest.mark.parametrize(
    ("action", "status", "went_on"),
    [
        ("log", "succeeded", {"note": f"say {PLANTED}", "kept": "yes"}),
        ("mask", "succeeded", {"note": "say <MATCH_1>", "kept": "yes"}),
        ("block", "blocked", None),
    ],
)
async def test_log_mask_and_block_act_at_every_scope_and_stage(
    passage, scope, stage, action, status, went_on
):
    flow, run = await passage(scope, stage, action)
    assert (flow.results[0].status, run.what_went_on(flow)) == (status, went_on)
    (span,) = flow.spans("guardrail")
    assert [
        span.attributes[f"agents_stream.guardrail.{k}"] for k in ("scope", "stage", "action")
    ] == [scope, stage, action]
    assert PLANTED not in flow.traces[-1].model_dump_json()


@pytest.mark.parametrize(("scope", "stage"), [place for place in PLACES if place[0] != "llm"])
async def test_filter_drops_the_field_that_matched(passage, scope, stage):
    flow, run = await passage(scope, stage, "filter")
    assert run.what_went_on(flow) == {"kept": "yes"}


async def test_filter_drops_the_named_fields(passage):
    flow, run = await passage("tool", "post", "filter", "drop: [kept]")
    assert run.what_went_on(flow) == {"note": f"say {PLANTED}"}


@pytest.mark.parametrize(("scope", "stage"), PLACES)
@pytest.mark.parametrize("outcome", ["approve", "edit", "approve edits", "reject", "timeout"])
async def test_escalate_holds_the_content_until_a_decision_or_the_timeout(
    passage, model, api, scope, stage, outcome
):
    flow, run = await passage(scope, stage, "escalate", "assignee: safety, timeout: 1h")
    (asked,) = flow.escalations
    assert (run.what_went_on(flow), asked.assignee) == (None, "safety")
    assert PLANTED in json.dumps(asked.details["content"])
    assert ("of 'post' in" in asked.details["question"]) == (scope == "tool")

    edited = {"note": "edited", "kept": "yes"}
    edits = {"prompt": json.dumps(edited), "arguments": [edited], "note": "edited"}
    if outcome == "timeout":
        await flow.advance(3601)
    else:
        fields = {k: v for k, v in edits.items() if k in asked.fields and outcome != "approve"}
        await flow.decide(asked, outcome.removesuffix(" edits"), fields=fields)
    unedited = {"note": f"say {PLANTED}", "kept": "yes"}
    expected = {"approve": unedited, "edit": edited, "approve edits": edited}.get(outcome)
    assert run.what_went_on(flow) == expected
    assert flow.results[0].status == ("succeeded" if expected else "blocked")
    if expected:
        assert (len(model.calls), len(api.seen), len(flow.all_escalations)) == (2, 1, 1)


async def test_an_edit_of_a_typed_reply_must_fit_and_a_null_is_a_value(bench, model):
    model.script = lambda _: answer({"topic": "card", "note": PLANTED})
    rule = f"check: rule, contains: {PLANTED}, stage: post, action: escalate"
    flow = await bench(f"""
    nodes:
      a:
        type: agent
        prompt: Sort it.
        outputs: {{topic: {{enum: [card, fraud]}}, note: {{type: [string, "null"]}}}}
        guardrails: [{{{rule}, scope: llm}}, {{{rule}}}]
    """)
    await flow.start()
    for topic in ("frod", "fraud"):
        edit = {"content": {"topic": topic, "note": PLANTED}}
        flow.send_decision(flow.escalations[0], "approve", fields=edit)
        await flow.settle()
    await flow.decide(flow.escalations[0], "approve", {"note": None})
    assert "is not one of" in flow.refusals[0].reason and len(model.calls) == 1
    assert json.loads(flow.results[0].output["content"]) == {"topic": "fraud", "note": None}


async def test_a_tool_node_is_held_after_its_call_and_not_called_again(bench, api):
    api.reply_with([{"amount": 5}, {"amount": 500}])
    rule = "{check: rule, field: amount, above: 100, stage: post, action: escalate}"
    flow = await bench(f"nodes: {{a: {{type: http, url: '${{API}}', guardrails: [{rule}]}}}}")
    await flow.start()
    await flow.decide(flow.escalations[0], "approve")
    assert (flow.results[0].output, len(api.seen)) == ([{"amount": 5}, {"amount": 500}], 1)


async def test_a_tools_error_text_is_screened_too(bench, model, api):
    api.reply_with(Status(400, f"say {PLANTED}"))
    model.reply_with(calls(call("post", {"note": "", "kept": ""})))
    flow = await bench(flow_with("", f"guardrails: [{{check: rule, contains: {PLANTED}}}]"))
    assert ((await flow.run()).status, len(model.calls)) == ("blocked", 1)


@pytest.mark.parametrize(
    ("guardrail", "on_tool", "words"),
    [
        ("{check: pi}", "", "Did you mean 'pii'"),
        ("{check: pii, acton: mask}", "", "Did you mean 'action'"),
        ("{check: rule, field: a}", "", "a rule needs a test"),
        ("{check: rule, matches: '(?=a)'}", "", "not valid in RE2"),
        ("{check: pii, scope: llm, action: filter}", "", "no fields to drop"),
        ("{check: judge, policy: p, action: mask}", "", "doesn't say where it matched"),
        ("{check: judge, policy: p, model: other}", "", "unknown model 'other'"),
        (
            "{check: rule, scope: llm, stage: post, field: note, above: 1}",
            "",
            "sees no field 'note'",
        ),
        ("{check: rule, scope: tool, stage: pre, field: nte, above: 1}", "", "Did you mean 'note'"),
        ("{check: pii, drop: [a]}", "", "needs `action: filter`"),
        ("", "guardrails: [{check: pii, scope: llm}]", "have `scope: tool`"),
        (
            "",
            "guardrails: [{check: rule, stage: pre, field: nte, contains: a}]",
            "Did you mean 'note'",
        ),
        ("{check: rule, field: ticket, contains: a, stage: pre}", "", "'inputs.ticket'"),
        ("{check: pii, stage: post, action: filter, drop: [kpt]}", "", "Did you mean 'kept'"),
    ],
)
def test_check_finds_a_guardrail_that_would_not_work(flow_file, api, guardrail, on_tool, words):
    with pytest.raises(FlowError, match=words):
        load_flow(flow_file(flow_with(guardrail, on_tool)), {"API": api.url})


async def test_an_edit_must_fit_the_declared_type(bench, api):
    tool = "type: http, url: '${API}/{{ $args.n }}', parameters: {n: {type: integer, minimum: 1}}, args: {n: 500}"
    flow = await bench(
        f"nodes: {{a: {{{tool}, guardrails: [{{check: rule, stage: pre, above: 100, action: escalate}}]}}}}"
    )
    await flow.start()
    for n in (-1, 50):
        flow.send_decision(flow.escalations[0], "edit", fields={"n": n})
        await flow.settle()
    assert "less than the minimum" in flow.refusals[0].reason
    assert [request.path for request in api.seen] == ["/50"]
