"""A trace shows what the servers saw, with every attempt, and hides what must be hidden."""

import asyncio
import json
import sys

import pytest

from agents_stream.models import limiter
from agents_stream.steps.spans import ATTEMPTS, TOOL_REQUEST
from tests.support.providers.rules import Status
from tests.support.servers import Server, answer, call, calls, refusal

AGENT = "type: agent, prompt: '{{ $vars.start.output.text }}'"


def written(flow):
    return json.dumps([trace.model_dump(mode="json") for trace in flow.traces])


def failures(span):
    return [(each.number, each.fault) for each in span.failed_attempts]


def as_sent(traced):
    (part, *_) = traced["parts"]
    return traced["role"], part.get("content", part.get("response"))


async def test_each_call_has_the_messages_that_it_added(bench, model):
    model.reply_with(calls(call("look", {})), answer("prose"), answer({"ok": True}))
    flow = await bench(f"""
        conversation: {{key: one}}
        nodes:
          a: {{{AGENT}, history: 2, outputs: {{ok: boolean}}, tools: {{look: {{type: http, url: '${{API}}'}}}}}}
        """)
    await flow.run({"text": "first"})
    await flow.run({"text": "second"})
    conversation, spans = [], flow.spans("chat")
    assert len(spans) == len(model.calls) == 4
    for span, seen in zip(spans, model.calls, strict=True):
        earlier = span.attributes.get("agents_stream.request.earlier_messages", 0)
        conversation[earlier:] = map(as_sent, span.attributes["gen_ai.input.messages"])
        assert conversation == [
            (m["role"], json.loads(m["content"]) if m["role"] == "tool" else m["content"] or None)
            for m in seen.messages[1:]
        ]
    assert [role for role, _ in conversation] == ["user", "assistant", "user"]
    assert spans[0].attributes["agents_stream.request.tools"] == ["look"]


async def test_a_long_history_loses_its_oldest_turns_and_not_the_prompt(bench, model):
    flow = await bench(f"conversation: {{key: one}}\nnodes: {{a: {{{AGENT}, history: 9}}}}")
    for number in range(8):
        await flow.run({"text": f"{number} " + "word " * 1400})
    known = flow.spans("chat")[-1].attributes
    shown, left_out = (
        known["gen_ai.input.messages"],
        known["agents_stream.request.left_out_messages"],
    )
    sent = [(m["role"], m["content"]) for m in model.calls[-1].messages]
    assert left_out > 0
    assert list(map(as_sent, shown)) == sent[left_out:]


async def test_every_attempt_at_a_model_is_counted_and_a_long_outage_is_cut_short(
    bench, model, monkeypatch
):
    monkeypatch.setattr(limiter, "RAMP_FIRST_GAP", 0.001)
    throttled = refusal(429, "Slow down, ann@example.com", retry_after_ms=1)
    unsupported = refusal(
        400, "Unsupported parameter: 'temperature' is not supported with this model."
    )
    model.reply_with(*[throttled] * 30, unsupported, answer("fine"))
    flow = await bench(f"nodes: {{a: {{{AGENT}}}}}", temperature=0.5)
    await flow.run({"text": "hi"})
    (span,) = flow.spans("chat")
    assert span.attributes[ATTEMPTS] == len(model.calls) == 32
    kept = [*range(1, 6), *range(17, 31)]
    assert failures(span) == [*((number, "throttled") for number in kept), (31, "rejected")]
    assert "429: Slow down, <EMAIL>" in span.failed_attempts[0].error


@pytest.mark.parametrize("content", ["masked", "none"])
async def test_a_fallbacks_attempts_follow_the_models_own(bench, model, content):
    with Server(lambda _: refusal(401, "Wrong key")) as first:
        given = "provider: openai, model: m, base_url"
        flow = await bench(f"""
            traces: {{content: {content}}}
            models:
              default: {{{given}: "{first.url}/v1", fallback: spare}}
              spare: {{{given}: "{model.url}/v1"}}
            nodes: {{a: {{{AGENT}}}}}
            """)
        await flow.run({"text": "hi"})
    (span,) = flow.spans("chat")
    assert span.attributes[ATTEMPTS] == len(first.calls) + len(model.calls) == 2
    assert (failures(span), span.failed_attempts[0].model) == ([(1, "credentials")], "default")
    assert ("Wrong key" in written(flow)) == (content == "masked")


async def test_a_tools_attempts_hold_none_of_the_responses(bench, api):
    api.reply_with(Status(429, "Ann Lee", {"retry-after-ms": "1"}), Status(500, "Ann Lee"), {})
    flow = await bench("nodes: {a: {type: http, url: '${API}/x'}}")
    await flow.run()
    (span,) = flow.spans("execute_tool")
    assert span.attributes[ATTEMPTS] == sum(seen.method == "GET" for seen in api.seen) == 3
    assert failures(span) == [(1, "throttled"), (2, "server")]
    assert "Ann Lee" not in written(flow)


@pytest.mark.parametrize("content", ["masked", "full", "none"])
async def test_a_request_is_traced_without_credentials(bench, api, content):
    hook, planted = "Zq8x1Lm4Np7Rs2Tv5Wy9Ab3C", ["sh0rt", "p1nC0de", "fromdata", "hunter2"]
    flow = await bench(
        f"""
        traces: {{content: {content}}}
        nodes:
          a:
            type: http
            method: POST
            url: "${{HOOK}}?api_key=sh0rt"
            query: {{n: 1}}
            headers: {{X-Shop: "${{SHOP_PASSWORD}}", X-Token: "{{{{ 'from' + 'data' }}}}", X-Kind: refund}}
            body: {{amount: 120, code: "120"}}
            next: b
          b: {{type: process, command: [{sys.executable}, -c, pass, --password, hunter2], env: {{N: "1"}}}}
        """,
        {"HOOK": f"{api.url}/hooks/{hook}", "SHOP_PASSWORD": "p1nC0de"},
    )
    assert (await flow.run()).status == "succeeded"
    assert [each for each in [hook, *planted] if each in written(flow)] == []
    web, program = (span.attributes.get(TOOL_REQUEST) for span in flow.spans("execute_tool"))
    if content == "none":
        assert (web, program) == (None, None)
        return
    (seen,) = api.seen
    assert seen.path == f"/hooks/{hook}?api_key=sh0rt&n=1"
    assert web["url"].endswith("/hooks/[secret]?api_key=[secret]&n=1")
    assert (web["method"], web["body"]) == (seen.method, seen.json)
    hidden = {"x-shop": "[secret]", "x-token": "[secret]"}
    shown = ("x-kind", "content-type", "idempotency-key")
    assert web["headers"] == {name: seen.headers[name] for name in shown} | hidden
    assert program == {
        "command": [sys.executable, "-c", "pass", "--password", "[secret]"],
        "env": {"N": "1"},
    }


async def test_data_that_a_template_takes_from_its_key_is_masked_in_a_request(bench, api):
    flow = await bench("""
        nodes:
          a: {type: http, url: "${API}/{{ $vars.start.output.ssn }}/{{ $vars.start.output.to.trim() }}"}
        """)
    await flow.run({"ssn": "536904399", "to": "ann@example.com"})
    assert api.seen[0].path == "/536904399/ann%40example.com"
    assert flow.spans("execute_tool")[0].attributes[TOOL_REQUEST]["url"].endswith("/<SSN>/<EMAIL>")


async def test_sql_records_and_checked_arguments_are_traced(bench):
    flow = await bench("""
        connections: {shop: {database: "sqlite:///shop.db"}}
        nodes:
          a:
            type: connector
            connection: shop
            sql: "select :note as note"
            args: {note: "code K-47"}
            guardrails: [{check: rule, stage: pre, contains: code, action: mask}]
            next: b
          b: {type: publish, topic: out, key: k, headers: {kind: x}, value: {n: 1}}
        traces: {content: full}
        """)
    await flow.run()
    sql, record = (span.attributes for span in flow.spans("execute_tool"))
    assert sql[TOOL_REQUEST] == {"connection": "shop", "sql": "select :note as note"}
    assert sql["agents_stream.tool.checked_arguments"] == {"note": "<MATCH_1> K-47"}
    assert record[TOOL_REQUEST] == {
        "topic": "out",
        "key": "k",
        "value": {"n": 1},
        "headers": {"kind": "x"},
    }


@pytest.mark.parametrize(
    ("check", "is_hidden"),
    [
        ("field: topic, equals: fraud, action: log", False),
        ("field: topic, not_equals: card, action: log", False),
        ("contains: Fraud, action: log", False),
        ("matches: '^(fraud|legal)$', action: log", False),
        ("matches: '^f.+d$', action: log", False),
        ("matches: frau, action: log", False),
        ("field: topic, equals: fraud, action: mask", True),
    ],
)
async def test_a_rule_hides_a_label_only_if_it_masks_it(bench, model, check, is_hidden):
    model.reply_with(answer({"topic": "fraud"}))
    outputs, guardrail = "{topic: {enum: [fraud, card]}}", f"{{check: rule, stage: post, {check}}}"
    flow = await bench(f"nodes: {{a: {{{AGENT}, outputs: {outputs}, guardrails: [{guardrail}]}}}}")
    await flow.run({"text": "hi"})
    assert flow.spans("guardrail")
    assert flow.traces[-1].output["topic"] == ("<MATCH_1>" if is_hidden else "fraud")
    if "frau," not in check:  # which is also a part of the label in a longer text
        assert ("<MATCH" in written(flow), "fraud" in written(flow)) == (is_hidden, not is_hidden)


async def test_an_events_id_is_masked_only_if_it_is_plainly_personal(bench):
    guardrails = (
        "[{check: pii, stage: pre, action: mask}, {check: rule, matches: 'K-[0-9]+', action: mask}]"
    )
    prompt = "Call {{ $vars.start.output.id }}: {{ $vars.start.output.text }}"
    flow = await bench(
        f"input: {{id: id}}\nnodes: {{a: {{type: agent, prompt: '{prompt}', guardrails: {guardrails}}}}}"
    )

    async def shown(event_id, text=""):
        run_id = (await flow.run({"id": event_id, "text": text})).run_id
        start, last = (trace for trace in flow.traces if trace.run_id == run_id)
        assert start.output["id"] == start.event_id
        return last.event_id

    for plain in ("4155552671", 4155552671, "t2", "ORD-2291"):
        assert await shown(plain, f"My phone is {plain}") == plain
    assert await shown("ann@example.com") == "<EMAIL_1>"
    assert await shown("+14155552671") == "<PHONE_1>"
    assert await shown("4111111111111111") == "<CREDIT_CARD_1>"
    assert await shown("Maria Garcia", "My name is Maria Garcia.") == "<PERSON_1>"
    assert await shown("K-4711") == "<MATCH_1>"


@pytest.mark.parametrize("given", ["4155552671", 4155552671])
async def test_an_id_whose_field_says_that_it_is_personal_is_masked(bench, given):
    flow = await bench("input: {id: from.phone}\nnodes: {a: {type: script, code: return 1}}")
    await flow.run({"from": {"phone": given}})
    assert {trace.event_id for trace in flow.traces} == {"<PHONE>"}
    assert "4155552671" not in written(flow)


async def test_a_pending_step_has_its_attempts_and_its_masked_error(bench, model):
    model.script = lambda _: refusal(429, "Slow down, ann@example.com", retry_after=60)
    flow = await bench(f"nodes: {{a: {{{AGENT}}}}}")
    run_id = await flow.enqueue({"text": "hi"})
    work = asyncio.create_task(flow.runtime.deliver(flow.pending.pop()))
    while not any(
        step.failing for step in await flow.runtime.pending_steps(flow.flow.name, run_id, None)
    ):
        await asyncio.sleep(0.01)
    (step,) = await flow.runtime.pending_steps(flow.flow.name, run_id, None)
    work.cancel()
    assert (step.node, step.failing.call, step.failing.attempts) == ("a", "chat scripted", 1)
    assert "429: Slow down, <EMAIL>" in step.failing.error
    assert 59 < (step.failing.next_try_at - step.failing.failed_at).total_seconds() <= 60
