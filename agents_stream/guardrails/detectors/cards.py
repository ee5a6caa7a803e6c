"""Finds payment card numbers, also in a row of other numbers."""

import re
from collections.abc import Iterator

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.labels import is_other_number
from agents_stream.guardrails.detectors.recognizer import (
    CERTAIN,
    END,
    NAMED,
    NO,
    OTHER_NUMBER,
    START,
    Found,
    after,
    before,
    digits,
)

_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|3\d{13,15}|(?:5\d|6\d|2[2-7]|8[12])\d{14}(?:\d{3})?"
    r"|(?:1800|2131)\d{11}|(?:5[06-8]|6[37])\d{10,17}"
)
# Visa, Mastercard, JCB, Discover and UnionPay; American Express; Diners Club.
_COMMON = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_CUE = (
    r"card|cc\b|visa|amex|maestro|mastercard|(?:kredit|debit|bank)?kart[aey]|cart[ea]\b|cartão"
    r"|cb\b|tarjeta|kaart|creditcard|卡|カード|카드|บตร"
)
_GAP = r"(?: ?[.-] ?|  ?| ?\r?\n| ?\t)"
_FIRST_GROUP = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=(?i:card|visa|amex)))(?=\d{{12}}|\d{{4}}{_GAP}\d{{4}})"
)
_LAYOUTS = [
    re.compile(layout.replace(" ", _GAP) + r"(?!(?!(?i:exp|cv))[A-Za-z0-9])")
    for layout in (
        r"\d{12,19}",
        r"\d{4} \d{4} \d{4} \d{1,4}",
        r"\d{4} \d{6} \d{4,5}",
        r"\d{4} \d{4} \d{4} \d{4} \d{3}",
    )
]
_START, _END = re.compile(START, re.ASCII), re.compile(END, re.ASCII)


def find_cards(text: str) -> Iterator[Match]:
    """Yields card numbers. Where candidates overlap, the likeliest wins.

    One in ten rows of digits passes the checksum. Equally likely candidates are all reported, so
    that no part of the real number stays visible.
    """
    ranked = [
        ((score, _is_common(found), not before(found, OTHER_NUMBER)), found.start(), found.end())
        for start in _FIRST_GROUP.finditer(text)
        for layout in _LAYOUTS
        if (found := layout.match(text, start.start())) and (score := _rate(found))
    ]
    owners: dict[int, tuple[float, bool, bool]] = {}
    tied = []
    for rank, start, end in sorted(ranked, key=lambda each: each[0], reverse=True):
        rivals = {owners[place] for place in range(start, end) if place in owners}
        if not rivals:
            owners |= dict.fromkeys(range(start, end), rank)
            yield Match(start, end, "CREDIT_CARD", rank[0])
        elif rivals == {rank}:
            tied.append(Match(start, end, "CREDIT_CARD", rank[0]))
    yield from (match for match in tied if not {match.start, match.end - 1} <= owners.keys())


def _is_common(found: Found) -> bool:
    return bool(_COMMON.fullmatch(digits(found[0])))


def _is_in_longer_row(found: Found) -> bool:
    """Whether more tab-separated numbers stand beside it, as in a table of figures."""
    return before(found, r"\b\d{3,5}\t$", 7) or after(found, r"\t\d{4,5}\b")


def _rate(found: Found) -> float:
    from stdnum import luhn

    number, text = digits(found[0]), found.string
    gaps = re.findall(r"\D+", found[0])
    in_line = [gap for gap in gaps if "\n" not in gap and "\t" not in gap]
    if len(set(in_line)) > 1 or found[0].count("\n") > 1:
        return NO
    if before(found, r"\+(?:\d{1,3}[ .-]?)?$", 5) and not _is_common(found):
        return NO  # a phone number
    issued, valid = _ISSUED.fullmatch(number), luhn.is_valid(number)
    if len(in_line) < len(gaps):
        is_meant = before(found, _CUE) or ("\n" not in found[0] and not _is_in_longer_row(found))
        return CERTAIN if valid and _is_common(found) and is_meant else NO
    if not (_START.match(text, found.start()) and _END.match(text, found.end())):
        is_fraction = not gaps and before(found, r"\d\.$", 2)
        return CERTAIN if valid and _is_common(found) and not is_fraction else NO
    if not _is_common(found) and is_other_number(found):
        return NO  # an IMEI and a SIRET have the same checksum
    if issued and valid:
        return CERTAIN
    # A mistyped card number gives away as much as a correct one.
    return NAMED if (issued or valid) and before(found, _CUE) else NO
