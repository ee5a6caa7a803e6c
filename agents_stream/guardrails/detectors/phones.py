"""Finds phone numbers. Without a country code, the words around a number decide."""

import re
from collections.abc import Iterator

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.recognizer import (
    CERTAIN,
    END,
    LIKELY,
    NAMED,
    NO,
    OTHER_NUMBER,
    POSSIBLE,
    START,
    Found,
    Recognizer,
    after,
    before,
    digits,
)

_LABEL = (
    r"(?:tele|cell)?phone|tel\b|t[eé]l[eé]f|mobile?|cell\b|fax|desk\b|landline|whatsapp|sms"
    r"|电话|電話|手机|手機|携帯|전화|휴대폰|โทร"
)
_ASKING = (
    r"(?:call|ring|dial|text|reach|contact|answer|messag)\w*(?: [a-z]+){0,3} $"
    r"|(?:my|his|her|our|their|new) number(?: is|:)? $"
)
_UNIT = r"(?:bytes|tokens|rows|ms|km|people|euros?|dollars|pounds|usd|eur|gbp)\b|[$€£%]"
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d([.-])[01]?\d\1[0-3]?\d(?: \d\d)?"  # a date, year first
    r"|[0-3]?\d([.-])[0-3]?\d\2(?:19|20)\d\d(?: \d\d)?"  # a date, year last
    r"|(?:1\d|20)\d\d[ -](?:1\d|20)\d\d"  # two years
    r"|\+?\d+\.\d+|[1-9]\d{0,2}(?:\.\d{3})+|\d{1,3}(?:[ .]\d{3})*[ .]000"  # an amount
    r"|\d{1,3}(?:\.\d{1,3}){3}"  # an IP address
    r"|\d{5}-\d{4}"  # a ZIP code
)
# Where numbers that start with 0 are looked up. Most other plans overlap with one of these.
_REGIONS = ("GB", "DE", "FR", "AU", "IN")


def _rate(found: Found) -> float:
    number = found["number"]
    if not 7 <= len(digits(number)) <= 15 or _NOT_A_PHONE.fullmatch(number):
        return NO
    if number.startswith("+") and _is_valid(number, None):
        return CERTAIN
    if before(found, OTHER_NUMBER) or after(found, _UNIT):
        return NO
    if before(found, f"{_LABEL}|{_ASKING}") or after(found, f"{_LABEL}|office|home|work"):
        return NAMED
    if number.isdigit():
        return POSSIBLE if number[0] != "1" and _is_national(number) else NO
    if number[0] in "+(" or re.fullmatch(r"(?:0{0,2}1[ .-])?\d{3}([.-])\d{3}\1\d{4}", number):
        return LIKELY
    if number[0] == "0" and _is_national(number):
        return LIKELY
    return POSSIBLE if len(digits(number)) <= 12 and not re.search(r"\b\d\b", number) else NO


def _is_national(number: str) -> bool:
    return any(_is_valid(number, region) for region in (_REGIONS if number[0] == "0" else ["US"]))


def _is_valid(number: str, region: str | None) -> bool:
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"
_ROW = (
    r"(?P<number>(?:\+\d{1,3}[ .-]?)?(?:\(\d{1,5}\)[ .-]?)?"
    r"\d{1,15}+(?:[ .-]\d{1,10}+(?![:/]\d|[^\W\dx])){0,6})"
    rf"{_EXTENSION}{END}"
)
PHONE = Recognizer("PHONE", rf"{START}(?<!\d:){_ROW}", _rate)
"""Matches a whole row of digits, unlike the two finders below."""

_ROW_FROM = re.compile(_ROW, re.ASCII)
_INTERNATIONAL_START = re.compile(rf"{START}(?=\+\d|(?<!\d )00[1-9])", re.ASCII)
_NATIONAL_START = re.compile(
    rf"{START}(?<![+)])(?<!\) )(?<!\d:)"
    r"(?=0\d|(?:1[ .-])?(?:\(\d|\d{3} \d{3}[ -]|\d[\d.-]{9}))",
    re.ASCII,
)
_NORTH_AMERICAN = re.compile(
    r"(?:(?:00\d{1,3}|1)[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3} \d{3}-|\d{3}([.-])\d{3}\1)\d{4}"
)
_PLAIN_NORTH_AMERICAN = re.compile(r"(?:1 )?\d{3}( ?)\d{3}\1\d{4}")
_WITH_TRUNK_PREFIX = re.compile(r"\(?0[1-9](?:\d{0,3}\)?(?:[ .-]?\d{3,8}){1,2}|(?:[ .-]\d\d){4})")


def find_international(text: str) -> Iterator[Match]:
    """Yields the numbers that have a country code, without other numbers that follow them."""
    for start in _INTERNATIONAL_START.finditer(text):
        rows = list(_beginnings(text, start.start()))
        valid = (row for row in rows if _is_valid(row["number"], "GB"))  # which dials out with 00
        complete = (row for row in rows if _has_full_length(row["number"]))
        if (found := next(valid, None) or next(complete, None)) and (score := _rate(found)):
            yield Match(*found.span(), "PHONE", score)


def find_national(text: str) -> Iterator[Match]:
    """Yields the national numbers whose usual layout sets them apart from nearby digits."""
    position = 0
    for start in _NATIONAL_START.finditer(text):
        if start.start() < position:
            continue
        found = next(filter(_has_usual_layout, _beginnings(text, start.start())), None)
        if found and (score := _rate(found)):
            position = found.end()
            yield Match(*found.span(), "PHONE", score)


def _beginnings(text: str, start: int) -> Iterator[Found]:
    """Yields the row of digits at `start`, then ever shorter prefixes of its groups."""
    found = _ROW_FROM.match(text, start)
    while found and len(found["number"]) >= 8:
        yield found
        end = text.rfind(" ", start, found.end("number"))
        found = _ROW_FROM.match(text, start, end) if end > start else None


def _has_full_length(number: str) -> bool:
    import phonenumbers

    return len(digits(number)) > 10 and phonenumbers.is_possible_number_string(number, "ZZ")


def _has_usual_layout(found: Found) -> bool:
    number = found["number"]
    if _NORTH_AMERICAN.fullmatch(number):
        return True
    if not 10 <= len(digits(number)) <= 12:
        return False
    if _PLAIN_NORTH_AMERICAN.fullmatch(number) and _is_valid(number, "US"):
        return True
    if _WITH_TRUNK_PREFIX.fullmatch(number) and not _is_within_even_groups(found):
        return _is_national(number.lstrip("(")) or before(found, f"{_LABEL}|{_ASKING}")
    follows_area_code = before(found, r"(?<!\d)(?:\d{1,3}|0\d{1,4}) $", 7)
    return " " not in number and not follows_area_code


def _is_within_even_groups(found: Found) -> bool:
    """Whether it is part of a row of equal groups, such as a tracking number in fours."""
    first, second, *_ = [*map(len, found["number"].split()), 0]
    if first != second:
        return False
    group, another = rf"\d{{{first}}}", r"0[1-9](?: \d\d){4}"
    leads = before(found, rf"(?<![\d/.:-]){group} $", 8) and not before(found, f"{another} $", 15)
    return leads or (after(found, rf"{group}\b(?![/.:-]\d)") and not after(found, another))
