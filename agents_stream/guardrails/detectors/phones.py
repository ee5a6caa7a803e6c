"""The shape of a phone number. Without a country code, the words around it decide."""

import re

from agents_stream.guardrails.detectors.shapes import (
    CERTAIN,
    END,
    LIKELY,
    NAMED,
    NO,
    POSSIBLE,
    START,
    Found,
    Shape,
    after,
    before,
    digits,
)

_LABEL = r"(?:tele|cell)?phone|tel\b|t[eé]l[eé]f|mobile?|cell\b|fax|desk\b|landline|whatsapp|sms"
_ASKING = (
    r"(?:call|ring|dial|text|reach|contact|answer|messag)\w*(?: [a-z]+){0,3} $"
    r"|(?:my|his|her|our|their|new) number(?: is|:)? $"
)
_OTHER_NUMBER = (
    r"(?:order|invoice|ref|reference|tracking|ticket|case|serial|isbn|id|offset|total|sum)"
    r"(?:[\W_]*(?:number|no|is|of))*[\W_]*$|[$€£#] ?$"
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
    if before(found, _OTHER_NUMBER) or after(found, _UNIT):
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


PHONE = Shape(
    "PHONE",
    rf"{START}(?<!\d:)(?P<number>(?:\+\d{{1,3}}[ .-]?)?(?:\(\d{{1,5}}\)[ .-]?)?"
    rf"\d{{1,15}}+(?:[ .-]\d{{1,10}}+(?![:/]\d|[^\W\dx])){{0,6}})(?: ?(?:x|ext\.? ?)\d{{1,6}})?"
    rf"{END}",
    _rate,
)
