import json
from pathlib import Path

import pytest

from agents_stream import FlowError, load_flow
from agents_stream.steps.examples import Example
from tests.memory.tickets import REVIEW, TICKETS, flow, recalls, table, teach
from tests.support.servers import answer, call, calls, refusal

STOLEN = {"text": "My debit card was stolen today."}
OFF_TOPIC = {"text": "Which planet has the longest day?"}
MASK = "guardrails: [{check: pii, scope: llm, stage: pre, action: mask}]"


@pytest.fixture(autouse=True)
def script(model):
    model.reply_with(answer({"topic": "login"}))


async def test_a_familiar_ticket_is_answered_with_no_model_call(bench, model):
    opened = await bench(flow())
    result = await opened.run(STOLEN)
    assert result.output == {"content": '{"topic":"card"}', "topic": "card"}
    assert (model.calls, result.usage.model_calls, result.usage.memory_answers) == ([], 0, 1)
    (recall,) = recalls(opened)
    assert recall["source"] == "memory"
    assert recall["confidence"] >= recall["threshold"] > 0.5
    assert recall["examples"][0]["text"] == "My debit card was stolen."


async def test_text_unlike_any_example_goes_to_the_model(bench):
    opened = await bench(flow())
    result = await opened.run(OFF_TOPIC)
    assert (result.output["topic"], result.usage.model_calls) == ("login", 1)
    assert (recalls(opened)[0]["source"], recalls(opened)[0]["doubt"]) == ("model", "unfamiliar")


async def test_with_few_examples_the_nearest_go_into_the_prompt(bench, model, write):
    write("past.csv", table(TICKETS[::3]))
    await (await bench(flow("in_prompt: 2"))).run(STOLEN)
    (request,) = model.calls
    system, *turns = [message["content"] for message in request.messages]
    assert "debit" not in system
    assert turns[1:] == [
        '{"topic":"card"}',
        "Ticket: My debit card was stolen.",
        '{"topic":"card"}',
        "Ticket: My debit card was stolen today.",
    ]


@pytest.mark.parametrize(
    ("memory", "outputs"),
    [("", "topic: string"), ("precision: null", "topic: {enum: [card, transfer, login]}")],
)
async def test_free_text_or_no_precision_always_asks_the_model(bench, model, memory, outputs):
    result = await (await bench(flow(memory, outputs=outputs))).run(STOLEN)
    assert result.output["topic"] == "login"
    assert len(model.calls[0].messages) == 12


async def test_booleans_are_read_from_the_file_and_voted_on_with_the_enum(bench, write):
    rows = [(text, topic, "TRUE" if topic == "card" else "no") for text, topic in TICKETS]
    write("past.csv", table(rows, ("text", "topic", "urgent")))
    outputs = "topic: {type: string, enum: [card, transfer, login]}, urgent: boolean"
    result = await (await bench(flow(outputs=outputs))).run(STOLEN)
    assert (result.output["urgent"], result.usage.memory_answers) == (True, 1)


@pytest.mark.parametrize(
    "guardrail",
    [
        "{check: rule, stage: pre, field: prompt, contains: [stolen]}",
        "{check: rule, stage: post, field: topic, contains: [card]}",
        "{check: rule, scope: llm, stage: post, field: content.topic, contains: [card]}",
    ],
)
async def test_guardrails_still_apply(bench, guardrail):
    result = await (await bench(flow(more=f"guardrails: [{guardrail}]"))).run(STOLEN)
    assert (result.status, result.error.code) == ("blocked", "guardrail")


async def test_an_audit_asks_the_model_unaided_and_changes_no_answer(bench, model):
    # Two disagreements are too few to make memory answer less.
    disputed, topics = [], {f"Ticket: {text}": topic for text, topic in TICKETS}

    def script(request):
        disputed.extend([request.prompt] * (len(disputed) < 2))
        return answer({"topic": "fraud" if request.prompt in disputed else topics[request.prompt]})

    model.script = script
    opened = await bench(flow("audit: 0.5"))
    results = [await opened.run({"text": text}) for text, _ in TICKETS]
    audited = [r for r in results if r.usage.audits]
    assert [r.output["topic"] for r in results] == [topic for _, topic in TICKETS]
    assert 15 < len(audited) == len(model.calls) < 45
    assert all(len(request.messages) == 2 for request in model.calls)
    assert [r.usage.audits_agreed for r in audited] == [0, 0, *[1] * (len(audited) - 2)]


async def test_an_audit_that_fails_does_not_fail_the_run(bench, model):
    model.reply_with(refusal(400, "no"))
    result = await (await bench(flow("audit: 1"))).run(STOLEN)
    assert (result.output["topic"], result.usage.audits, len(model.calls)) == ("card", 0, 1)


async def test_a_correction_outweighs_the_examples_that_it_contradicts(bench, model):
    opened = await bench(flow(more=REVIEW))
    await opened.start(STOLEN)
    await opened.decide(opened.escalations[0], "edit", fields={"topic": "fraud"})
    again = await opened.run({"text": "My debit card was stolen this morning."})
    assert (again.output["topic"], model.calls) == ("fraud", [])
    assert recalls(opened)[-1]["examples"][0]["source"] == "person"
    await opened.start({"text": "The credit card is cracked in half."})
    assert opened.escalations[0].details["content"] == {"topic": "card"}


@pytest.mark.parametrize(
    ("tool", "arguments", "outcome", "fields", "taught"),
    [
        ("fields: {topic: string}", {"question": "?"}, "approve", {"topic": "fraud"}, ["fraud"]),
        ("fields: {topic: string}", {"question": "?"}, "approve", {"topic": "no idea"}, []),
        ("outcomes: {fraud: continue}", {"question": "?"}, "fraud", {}, ["fraud"]),
        ("parameters: {topic: string}", {"topic": "card"}, "approve", {}, ["card"]),
        ("description: Ask.", {"question": "May I?"}, "approve", {}, []),
    ],
)
async def test_what_a_person_tells_an_escalation_tool_is_learnt(
    bench, model, tool, arguments, outcome, fields, taught
):
    model.reply_with(calls(call("ask", arguments)), answer({"topic": "login"}))
    opened = await bench(flow(more=f"tools: {{ask: {{type: escalation, {tool}}}}}"))
    await opened.start(OFF_TOPIC)
    await opened.decide(opened.escalations[0], outcome, fields=fields)
    assert [(e.text, e.source, e.outputs["topic"]) for e in opened.learned] == [
        (OFF_TOPIC["text"], "person", topic) for topic in taught
    ]
    before, after = model.calls
    assert after.messages[: len(before.messages)] == before.messages


@pytest.mark.parametrize(
    ("memory", "kept"),
    [("", 0), ("learn_from_model: true", 1), ("learn_from_model: true, max_examples: 60", 0)],
)
async def test_the_models_answers_are_kept_on_request_and_memorys_own_never(bench, memory, kept):
    opened = await bench(flow(memory))
    await opened.start(OFF_TOPIC)
    await opened.start(STOLEN)
    assert [example.source for example in opened.learned] == ["model"] * kept


async def test_examples_are_masked_on_the_topic_in_prompts_and_in_traces(bench, model, write):
    write("past.csv", table([("Write to old@example.com about snowfall.", "login")]))
    opened = await bench(flow("learn_from_model: true", f"{MASK}\n    unmask: true"))
    await opened.start({"text": "Write to new@example.com about rainfall."})
    assert [example.text for example in opened.learned] == ["Write to <EMAIL> about rainfall."]
    assert model.calls[0].messages[1]["content"] == "Ticket: Write to <EMAIL> about snowfall."
    assert "example.com" not in model.calls[0].body.decode() + json.dumps(recalls(opened))


async def test_an_example_that_no_longer_fits_the_outputs_is_set_aside(bench):
    opened = await bench(flow("learn_from_model: true"))
    await opened.start(OFF_TOPIC)
    (example,) = opened.learned
    example.outputs["topic"] = "retired"
    await teach(opened, example)
    await opened.start(OFF_TOPIC)
    assert {example["source"] for example in recalls(opened)[1]["examples"]} == {"file"}


async def test_an_example_of_format_version_1_is_still_answered_from(bench):
    stored = (Path(__file__).parent.parent / "formats/v1/example.json").read_text()
    opened = await bench(flow())
    example = Example.model_validate_json(stored)
    assert json.loads(stored).items() <= example.model_dump(mode="json").items()
    await teach(opened, example)
    assert (await opened.run({"text": example.text})).output["topic"] == "fraud"


async def test_a_cache_that_cannot_be_used_costs_only_time(bench, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/memory-vectors-v1.sqlite").write_text("not a database, " * 100)
    assert (await (await bench(flow())).run(STOLEN)).usage.memory_answers == 1


@pytest.mark.parametrize(
    ("content", "body", "said"),
    [
        (None, flow().replace("past.csv", "gone.csv"), "gone.csv: No such file"),
        (table(TICKETS, ("text", "topics")), flow(), "Rename the column 'topics'"),
        (None, flow("text: topic"), "`text` names the output"),
        (None, flow("audit: 0.1", outputs="topic: string"), "nothing to audit"),
        (None, flow("precision: 97"), "memory.precision"),
    ],
)
def test_check_finds_what_is_wrong(flow_file, write, content, body, said):
    if content:
        write("past.csv", content)
    with pytest.raises(FlowError, match=r"nodes\.classify\.memory") as raised:
        load_flow(flow_file(body))
    assert said in str(raised.value)


def test_bad_rows_are_reported_and_the_rest_give_a_curve(offline, flow_file, write):
    write("past.csv", table([("Hello", "greeting"), ("", "card"), *TICKETS]))
    done = offline("memory", "curve", flow_file(flow()), "--json")
    assert "line 2: field 'topic'" in done.stderr
    assert "line 3" in done.stderr
    saved = {row["precision"]: row["saved"] for row in map(json.loads, done.stdout.splitlines())}
    assert saved[0.97] > 0.9
    assert saved[0.99] == 0
