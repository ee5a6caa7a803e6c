"""Removes the HTML tags and email quote marks (`>`) that can split a value."""

import re

from agents_stream.guardrails.detectors.folding import Folded, rewrite

_INLINE = "b|i|u|s|em|strong|span|font|wbr|small|big|mark|code|tt|sub|sup|ins|del|bdi|nobr"
_APART = "a|br|td|th|p|div|li|dt|dd|label|h[1-6]"
_ROWS = "tr|table|thead|tbody|ul|ol|dl"
# Only these names, so that neither `<EMAIL_1>` nor `<a@example.org>` is a tag.
_TAG = rf"</?(?i:{_INLINE}|{_APART}|{_ROWS})(?:\s[^<>]{{0,2000}}+|/)?>"
_ANY_TAG = re.compile(_TAG)
_MARKUP = re.compile(rf"(?<!\s)\s*+(?:{_TAG}\s*+)++|\n(?:> ?)++")
_NEW_ROW = re.compile(rf"</?(?i:{_ROWS})\b")
_NEW_CELL = re.compile(rf"</?(?i:{_APART})\b")
_SIBLINGS = re.compile(r"</\w+><\w")


def holds_markup(text: str) -> bool:
    return ">" in text and ("\n>" in text or bool(_ANY_TAG.search(text)))


def without_markup(text: str) -> Folded:
    """Returns the text as a browser shows it. Cells and lines end in a tab: few values span one."""
    return rewrite(text, _MARKUP, _shown)


def _shown(found: re.Match[str]) -> str:
    run, text = found[0], found.string
    if "<" not in run or _NEW_ROW.search(run):
        return "\n"
    if _NEW_CELL.search(run):
        return "\t"
    # CSS usually separates adjacent elements, but not within an email address.
    around = text[max(found.start() - 1, 0) : found.start()] + text[found.end() : found.end() + 1]
    is_apart = _SIBLINGS.search(run) and not set(around) & set("@.-")
    return " " if is_apart or _ANY_TAG.sub("", run) else ""
