"""Redacts and shortens all text that goes into traces, logs and error messages."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Literal, TypeAlias

from agents_stream.core.jsonio import Json, encode
from agents_stream.core.secrets import secrets
from agents_stream.guardrails.detectors.keys import ID, cue_of, names_data
from agents_stream.guardrails.detectors.patterns import find_patterns
from agents_stream.guardrails.masks import KnownValues, label
from agents_stream.guardrails.subject import map_cued, map_texts
from agents_stream.steps.context import RunContext
from agents_stream.steps.spans import MAX_TEXT, MAX_VALUE_BYTES
from agents_stream.steps.step import Step

Content: TypeAlias = Literal["masked", "none", "full"]

MASKED = re.compile(r"<[A-Z][A-Z0-9_]{2,}>|\[secret\]")
"""What stands in a trace for a value that was hidden."""
CUT = re.compile(r"\[…[\d,]+ characters…\]|\[left out")
"""What stands there for text that was too long."""
_LONGEST_VALUE = 200
_BY_RULE = "MATCH"
# One word with a digit in it, as IDs are and people's names and addresses are not.
_CODE = re.compile(r"(?=.*\d)[\w.:/#-]+", re.ASCII)
# The types that `pii` guesses at, and so may find in any code.
_GUESSED = re.compile(r"<(?:PERSON|ADDRESS|PHONE)(?:_\d+)?>")


@dataclass
class Matches:
    """What guardrails have found, as a run context has it."""

    masks: dict[str, str] = field(default_factory=dict)
    matched: dict[str, str] = field(default_factory=dict)


class Redactor:
    """Always hides secrets. Hides personal data and guardrail matches unless `content` is full.

    `labels` are the flow's enum values. A rule's match doesn't hide those, unless it masks them.
    """

    def __init__(
        self,
        content: Content = "masked",
        context: RunContext | Step | Matches | None = None,
        labels: Collection[str] = (),
    ) -> None:
        self.content = content
        self._finish: Callable[..., str] = _only_cut if content == "full" else _cut_and_hide
        self._known: KnownValues | None = None
        self._labels: Collection[str] = ()
        if context and content != "full" and (context.matched or context.masks):
            self._labels = _spared(labels, context)
            stand_ins = {
                value: f"<{label(kind)}>"
                for value, kind in context.matched.items()
                if value not in self._labels
            }
            stand_ins |= {value: placeholder for placeholder, value in context.masks.items()}
            # As they look inside JSON text, such as a model's typed answer.
            stand_ins |= {encode(v)[1:-1].decode(): s for v, s in stand_ins.items()}
            self._known = KnownValues(stand_ins, whole_words=False)

    def text(self, text: str, limit: int = MAX_TEXT) -> str:
        """Returns the text redacted, and cut to about `limit` characters."""
        return self._finish(self._hide_matches(secrets.hide(text)), "", limit)

    def event_id(self, event_id: str | int | None, path: str | None = None) -> str | int | None:
        """Returns an event's ID as it is, unless it is plainly personal. `path` is `input.id`.

        It is never left out, since runs are found by it.
        """
        cue = reduce(lambda outer, key: cue_of(key, outer), (path or "").split("."), "")
        if event_id is None or (isinstance(event_id, int) and not names_data(cue)):
            return event_id
        given = secrets.hide(str(event_id))
        hidden = self._hide_matches(given)
        if hidden != given and _CODE.fullmatch(given) and not names_data(cue):
            is_guess = all(map(_GUESSED.fullmatch, MASKED.findall(hidden)))
            hidden = given if is_guess else hidden
        hidden = self._finish(hidden, cue or ID)
        return event_id if hidden == str(event_id) else hidden

    def value(self, value: Json) -> Json:
        """Returns a JSON value redacted and shortened, or None if `content` is none."""
        if self.content == "none" or value is None:
            return None
        # Known values first, since a cut could split one. Patterns last, on what is left.
        known = secrets.hide_within(value)
        if known is not value:
            known = map_texts(known, secrets.hide)  # a secret may also stand as a number
        if self._known:
            known = map_texts(known, self._hide_matches)
        if len(encode(value)) <= MAX_VALUE_BYTES:
            return map_cued(known, self._finish)
        known = _shortened(known)
        return known if self.content == "full" else map_cued(known, _hide_patterns)

    def _hide_matches(self, text: str) -> str:
        return self._known.replace(text) if self._known and text not in self._labels else text


def _spared(labels: Collection[str], found: RunContext | Step | Matches) -> Collection[str]:
    """Returns the labels in which nothing is masked, and no detector has found anything."""
    if not labels or _BY_RULE not in found.matched.values():
        return ()
    hidden = [*found.masks.values(), *(v for v, kind in found.matched.items() if kind != _BY_RULE)]
    return {each for each in labels if not any(value in each for value in hidden)}


def _hide_patterns(text: str, cue: str) -> str:
    for match in reversed(find_patterns(text, cue)):
        text = f"{text[: match.start]}<{match.type}>{text[match.end :]}"
    return text


@lru_cache(maxsize=256)  # system prompts and roles come in every trace, and answers twice
def _cut_and_hide(text: str, cue: str, limit: int = MAX_TEXT) -> str:
    return _hide_patterns(_cut(text, limit), cue)


def _only_cut(text: str, _: str, limit: int = MAX_TEXT) -> str:
    return _cut(text, limit)


def _cut(text: str, limit: int = MAX_TEXT) -> str:
    """Cuts out the middle, never inside a value: half a card number would not be recognised."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit - limit // 4], text[-limit // 4 :]
    end = max(head.rfind(" "), len(head) - 100, 0)
    start = len(text) - len(tail) + min(tail.find(" ") + 1 or 100, 100)
    head, tail = text[: _value_around(text, end)[0]], text[_value_around(text, start)[1] :]
    return f"{head} […{len(text) - len(head) - len(tail):,} characters…] {tail}"


def _value_around(text: str, place: int) -> tuple[int, int]:
    """Returns the span of the value that a cut at `place` would split, or else an empty span."""
    offset = max(0, place - _LONGEST_VALUE)
    for match in find_patterns(text[offset : place + _LONGEST_VALUE]):
        if match.start < place - offset < match.end:
            return offset + match.start, offset + match.end
    return place, place


def _shortened(value: Json) -> Json:
    if isinstance(value, str):
        return _cut(value)
    if isinstance(value, dict) and len(value) <= 100:
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) <= 100:
        value = list(map(_shortened, value))
    encoded = encode(value)
    return _cut(encoded.decode()) if len(encoded) > MAX_VALUE_BYTES else value
