from pathlib import Path

import pytest
from pydantic import ValidationError

from agents_stream.guardrails.detectors.pii import Pii

LETTER = "I am Marta Kowalczyk of 14 Alder Road, Leeds LS6 2AB. Write to marta@example.org."


async def found(text, **settings):
    finding = await (await Pii(**settings).open(Path()))(text)
    assert finding.triggered == bool(finding.matches)
    return [(match.type, text[match.start : match.end]) for match in finding.matches]


async def test_names_addresses_and_patterns_are_found_together():
    assert await found(LETTER) == [
        ("PERSON", "Marta Kowalczyk"),
        ("ADDRESS", "14 Alder Road, Leeds LS6 2AB"),
        ("EMAIL", "marta@example.org"),
    ]


@pytest.mark.parametrize(
    "text", ["", " \n", "\u200b", "\ud83d", "ok", "ticket 7", "Can I use Apple Pay in Spain?"]
)
async def test_text_without_personal_data_passes(text):
    assert await found(text) == []


async def test_a_disguised_name_is_found_at_the_end_of_a_long_text():
    name = "M\u0430r\u200bta K\u043ewalczyk"
    text = "The parcel has not arrived\u2026 " * 400 + f"Please ask {name} about it."
    assert await found(text) == [("PERSON", name)]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("4111 1111 1111 1111", ["CREDIT_CARD"]),
        ("Invoice 2024 5555 5555 5555 4444", ["CREDIT_CARD"]),
        ("카드번호4111111111111111입니다", ["CREDIT_CARD"]),
        ("IBAN: DE89 3704 0044 0532 0130 00 100 EUR", ["IBAN"]),
        ("Maria Gonzalez +44 20 7946 0958", ["PERSON", "PHONE"]),
        ("4111 1111 1111 1111 88 Mill Lane", ["CREDIT_CARD", "ADDRESS"]),
    ],
)
async def test_a_value_makes_no_name_or_address_of_its_neighbours(text, kinds):
    assert [kind for kind, _ in await found(text)] == kinds


async def test_an_escaped_name_stands_for_the_real_one():
    scan = await Pii().open(Path())
    (match,) = (await scan(r'"Kind regards,\nJos&eacute; Garc\u00eda"')).matches
    assert (match.type, match.decoded) == ("PERSON", "José García")


async def test_entities_and_thresholds_are_selectable():
    assert await found(LETTER, entities=["email"]) == [("EMAIL", "marta@example.org")]
    assert await found("536-90-4399", entities=["PHONE"]) == []
    assert await found("Try 723 813 111") == [("PHONE", "723 813 111")]
    assert await found("Try 723 813 111", thresholds={"PHONE": 0.8}) == []


async def test_dates_and_urls_count_on_request():
    text = "See https://example.org/a?b=1, by 3 March 2025."
    assert await found(text) == []
    assert await found(text, entities=["URL", "DATE"]) == [
        ("URL", "https://example.org/a?b=1"),
        ("DATE", "3 March 2025"),
    ]


def test_a_threshold_without_effect_is_refused():
    with pytest.raises(ValidationError, match="DATE has a threshold, but is not looked for"):
        Pii(thresholds={"DATE": 0.9})
