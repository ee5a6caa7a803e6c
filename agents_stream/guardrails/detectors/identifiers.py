"""The shapes of financial, official and technical identifiers.

The validators are imported where they are used, since most text never needs them.
"""

import ipaddress
import re

from agents_stream.guardrails.detectors.shapes import (
    CERTAIN,
    END,
    LIKELY,
    NAMED,
    NO,
    START,
    Found,
    Shape,
    before,
    digits,
    named,
)

_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|3\d{13,15}|(?:5\d|6\d|2[2-7]|8[12])\d{14}(?:\d{3})?"
    r"|(?:1800|2131)\d{11}|(?:5[06-8]|6[37])\d{10,17}"
)
_TAX_CUE = r"ssn|social.?sec|itin|tax|tin\b"
# Nothing but the likes of "number is" stands between the cue and its value.
_ACCOUNT_CUE = r"(?:account|acct|a/c|konto)(?:[\W_]*(?:number|num|no|nr|is|was))*[\W_]*$"


def _card(found: Found) -> float:
    from stdnum import luhn

    number = digits(found[0])
    issued, valid = _ISSUED.fullmatch(number), luhn.is_valid(number)
    if issued and valid:
        return CERTAIN
    # A mistyped card number gives away as much as a correct one.
    cued = (issued or valid) and before(found, r"card|cc\b|visa|amex|maestro|mastercard")
    return NAMED if cued else NO


def _iban(found: Found) -> float:
    from stdnum import iban

    return CERTAIN if iban.is_valid(found[0], check_country=False) else named("iban", 20)(found)


def _swift(found: Found) -> float:
    from stdnum import bic

    # Many words in capitals are valid codes, such as CUSTOMER.
    cue = r"(?:swift|bic)(?:[\W_]*(?:bic|code|number|is))*[\W_]*$"
    return NAMED if before(found, cue) and bic.is_valid(found[0]) else NO


def _routing(found: Found) -> float:
    from stdnum.us import rtn

    return CERTAIN if before(found, r"routing|aba\b|rtn|transit") and rtn.is_valid(found[0]) else NO


def _ssn(found: Found) -> float:
    from stdnum.us import ssn

    if before(found, _TAX_CUE):
        return NO if _itin(found) else NAMED
    return LIKELY if "-" in found[0] and ssn.is_valid(found[0]) else NO


def _itin(found: Found) -> float:
    from stdnum.us import itin

    if not itin.is_valid(digits(found[0])):
        return NO
    return NAMED if before(found, _TAX_CUE) else LIKELY if "-" in found[0] else NO


def _document(found: Found, cue: str) -> float:
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d(?:T\d\d)?|\d\d-\d\d-\d{4}", found[0])
    return NAMED if len(digits(found[0])) >= 5 and not is_date and before(found, cue) else NO


def _ip_address(found: Found) -> float:
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return NO
    if address.is_loopback or address.is_unspecified or before(found, r"version\W*$", 12):
        return NO
    return CERTAIN if len(digits(found[0])) >= 3 else NO  # `a::b` is a name in code


def _decimal_coordinates(found: Found) -> float:
    if abs(float(found["north"])) > 90 or abs(float(found["east"])) > 180:
        return NO
    if before(found, r"lat\b|latitude|gps|coord|geo|locat|position"):
        return NAMED
    in_a_list = before(found, r"\d, ?$", 12) or found.string.startswith(",", found.end())
    is_small = abs(float(found["north"])) < 1 and abs(float(found["east"])) < 1
    return NO if in_a_list or is_small else LIKELY


_NINE_DIGITS = rf"{START}\d{{3}}([ -]?)\d\d\1\d{{4}}{END}"
_DOCUMENT = rf"{START}(?<!-)[A-Z0-9][A-Z0-9-]{{4,18}}[A-Z0-9]{END}"
_DEGREES = r"""\d{1,3}(?:\.\d{1,12})? ?°(?: ?\d\d?(?:\.\d{1,8})?['\u2032]{1,2}"?){0,2}"""
_SECONDS = r"""(?: ?\d\d?(?:\.\d{1,8})?")? ?"""

EMAIL = Shape(
    "EMAIL",
    r"(?<![\w.+%-])(?<!\b[OoDd]')(?:[\w.+-]|%(?!40)|(?<=\b[OoDd])')++(?:@|%40)"
    r"(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}",
    lambda found: NO if before(found, r"\w+://[^\s/]*:$", 80) else CERTAIN,  # a URL's password
)
IBAN = Shape(
    "IBAN",
    rf"{START}(?:[A-Za-z]{{2}}\d\d[A-Za-z0-9]{{11,27}}"
    r"|[A-Za-z]{2}\d\d[ -][A-Za-z0-9]{4}(?:[ -](?=[A-Za-z]{0,3}\d)[A-Za-z0-9]{4}){1,6}"
    r"(?:[ -](?=[A-Za-z]{0,2}\d)[A-Za-z0-9]{1,3})?)(?![^\W_])",
    _iban,
)
SWIFT = Shape("SWIFT", r"\b[A-Z]{6}[A-Z0-9]{2}(?:[A-Z0-9]{3})?\b", _swift)
NUMBERS = (
    Shape(
        "CREDIT_CARD",
        rf"{START}(?:\d{{12,19}}"
        rf"|\d{{4}}([ .-])(?:\d{{4}}\1\d{{4}}\1\d{{1,4}}|\d{{6}}\1\d{{4,5}})){END}",
        _card,
    ),
    Shape("CREDIT_CARD", rf"{START}(?:\d{{4}}[ -]){{4}}\d{{3}}{END}", _card),
    Shape("ROUTING_NUMBER", rf"{START}\d{{9}}{END}", _routing),
    Shape("ITIN", _NINE_DIGITS, _itin),
    Shape("SSN", _NINE_DIGITS, _ssn),
    Shape("BANK_ACCOUNT", rf"{START}\d(?:[ -]?\d){{5,19}}{END}", named(_ACCOUNT_CUE)),
    Shape("BANK_ACCOUNT", rf"{START}\d\d[ -]?\d\d[ -]?\d\d{END}", named(r"sort.?code", 20)),
)
PASSPORT = Shape("PASSPORT", _DOCUMENT, lambda found: _document(found, "passport"))
DRIVING_LICENCE = Shape(
    "DRIVING_LICENCE",
    _DOCUMENT,
    lambda found: _document(found, r"driv\w*\W?s?.?licen[cs]e|licen[cs]e.?(?:n[ou]|#)"),
)
IPV4 = Shape("IP_ADDRESS", r"(?<![^\W_])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)", _ip_address)
IPV6 = Shape(
    "IP_ADDRESS",
    r"(?<!\w)(?<![0-9a-fA-F:]:)(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?![\w]|:\w|\.\d)",
    _ip_address,
)
COORDINATES = (
    Shape(
        "COORDINATES",
        r"(?<![\w.-])(?P<north>-?\d\d?\.\d{4,16}), ?(?P<east>-?\d{1,3}\.\d{4,16})(?!\w)",
        _decimal_coordinates,
    ),
    Shape(
        "COORDINATES",
        r"(?i)(?<![a-z])(?:lat|latitude|lon|lng|longitude)[\"']? ?[:=]? ?[\"']?"
        r"(?P<value>-?\d{1,3}\.\d{3,16})",
        lambda _: NAMED,
    ),
)
DEGREES = Shape("COORDINATES", rf"(?<![\d.]){_DEGREES}{_SECONDS}[NS],? ?{_DEGREES}{_SECONDS}[EW]")

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
ON_REQUEST = (
    Shape(
        "DATE",
        rf"{START}(?:\d{{4}}([/.-])(?:1[0-2]|0?[1-9])\1{_DAY}(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?"
        rf"|{_DAY}([/.-]){_DAY}\2(?:\d{{4}}|\d\d)"
        rf"|{_DAY}(?:st|nd|rd|th)? (?:of )?{_MONTH}(?:,? \d{{4}})?"
        rf"|{_MONTH}\.? (?:{_DAY}(?:st|nd|rd|th)?(?:,? \d{{4}})?|\d{{4}}))(?!\w)",
        lambda _: NAMED,
    ),
    Shape("URL", r"""(?i)\b(?:(?:https?|ftp)://|www\.)[^\s<>"]{0,2000}[^\s<>"'.,;:!?)\]]"""),
)
