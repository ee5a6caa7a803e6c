"""Turns a JSON key into a cue: a word, such as "passport", that says what its value is.

Recognizers treat the cue as if it stood just before the value in a text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from agents_stream.guardrails.detectors import births, documents, passwords
from agents_stream.guardrails.detectors.identifiers import LICENCE_CUES, PASSPORT_CUES
from agents_stream.guardrails.detectors.labels import simplified

PASSWORD, TOKEN, ORDER, ID = "password", "token", "order", "id"

_NOT_A_CREDENTIAL = (
    r"page|paging|pagination|next|prev(?:ious)?|cursor|continuation|sync|idempotency|request"
    r"|client|[be]os|pad|stop|first|last|max|min|total|input|output|prompt|completion"
)
# Each cue, and how a key that gives it ends: `tax_amount` and `password_hint` give none.
_ENDINGS = {
    "": rf"(?:{_NOT_A_CREDENTIAL}) ?token|tokens",
    PASSWORD: rf"[a-z]*pass ?(?:word|wd|phrase|code)|pwd|{passwords.NAMES}",
    "cvv": r"cvv|cvc",
    "pin": passwords.PIN_NAMES,
    TOKEN: r"token|secret(?: ?key)?|(?:api|access|private|account) ?key",
    "ssn": r"ssn|i?tin|social ?security|tax(?: ?payer)? ?(?:id|number|no)",
    "national id": documents.ID_NAMES,
    "date of birth": rf"{births.NAMES}|birthday|geburtstag",
    "routing": r"routing|aba|rtn|transit",
    "sort code": r"sort ?code",
    "account": r"account|acct|konto(?:nummer)?|numero (?:de )?(?:compte|cuenta)|rekeningnummer"
    r"|账[号户]|帳[號戶]|口座|계좌",
    "iban": r"iban",
    "swift": r"swift|bic",
    "card": r"(?:credit|debit)?card|cc",
    "passport": rf"(?:{'|'.join(PASSPORT_CUES)})(?: id)?|{documents.PASSPORT_NAMES}",
    "driving licence": r"driv\w* ?(?:s )?licen[cs]e(?: id)?|licen[cs]e ?(?:number|no)|"
    + "|".join([*LICENCE_CUES, documents.LICENCE_NAMES]),
    "phone": r"(?:tele|cell)?phone|tel|mobile|cell|fax|landline|whats ?app|caller id"
    r"|(?:telefoo?n|handy|mobil|ruf)(?:nummer)?|telefon[eo]|portable|movil|cellulare"
    r"|电话|電話|手机|手機|携帯|전화",
    "latitude": r"lat|latitude|lon|lng|longitude",
    ORDER: r"(?:order|invoice|ref|reference|tracking|ticket|case|serial|isbn)(?: ?id)?"
    r"|(?:bestell|auftrags|rechnungs|sendungs)(?:nummer|nr)|commande|facture|offset|total|sum",
    ID: r"id",
}
_FILLER = r"(?:number|num|no|nr|code|value|list|号码?|番号|번호)s?"
_KEYS = {
    cue: re.compile(rf"(?<![a-z])(?:{ending})s?(?: ?{_FILLER})*$")
    for cue, ending in _ENDINGS.items()
}
_WORD_BREAK = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LONGEST_KEY = 64
_SCALAR = r'"(?P<text>[^"\n]*+)"|(?P<number>-?\d[\d.]*+)'
_ITEM = re.compile(rf"(?:{_SCALAR})(?P<more>\s*+,\s*+)?")
_KEY = re.compile(rf'"([\w .-]{{2,{_LONGEST_KEY}}}+)":')
_KEY_IN_TEXT = re.compile(rf"{_KEY.pattern}\s*+(\[\s*+)?")


@lru_cache(maxsize=1024)
def cue_of(key: str | int, outer: str = "") -> str:
    """Returns a key's cue, or "". `outer` is the cue of the list or object that it is in."""
    if not isinstance(key, str):
        return outer
    words = _WORD_BREAK.sub(" ", key[-_LONGEST_KEY:]).strip().lower()
    if re.fullmatch(_FILLER, words):
        return outer  # {"passport": {"number": …}}
    forms = {words, simplified(words)}
    return next((cue for cue, ending in _KEYS.items() if any(map(ending.search, forms))), "")


def names_data(cue: str) -> bool:
    """Whether a cue names personal data or a secret. ORDER and ID only rule those out."""
    return cue not in ("", ORDER, ID)


def holds_named_values(text: str) -> bool:
    return any(map(_names_data, _KEY.findall(text)))


@lru_cache(maxsize=1024)
def _names_data(key: str) -> bool:
    return names_data(cue_of(key))


def named_values(text: str) -> Iterator[tuple[str, int, int]]:
    """Yields the cue and span of each value that a key names, in JSON embedded in a text."""
    for key in _KEY_IN_TEXT.finditer(text):
        if names_data(cue := cue_of(key[1])):
            item = _ITEM.match(text, key.end())
            while item:
                yield cue, *item.span("number" if item["number"] else "text")
                item = _ITEM.match(text, item.end()) if key[2] and item["more"] else None
