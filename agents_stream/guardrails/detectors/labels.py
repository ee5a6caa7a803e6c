"""Finds values by their label, such as "Steuer-ID", and judges the words between the two.

Labels are in English, German, French, Spanish, Italian, Dutch, Portuguese and Polish. They are
regexes for `simplified` text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.recognizer import Found

_SIMPLE = bytes(ord(unicodedata.normalize("NFD", chr(code).lower())[0]) for code in range(256))
_REACH = 90
_LONGEST_VALUE = 60

IS = r"is|was|reads|ist|war|lautet|lautete|est|etait|voici|es|era|e|luidt|jest"
_NUMBER = r"numbers?|nummer|numero|numer|num|nr|no|n|code|id"
_FILLER = (
    rf"{IS}|{_NUMBER}|s|it|here|the|on|as|follows|am|der|die|das|den|sie|er|hier|wie|folgt|bitte"
    r"|c|le|la|il|elle|suivante?|el|op|het|em|o|to|dnia"
)
_ONLY_FILLER = re.compile(rf"(?:[\W_]*+(?:{_FILLER})(?![a-z]))*+[\W_]*+")
_STATES = re.compile(
    rf"(?:(?<![a-z])(?:{IS}|numbers?|nummer|numero|nr|no|n°)(?: (?:le|la|der|die|el|il))?|[:=])"
    r"[\W_]*$"
)
_SENTENCE_END = re.compile(r"(?<!\bnr)(?<!\bno)(?<!\bnum)(?<!\d)\.\s|[!?;]\s|\n")
_THINGS = (
    r"order|invoice|ticket|tracking|booking|reservation|shipment|parcel|item|article|product|model"
    r"|sizes?|serial|contract|policy|claim|transaction|receipt|voucher|job|build|commit"
    r"|error|request"
    r"|bestell(?:ung)?|auftrag|rechnung|sendung|paket|vorgang|buchung|artikel|modell|serien"
    r"|vertrag|transaktion|beleg|gutschein|fehler|gr(?:o|oe)(?:ss|ß)en?|retouren?"
    r"|lieferschein|zahler"
    r"|(?:mandats|zahlungs)?referenz|aktenzeichen|zahlerstand|commande|facture|colis|suivi|dossier"
    r"|produit|modele|serie|tailles?"
    r"|contrat|devis|erreur|compteur|pedido|factura|seguimiento|ordine|fattura|spedizione"
    r"|bestelling|factuur|encomenda|fatura|zamowieni[ae]|faktur[ay]|przesy[l?]k[ai]"
)
_CUSTOMER = (
    r"(?:customer|member|kunden|mitglieds|klant)(?=.?(?:n[oru]|id))"
    r"|(?:numero|n°|no|ref\.?|code) (?:de )?cliente?"
)
_ABBREVIATIONS = r"ref|art|best|kd|inv|po|rma|sku|sn|s/n|ean|imei|pid|hrb|siren|siret|rcs(?: \w+)?"
_NUMBER_OF = rf"s?(?:[^\w?!,;]*+(?:{IS}|{_NUMBER}|mit der|with the|le)(?![a-z]))"
_OTHER_LABEL = re.compile(
    rf"(?<![a-z])(?:(?:{_THINGS}|{_CUSTOMER})(?:{_NUMBER_OF}++|(?![.\r\n]))"
    rf"|(?:{_ABBREVIATIONS}){_NUMBER_OF}*+)[^\w?!,;]*+(?:[a-z]{{1,4}}[/-])?$"
)
_OTHER_THING = re.compile(rf"(?<![a-z])(?:{_THINGS})(?:s?(?:nummer|nr)?n?)(?![a-z])[^.!?\n]*$")
_UNIT = re.compile(
    r"(?:[,.]\d\d?|,-)? ?(?:[$€£%]|(?:bytes|octets|tokens|rows|ms|km|cm|mm|kg|kwh|people"
    r"|euros?|dollars|pounds|usd|eur|gbp|chf|pln|points|punkte|stück)\b)",
    re.IGNORECASE,
)


class Link(IntEnum):
    """How closely the words between a label and a value tie them together."""

    NONE = 0
    SENTENCE = 1
    """They are in one sentence: "born in Leeds on …"."""
    STATED = 2
    """The sentence states the value: "the PIN of my card is …"."""
    DIRECT = 3
    """Only words such as "number is" are between them."""


@dataclass(frozen=True)
class Labelled:
    """A kind of value that counts only after its label."""

    type: str
    label: str
    value: str
    """A regex for the text as it is written, for values of up to 60 characters."""
    rate: Callable[[Found, Link], float]

    @cached_property
    def _labels(self) -> re.Pattern[str]:
        return whole_words(self.label)

    @cached_property
    def _values(self) -> re.Pattern[str]:
        return re.compile(self.value, re.ASCII)

    def find(self, text: str, simple: str) -> Iterator[Match]:
        """Yields the labelled values. `simple` is `simplified(text)`."""
        ends = [label.end() for label in self._labels.finditer(simple)]
        # Each label reaches only to the next, so no value is judged twice.
        for start, following in zip(ends, [*ends[1:], len(text)], strict=False):
            last = min(start + _REACH, following)
            for found in self._values.finditer(text, start, last + _LONGEST_VALUE):
                if found.start() >= last:
                    break
                link = link_of(simple[start : found.start()])
                if link and (score := self.rate(found, link)):
                    yield Match(*found.span(), self.type, score)


def simplified(text: str) -> str:
    """Returns the text at the same length, in lower case and without accents.

    Characters outside Latin-1 become "?".
    """
    return text.encode("latin-1", "replace").translate(_SIMPLE).decode("latin-1")


def whole_words(label: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{label})(?![a-z])")


def link_of(gap: str) -> Link:
    """Judges the simplified text between a label and a value."""
    if _ONLY_FILLER.fullmatch(gap):
        return Link.DIRECT
    gap = gap.lstrip(".")  # of a label such as "geb."
    ended, *rest = _SENTENCE_END.split(gap.rstrip())
    # "You asked for my PIN again. It is …"
    if rest and not (len(rest) == 1 and _ONLY_FILLER.fullmatch(rest[0]) and _STATES.search(gap)):
        return Link.NONE
    return Link.STATED if _STATES.search(gap) and not re.search(r"\d", ended) else Link.SENTENCE


def lead_of(found: Found, reach: int = 40) -> str:
    """Returns the simplified text just before a value."""
    return simplified(found.string[max(0, found.start() - reach) : found.start()])


def is_other_number(found: Found) -> bool:
    """Whether a label such as "Bestellnummer", or a unit, says that this is no personal number."""
    return bool(_OTHER_LABEL.search(lead_of(found)) or _UNIT.match(found.string, found.end()))


def is_near_other_label(found: Found) -> bool:
    """Whether the sentence is about an order, an invoice or the like shortly before the value."""
    return bool(_OTHER_THING.search(lead_of(found)))
