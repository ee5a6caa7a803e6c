"""Finds IBANs in any case and grouping. The country's length says where one ends."""

import re
from collections.abc import Iterator
from functools import cache

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.labels import is_other_number
from agents_stream.guardrails.detectors.recognizer import (
    CERTAIN,
    LIKELY,
    NAMED,
    START,
    Recognizer,
    before,
    digits,
    named,
)

_GAP = r"[\s./_-]{0,3}+"
_HEAD = re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=IBAN)|(?<=iban))[A-Za-z]{{2}}(?={_GAP}\d{_GAP}\d)")
_FEWEST_DIGITS = 10
_CUE = r"(?:iban|account|konto|bankverbindung|compte|rib|cuenta|conto|rekening)\D*$"
_IN_FOURS = re.compile(r"[A-Z]{2}\d\d(?: [A-Z\d]{4})+(?: [A-Z\d]{1,3})?")

OF_UNKNOWN_LENGTH = Recognizer(
    "IBAN",
    rf"{START}(?:[A-Za-z]{{2}}\d\d[A-Za-z0-9]{{11,27}}"
    r"|[A-Za-z]{2}\d\d[ .-][A-Za-z0-9]{4}(?:[ .-](?=[A-Za-z]{0,3}\d)[A-Za-z0-9]{4}){1,6}"
    r"(?:[ .-](?=[A-Za-z]{0,2}\d)[A-Za-z0-9]{1,3})?)(?![^\W_])",
    named("iban", 20),
)


def find_ibans(text: str) -> Iterator[Match]:
    for head in _HEAD.finditer(text):
        rest = _rest(head[0].upper())
        if not (rest and (found := rest.match(text, head.end()))):
            continue
        from stdnum import iban

        number = "".join(filter(str.isalnum, head[0] + found[0]))
        # Some countries allow letters throughout, so one sentence in 97 would pass.
        if len(digits(number)) < _FEWEST_DIGITS:
            continue
        if iban.is_valid(number, check_country=False):
            yield Match(head.start(), found.end(), "IBAN", CERTAIN)
        elif _is_whole(found) and not is_other_number(head):
            is_usual = head[0].isupper() and found[0][:2].isdigit()
            if before(head, r"iban(?:\W+is)?\W*$") or (is_usual and before(head, _CUE)):
                yield Match(head.start(), found.end(), "IBAN", NAMED)
            elif _IN_FOURS.fullmatch(head[0] + found[0]):
                yield Match(head.start(), found.end(), "IBAN", LIKELY)


def _is_whole(found: re.Match[str]) -> bool:
    """Whether a mistyped IBAN ends with a whole group of digits."""
    following = found.string[found.end() : found.end() + 1]
    return found[0][-1].isdigit() and not re.match("[A-Za-z0-9]", following)


@cache
def _rest(country: str) -> re.Pattern[str] | None:
    """Returns a regex for what follows a country's code, or None if the country has no IBANs."""
    from stdnum import numdb

    structure = numdb.get("iban").info(country)[0][1].get("bban")  # such as 4!a6!n8!n
    if not structure:
        return None
    length = 2 + sum(map(int, re.findall(r"\d+", structure)))
    return re.compile(rf"(?:{_GAP}[A-Za-z0-9]){{{length}}}")
