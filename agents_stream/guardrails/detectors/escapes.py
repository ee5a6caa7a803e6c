"""Decodes backslash escapes, HTML entities, percent-encoding and quoted-printable in a text."""

import html
import re
from html.entities import html5

from agents_stream.guardrails.detectors.folding import Folded, fold, rewrite

MAX_LAYERS = 3

_MULTIBYTE = r"(?:[CD][\dA-F]|E[\dA-F]{0}|F[0-4]{0}{0}){0}"
_LITERAL = (
    r"\b[A-Za-z]:(?P<slash>\\++)(?![nrtu\"])(?:[^\s\"\\]++(?P=slash)(?!\\))*+",  # a Windows path
    r"://[^\s/:@]{0,200}+:[^\s/@]{1,200}+@",  # a URL's password
    r"(?m:^[A-Z_]++=\r?\n)",  # an empty variable
)
_BACKSLASH = (
    # Each further level of JSON doubles the backslashes.
    r"(?<!\\)\\++(?:[nrtf\"'/]|x[\da-f]{2}|U000[1-9a-f][\da-f]{4}"
    r"|u(?i:d[89ab][\da-f]{2}\\++ud[c-f][\da-f]{2}|(?!d[89a-f])[\da-f]{4}))"
)
_ENTITY = r"&(?:#\d{1,7};?|#[xX][\da-fA-F]{1,6};?|[A-Za-z][A-Za-z\d]{1,31};|nbsp)"
# Encoders leave letters and digits alone, so `LIKE '%4111…'` holds no escape.
_PERCENT = (
    r"(?i:%(?:0[9AD]|2[\dA-F]|3[A-F]|[46]0|[57][B-F]|" + _MULTIBYTE.format(r"%[89AB][\dA-F]") + "))"
)
# `phone=2025550187` holds none either, so an escape that is all digits needs its context.
_QUOTED_PRINTABLE = (
    r"=(?:\r?\n|0[AD]|2[BDE]|3D|40(?=[A-Za-z])|20(?=[A-Za-z\s=+(<]|\d++=[\dA-F]{2}|$)"
    r"|(?<=\d\d=)(?:20|A0)|(?<=:=)(?:20|09)|" + _MULTIBYTE.format(r"=[89AB][\dA-F]") + ")"
)
_FORM_VALUE = r"(?<==)[\w.*~%-]++(?:\+[\w.*~%-]*+){2,}+(?!@)"
_ESCAPE = re.compile(
    rf"(?P<literal>{'|'.join(_LITERAL)})|{_BACKSLASH}|{_ENTITY}|{_PERCENT}|{_QUOTED_PRINTABLE}"
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
# An ideographic full stop ends a sentence, unless it was typed for the dot of a domain.
_FULL_STOP = re.compile(r"\u3002(?!(?:com|org|net|edu|gov|[a-z]{2})(?![a-zA-Z\d@_+-]))")
_LONG_VOWEL_AS_DASH = re.compile(r"(?<=\d)[\u30fc\uff70](?=\d)")


def may_hold_escapes(text: str) -> bool:
    return "\\" in text or "&" in text or "%" in text or "=" in text


def unescape(text: str) -> Folded:
    """Decodes up to `MAX_LAYERS` nested layers of escapes."""
    decoded = Folded(text, [])
    if not may_hold_escapes(text):
        return decoded
    for _ in range(MAX_LAYERS):
        text = decoded.text
        if "+" in text:
            text = re.sub(_FORM_VALUE, lambda found: found[0].replace("+", " "), text)
        layer = rewrite(text, _ESCAPE, _decoded)
        if layer.text == decoded.text:
            break
        decoded = layer.after(decoded)
    return decoded


def fold_values(text: str) -> Folded:
    """Like `fold`, but Chinese and Japanese punctuation neither joins nor splits values."""
    if not text.isascii():
        # The half-width stop folds to the ideographic one, and not to a dot.
        text = _LONG_VOWEL_AS_DASH.sub("-", _FULL_STOP.sub("\uff61", text))
    return fold(text)


def as_read(text: str) -> Folded:
    """Returns the text as a model reads it: decoded, then folded."""
    decoded = unescape(text)
    return fold_values(decoded.text).after(decoded)


def _decoded(found: re.Match[str]) -> str:
    escape = found[0]
    if found["literal"]:
        return escape
    if escape[0] == "&":
        is_known = escape[1] == "#" or escape[1:] in html5
        return html.unescape(escape) if is_known else escape
    if escape[0] in "%=":
        return bytes.fromhex(escape.replace(escape[0], "")).decode(errors="replace")
    code = escape.replace("\\", "")
    if code[0] == "u":  # one, or a surrogate pair
        return bytes.fromhex(code.replace("u", "")).decode("utf-16-be")
    return chr(int(code[1:], 16)) if code[0] in "xU" else _CONTROLS.get(code, code)
