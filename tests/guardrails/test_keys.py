"""A key as the word that names its value. The data is made up."""

import json

import pytest

from agents_stream.guardrails.redaction import Redactor
from tests.support.servers import Status, answer, call, calls

CUSTOMER = {
    "ssn": "536904399",
    "account_number": 12345678,
    "passportNumber": "C01X00T47",
    "drivers_license": ["D1234567"],
    "api_key": "9f8a7b6c5d4e3f2a1b0c",
    "password": "hunter2xyz",
}
MASKED = {
    "ssn": "<SSN_1>",
    "account_number": "<BANK_ACCOUNT_1>",
    "passportNumber": "<PASSPORT_1>",
    "drivers_license": ["<DRIVING_LICENCE_1>"],
    "api_key": "<SECRET_1>",
    "password": "<SECRET_2>",
}
ENTITIES = "entities: [ssn, bank_account, passport, driving_licence, secret, phone, email]"
RAW = ("536904399", "12345678", "C01X00T47", "D1234567", "9f8a7b6c5d4e", "hunter2")


def mask(keys):
    return f"guardrails: [{{check: pii, {ENTITIES}, action: mask, {keys}}}]"


def leaks(flow, model):
    written = str([*(r.body for r in model.seen), *(t.model_dump_json() for t in flow.traces)])
    return [value for value in RAW if value in written]


def with_tool(of_agent="", of_tool=""):
    tool = f"{{type: http, url: '${{API}}', {of_tool}}}"
    return f"nodes: {{a: {{type: agent, prompt: Hi, tools: {{get: {tool}}}, {of_agent}}}}}"


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        ("customerSSN", 536904399, "SSN"),
        ("tax_id", "536904399", "SSN"),
        ("bankAccountNo", 1234567, "BANK_ACCOUNT"),
        ("sort-code", "309634", "BANK_ACCOUNT"),
        ("routing_number", "021000021", "ROUTING_NUMBER"),
        ("swiftCode", "COBADEFFXXX", "SWIFT"),
        ("Passport Number", "C01X00T47", "PASSPORT"),
        ("driversLicense", "D1234567", "DRIVING_LICENCE"),
        ("home_phone2", "5550187", "PHONE"),
        ("lat", 48.85837, "COORDINATES"),
        ("X-API-Key", "9f8a7b6c5d4e3f2a1b0c", "SECRET"),
        ("accessToken", "0123456789abcdef0123456789abcdef", "SECRET"),
        ("newPassword", "correct horse, battery", "SECRET"),
        ("password", "$3cr3t&amp;x=1", "SECRET"),
        ("dbpassword", "my dog is 7", "SECRET"),
        ("secret", "qhzkvbnrtwxplmsd", "SECRET"),
        ("passport", "c01x00t47", "PASSPORT"),
        ("passcode", 4821, "SECRET"),
    ],
)
def test_a_trace_hides_what_a_key_names(key, value, kind):
    hide, hidden = Redactor().value, f"<{kind}>"
    assert hide({key: value, "n": 1}) == {key: hidden, "n": 1}
    assert hide([{key: [value] * 5}]) == [{key: [hidden] * 5}]
    assert hide({key: [{"value": value}]}) == {key: [{"value": hidden}]}
    as_text = hide(json.dumps({key: [str(value)] * 5}))
    assert as_text == json.dumps({key: [hidden] * 5})
    assert str(value) not in str(hide([{key: value, "note": "x " * 100}] * 300))


def test_an_id_or_a_ticket_can_still_hold_a_phone_number():
    given = {"sender_id": "212-555-0187", "ticket": "212-555-0187 is mine"}
    assert Redactor().value(given) == {"sender_id": "<PHONE>", "ticket": "<PHONE> is mine"}


def test_keys_that_only_sound_like_it_change_nothing():
    plain = {
        **dict.fromkeys(["idempotency_key", "key", "nextPageToken", "cache_key"], "9f8a7b6c5d4e"),
        **dict.fromkeys(["max_tokens", "tax_amount", "account_id", "account_balance"], 123456789),
        "order_id": "212-555-0187",
        "tokens": ["Refunds2024"],
        "token_type": "Bearer2024",
        "password_changed_at": "2025-03-04",
        "password": ["is too short", "", "********", "<SECRET_1>", "${PASSWORD}", True, None],
        "passport": {"expires": "20290304", "number": "unknown"},
        "account": {"balance": 12345678, "id": 12345678},
        "accounts": 3,
    }
    assert Redactor().value(plain) == plain
    assert Redactor("full").value(CUSTOMER) == CUSTOMER


@pytest.mark.parametrize(
    "flow", [with_tool(mask("scope: llm, stage: pre")), with_tool(of_tool=mask("stage: post"))]
)
async def test_a_tools_result_is_masked_by_its_keys(bench, model, api, flow):
    others = {"order_id": "2125550188", "invoice": {"number": 2125550189}}
    api.script = lambda _: CUSTOMER | others
    model.reply_with(calls(call("get", {})), answer("Done."))
    flow = await bench(flow)
    await flow.start()
    assert json.loads(model.calls[1].tool_results[0]) == MASKED | others
    assert leaks(flow, model) == []


@pytest.mark.parametrize("scope", ["agent", "llm"])
async def test_a_prompt_that_leaves_the_key_out_is_masked_and_restored(bench, model, scope):
    model.script = lambda request: answer(request.prompt)
    flow = await bench(f"""
        nodes:
          first: {{type: script, code: return 1, next: a}}
          a:
            type: agent
            inputs: {{passport: {{type: string, value: X99887766}}}}
            prompt: "{{{{ $vars.start.output.account_number }}}} {{{{ $vars.start.output.password }}}} {{{{ $inputs.passport }}}}"
            {mask(f"scope: {scope}, stage: pre")}
            unmask: true
        """)
    assert (await flow.run(CUSTOMER)).output == {"content": "12345678 hunter2xyz X99887766"}
    assert model.calls[0].prompt == "<BANK_ACCOUNT_1> <SECRET_1> <PASSPORT_1>"
    assert leaks(flow, model) == []


async def test_an_event_is_hidden_in_traces_with_no_guardrail(bench, model):
    flow = await bench("nodes: {a: {type: script, code: return $vars.start.output}}")
    assert (await flow.run(CUSTOMER)).output == CUSTOMER
    assert leaks(flow, model) == []


@pytest.mark.parametrize(
    "flow",
    [
        with_tool(mask("scope: llm, stage: pre, paths: [email]")),
        with_tool(of_tool=mask("stage: post, paths: [email]")),
    ],
)
async def test_a_mask_with_paths_screens_an_error_whole(bench, model, api, flow):
    replies = [Status(422, {"email": "zed@example.org"}), {"shop": "shop@example.org"}]
    api.script = lambda _: replies.pop(0)
    model.reply_with(calls(call("get", {})), calls(call("get", {})), answer("Done."))
    await (await bench(flow)).run()
    error, result = model.calls[2].tool_results
    assert ("<EMAIL_1>" in error, "zed" in error) == (True, False)
    assert json.loads(result) == {"shop": "shop@example.org"}
