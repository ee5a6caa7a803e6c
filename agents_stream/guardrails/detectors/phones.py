"""Finds phone numbers. Without a country code, the words around a number decide."""

import re
from collections.abc import Iterator

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.labels import is_near_other_label, is_other_number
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
    r"|mob\b|tél\b|t[eé]l[eé]phon|handy|festnetz|(?:rück|rueck)?rufn|mobilfunk|durchwahl|natel"
    r"|portable|fixe\b|gsm|m[oó]vil|cellulare|mobiel|telem[oó]vel|kom[oó]rk"
    r"|电话|電話|手机|手機|携帯|전화|휴대폰|โทร"
)
_ASKING = (
    r"(?:call|ring|dial|text|reach|contact|answer|messag)\w*(?: [a-z]+){0,3} $"
    r"|(?:my|his|her|our|their|new) number(?: is|:)? $"
    r"|(?:ruf|anruf|rückruf|zurückruf|erreich)[^\d.!?]* (?:unter|auf)(?: der(?: nummer)?)?:? $"
    r"|(?:r?appel|joi[gn]|contact)[^\d.!?]* (?:au|le)(?: num[eé]ro)?(?: ?:)? $"
    r"|(?:ll[aá]m|chiam|bel\b|bereik|lig[au]|zadzwo)[^\d.!?]* (?:al|allo|op|para o|pod):? $"
    r"|(?:meine|neue|mon|nouveau|mi|mio|mijn|meu|mój) (?:nummer|n[uú]m[eé]ro|numer)"
    r"(?: ist| lautet| est(?: le)?| es| [eèé]| is| to| ?:)? $"
)
_CONTACT = r"call|reach|ruf|anruf|rückruf|rückfrage|erreich|r?appel|joi[gn]|contact"
_UNIT = r"(?:bytes|tokens|rows|ms|km|people|euros?|dollars|pounds|usd|eur|gbp)\b|[$€£%]"
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d([.-])[01]?\d\1[0-3]?\d(?: \d\d)?"  # a date, year first
    r"|[0-3]?\d([.-])[0-3]?\d\2(?:19|20)\d\d(?: \d\d)?"  # a date, year last
    r"|(?:[0-2]\d|3[01]) (?:0\d|1[0-2]) (?:19|20)\d\d"  # a date with spaces
    r"|[0-3]\d\.[01]\d\.\d\d [0-2]\d\.[0-5]\d"  # a short date and a time
    r"|[0-3]?\d\.[01]?\d\.(?:20)?\d\d[ -][0-3]?\d\.[0-5]?\d(?:\.\d+)?"  # a span of dates
    r"|[0-2]?\d\.[0-5]\d[ -][0-2]?\d\.[0-5]\d"  # opening hours
    r"|(?:1\d|20)\d\d[ -](?:1\d|20)\d\d|[89]\d\d-10\d\d"  # two years
    r"|\d+/(?:19|20)\d\d"  # a serial number and its year
    r"|\+?\d+\.\d+|[1-9]\d{0,2}(?:\.\d{3})+|\d{1,3}(?:[ .]\d{3})*[ .]000"  # an amount
    r"|(?!0\d)\d{1,3}(?:\.\d{1,3}){3}"  # an IP address
    r"|\d{5}-\d{4}"  # a ZIP code
)
# A year and a serial number, a version, and a day and a time: phone numbers only with a label.
_OTHER_LAYOUT = re.compile(r"20[0-3]\d[ -].*|\d{1,3}\.\d\d?\.\d+(?:[.-]\d+)?|20\d{6}-\d{1,6}")
_MOBILE = re.compile(r"0(?:[67]\d{8,9}|1[567]\d{8,9}|0[1-9]\d+)")
# Where numbers that start with 0 are looked up. Most other plans overlap with one of these.
_REGIONS = ("GB", "DE", "FR", "AU", "IN", "AT", "CH", "BE", "NL")


def _rate(found: Found) -> float:
    number = found["number"]
    if not 7 <= len(digits(number)) <= 15 or _NOT_A_PHONE.fullmatch(number):
        return NO
    if number.startswith("+") and _is_valid(number, None):
        return CERTAIN
    if before(found, OTHER_NUMBER) or after(found, _UNIT):
        return NO
    if is_other_number(found):
        # "Rückfragen zur Bestellung: 0171 2345678"
        is_grouped = number[0] == "0" and " " in number
        return NAMED if is_grouped and before(found, _CONTACT, 60) and _is_national(number) else NO
    if before(found, f"{_LABEL}|{_ASKING}") or after(found, f"{_LABEL}|office|home|work"):
        return NAMED
    is_in_id = before(found, r"[a-z]+[_/-]$", 12)  # INV-2025-0044, /orders/0301234567
    if number.isdigit():
        if is_in_id or number[0] == "1" or (len(number) > 12 and not number.startswith("00")):
            return NO
        is_other = is_near_other_label(found) and not _MOBILE.fullmatch(number)
        return POSSIBLE if not is_other and _is_national(number) else NO
    if number[0] in "+(" or re.fullmatch(r"(?:0{0,2}1[ .-])?\d{3}([.-])\d{3}\1\d{4}", number):
        return LIKELY
    if number[0] == "0" and not is_in_id and _is_national(number):
        return LIKELY
    if is_in_id or _OTHER_LAYOUT.fullmatch(number) or is_near_other_label(found):
        return NO
    return POSSIBLE if len(digits(number)) <= 12 and not re.search(r"\b\d\b", number) else NO


def _is_national(number: str) -> bool:
    if re.match(r"\d \d ", number):
        return False  # a list of single digits
    return any(_is_valid(number, region) for region in (_REGIONS if number[0] == "0" else ["US"]))


def _is_valid(number: str, region: str | None) -> bool:
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6}| - \d{1,4}(?![ :/,]?\d))?"
_COUNTRY = r"(?:\+\d{1,3}[ ./-]?|\(\+\d{1,3}\) ?|00\d\d ?(?=\(0\)))"
_AREA_END = r"(?: ?/ ?| - )(?=\d\d[ .-]?\d)"
# An area code may end in a slash, which a date such as 03/11/2025 must not pass for.
_AREA = rf"(?<!\d/)(?:0 ?[1-9](?: ?\d){{1,3}}{_AREA_END}|0[1-9]/(?=\d{{3}}\b|\d{{5}}))"
_ROW = (
    rf"(?P<number>(?:{_COUNTRY}(?:\(\d{{1,5}}\)[ .-]?)?(?:\d{{1,5}}{_AREA_END})?"
    rf"|\((?:\d{{1,5}}|0(?: ?\d){{2,4}})\)[ .-]?|{_AREA})?"
    r"\d{1,15}+(?:[ .-]\d{1,10}+(?![:/]\d|[^\W\dx])){0,6})"
    rf"{_EXTENSION}{END}"
)
PHONE = Recognizer("PHONE", rf"{START}(?<!\d:){_ROW}", _rate)
"""Matches a whole row of digits, unlike the two finders below."""

_ROW_FROM = re.compile(_ROW, re.ASCII)
_INTERNATIONAL_START = re.compile(rf"{START}(?=\(?\+\d|(?<!\d )00[1-9])", re.ASCII)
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
        found = found and _with_last_digits(found)
        if found and (score := _rate(found)):
            position = found.end()
            yield Match(*found.span(), "PHONE", score)


def _with_last_digits(found: Found) -> Found:
    """Adds the short groups that follow, if the number is from a plan with no fixed length."""
    row = _ROW_FROM.match(found.string, found.start())
    rest = found.string[found.end() : row.end()] if row else ""
    if not (row and re.fullmatch(r"(?: \d{1,3}){1,2}(?:-\d{1,3})?", rest)):
        return found
    number = found["number"]
    if not re.match(r"\(?0[1-9]", number) or re.fullmatch(r"\d\d(?:[ .-]\d\d){4}", number):
        return found
    is_british = len(digits(number)) == 11 and _is_valid(number, "GB")
    return row if not is_british and _is_valid(row["number"], "DE") else found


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
