"""Finds the passwords and PINs that people state in a sentence or a form."""

import re
from collections.abc import Iterator

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.credentials import VALUE, is_code, is_secret
from agents_stream.guardrails.detectors.labels import IS, Labelled, Link, is_other_number
from agents_stream.guardrails.detectors.recognizer import END, NAMED, NO, START, Found, before

NAMES = r"passwort|kennwort|mot.de.passe|mdp|contrasena|wachtwoord|senha|palavra.passe|has[l?]o"
PIN_NAMES = (
    r"pin(?:.?(?:code|nummer))?|puk|cvv|cvc|otp|geheim(?:zahl|nummer)"
    r"|code.(?:secret|confidentiel)|cryptogramme"
)
_CODES = (
    r"passcode|m?tan|(?:security|verification|access|one.time|2fa|sms|door|gate|entry).code"
    r"|(?:sicherheits|bestae?tigungs|verifizierungs|zugangs|einmal|tue?r).?code|prue?f(?:nummer|ziffer)"
    r"|code.d(?:e.(?:securite|verification|validation)|.acces)|digicode"
    r"|codigo.de.(?:seguridad|seguranca|verificacion)|codice.di.(?:sicurezza|verifica)"
)
_WORDS = r"(?P<words>(?:,? [a-z'-]{1,20}+){0,6}?)"
# What may stand between a label and its password.
_LINKS = [
    re.compile(rf"{_WORDS}(?P<sign> ?[:=][ \t]{{0,8}}+(?:\r?\n)?)"),
    re.compile(rf"{_WORDS},? (?:c'?)?(?:{IS})(?: (?:now|still|jetzt|nun|bien))?(?: ?:)? "),
    re.compile(rf"{_WORDS} (?P<change>to|auf|en|par) "),
    re.compile(r"[ \t]"),
]
_LONGEST = 200
_LABEL = re.compile(
    rf"(?:{NAMES}|pass(?:word|phrase)|(?<![a-z])pw|api.?schlue?ssel|cle.(?:d.)?api)(?:'s)?(?![a-z])"
)
_NEXT_ONE = re.compile(r"(?:new one|old one|das neue|das alte|le nouveau|l'ancien)(?![a-z])")
_QUOTED = re.compile(r"""(?:["„]|« ?)(?P<value>[^"»\n]{4,60}?)(?:"| ?»)|'(?P<word>[^\s']{4,60})'""")
_VALUE = re.compile(VALUE)
_CHANGE = re.compile(r"chang|set |ae?nder|gesetzt|modifi|remplac|has[l?]o")
# After these words, what follows is a user's name or a product.
_OTHER_SUBJECT = re.compile(r"(?:user(?:name)?|login|benutzer\w*|identifiant|vergessen|oublie)$")
_STRONG = re.compile(r"(?=.*[^\W\d_])(?=.*\d|.+[#$%*+@_!?&]\w).{6,}|\d{4,}[.!]?")
_NO_PASSWORD = re.compile(
    r"\S+@\S+\.\w+\W*|(?:https?:|www\.|/).*|0x[\da-fA-F]+\W*|v?\d+[.:/-]\d.*|[(<\[{$*].*"
    r"|\d+-?(?:x|fa|mal|times|fois|stellig|char|digit|zeichen)\w*\W*"
)
_WORD = re.compile(r"[^\W\d_]{5,}")
_STATE = re.compile(
    r"(?:wrong|incorre[ckt]|inval|expir|forgot|unknown|reset|chang|hidden|redact|empty|blank|lock"
    r"|block|reject|correct|optional|requi|passw|falsch|vergess|abgelauf|ungue?lt|unbekannt|pflicht"
    r"|gesperrt|gea|korrekt|richtig|nicht|ander|immer|leider|oubli|refus|perdu|bloqu|inconnu"
    r"|obligat|olvid|dimentic|vergeten|esquec|hilfe|error|fehler|erreur|fail|please|bitte)"
)


def find_passwords(text: str, simple: str) -> Iterator[Match]:
    """Yields the password after each label. `simple` is `simplified(text)`."""
    yield from _IN_SENTENCE.find(text, simple)
    position = 0
    for label in _LABEL.finditer(simple):
        if label.start() < position:
            continue
        for each in filter(None, [label, _NEXT_ONE.search(simple, label.end(), label.end() + 80)]):
            if span := _password(text, simple, each):
                position = span[1]
                yield Match(*span, "SECRET", NAMED)


def _password(text: str, simple: str, label: Found) -> tuple[int, int] | None:
    for link in filter(None, (each.match(simple, label.end()) for each in _LINKS)):
        said = link.groupdict()
        around = simple[max(label.start() - 30, 0) : link.end() + 40]
        if said.get("change") and not _CHANGE.search(around):
            continue
        if _OTHER_SUBJECT.search(said.get("words", "")):
            continue
        quoted = _QUOTED.match(text, link.end())
        found = quoted or _VALUE.match(text, link.end(), link.end() + _LONGEST)
        if not found:
            continue
        span = found.span(found.lastgroup or 0)
        value = text[slice(*span)]
        if not is_secret(value, is_password=True) or _NO_PASSWORD.fullmatch(value):
            continue
        if is_code(value) or is_other_number(found):
            continue
        if _STRONG.fullmatch(value):
            # With no word between them, "password SHA256" is more likely to be about passwords.
            if said or not (value.isupper() or value[0].isdigit()):
                return span
        elif said and not _STATE.match(simple, span[0]):
            is_plain = not said["words"] and _is_plain_password(found, label, link)
            if quoted or is_plain:
                return span
    return None


def _unmistakable(found: Found, _: Link) -> float:
    is_other = _NO_PASSWORD.fullmatch(found[0]) or is_code(found[0]) or is_other_number(found)
    return NO if is_other else NAMED


# Letters, digits and a sign make a password anywhere in a sentence that is about one.
_IN_SENTENCE = Labelled(
    "SECRET",
    rf"{NAMES}|password|credentials|zugangsdaten|anmeldedaten|identifiants",
    r"""(?<![^\s("])(?=[^\s"]{0,40}[A-Za-z])(?=[^\s"]{0,40}\d)(?=\w{1,40}+[!#$*@])"""
    r"""[\w!#$%*@?+-]{8,40}+(?![^\s,.)"]|\.\w)""",
    _unmistakable,
)


def _is_plain_password(found: Found, label: Found, link: Found) -> bool:
    """Whether an ordinary word is the password, and not the rest of a sentence about it."""
    word = found[0].rstrip(".!")
    if not _WORD.fullmatch(word):
        return False
    ends_line = found.string[found.end() : found.end() + 1] in "\r\n"
    if link.groupdict().get("sign"):
        previous = label.string[max(label.start() - 8, 0) : label.start()].rstrip(" ")[-1:]
        return ends_line and word == found[0] and previous in "\n,/|>"
    is_name = word[0].isupper() and not word.isupper() and found.string[link.start() + 1].islower()
    return is_name or "lautet" in link[0]


def _pin(found: Found, link: Link) -> float:
    is_short = len(found[0]) == 3 and not before(found, r"cv[vc]|crypto|sec|séc|sicher|pr[uü]e?f")
    return NO if link < Link.STATED or is_short or is_other_number(found) else NAMED


PIN = Labelled(
    "SECRET",
    f"{PIN_NAMES}|{_CODES}",
    rf"{START}(?:\d{{3}}[ -]\d{{3}}|\d(?:[ -]\d){{3,5}}|\d{{3,8}}){END}(?![:/]\d| \d{{3}})",
    _pin,
)
