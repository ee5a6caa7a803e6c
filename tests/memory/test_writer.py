"""An agent with an enum and free text: memory settles the one, and a cheaper model writes the rest."""

import json

import pytest

from agents_stream import FlowError, load_flow
from tests.memory.tickets import REVIEW, TICKETS, flow, recalls, table
from tests.support.servers import answer

STOLEN = {"text": "My debit card was stolen today."}
OFF_TOPIC = {"text": "Which planet has the longest day?"}
TOPIC = "topic: {type: string, enum: [card, transfer, login, fraud]}"
OUTPUTS = f"{TOPIC}, reply: string"
WITH_REPLIES = [(text, topic, f"About your {topic}.") for text, topic in TICKETS]


@pytest.fixture
def two_models(model):
    """Returns a flow with the models `default` and `small`. Each answers what it is asked for."""

    def script(request):
        written = {"reply": f"from {request.json['model']}"}
        return answer(written | ({"topic": "login"} if "topic" in asked_for(request) else {}))

    def two_models(memory="writer: small", more="", outputs=OUTPUTS):
        server = {"provider": "openai", "base_url": f"{model.url}/v1"}
        models = {"default": server | {"model": "large"}, "small": server | {"model": "small"}}
        return f"models: {json.dumps(models)}{flow(memory, more, outputs)}"

    model.script = script
    return two_models


def asked_for(request):
    return set(request.json["response_format"]["json_schema"]["schema"]["properties"])


def shown_answers(request):
    return [json.loads(m["content"]) for m in request.messages if m["role"] == "assistant"]


async def test_the_writer_is_told_the_label_and_writes_only_the_rest(bench, model, two_models):
    opened = await bench(two_models())
    result = await opened.run(STOLEN)
    assert (result.output["topic"], result.output["reply"]) == ("card", "from small")
    (request,) = model.calls
    assert asked_for(request) == {"reply"} and '{"topic":"card"}' in request.prompt
    assert (result.usage.memory_settled, result.usage.memory_answers) == (1, 0)
    assert recalls(opened)[0]["source"] == "writer"


async def test_where_memory_is_unsure_the_agents_own_model_writes_all(bench, two_models):
    result = await (await bench(two_models())).run(OFF_TOPIC)
    assert (result.output["topic"], result.output["reply"]) == ("login", "from large")
    assert not result.usage.memory_settled


async def test_the_writer_cannot_change_the_label(bench, model, two_models):
    model.reply_with(answer({"topic": "fraud", "reply": "Hello"}))
    assert (await (await bench(two_models())).run(STOLEN)).output["topic"] == "card"


@pytest.mark.parametrize("event", [STOLEN, OFF_TOPIC])
@pytest.mark.parametrize("memory", ["writer: small", "precision: null"])
@pytest.mark.parametrize("has_replies", [True, False])
async def test_shown_examples_fit_the_schema_that_is_asked_for(
    bench, model, write, two_models, event, memory, has_replies
):
    if has_replies:
        write("past.csv", table(WITH_REPLIES, ("text", "topic", "reply")))
    await (await bench(two_models(memory))).run(event)
    (request,) = model.calls
    assert [set(each) for each in shown_answers(request)] == [asked_for(request)] * 5 * has_replies
    if not has_replies and "topic" in asked_for(request):
        assert request.prompt.count(" had topic: ") == 5


async def test_a_reviewer_sees_the_whole_answer_and_their_edit_is_learnt(bench, two_models):
    opened = await bench(two_models(more=REVIEW))
    await opened.start(STOLEN)
    (escalation,) = opened.escalations
    assert escalation.details["content"] == {"topic": "card", "reply": "from small"}
    await opened.decide(escalation, "edit", fields={"topic": "fraud"})
    assert (await opened.run(STOLEN)).output["topic"] == "fraud"


async def test_memory_does_not_learn_its_own_label_from_the_writer(bench, two_models):
    opened = await bench(two_models("writer: small, learn_from_model: true"))
    await opened.start(STOLEN)
    await opened.start(OFF_TOPIC)
    assert [example.text for example in opened.learned] == [OFF_TOPIC["text"]]


async def test_an_audit_goes_to_the_agents_own_model(bench, model, two_models):
    opened = await bench(two_models("writer: small, audit: 1"))
    assert (await opened.run(STOLEN)).output["topic"] == "card"
    assert [request.json["model"] for request in model.calls] == ["large", "small"]
    assert opened.spans("audit")[0].attributes["agents_stream.memory.agrees"] is False


@pytest.mark.parametrize(
    ("memory", "outputs", "warned"),
    [
        ("", OUTPUTS, "can't write 'reply'. Set `writer`"),
        ("", "topic: string", "no output is an enum or a boolean"),
        ("writer: small", OUTPUTS, None),
        ("precision: null", OUTPUTS, None),
        ("", TOPIC, None),
    ],
)
def test_check_warns_of_a_memory_that_saves_no_call(flow_file, two_models, memory, outputs, warned):
    warnings = [
        str(each)
        for each in load_flow(flow_file(two_models(memory, outputs=outputs))).warnings
        if "nodes.classify.memory" in str(each)
    ]
    assert [warned in each for each in warnings] == [True] * bool(warned)


@pytest.mark.parametrize(
    ("memory", "outputs", "said"),
    [
        ("writer: smal", OUTPUTS, "'small'"),
        ("writer: small", TOPIC, "nothing to write"),
        ("writer: small", "topic: string", "would never be called"),
        ("writer: small, precision: null", OUTPUTS, "would never be called"),
    ],
)
def test_a_writer_that_cannot_work_is_refused(flow_file, two_models, memory, outputs, said):
    with pytest.raises(FlowError, match=said):
        load_flow(flow_file(two_models(memory, outputs=outputs)))
