"""Finds dates of birth. A date counts only beside a word such as "born"."""

import re
from collections.abc import Iterator

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.labels import (
    Labelled,
    Link,
    is_near_other_label,
)
from agents_stream.guardrails.detectors.recognizer import NAMED, NO, START, Found, before

NAMES = (
    r"date.of.birth|birth.?date|dob|d\.o\.b|geburtsdat(?:um|en)|geb\.?-?.?datum|date.de.naissance"
    r"|ddn|fecha.de.nacimiento|data.di.nascita|geboortedatum|data.de.nascimento|dat[aey?].urodzenia"
)
_BORN = (
    r"born|geboren|geb|nee?s?(?:\(e\))?(?= (?:le|a) )|naissance|nacid[oa]|naci"
    r"|nat[oa](?= (?:il|a) )|nascid[oa]|nasci|urodzon[ay]|urodzi[l?][ae]m|ur(?=\.)"
)
_BIRTHDAY = r"birthday|geburtstag|anniversaire|cumpleanos|compleanno|verjaardag"
LABEL = f"{NAMES}|{_BORN}|{_BIRTHDAY}"

# How the months start, in all eight languages.
_MONTH = (
    r"(?i:jan|j[äÄ]n|jaen|ene|gen|sty|f[eéÉ][bv]|lut|m[aäÄ]r|maer|maa|mrt|a[pvb]r|kwi|ma[yijg]|mei"
    r"|ju[nl]|jui|giu|lug|cze|lip|aug|ao[uûÛ]|ago|sie|se[pt]|wrz|o[ckt]t|out|pa[zź]|nov|lis"
    r"|d[eéÉi][czs]|gru)[a-zA-Zà-ÿÀ-Ýśź]{0,9}+\.?"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_ORDINAL = rf"{_DAY}(?i:st|nd|rd|th|er|o|°|\.)?"
_YEAR = r"(?:19|20)\d\d"
_OF = r"(?i: of | de |[ /-]?)"
_DATE = (
    rf"{START}(?:(?P<first>{_YEAR})[./-][01]?\d[./-]{_DAY}"
    rf"|(?:{_DAY}(?: ?[./-] ?| ){_DAY}(?: ?[./-] ?| )|[0-3]\d[0-3]\d(?={_YEAR})"
    rf"|{_ORDINAL}{_OF}{_MONTH},?{_OF}'?|{_MONTH} (?:the )?{_ORDINAL},? )"
    rf"(?P<last>{_YEAR}|\d\d(?!:))"
    rf"|{_ORDINAL}{_OF}{_MONTH}(?<!\.)|{_MONTH} {_ORDINAL}(?<!\.))(?![^\W_T]|[./-]\d)"
)
# Orders and appointments that a message mentions are later than this.
_RECENT = 2020
_SINCE = r"(?:since|seit|depuis|desde|dal|sinds)(?: \w{2,3})? $"
_FOLLOWING_LABEL = re.compile(
    rf"(?: in [a-z -]{{2,25}})? geboren|(?: is my| ist mein| est ma| ?\() ?(?:{NAMES})"
)
_HINT = re.compile(r"geboren|(?:is my|ist mein|est ma|\() ?(?:date|dob|birth|geb)")
_DATES = re.compile(_DATE, re.ASCII)


def _is_long_ago(found: Found) -> bool:
    year = found["first"] or found["last"]
    if not year:
        return False
    return int(year) < _RECENT if len(year) == 4 else not _RECENT % 100 <= int(year) < 35


def _rate(found: Found, link: Link) -> float:
    if link == Link.DIRECT:
        return NAMED
    is_other = is_near_other_label(found) or before(found, _SINCE)
    return NAMED if _is_long_ago(found) and not is_other else NO


_AFTER_LABEL = Labelled("BIRTH_DATE", f"{NAMES}|{_BORN}", _DATE, _rate)
# "Her birthday is on 3 May" mostly says when a present must arrive.
_AFTER_BIRTHDAY = Labelled(
    "BIRTH_DATE", _BIRTHDAY, _DATE, lambda found, link: _is_long_ago(found) * _rate(found, link)
)


def find_birth_dates(text: str, simple: str) -> Iterator[Match]:
    yield from _AFTER_LABEL.find(text, simple)
    yield from _AFTER_BIRTHDAY.find(text, simple)
    if _HINT.search(simple):
        for found in _DATES.finditer(text):
            if _FOLLOWING_LABEL.match(simple, found.end()):
                yield Match(*found.span(), "BIRTH_DATE", NAMED)
