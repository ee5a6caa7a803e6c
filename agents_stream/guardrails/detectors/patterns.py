"""Finds personal data and secrets by regexes and checksums, with no model."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import cache

from agents_stream.guardrails.detectors import (
    births,
    cards,
    credentials,
    documents,
    ibans,
    identifiers,
    keys,
    passwords,
    phones,
)
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.escapes import fold_values, may_hold_escapes, unescape
from agents_stream.guardrails.detectors.folding import is_plain
from agents_stream.guardrails.detectors.labels import simplified, whole_words
from agents_stream.guardrails.detectors.markup import holds_markup, without_markup
from agents_stream.guardrails.detectors.recognizer import LIKELY, NAMED, Finder, Recognizer
from agents_stream.guardrails.detectors.scripts import UNSPACED

# Maps digits to 0 and capitals to lower case, so that `in` can rule out most recognizers.
_OUTLINE = bytes.maketrans(
    b"123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"000000000abcdefghijklmnopqrstuvwxyz"
)
# Maps white space to " " and all else to "x", so that `in` can find a long word.
_WORDS = bytes(b" "[0] if chr(code).isspace() else b"x"[0] for code in range(256))
_LONG_WORD = b"x" * 16
_FOUR_PARTS = re.compile(r"\.0{1,3}\.0{1,3}\.0")
_SIX_DIGITS = re.compile(r"0(?:[\s()./_-]{0,3}0){5}")
_ID_FORM = re.compile(r"0(?:[ .-]?0){5}|00[a-z]00[a-z]000")
_PASSWORD_HINT = re.compile(
    r"pass|pw|kennw|mdp|contrase|wachtw|senha|has[l?]o|api|credentials|daten|identifiants"
)
_LABELLED = (*documents.LABELLED, passwords.PIN)
_NUMBER = re.compile(r"[\d ./-]+")
_RUN_ID_OR_TIME = re.compile(r"[0-9a-f]{32}|\d{4}-\d\d-\d\dT[\d:.]{5,18}(?:Z|[+-]\d\d:\d\d)?")
_CUES_OF_PASSPORT = re.compile("|".join(identifiers.PASSPORT_CUES))
_CUES_OF_LICENCE = re.compile("|".join(identifiers.LICENCE_CUES))
_LABEL_OR_UNSPACED = re.compile(rf"\b(?:IBAN|iban|BIC|bic)\b|[{UNSPACED}]+", re.ASCII)
# Most reliable first. Each sees only the digits that the earlier ones did not match.
_NUMBER_FINDERS: tuple[Finder, ...] = (
    ibans.find_ibans,
    ibans.OF_UNKNOWN_LENGTH.find,
    cards.find_cards,
    identifiers.ROUTING_NUMBER.find,
    phones.find_international,
    *(recognizer.find for recognizer in identifiers.TAX_NUMBERS),
    phones.find_national,
)
# In these, what looks like an entity or a percent escape is part of the value.
_TAKEN_AS_WRITTEN = ("SECRET", "URL")


class PatternScan:
    """Decodes and folds one text, and finds the pattern matches in it."""

    def __init__(self, text: str, requested: Container[str] = (), cue: str = "") -> None:
        """`requested` may add DATE and URL. `cue` is what the text's JSON key says: see keys.py."""
        self._text, self._requested, self._cue = text, requested, cue
        self._decoded = unescape(text)
        self._folded = fold_values(self._decoded.text)
        self.plain = self._folded.text
        self.candidates = _find(self.plain, requested, cue)
        """All matches, whatever their score, with offsets into `plain`."""

    def taken(self) -> bytearray:
        """Returns a mask over `plain`: 1 at each character that can't be in a name or address."""
        marks = _marks(len(self.plain), (m for m in self.candidates if m.score >= LIKELY))
        if not any(marks):
            return marks
        # The tagger takes these for a part of the value that they stand beside.
        for word in _LABEL_OR_UNSPACED.finditer(self.plain):
            start, end = word.span()
            reach = 6 if word[0].isascii() else 1
            if any(marks[max(start - reach, 0) : end + reach]):
                marks[start:end] = b"\1" * (end - start)
        return marks

    def locate(self, matches: Iterable[Match], counts: Callable[[Match], bool]) -> list[Match]:
        """Returns the matches that count, sorted and merged, with offsets into the original."""
        matches = [*matches, *self._across_markup()]
        found = without_overlaps(map(self._folded.restore, filter(counts, matches)))
        if self._decoded.text == self._text:
            return found
        found = [self._in_original(match) for match in found]
        # What only looked like an escape must hide nothing, so the undecoded text is read too.
        covered, written = _marks(len(self._text), found), fold_values(self._text)
        as_written = _find(written.text, self._requested, self._cue)
        missed = [
            match
            for match in map(written.restore, filter(counts, as_written))
            if (match.score >= LIKELY and not any(covered[match.start : match.end]))
            or (match.type in _TAKEN_AS_WRITTEN and "\\" not in self._text[match.start : match.end])
        ]
        return without_overlaps([*missed, *found])

    def _across_markup(self) -> Iterator[Match]:
        """Yields matches in the text without its tags. The first pass covers their attributes."""
        if not holds_markup(self.plain):
            return
        shown = without_markup(self.plain)
        for match in _find(shown.text, (), self._cue):
            if match.score >= LIKELY:
                value, located = shown.text[match.start : match.end], shown.restore(match)
                is_split = value != self.plain[located.start : located.end]
                value = value if match.type == "SECRET" else " ".join(value.split())
                yield replace(located, decoded=value) if is_split else located

    def _in_original(self, match: Match) -> Match:
        value = match.decoded or self._decoded.text[match.start : match.end]
        located = self._decoded.restore(match)
        is_plain = value == self._text[located.start : located.end]
        return located if is_plain else replace(located, decoded=value)


def find_patterns(text: str, cue: str = "") -> list[Match]:
    """Returns the matches that score at least LIKELY, in order and without overlaps."""
    if is_plain(text) and not (may_hold_escapes(text) or holds_markup(text)):
        found = _find(text, (), cue)  # the fast path, for most of what a trace holds
        return found and without_overlaps(match for match in found if match.score >= LIKELY)
    scan = PatternScan(text, cue=cue)
    return scan.locate(scan.candidates, lambda match: match.score >= LIKELY)


def _find(text: str, requested: Container[str], cue: str) -> list[Match]:
    found = _find_named(text, requested, cue) if cue else _find_by_form(text, requested)
    if '":' not in text or not keys.holds_named_values(text):
        return found
    named = [
        _moved(match, start)
        for inner, start, end in keys.named_values(text)
        for match in _find_named(text[start:end], (), inner)
    ]
    return [*named, *found]


def _find_named(text: str, requested: Container[str], cue: str) -> list[Match]:
    if cue in (keys.PASSWORD, keys.TOKEN):
        is_secret = credentials.is_secret(text, is_password=cue == keys.PASSWORD)
        return [Match(0, len(text), "SECRET", NAMED)] * is_secret + _find_by_form(text, requested)
    # A `ticket` may be a whole letter, and a `sender_id` a phone number in its usual layout.
    if (cue == keys.ORDER and not _NUMBER.fullmatch(text)) or (
        cue == keys.ID and not text.isdigit()
    ):
        return _find_by_form(text, requested)
    if cue in ("passport", "driving licence", "swift") and text.isascii() and text.isalnum():
        text = text.upper()  # in prose, only capitals tell these from words
    lead = f"{cue}: "
    found = _find_by_form(lead + text, requested)
    return [_moved(match, -len(lead)) for match in found if match.start >= len(lead)]


def _moved(match: Match, distance: int) -> Match:
    return replace(match, start=match.start + distance, end=match.end + distance)


def _find_by_form(text: str, requested: Container[str]) -> list[Match]:
    """Returns all matches. Of two with the same span and score, the earlier in the list wins."""
    plain = text.encode("ascii", "replace")
    outline = plain.translate(_OUTLINE).decode()
    is_stamp = len(outline) <= 40 and "0" in outline and _RUN_ID_OR_TIME.fullmatch(text)
    recognizers = [] if is_stamp else list(_recognizers_worth_trying(text, plain, outline))
    if requested:
        recognizers += [
            recognizer for recognizer in identifiers.ON_REQUEST if recognizer.type in requested
        ]
    found = [match for recognizer in recognizers for match in recognizer.find(text)]
    if not is_stamp:
        found += _find_personal(text, outline)
    if is_stamp or "0" not in outline or not _SIX_DIGITS.search(outline):
        return found
    for recognizer in identifiers.BANK_ACCOUNTS:
        found += recognizer.find(text)
    numbers = _find_numbers(text, [match for match in found if match.type == "IP_ADDRESS"])
    found = sorted([*numbers, *found], key=lambda match: match.type == "PHONE")
    taken = _marks(len(text), (match for match in found if match.score >= LIKELY))
    return [match for match in found if match.score >= LIKELY or not taken[match.start]]


def _find_personal(text: str, outline: str) -> Iterator[Match]:
    """Yields passwords, dates of birth and the numbers of documents."""
    if _PASSWORD_HINT.search(outline):
        yield from passwords.find_passwords(text, simplified(text))
    if "0" not in outline:
        return
    simple = simplified(text)
    if _any_label().search(simple):
        yield from births.find_birth_dates(text, simple)
        for labelled in _LABELLED:
            yield from labelled.find(text, simple)
    if _ID_FORM.search(outline):
        for recognizer in documents.UNLABELLED:
            yield from recognizer.find(text)


@cache
def _any_label() -> re.Pattern[str]:
    return whole_words("|".join([births.LABEL, *(each.label for each in _LABELLED)]))


def _find_numbers(text: str, known: Iterable[Match]) -> Iterator[Match]:
    rest = _blanked(text, known)
    for find in _NUMBER_FINDERS:
        yield from (found := list(find(rest)))
        rest = _blanked(rest, found) if found else rest
    for match in phones.PHONE.find(rest):
        # Leftover digits, such as a card's expiry date and code, need a cue to count as a phone.
        around = slice(max(match.start - 2, 0), match.end + 2)
        if match.score >= LIKELY or rest[around] == text[around]:
            yield match


def _marks(length: int, matches: Iterable[Match]) -> bytearray:
    marks = bytearray(length)
    for match in matches:
        marks[match.start : match.end] = b"\1" * (match.end - match.start)
    return marks


def _blanked(text: str, matches: Iterable[Match]) -> str:
    """Overwrites each match with a word, so that its cue is not applied to the next value."""
    pieces, position = [], 0
    for match in without_overlaps(matches):
        pieces += [text[position : match.start], f";{'z' * (match.end - match.start - 2)};"]
        position = match.end
    return "".join([*pieces, text[position:]])


def _recognizers_worth_trying(text: str, plain: bytes, outline: str) -> Iterator[Recognizer]:
    if "@" in outline:
        yield credentials.URL_PASSWORD
    if "@" in outline or "%00" in outline:
        yield identifiers.EMAIL
        if "+" in outline and "=" in outline:
            yield identifiers.TAGGED_EMAIL
    if "at)" in outline or "at]" in outline:
        yield identifiers.SPELLED_EMAIL
    if _LONG_WORD in plain.translate(_WORDS):
        yield from credentials.LONG_KEYS
    if "private key" in outline:
        yield credentials.PRIVATE_KEY
    if (
        "pass" in outline
        or "pwd" in outline
        or "secret" in outline
        or "token" in outline
        or "key" in outline
    ):
        yield credentials.ASSIGNED
    if "swift" in outline or "bic" in outline:
        yield identifiers.SWIFT
    if "0" in outline:
        yield from _numeric_recognizers(text, outline)


def _numeric_recognizers(text: str, outline: str) -> Iterator[Recognizer]:
    if "passport" in outline or ("?" in outline and _CUES_OF_PASSPORT.search(text)):
        yield identifiers.PASSPORT
    if "licen" in outline or ("?" in outline and _CUES_OF_LICENCE.search(text)):
        yield identifiers.DRIVING_LICENCE
    if "0.0" in outline and _FOUR_PARTS.search(outline):
        yield identifiers.IPV4
    if "0.000" in outline:
        yield from identifiers.COORDINATES
    if "°" in text:
        yield identifiers.DEGREES
    if "::" in outline or outline.count(":") >= 7:
        yield identifiers.IPV6


def without_overlaps(matches: Iterable[Match]) -> list[Match]:
    """Merges overlapping matches into one of the best type, so that a mask covers all of them."""
    merged: list[Match] = []
    for match in sorted(matches, key=lambda match: match.start):
        if not merged or match.start >= merged[-1].end:
            merged.append(match)
            continue
        last = merged[-1]
        best = max(last, match, key=lambda match: (match.score, match.end - match.start))
        if (span := (last.start, max(last.end, match.end))) != (best.start, best.end):
            best = replace(best, start=span[0], end=span[1], decoded=None)
        merged[-1] = best
    return merged
