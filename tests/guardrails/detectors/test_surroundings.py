"""Each kind of value, in what surrounds it in real text. The examples are model-written."""

import html
import json
import quopri
import random
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import iban, luhn

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.escapes import as_read
from agents_stream.guardrails.detectors.patterns import find_patterns

CARD = "4111 1111 1111 1111"
VALUES = [
    ("EMAIL", "", "dana@example.org"),
    ("EMAIL", "", "nina.t+shop@example.org"),
    ("EMAIL", "", "josé@example.org"),
    ("PHONE", "", "+44 20 7946 0958"),
    ("PHONE", "", "+1 555 123 4567"),
    ("PHONE", "", "(212) 555-0187"),
    ("PHONE", "", "212-555-0187"),
    ("PHONE", "", "020 7946 0958"),
    ("PHONE", "", "06 12 34 56 78"),
    ("PHONE", "phone ", "2125550187"),
    ("CREDIT_CARD", "", CARD),
    ("CREDIT_CARD", "", "5555-5555-5555-4444"),
    ("CREDIT_CARD", "", "4012888888881881"),
    ("CREDIT_CARD", "", "3782 822463 10005"),
    ("IBAN", "", "DE89 3704 0044 0532 0130 00"),
    ("IBAN", "", "BE68 5390 0754 7034"),
    ("SSN", "", "536-90-4399"),
    ("SSN", "SSN ", "536 90 4399"),
    ("ITIN", "", "912-70-3456"),
    ("SWIFT", "SWIFT ", "DEUTDEFF500"),
    ("ROUTING_NUMBER", "routing ", "021000021"),
    ("BANK_ACCOUNT", "account ", "31926819"),
    ("PASSPORT", "passport ", "C01X00T47"),
    ("DRIVING_LICENCE", "driving licence ", "F162823540116"),
    ("IP_ADDRESS", "", "203.0.113.9"),
    ("IP_ADDRESS", "", "2001:db8::8a2e:370:7334"),
    ("COORDINATES", "", "48.85837, 2.29448"),
    ("SECRET", "", "sk-" + "aB3" * 10),
    ("SECRET", "password: ", "hunter22"),
]
BY_CUE = ("BANK_ACCOUNT", "PASSPORT", "DRIVING_LICENCE")
ENCODINGS = {
    "json": json.dumps,
    "json in json": lambda text: json.dumps({"body": json.dumps({"text": text})}),
    "repr": ascii,
    "all as \\u": lambda text: "\\u" + text.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"),
    "named entities": lambda text: (
        html.escape(text).replace(" ", "&nbsp;").replace("@", "&commat;")
    ),
    "decimal entities": lambda text: "".join(f"&#{ord(c)};" for c in text),
    "hex entities": lambda text: "".join(c if c.isalnum() else f"&#x{ord(c):X};" for c in text),
    "entities twice": lambda text: html.escape(html.escape(text).replace(" ", "&#32;")),
    "percent": quote,
    "form": lambda text: "text=" + quote_plus(f"see my note {text}"),
    "quoted-printable": lambda text: quopri.encodestring(f"{'x' * 56} {text}".encode()).decode(),
}


def found(text):
    return [(m.type, m.decoded or text[m.start : m.end]) for m in find_patterns(text)]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_escaped_value_is_found_and_stands_for_the_real_one(encoding):
    for kind, cue, value in VALUES:
        # A secret may hold `%` and `=` itself, so it is taken as far as it could reach.
        if kind == "SECRET" and encoding in ("percent", "form", "quoted-printable"):
            continue
        for lead, tail in ("\n\n", "\t\t", "\r\r", "“”", "<>", "\xa0\xa0", "😀😀"):
            text = ENCODINGS[encoding](f"To:{lead}{cue}{value}{tail if kind != 'SECRET' else ''}")
            seen = [(kind, value.replace("\xa0", " ")) for kind, value in found(text)]
            assert seen == [(kind, value)], text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"C:\Users\tom@example.org\mail", "tom@example.org"),
        (json.dumps("C:\\Users\\tom\ndana@example.org"), "dana@example.org"),
        ("card=4012888888881881", "4012888888881881"),
        ("phone=2025550187", "2025550187"),
        ("ip=20.112.52.29", "20.112.52.29"),
        ("EMAIL=\ndana@example.org", "dana@example.org"),
        ("LIKE '%4012888888881881%'", "4012888888881881"),
        ("?a=1&mail=ann+shop+x@example.org", "ann+shop+x@example.org"),
        ("postgres://app:p%40ss%2Fword@db.example.org/shop", "p%40ss%2Fword"),
        ("password=ab%26cd%20ef", "ab%26cd%20ef"),
        (r"password=xk\r9Tq2", r"xk\r9Tq2"),
    ],
)
def test_what_only_looks_like_an_escape_changes_no_value(text, value):
    assert [each for _, each in found(text)] == [value]


@given(st.lists(st.sampled_from([*"\\&%=#;u0a \n", "\\n", "&amp;", "%25", "=\n", "\u200b", "ﬃ"])))
def test_offsets_lead_back_through_every_layer(parts):
    text = f"{''.join(parts)} Z&#90;Z {''.join(parts)}"
    read = as_read(text)
    span = read.restore(Match(start := read.text.index("ZZZ"), start + 3, ""))
    assert text[span.start : span.end] == "Z&#90;Z"


@pytest.mark.parametrize(
    ("lead", "tail"),
    [
        ("请发到", "谢谢"),
        ("订单123。", "。12月"),
        ("これは", "です"),
        ("เลขที่", "ครับ"),
        ("번호는", "입니다"),
    ],
)
def test_a_value_needs_no_spaces_around_it(lead, tail):
    for kind, cue, value in VALUES:
        wide = "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in value)
        for written in (value, wide):
            assert found(f"{lead}{cue}{written}{tail}") == [(kind, written)]


@pytest.mark.parametrize(
    ("lead", "kind", "value"),
    [
        ("我的手机号是", "PHONE", "13800138000"),
        ("電話は", "PHONE", "090ー1234ー5678"),
        ("เบอร์โทร", "PHONE", "๐๘๑๒๓๔๕๖๗๘"),
        ("护照号码", "PASSPORT", "E12345678"),
        ("หนังสือเดินทาง", "PASSPORT", "AA1234567"),
        ("SWIFT代码是", "SWIFT", "DEUTDEFF"),
        ("口座番号は", "BANK_ACCOUNT", "1234567"),
        ("邮箱", "EMAIL", "12345@example\u3002com"),
        ("", "EMAIL", "用户@例子.中国"),
    ],
)
def test_cues_and_punctuation_of_scripts_without_spaces(lead, kind, value):
    assert found(f"{lead}{value}。") == [(kind, value)]


@pytest.mark.parametrize(
    "other", ["7", "42", "123", "1042", "104255", "12/29", "2025-03-04", "19.99"]
)
def test_a_number_beside_a_value_is_no_part_of_it(other):
    for kind, cue, value in VALUES:
        if (other, value) == ("42", "06 12 34 56 78") or (other == "104255" and kind in BY_CUE):
            continue  # nothing tells these from their neighbours
        for text in (
            f"{other} {cue}{value}",
            f"{cue}{value} {other}",
            f"{other} {cue}{value} {other}",
        ):
            assert found(f"Refund {text} today") == [(kind, value)], text


def test_values_in_a_row_are_told_apart():
    plain = [(kind, value) for kind, cue, value in VALUES if not cue]
    for first in plain:
        for second in plain:
            if {first[0], second[0]} != {"COORDINATES"}:
                assert found(f"{first[1]} {second[1]}") == [first, second]


def test_no_digit_of_a_card_stays_in_view_whatever_stands_beside_it():
    chance, exact = random.Random(0), 0
    for _ in range(500):
        number = chance.choice(["4", "51", "6011"]).ljust(15, "x")
        number = "".join(chance.choice("0123456789") if c == "x" else c for c in number)
        number += luhn.calc_check_digit(number)
        card = " ".join(number[i : i + 4] for i in range(0, 16, 4))
        text = f"{chance.randrange(1000, 9999)} {card} {chance.randrange(100, 9999)}"
        ((kind, value),) = found(text)
        assert (kind, card in value) == ("CREDIT_CARD", True)
        exact += value == card
    assert exact > 460


@pytest.mark.parametrize(
    ("lead", "value", "tail"),
    [
        ("1042-", "4111111111111111", "-12/29"),
        ("1.", CARD, ".12"),
        ("Visa", "4111111111111111", "exp12/29"),
        ("order 1042 ", CARD, " 1229 123"),
        ("", "4111111111111111", ".0"),
        ("", "4111 - 1111 - 1111 - 1111", ""),
        ("my card is ", "4111 1111\r\n1111 1111", ""),
        ("", "6759 6498 2643 8453 12" + luhn.calc_check_digit("675964982643845312"), ""),
    ],
)
def test_cards_are_found_as_people_type_them(lead, value, tail):
    assert found(f"{lead}{value}{tail}") == [("CREDIT_CARD", value)]


@pytest.mark.parametrize(
    "account",
    [
        "NO 86011117947",
        "BE 539007547034",
        "NL ABNA0417164300",
        "GB WEST12345698765432",
        "FR 20041010050500013M02606",
        "IT X0542811101000000123456",
        "MT MALT011000012345MTLCAST001S",
        "SC SSCB11010000000000001497USD",
        "MU BOMM0101101030300200000MUR",
        "BR 00360305000010009795493C1",
    ],
)
def test_ibans_are_found_as_people_type_them(account):
    number = account.replace(" ", iban.calc_check_digits(account.replace(" ", "00")))
    chance = random.Random(number)
    for _ in range(60):
        size, gap = chance.randint(2, 8), chance.choice([*" -./\xa0\u202f\n", "", "  ", " - "])
        typed = gap.join(number[i : i + size] for i in range(0, len(number), size))
        typed = "".join(chance.choice([c, c.lower()]) for c in typed)
        lead = chance.choice(["Pay to ", "IBAN:", "IBAN", "no 12 ", "1042 "])
        tail = chance.choice(["", " then", " EUR", " 1042", " 12 EUR", ".", "-2025", "BIC"])
        assert found(f"{lead}{typed}{tail}") == [("IBAN", typed)]


def test_a_mistyped_iban_counts_after_its_name():
    typed = "gb82 west 1234 5698 7654 33"
    assert found(f"My IBAN is {typed} 1042") == [("IBAN", typed)]


@pytest.mark.parametrize(
    "text",
    [
        "in 2019 2020 2021 2022 2023 2024 2025",
        "tracking 9400 1000 0456 7890 1234 56",
        "48 06 12 34 56 78 90 11 25 17 33 64 71 80",
        "at 10 30 we meet in room 1234 5678 to do 12 more things",
        "4111\n1111\n1111\n1111",
        "订单号20250304123456已发货。共1234567元",
        "100%25 &copy; a=20 b=3D \\d+\\n",
    ],
)
def test_other_numbers_are_left_alone(text):
    assert found(text) == []


CELL = '<td style="padding:4px;font-family:Arial,sans-serif;color:#333">'


@pytest.mark.parametrize(
    "gap", ["</span> <span>", "</span><span class=n>", f"</td>\n  {CELL}", "<br>", "<BR />"]
)
def test_tags_between_a_cards_groups_hide_nothing(gap):
    text = f"<p>{CARD.replace(' ', gap)}</p>"
    assert found(text) == found(json.dumps(text)) == [("CREDIT_CARD", CARD)]


def test_a_cue_and_its_value_may_stand_in_neighbouring_cells():
    for kind, cue, value in VALUES:
        for label in (cue, cue.strip(": ")):
            assert found(f"<tr>{CELL}<b>{label}</b></td>{CELL}{value}</td></tr>") == [(kind, value)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4111\t1111\t1111\t1111\t12/29", "4111\t1111\t1111\t1111"),
        ("> my card is 4111 1111\n> 1111 1111 thanks", CARD),
        (">> card 4111 1111 1111\r\n> > 1111", CARD),
        ("> DE89 3704 0044\n> 0532 0130 00", "DE89 3704 0044 0532 0130 00"),
        ("<b>ann</b>@example.org", "ann@example.org"),
        ("<b>ann</b>.lee@<wbr>example.co<wbr>.uk", "ann.lee@example.co.uk"),
        ("<span>Mail</span><span>ann@example.org</span><span>Thanks</span>", "ann@example.org"),
        ('<a href="mailto:ann@example.org">Write</a>', "ann@example.org"),
        ("<p>Ann <a@example.org></p>", "a@example.org"),
        ("<p>Ann <b.lee@example.org></p>", "b.lee@example.org"),
        ("ann+a=3Db@example.org", "ann+a=b@example.org"),
        ("to=list+ann=example.com@example.org", "list+ann=example.com@example.org"),
        ("?q=a+b&to=ann@example.org", "ann@example.org"),
        ("password: S3cr3t&x!", "S3cr3t&x!"),
        ("password: S3cr3t&amp;x!", "S3cr3t&x!"),
        ("password: a1;b2,c3, thanks", "a1;b2,c3"),
        ("password: hunter22,thanks", "hunter22"),
        ("password: hunter22&nbsp;thanks", "hunter22"),
        ("?password=hunter22&user=ann", "hunter22"),
        ("Pwd=hunter22;User Id=ann", "hunter22"),
        ("<p>password: hunter22</p>", "hunter22"),
    ],
)
def test_a_value_is_found_whole_and_no_further(text, value):
    assert [each for _, each in found(text)] == [value]


@pytest.mark.parametrize(
    "text",
    [
        "<p>4111 <PHONE_1> 1111 <ADDRESS> 1111 1111 ann<EMAIL_1>@example.org</p>",
        "<td>020</td><td>7946</td><td>0958</td>",
        "<tr><td>4111</td><td>1111</td></tr><tr><td>1111</td><td>1111</td></tr>",
        "1200\t4111\t1111\t1111\t1111\t3400",
        "user\tpassword\tLastLogin",
        "my password is wrong,please help",
    ],
)
def test_tables_and_placeholders_make_no_value(text):
    assert found(text) == []
