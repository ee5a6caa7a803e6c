"""`precision` holds on live traffic: memory answers less where the model disagrees."""

import random

import pytest
from structlog.testing import capture_logs

from agents_stream.grounding.memory.audits import Audits, Guess
from tests.memory.tickets import REVIEW, TICKETS, flow, recalls
from tests.support.servers import answer

CARDS = [text for text, topic in TICKETS if topic == "card"]
TOPICS = {f"Ticket: {text}": topic for text, topic in TICKETS}


def traffic(audits, chance, count, rightness):
    """Returns whether each answer was right. `rightness` is its chance, given its confidence."""
    answers = []
    for _ in range(count):
        confidence = 1 - chance.random() ** 4 / 2
        audits.note(guess := Guess(str(chance.randrange(50)), confidence, confidence > 0.85))
        is_right, is_sampled = chance.random() < rightness(confidence), chance.random() < 0.05
        answered = guess.is_confident and confidence >= audits.threshold
        answered = answered and guess.label not in audits.stopped
        if is_sampled or not answered:
            audits.judge(guess, agreed=is_right, is_sampled=is_sampled)
        answers += [is_right] * answered
    return answers


def test_traffic_like_the_examples_loses_almost_no_answers():
    answers = traffic(Audits("n", 0.95), random.Random(0), 3000, lambda confidence: confidence)
    assert len(answers) > 0.72 * 3000 and sum(answers) / len(answers) > 0.95


def test_harder_traffic_raises_the_threshold_until_it_is_over():
    audits, chance = Audits("n", 0.95), random.Random(0)

    def harder(confidence):
        return confidence / (confidence + 5 * (1 - confidence))

    with capture_logs() as logs:
        traffic(audits, chance, 500, harder)
        answers = traffic(audits, chance, 3000, harder)
    # Left alone, it would get 89% right.
    assert sum(answers) / len(answers) > 0.94 and len(answers) > 0.5 * 3000
    assert any("memory answers less" in each["event"] for each in logs)
    traffic(audits, chance, 1500, lambda confidence: confidence)
    assert audits.threshold == 0


async def test_a_disputed_label_is_stopped_and_given_again_once_the_model_agrees(bench, model):
    model.script = lambda request: answer(
        {"topic": TOPICS[request.prompt].replace("card", "fraud")}
    )
    opened = await bench(flow("audit: 1"))
    with capture_logs() as logs:
        topics = [(await opened.run({"text": text})).output["topic"] for text in CARDS[:6]]
    assert topics == ["card"] * 3 + ["fraud"] * 3
    assert recalls(opened)[-1]["doubt"] == "stopped" and len(model.calls[-1].messages) == 2
    (stop,) = [each for each in logs if "stops giving this label" in each["event"]]
    assert (stop["label"], stop["agreed"]) == ('{"topic":"card"}', "0 of 3")
    assert (await opened.run({"text": "My transfer is delayed."})).usage.memory_answers == 1

    model.script = lambda request: answer({"topic": TOPICS[request.prompt]})
    for text in CARDS * 2:
        await opened.run({"text": text})
    assert (await opened.run({"text": CARDS[0]})).usage.memory_answers == 1


@pytest.mark.parametrize("memory", ["audit: 1", "audit: 1, learn_from_model: true"])
async def test_audits_never_overrule_a_person(bench, model, memory):
    model.reply_with(answer({"topic": "login"}))
    opened = await bench(flow(memory, REVIEW))
    await opened.start({"text": CARDS[0]})
    await opened.decide(opened.escalations[0], "edit", fields={"topic": "fraud"})
    for _ in range(8):
        assert (await opened.run({"text": CARDS[0]})).output["topic"] == "fraud"
