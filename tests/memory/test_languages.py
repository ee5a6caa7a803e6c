"""Examples in one language serve the others, with no setting."""

import pytest

from agents_stream.grounding.memory import memory
from tests.memory.tickets import TICKETS, flow, recalls, table
from tests.support.servers import answer

FOREIGN = {
    "Meine Kreditkarte wurde gestohlen.": ("de", "card"),
    "Mi transferencia bancaria todavía no ha llegado.": ("es", "transfer"),
    "我的密码必须重置。": ("zh", "login"),
}
GERMAN = [
    (f"{subject} {complaint}.", topic)
    for topic, subjects, complaints in (
        (
            "card",
            ("Meine Kreditkarte", "Die neue Bankkarte", "Unsere Girokarte", "Die Karte"),
            ("wurde gestohlen", "ist abgelaufen", "ist zerbrochen", "ist weg", "ist gesperrt"),
        ),
        (
            "transfer",
            ("Meine Überweisung", "Die Zahlung", "Unsere SEPA-Überweisung", "Das Geld"),
            ("ist nicht angekommen", "steht noch aus", "ging doppelt raus", "kam zurück", "fehlt"),
        ),
    )
    for subject in subjects
    for complaint in complaints
]


@pytest.fixture(autouse=True)
def script(model):
    model.reply_with(answer({"topic": "fraud"}))


async def test_english_examples_answer_other_languages(bench, model):
    opened = await bench(flow("precision: 0.9"))
    topics = [(await opened.run({"text": text})).output["topic"] for text in FOREIGN]
    languages = [recall["language"] for recall in recalls(opened)]
    assert list(zip(languages, topics, strict=True)) == list(FOREIGN.values())
    await opened.run({"text": "Welcher Planet hat eigentlich den längsten Tag?"})
    assert len(model.calls) == 1 and recalls(opened)[-1]["doubt"] == "unfamiliar"


async def test_german_examples_answer_english(bench, write):
    write("past.csv", table(GERMAN))
    opened = await bench(flow("precision: 0.9"))
    assert (await opened.run({"text": "My credit card was stolen."})).output["topic"] == "card"


async def test_english_needs_no_multilingual_encoder(bench, monkeypatch):
    monkeypatch.setattr(memory, "multilingual_encoder", pytest.fail)
    opened = await bench(flow())
    for text in [*dict(TICKETS[::7]), "Which planet has the longest day?", "ok"]:
        await opened.run({"text": text})
    assert {recall["language"] for recall in recalls(opened)} == {"en"}


async def test_without_the_encoder_the_model_answers_and_the_trace_says_why(bench, monkeypatch):
    async def unavailable():
        return None

    opened, event = await bench(flow("precision: 0.9")), {"text": next(iter(FOREIGN))}
    with monkeypatch.context() as patch:
        patch.setattr(memory, "multilingual_encoder", unavailable)
        assert (await opened.run(event)).output["topic"] == "fraud"
    assert recalls(opened)[0]["doubt"] == "no_encoder"
    assert (await opened.run(event)).output["topic"] == "card"


async def test_a_language_that_no_encoder_reads_goes_to_the_model(bench):
    opened = await bench(flow())
    await opened.run({"text": "Kadi yangu ya benki imeibiwa jana usiku, tafadhali nisaidie."})
    assert (recalls(opened)[0]["doubt"], recalls(opened)[0]["language"]) == (
        "unknown_language",
        "sw",
    )
