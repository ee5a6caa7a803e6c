"""Recognizers for financial, official and technical identifiers.

The validators are imported where they are used, since most text never needs them.
"""

import ipaddress
import re
from dataclasses import replace

from agents_stream.guardrails.detectors.documents import is_plausible
from agents_stream.guardrails.detectors.recognizer import (
    CERTAIN,
    END,
    LIKELY,
    NAMED,
    NO,
    START,
    Found,
    Recognizer,
    before,
    digits,
    named,
)
from agents_stream.guardrails.detectors.scripts import SPACED, UNSPACED

_TAX_CUE = r"ssn|social.?sec|itin|tax|tin\b"
# Only filler such as "number is" may stand between the cue and its value.
_LINK = rf"[\W_]*(?:[{UNSPACED}]{{1,6}}[\W_]*)?$"
_ACCOUNT_CUE = (
    r"(?:account|acct|a/c|konto|账[号户]|帳[號戶]|口座|계좌|บญช)"
    rf"(?:[\W_]*(?:number|num|no|nr|is|was))*{_LINK}"
)
_VERSION_CUE = (
    r"(?:[a-z]*versi(?:on|ón|one|e)|versão|wersj[aię]|firmware|build)(?: (?:is|ist|est))?\W*$"
    r"|(?:chrome|edg|safari|firefox|opr)/$"
)
PASSPORT_CUES = ("passport", "护照", "護照", "パスポート", "旅券", "여권", "พาสปอรต", "หนงสอเดนทาง")
LICENCE_CUES = ("驾照", "駕照", "驾驶证", "免許", "면허", "ใบขบข")


def _swift(found: Found) -> float:
    from stdnum import bic

    # Many words in capitals are valid codes, such as CUSTOMER.
    cue = rf"(?:swift|bic)(?:[\W_]*(?:bic|code|number|ist?|lautet|est?))*{_LINK}"
    return NAMED if before(found, cue) and bic.is_valid(found[0]) else NO


def _routing(found: Found) -> float:
    from stdnum.us import rtn

    return CERTAIN if before(found, r"routing|aba\b|rtn|transit") and rtn.is_valid(found[0]) else NO


def _ssn(found: Found) -> float:
    from stdnum.us import ssn

    if before(found, _TAX_CUE):
        return NO if _itin(found) else NAMED
    return LIKELY if "-" in found[0] and ssn.is_valid(found[0]) and is_plausible(found) else NO


def _itin(found: Found) -> float:
    from stdnum.us import itin

    if not itin.is_valid(digits(found[0])):
        return NO
    return NAMED if before(found, _TAX_CUE) else LIKELY if "-" in found[0] else NO


def _document(found: Found, cue: str) -> float:
    is_named = len(digits(found[0])) >= 5 and before(found, cue)
    return NAMED if is_named and is_plausible(found) else NO


def _account(found: Found) -> float:
    return NAMED if before(found, _ACCOUNT_CUE) and is_plausible(found) else NO


def _email(found: Found) -> float:
    is_image = re.search(r"@\dx\.(?:png|jpe?g|gif|svg|webp)$", found[0])
    is_password = before(found, r"\w+://[^\s/]*:$", 80)  # in a URL
    return NO if is_image or is_password else CERTAIN


def _ip_address(found: Found) -> float:
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return NO
    if address.is_loopback or address.is_unspecified or before(found, _VERSION_CUE, 30):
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

EMAIL = Recognizer(
    "EMAIL",
    # In a text without spaces, an address starts and ends where the script changes.
    rf"(?:(?<!{SPACED}|[.+%-])(?<!\b[OoDd]')(?:{SPACED}|[.+-]|%(?!40)|(?<=\b[OoDd])')++"
    rf"|(?<![{UNSPACED}])(?:(?=\w)[{UNSPACED}])++)(?:@|%40)"
    rf"(?:(?:(?:{SPACED}|-){{1,63}}+\.){{1,8}}[^\W\d_{UNSPACED}]{{2,24}}"
    r"|(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24})",
    _email,
    re.UNICODE,
)
# `=` mostly ends a parameter's name, but after a `+` it is part of the address.
TAGGED_EMAIL = replace(
    EMAIL, pattern=r"(?a:(?<![\w.+-])[\w.-]{1,64}+\+(?:[\w.+-]{1,64}+=){1,3})" + EMAIL.pattern
)
SPELLED_EMAIL = Recognizer(
    "EMAIL",
    r"(?<![\w.+-])[\w.+-]{1,64}+ ?[(\[]at[)\]] ?"
    r"(?:[\w-]{1,63}+(?:\.| ?[(\[](?:dot|punkt|point)[)\]] ?)){1,8}[a-z]{2,24}",
    lambda _: NAMED,
    re.IGNORECASE,
)
SWIFT = Recognizer("SWIFT", r"\b[A-Z]{6}[A-Z0-9]{2}(?:[A-Z0-9]{3})?\b", _swift)
TAX_NUMBERS = (Recognizer("ITIN", _NINE_DIGITS, _itin), Recognizer("SSN", _NINE_DIGITS, _ssn))
ROUTING_NUMBER = Recognizer("ROUTING_NUMBER", rf"{START}\d{{9}}{END}", _routing)
BANK_ACCOUNTS = (
    Recognizer(
        "BANK_ACCOUNT",
        # One that is written without gaps ends before a short number.
        rf"{START}(?:\d{{8,20}}(?= \d{{1,5}}\b)|\d(?:[ -]?\d){{5,19}}){END}",
        _account,
    ),
    Recognizer("BANK_ACCOUNT", rf"{START}\d\d[ -]?\d\d[ -]?\d\d{END}", named(r"sort.?code", 20)),
)
PASSPORT = Recognizer(
    "PASSPORT", _DOCUMENT, lambda found: _document(found, "|".join(PASSPORT_CUES))
)
_LICENCE_CUE = "|".join([r"driv\w*\W?s?.?licen[cs]e|licen[cs]e.?(?:n[ou]|#)", *LICENCE_CUES])
DRIVING_LICENCE = Recognizer(
    "DRIVING_LICENCE", _DOCUMENT, lambda found: _document(found, _LICENCE_CUE)
)
IPV4 = Recognizer(
    "IP_ADDRESS", r"(?<![^\W_])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)", _ip_address
)
IPV6 = Recognizer(
    "IP_ADDRESS",
    r"(?<!\w)(?<![0-9a-fA-F:]:)(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?![\w]|:\w|\.\d)",
    _ip_address,
)
COORDINATES = (
    Recognizer(
        "COORDINATES",
        r"(?<![\w.-])(?P<north>-?\d\d?\.\d{4,16}), ?(?P<east>-?\d{1,3}\.\d{4,16})(?!\w)",
        _decimal_coordinates,
    ),
    Recognizer(
        "COORDINATES",
        r"(?i)(?<![a-z])(?:lat|latitude|lon|lng|longitude)[\"']? ?[:=]? ?[\"']?"
        r"(?P<value>-?\d{1,3}\.\d{3,16})",
        lambda _: NAMED,
    ),
)
DEGREES = Recognizer(
    "COORDINATES", rf"(?<![\d.]){_DEGREES}{_SECONDS}[NS],? ?{_DEGREES}{_SECONDS}[EW]"
)

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
ON_REQUEST = (
    Recognizer(
        "DATE",
        rf"{START}(?:\d{{4}}([/.-])(?:1[0-2]|0?[1-9])\1{_DAY}(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?"
        rf"|{_DAY}([/.-]){_DAY}\2(?:\d{{4}}|\d\d)"
        rf"|{_DAY}(?:st|nd|rd|th)? (?:of )?{_MONTH}(?:,? \d{{4}})?"
        rf"|{_MONTH}\.? (?:{_DAY}(?:st|nd|rd|th)?(?:,? \d{{4}})?|\d{{4}}))(?!\w)",
        lambda _: NAMED,
    ),
    Recognizer(
        "URL",
        # A path may be in any script, but a change of script within a word ends it.
        r"""\b(?i:(?:https?|ftp)://|www\.)"""
        rf"""(?:(?!(?<=[A-Za-z0-9,.;:!?)])[{UNSPACED}])[^\s<>"\\\u3001\u3002]){{1,2000}}"""
        r"""(?<!['.,;:!?)\]])""",
    ),
)
