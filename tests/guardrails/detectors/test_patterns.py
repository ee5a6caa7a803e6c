import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents_stream.guardrails.detectors.patterns import find_patterns


def found(text):
    return [(match.type, text[match.start : match.end]) for match in find_patterns(text)]


@pytest.mark.parametrize(
    ("kind", "lead", "value"),
    [
        ("EMAIL", "Write to ", "ann.o'neil+shop@mail.example.org"),
        ("EMAIL", "GET /users?mail=", "ann%40example.org"),
        ("PHONE", "", "+44 20 7946 0958"),
        ("PHONE", "", "(212) 555-0187"),
        ("PHONE", "", "020 7946 0958"),
        ("PHONE", "Call me on ", "9472 1234"),
        ("CREDIT_CARD", "", "4111 1111 1111 1111"),
        ("CREDIT_CARD", "paid\\n", "378282246310005"),
        ("CREDIT_CARD", "My card is ", "4111111111111112"),
        ("IBAN", "", "DE89 3704 0044 0532 0130 00"),
        ("IBAN", "", "GB82 WEST 1234 5698 7654 32"),
        ("IBAN", "", "gb82west12345698765432"),
        ("SWIFT", "The SWIFT code is ", "DEUTDEFF500"),
        ("ROUTING_NUMBER", "Routing: ", "021000021"),
        ("BANK_ACCOUNT", "My account number is ", "31926819"),
        ("SSN", "", "536-90-4399"),
        ("SSN", "SSN ", "536904399"),
        ("ITIN", "", "912-70-3456"),
        ("PASSPORT", "Passport no. ", "C01X00T47"),
        ("DRIVING_LICENCE", "My driver's license number is ", "F162823540116"),
        ("IP_ADDRESS", "from ", "203.0.113.9"),
        ("IP_ADDRESS", "from ", "2001:db8::8a2e:370:7334"),
        ("COORDINATES", "", "48.85837, 2.29448"),
        ("COORDINATES", "", "48°51'30\"N 2°17'40\"E"),
        ("SECRET", "", "sk-" + "aB3" * 10),
        ("SECRET", "", "AKIA" + "EXAMPLE0" * 2),
        ("SECRET", "Authorization: Bearer ", "aB3x" * 6),
        ("SECRET", "my password is ", "hunter22"),
        ("SECRET", "api_key=", "0a1b2c3d4e"),
        ("SECRET", "", "-----BEGIN PRIVATE KEY-----\nQUJD\n-----END PRIVATE KEY-----"),
    ],
)
def test_a_value_is_found_exactly(kind, lead, value):
    assert found(f"{lead}{value} and so on") == [(kind, value)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "run 4111111111111111abcdef0123456789 failed",
        "at 2025-03-04T10:20:30.123456+00:00 and 2025-03-04 10:20:30",
        "1,048,576 bytes, or 1048576",
        "127.0.0.1:9092, 0.0.0.0:8080 and [::1]:9092",
        "550e8400-e29b-41d4-a716-446655440000",
        "started_at 1741083630123, took 0.4111111111111111 s",
        "version 1.2.3.4 of std::vector",
        "[0.12345, 0.54321, 0.99999]",
        "order 4111111111111112 from 1990-1995",
        "My password is wrong, max_tokens: 10000000, token: <SECRET_1>",
        "a swift reply to the CUSTOMER",
    ],
)
def test_ordinary_values_are_left_alone(text):
    assert found(text) == []


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("EMAIL", "an\u200bn@\u0435x\u0430mple\uff0eorg"),
        ("CREDIT_CARD", "\uff14" + "\uff11" * 15),
        ("SSN", "536\u201190\u2011\u206043\u00ad99"),
        ("IBAN", "D\u041589370400440532013000"),
    ],
)
def test_disguises_hide_nothing_and_offsets_are_the_originals(kind, value):
    assert found(f"\ufb01ne\u200d \u2026 {value} ok") == [(kind, value)]


def test_a_password_in_a_url_is_no_email_address():
    assert found("postgres://app:hunter22@db.example.org/shop") == [("SECRET", "hunter22")]


def test_a_card_is_told_from_its_expiry_date():
    assert found("4111 1111 1111 1111 12/29") == [("CREDIT_CARD", "4111 1111 1111 1111")]


@given(st.lists(st.sampled_from(["a@b.org", "+12125550187", " ", "\u200b", "\ufb03"]) | st.text()))
def test_matches_are_in_order_and_apart(parts):
    text = "".join(parts)
    edges = [edge for match in find_patterns(text) for edge in (match.start, match.end)]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])


@pytest.mark.parametrize(
    "unit",
    [
        *["a", "1", "1 ", "1.", "a@", "a.", "%40", "d'", "a:", "eyJ", "sk-", "token=", "\u200b1"],
        *["\\", "&#", "=a+", "C:\\a", "4111 ", "de89 ", "+1 ", "10 ", "卡", "卡@", "://"],
        *["<b>", "<b ", "<b> ", "<b>1 ", "\n>", "a+a=", '"ssn":[', '"pwd":"', "token=&", "4111\t"],
    ],
)
def test_repetition_does_not_make_matching_quadratic(unit):
    started = time.process_time()
    find_patterns("@ :: passport 123456 0.0001 " + unit * (60_000 // len(unit)))
    assert time.process_time() - started < 2
