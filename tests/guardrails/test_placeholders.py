"""Placeholders that a model alters, and known values that a tool echoes. All model-written."""

import csv
import json
from pathlib import Path

import pytest

from agents_stream.guardrails.masks import mask_known
from agents_stream.guardrails.placeholders import PlaceholderRepairer
from agents_stream.guardrails.redaction import Redactor
from tests.support.servers import answer, call, calls

EMAIL, CARD = "dana@example.org", "4111111111111111"
MASKS = {
    "<EMAIL_1>": EMAIL,
    "<CREDIT_CARD_1>": CARD,
    "<ADDRESS_1>": "14 Alder Road",
    "<PERSON_1>": "José Ruiz",
    "<PERSON_2>": "李明",
}
MASK = "{check: pii, entities: [email, credit_card], scope: llm, stage: pre, action: mask}"
MAILER = f"""
nodes:
  a:
    type: agent
    prompt: "Ticket: {{{{ $vars.start.output }}}}"
    guardrails: [{MASK}]
    unmask: true
    tools:
      mail: {{type: http, method: POST, url: "${{API}}", parameters: {{to: string}}, body: "{{{{ $args }}}}", unmask: true}}
"""


def mended(written, also_shown=""):
    return PlaceholderRepairer(MASKS, f"{' '.join(MASKS)} {also_shown}").repair(written)


@pytest.mark.parametrize(
    "altered",
    [
        *["[EMAIL_1]", "EMAIL_1", "<email_1>", "<EMAIL>", "{{EMAIL_1}}", "{EMAIL_1}", "${EMAIL_1}"],
        *["&lt;EMAIL_1&gt;", "&#60;EMAIL_1&#62;", "%3CEMAIL_1%3E", r"\u003cEMAIL_1\u003e"],
        *[r"<EMAIL\_1>", r"\<EMAIL\_1\>", r"EMAIL\_1", "<EMAIL_1", "EMAIL_1>", "<Email1>"],
        *["<EMAIL-1>", "<EMAIL_01>", "<EMAIL_1/>", "<E-MAIL_1>", "<EMAIL_ADDRESS_1>"],
        *["[email_1]", "«EMAIL_1»", "【EMAIL_1】"],
        *["_EMAIL_1_", "__EMAIL_1__", "<EMAIL_1></EMAIL_1>"],
        *["<EMAIL 1>", "< EMAIL_1 >", "{{ EMAIL_1 }}", "[EMAIL 1]", "\uff1cEMAIL_1\uff1e"],
    ],
)
def test_an_altered_placeholder_is_restored(altered):
    written = {"to": [altered], altered: f"Mail {altered}, 发到{altered}谢谢", "n": 1}
    exact = "<EMAIL_1>"
    assert mended(written) == {"to": [exact], exact: f"Mail {exact}, 发到{exact}谢谢", "n": 1}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("<credit card 1> of <NAME_2>", "<CREDIT_CARD_1> of <PERSON_2>"),
        ("[EMAIL_1](mailto:EMAIL_1)", "[<EMAIL_1>](mailto:<EMAIL_1>)"),
        ("<a href=mailto:EMAIL_1>PERSON_1</a>", "<a href=mailto:<EMAIL_1>><PERSON_1></a>"),
        ("[PERSON_1, PERSON_2]", "[<PERSON_1>, <PERSON_2>]"),
        ("<to EMAIL_1>", "<to <EMAIL_1>>"),
        *((whole, "<EMAIL_1>") for whole in ("[EMAIL]", "<email>", "{{email}}", "EMAIL 1")),
    ],
)
def test_text_around_an_altered_placeholder_stays(written, meant):
    assert mended(written) == meant


@pytest.mark.parametrize(
    "written",
    [
        *["<EMAIL_2>", "EMAIL_2", "[EMAIL_2]", "<PERSON>", "<PHONE_1>", "<PHONE>"],
        *["EMAIL_1@example.com", "Sent to [EMAIL].", {"<EMAIL_1>": 1, "[EMAIL_1]": 2}],
        *["<CORREO_1>", "Hola <PERSONA_1>", "<STEP_1>", "_EMAIL_2_", "<EMAIL_2></EMAIL_2>"],
        *["<MAIL_1>", "<EMAIL_1>dana</EMAIL_1>"],
    ],
)
def test_one_that_cannot_be_told_is_refused_also_after_the_refusal_was_shown(written):
    with pytest.raises(ValueError, match="placeholder") as first:
        mended(written)
    with pytest.raises(ValueError, match="placeholder"):
        mended(written, str(first.value))


@pytest.mark.parametrize(
    "text",
    [
        "<PERSON_1> <<EMAIL_1>>, [<EMAIL_1>], &lt;<EMAIL_1>&gt;",
        "<address>",
        "<address>here</address> <ADDRESS>x</ADDRESS> <ADDRESS_2>y</ADDRESS_2> <email_1>x</email_1>",
        "email_1",
        "EMAIL",
        "Send an EMAIL 1 day later. See [Email 1], row[email_1] and [EMAIL](https://example.org).",
        "MY_EMAIL_1 EMAIL_1_FILE STEP_1 <STEP_1>x</STEP_1> _EMAIL_1 NAME_1 PHONE_1 curl <URL>",
        "Dear {{name}}, type <email> &amp; 100%25",
    ],
)
def test_other_text_is_untouched(text):
    assert mended({text: text}) == {text: text}


@pytest.mark.parametrize(
    "text",
    [
        "[EMAIL_1]",
        "EMAIL_1",
        "<EMAIL>",
        "<EMAIL_2>",
        "ADDRESS 1",
        "ADDRESS_2",
        "<STEP_1>",
        "_EMAIL_1_",
    ],
)
def test_what_a_user_or_a_tool_wrote_is_untouched(text):
    assert mended(text, json.dumps({"text": f"The form says:\n{text} here"})) == text


@pytest.mark.parametrize(
    ("echo", "masked"),
    [
        (f"卡号{CARD}已冻结", "卡号<CREDIT_CARD_1>已冻结"),
        ("卡号\uff14" + "\uff11" * 15, "卡号<CREDIT_CARD_1>"),
        ("请问李明在吗", "请问<PERSON_2>在吗"),
        (json.dumps(f"to\n{EMAIL}\tJosé Ruiz"), r'"to\n<EMAIL_1>\t<PERSON_1>"'),
        ("Jos&eacute;&nbsp;Ruiz %3Cdana%40example.org%3E", "<PERSON_1> %3C<EMAIL_1>%3E"),
        ({f"卡号{CARD}": 1}, {"卡号<CREDIT_CARD_1>": 1}),
    ],
)
def test_a_known_value_is_masked_however_it_is_echoed(echo, masked):
    assert mask_known(echo, MASKS) == masked


def test_a_known_value_is_not_found_in_a_longer_word_or_a_placeholder():
    text = "Anna Annäherung <PERSON_1> Ann"
    masks = {"<PERSON_1>": "Ann", "<MATCH_1>": "PERSON_1"}
    assert mask_known(text, masks) == "Anna Annäherung <PERSON_1> <PERSON_1>"


@pytest.mark.parametrize("unit", [f"请发到{EMAIL}", "card 4111 1111 1111 1111 "])
def test_a_trace_cuts_no_value_in_half(unit):
    for padding in range(len(unit)):
        shown = Redactor().text("好" * padding + unit * 30 + "好" * padding, 400)
        assert not any(part in shown for part in ("111", "dan", "org", "@")), shown


@pytest.mark.parametrize(
    "typed", [f"to:\n{EMAIL}", "dana&#64;example.org", "发到dana%40example.org。"]
)
async def test_a_tool_and_the_output_get_the_real_value(bench, model, api, typed):
    api.script = lambda request: {"log": f"已发到{request.json['to']}了"}
    model.reply_with(calls(call("mail", {"to": "<EMAIL>"})), answer("Sent to [EMAIL_1]."))
    flow = await bench(MAILER)
    assert (await flow.run({"text": typed})).output == {"content": f"Sent to {EMAIL}."}
    assert [request.json for request in api.seen] == [{"to": EMAIL}]
    seen = [request.body.decode() for request in model.seen]
    assert "dana" not in str([*seen, *(trace.model_dump_json() for trace in flow.traces)])


async def test_a_made_up_placeholder_never_reaches_a_tool_however_often_it_is_tried(
    bench, model, api
):
    model.reply_with(calls(call("mail", {"to": "<EMAIL_2>"})))
    result = await (await bench(MAILER)).run({"text": EMAIL})
    assert (result.error.code, api.seen) == ("tool_error", [])
    assert "as you were given it: <EMAIL_1>" in model.calls[1].tool_results[0]


async def test_a_file_tools_model_is_mended_too(bench, model, write):
    write("a.csv", "note,n\nWrite to dana&#64;example.org today,1\n")
    model.reply_with(answer({"to": "<EMAIL_7>"}), answer({"to": "{{email}}"}))
    flow = await bench(f"""
        files: {{roots: [.], output: out}}
        nodes:
          a:
            type: batch_transform
            args: {{file: a.csv, instruction: Read., columns: [to]}}
            guardrails: [{MASK}]
            unmask: true
        """)
    written = Path((await flow.run()).output["file"]["uri"]).read_text().splitlines()
    assert ([row["to"] for row in csv.DictReader(written)], len(model.calls)) == ([EMAIL], 2)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("我要退款了", "我要<MATCH_1>了"),
        ("请refund吧", "请<MATCH_1>吧"),
        (r"a\nrefund refunds", r"a\n<MATCH_1> refunds"),
    ],
)
async def test_a_rules_words_are_found_without_spaces_and_after_escapes(bench, model, text, masked):
    model.reply_with(answer("Yes."))
    rule = "{check: rule, contains: [退款, refund], stage: pre, action: mask}"
    agent = f"{{type: agent, prompt: '{{{{ $vars.start.output.text }}}}', guardrails: [{rule}]}}"
    await (await bench(f"nodes: {{a: {agent}}}")).run({"text": text})
    assert model.calls[0].prompt == masked


async def test_a_filter_drops_its_field_from_the_content_of_a_mended_answer(bench, model):
    model.reply_with(answer({"to": "[EMAIL_1]", "note": "internal"}))
    drop = "{check: rule, contains: internal, field: note, stage: post, action: filter}"
    flow = await bench(
        MAILER.replace(MASK, f"{MASK}, {drop}") + "    outputs: {to: string, note: string}"
    )
    output = (await flow.run({"text": EMAIL})).output
    assert output == {"content": f'{{"to":"{EMAIL}"}}', "to": EMAIL}


async def test_feedback_that_quotes_a_made_up_placeholder_does_not_let_it_pass(bench, model, api):
    model.reply_with(answer({"n": "<EMAIL_2>"}), calls(call("mail", {"to": "<EMAIL_2>"})))
    result = await (await bench(MAILER + "    outputs: {n: integer}")).run({"text": EMAIL})
    assert (result.status, api.seen) == ("failed", [])


async def test_a_tools_own_parameter_is_no_placeholder(bench, model, api):
    model.reply_with(calls(call("mail", {"EMAIL_1": "<EMAIL_1>"})), answer("Sent."))
    await (await bench(MAILER.replace("{to: string}", "{EMAIL_1: string}"))).run({"text": EMAIL})
    assert [request.json for request in api.seen] == [{"EMAIL_1": EMAIL}]
