"""The personal data here is made up. The rows are those of the field reports on leaks."""

import json

import pytest

from tests.support.servers import Status, answer, call, calls, refusal

NAME, EMAIL, CARD = "Maria Gonzalez", "m.gonzalez@example.com", "4111 1111 1111 1111"
TICKET = {"text": f"Hello, my name is {NAME}. Write to {EMAIL} about card {CARD}, only {EMAIL}."}
MASKED = (
    "Hello, my name is <PERSON_1>. Write to <EMAIL_1> about card <CREDIT_CARD_1>, only <EMAIL_1>."
)
MAILER = """
nodes:
  copy: {type: script, code: return $vars.start.output, next: a}
  a:
    type: agent
    system: "The ticket again: {{ $vars.copy.output.text }}"
    prompt: "{{ $vars.start.output.text }}"
    guardrails:
      - {check: judge, policy: Be kind., stage: pre}
      - {check: pii, scope: llm, stage: pre, action: mask}
    tools:
      mail:
        type: http
        method: POST
        url: ${API}/mail
        parameters: {to: {type: string, pattern: "@"}, text: string}
        body: "{{ $args }}"
        unmask: [email]
      note: {type: http, url: "${API}/note", parameters: {text: string}, headers: {X-Note: "{{ $args.text }}"}}
      ask: {type: escalation}
"""
KIND = answer({"reason": "It is kind.", "violates": False})


def leaks(*records):
    written = " ".join(
        each if isinstance(each, str) else each.model_dump_json() for each in records
    )
    # A bare "4111" turns up in random IDs.
    parts = ("Maria", "Gonzalez", "gonzalez", "4111 1", "1111 1111", "41111111")
    return [data for data in parts if data in written]


async def test_placeholders_are_stable_and_restored_only_where_asked_after_a_wait_too(
    bench, model, api
):
    api.script = lambda request: {"sent": request.body.decode()}
    turn = calls(
        call("mail", {"to": "<EMAIL_1>", "text": "Dear <PERSON_1>"}),
        call("note", {"text": "<EMAIL_1>"}),
    )
    model.reply_with(
        KIND, calls(call("ask", {"question": "Write?"})), turn, answer("Wrote to <EMAIL_1>.")
    )
    flow = await bench(MAILER)
    await flow.start(TICKET)
    await flow.decide(flow.escalations[0], "approve")

    assert {request.prompt for request in model.calls[1:]} == {MASKED}
    seen = {request.path: request for request in api.seen}
    assert seen["/mail"].json == {"to": EMAIL, "text": "Dear <PERSON_1>"}
    assert seen["/note"].headers["x-note"] == "<EMAIL_1>"
    assert flow.results[0].output == {"content": "Wrote to <EMAIL_1>."}
    assert leaks(*(request.body.decode() for request in model.seen), *flow.traces) == []


async def test_an_output_that_asks_is_restored_and_its_trace_is_not(bench, model):
    model.reply_with(KIND, answer("Dear <PERSON_1>, <EMAIL_9>"), answer("Dear <PERSON_1>"))
    flow = await bench(MAILER + "    unmask: true")
    assert (await flow.run(TICKET)).output == {"content": f"Dear {NAME}"}
    assert flow.traces[-1].output == {"content": "Dear <PERSON_1>"}


async def test_a_placeholder_in_the_data_never_stands_for_a_real_value(bench, model):
    model.reply_with(KIND, lambda request: answer(request.prompt))
    result = await (await bench(MAILER + "    unmask: true")).run({"text": f"<EMAIL_1> {EMAIL}"})
    assert model.calls[1].prompt == "<EMAIL_1> <EMAIL_2>"
    assert result.output == {"content": f"<EMAIL_1> {EMAIL}"}


@pytest.mark.parametrize("seed", range(2))
async def test_branches_that_use_the_same_number_are_told_apart_at_the_merge(bench, model, seed):
    model.script = lambda request: answer(request.prompt)
    masking = "guardrails: [{check: pii, entities: [email], stage: pre, action: mask}]"
    flow = await bench(
        f"""
        nodes:
          fork: {{type: script, code: return 1, next: [a, b]}}
          a: {{type: agent, prompt: a@example.com, {masking}, next: both}}
          b: {{type: agent, prompt: b@example.com, {masking}, next: both}}
          both: {{type: merge, next: last}}
          last: {{type: agent, prompt: "{{{{ $vars.a.output.content }}}} {{{{ $vars.b.output.content }}}}", unmask: true}}
        """,
        seed=seed,
    )
    assert (await flow.run()).output == {"content": "a@example.com b@example.com"}
    assert model.calls[-1].prompt == "<EMAIL_1> <EMAIL_2>"


async def test_repair_feedback_and_exceptions_leak_nothing(bench, model, api, write):
    write("lookups.py", "def find(text: str): raise KeyError(text)")
    model.reply_with(calls(call("find", {})), answer({"ok": TICKET["text"]}))
    flow = await bench("""
        nodes:
          a:
            type: agent
            prompt: "{{ $vars.start.output.text }}"
            outputs: {ok: boolean}
            guardrails: [{check: pii, stage: pre, action: log}]
            tools:
              find: {type: python, function: "lookups:find", args: {text: "{{ $vars.start.output.text }}"}}
        """)
    result = await flow.run(TICKET)
    assert "my name is <PERSON>. Write to <EMAIL>" in result.error.message
    assert leaks(result, *flow.traces) == []


@pytest.mark.parametrize(
    ("content", "shown", "in_error"),
    [
        ("masked", {"text": "To <EMAIL>", "card": "<CREDIT_CARD>"}, "<EMAIL>"),
        ("none", None, "<EMAIL>"),
        ("full", {"text": f"To {EMAIL}", "card": 4111111111111111}, EMAIL),
    ],
)
async def test_traces_content_with_no_guardrail_at_all(bench, model, content, shown, in_error):
    model.script = lambda request: refusal(400, f"Can't do: {request.prompt}")
    agent = "{type: agent, prompt: '{{ $vars.start.output.text }}'}"
    flow = await bench(f"traces: {{content: {content}}}\nnodes: {{a: {agent}}}")
    result = await flow.run({"text": f"To {EMAIL}", "card": 4111111111111111})
    assert flow.traces[0].output == shown
    assert f"To {in_error}" in result.error.message
    written = json.dumps([trace.model_dump(mode="json") for trace in flow.traces])
    assert (EMAIL in written, "To " in written) == (content == "full", content != "none")


async def test_long_text_is_cut_in_a_trace_without_splitting_an_address(bench):
    flow = await bench("nodes: {a: {type: script, code: return 1}}")
    for padding in range(0, 24, 3):
        await flow.start({"text": "x" * padding + f" {EMAIL}" * 3000})
    assert leaks(*flow.traces) == []
    assert max(len(trace.model_dump_json()) for trace in flow.traces) < 9000


def test_planted_data_reaches_no_model_trace_log_header_or_error(
    cli, kafka, model, api, flow_file, name
):
    api.script = lambda request: Status(422, f"No mailbox: {request.body.decode()}")
    model.reply_with(KIND, calls(call("mail", {"to": "<EMAIL_1>", "text": "Hi"})))
    flow = flow_file("input: {fields: {text: string}}" + MAILER)
    worker = cli.start("worker", flow, "--verbose").ready()
    kafka.produce(f"{name}.input", [TICKET, {"text": [TICKET["text"]]}])
    results = kafka.wait_for(f"{name}.results", 2)
    assert sorted(result["error"]["code"] for result in results) == ["invalid_input", "tool_error"]
    assert api.seen[0].json["to"] == EMAIL
    worker.stop()

    messages = [m for topic in ("traces", "results") for m in kafka.messages(f"{name}.{topic}")]
    written = [f"{m.key()} {m.headers()} {m.value()}" for m in messages]
    written += [f"{request.headers} {request.body}" for request in model.seen]
    written += [str(request.headers) for request in api.seen]
    written += [
        worker.output,
        cli("dead", "list", flow).stdout,
        cli("trace", flow, results[0]["run_id"]).stdout,
    ]
    assert leaks(*written) == []


MASKING = "guardrails: [{check: pii, entities: [email], stage: pre, action: mask}]"


async def test_placeholders_from_loops_and_child_runs_never_stand_for_other_data(
    bench, flow_file, model, api
):
    model.script = lambda request: answer(request.prompt)
    flow_file(
        f"nodes: {{a: {{type: agent, prompt: child@example.com, {MASKING}}}}}",
        "child.yaml",
        flow="child",
    )
    flow = await bench(f"""
        nodes:
          own: {{type: agent, prompt: own@example.com, {MASKING}, next: call}}
          call: {{type: flow, path: child.yaml, next: each}}
          each:
            type: for_each
            items: [one@example.com, two@example.com]
            nodes: {{inner: {{type: agent, prompt: "{{{{ $item }}}}", {MASKING}}}}}
            next: post
          post:
            type: http
            method: POST
            url: ${{API}}
            body: "{{{{ [$vars.own.output, $vars.call.output, ...$vars.each.output].map(o => o.content) }}}}"
            unmask: true
        """)
    await flow.start()
    assert api.seen[0].json == [
        "own@example.com",
        "<EMAIL_2>",
        "one@example.com",
        "two@example.com",
    ]


@pytest.mark.parametrize(
    ("action", "sent"),
    [("block", []), ("mask", [{"text": "To <EMAIL_1>"}]), ("filter", [{"text": "To "}])],
)
async def test_what_a_tools_template_takes_from_vars_is_screened(bench, api, action, sent):
    guardrail = f"{{check: pii, entities: [email], stage: pre, action: {action}}}"
    node = "type: http, method: POST, url: '${API}', body: {text: 'To {{ $vars.start.output.to }}'}"
    await (await bench(f"nodes: {{a: {{{node}, guardrails: [{guardrail}]}}}}")).run({"to": EMAIL})
    assert [request.json for request in api.seen] == sent


async def test_json_escapes_in_a_typed_answer_hide_nothing(bench, model):
    model.reply_with(answer('{"reply": "Contact:\\nbob\\u0040example.org"}'))
    guardrail = "{check: pii, entities: [email], scope: llm, stage: post, action: mask}"
    flow = await bench(
        f"nodes: {{a: {{type: agent, prompt: hi, outputs: {{reply: string}}, guardrails: [{guardrail}]}}}}"
    )
    assert (await flow.run()).output["reply"] == "Contact:\n<EMAIL_1>"
