"""Repairs placeholders that a model has altered, and rejects those that it made up."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import get_args

from agents_stream.core.jsonio import Json
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.escapes import as_read
from agents_stream.guardrails.detectors.pii import EntityName
from agents_stream.guardrails.masks import PLACEHOLDER
from agents_stream.steps.step import Step

_OTHER_NAMES = {"NAME": "PERSON", "FULLNAME": "PERSON", "CARD": "CREDIT_CARD", "IP": "IP_ADDRESS"}
_JOIN = r"(?:\\?_|[ -])"
_WHOLE_VALUE = re.compile(r"(?P<bare>[A-Z_ ]{2,30}?)[ -]?(?P<index>\d{1,3})")
_AFTER_NAME = re.compile(r"(?<=[\w\])])", re.ASCII)
_EMPTY_ELEMENT = re.compile(r"<(([A-Z][A-Z0-9_]*)_\d+)>\s*</\1>")
_LISTED = 10


def repair_placeholders(written: Json, step: Step, shown: str) -> Json:
    """Returns what a model wrote, with each placeholder as it was issued.

    `shown` is all the text that the model was sent. Raises ValueError, with a message for the
    model, if a placeholder is ambiguous or invented.
    """
    return PlaceholderRepairer(step.masks, shown).repair(written)


class PlaceholderRepairer:
    """Restores each altered placeholder that can mean only one value, and refuses the others."""

    def __init__(self, masks: Mapping[str, str], shown: str) -> None:
        self._masks = masks
        self._shown = shown
        self._issued = {name[1:].rpartition("_")[0] for name in masks}
        kinds = {kind.replace("_", ""): kind for kind in (*get_args(EntityName), *self._issued)}
        self._kinds = _OTHER_NAMES | kinds
        self._pattern = _pattern_for(frozenset(self._kinds))

    def repair(self, value: Json) -> Json:
        if isinstance(value, list):
            return list(map(self.repair, value))
        if isinstance(value, dict):
            repaired = {self._text(key): self.repair(item) for key, item in value.items()}
            if len(repaired) < len(value):
                raise ValueError("two keys are the same placeholder")
            return repaired
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        text = _EMPTY_ELEMENT.sub(self._without_end_tag, text)
        pieces, position = [], 0
        for found, start, end in _candidates(self._pattern, text):
            if text[start:end] in self._masks or not (kind := self._kind_of(found)):
                continue
            if text[start:end] not in self._quoted:
                meant = self._meant(found, kind)
                is_link = found[0][0] == "[" and found.string.startswith("(", found.end())
                pieces += [text[position:start], f"[{meant}]" if is_link else meant]
                position = end
        text = "".join([*pieces, text[position:]])
        if any(map(self._is_invented, PLACEHOLDER.finditer(text))):
            choices = [name for name in self._masks if name in self._shown]
            raise ValueError(f"a placeholder is altered or made up. {_advice(choices)}")
        return text

    def _without_end_tag(self, found: re.Match[str]) -> str:
        is_ours = found[2] in self._kinds.values() and found[0] not in self._shown
        return f"<{found[1]}>" if is_ours else found[0]

    def _is_invented(self, found: re.Match[str]) -> bool:
        """Whether it has an unknown type, such as a translated one, or is ours used as a tag."""
        name = found[0][1:-1]
        end_tag = f"</{name}>"
        if found[0] in self._masks:
            return end_tag in found.string and end_tag not in self._shown
        is_quoted = re.search(rf"(?<![A-Z_]){name}(?!\d)", self._shown)
        return not (is_quoted or end_tag in found.string)

    @cached_property
    def _quoted(self) -> set[str]:
        """Strings that look like placeholders, but that the flow, a user or a tool wrote."""
        shown = PLACEHOLDER.sub(lambda m: " " if m[0] in self._masks else m[0], self._shown)
        quoted = set()
        for found, start, end in _candidates(self._pattern, shown):
            quoted |= {found[0], shown[start:end], found[0].strip("<>[]{}$ ")}
        # A form such as `EMAIL 1` matches only as a whole value, so it needs its own search.
        return quoted | set(re.findall(r"\b[A-Z][A-Z_]{1,30}[ -]?\d{1,3}\b", as_read(shown).text))

    def _kind_of(self, found: re.Match[str]) -> str | None:
        """Returns the placeholder's type, or None if the match is a tag, label or variable."""
        parts, text = found.groupdict(), found.string
        name = parts["bare"] or parts["kind"]
        letters = re.sub("[^A-Z0-9]", "", name.upper())
        shorter = re.sub("(?:ADDRESS|NUMBER|NAME)$", "", letters)
        kind = self._kinds.get(letters) or self._kinds.get(shorter)
        is_whole = found[0] == text.strip()
        if parts["bare"]:
            is_clear = is_whole or letters not in _OTHER_NAMES
            return kind if is_clear and kind in self._issued else None
        if not kind or f"</{found[0][1:]}" in text:
            return None
        is_angled = "<" in parts["open"]
        if parts["number"]:
            if name.isupper():
                return kind if is_angled or kind in self._issued else None
            is_index = found[0][0] == "[" and _AFTER_NAME.match(text, found.start())
            is_marked = is_angled or is_whole or ("_" in parts["join"] and not is_index)
            return kind if is_marked and kind in self._issued else None
        if name.isupper() and not text.startswith("(", found.end()):
            return kind if kind in self._issued or (is_whole and is_angled) else None
        return kind if is_whole and kind in self._issued and found[0] != "<address>" else None

    def _meant(self, found: re.Match[str], kind: str) -> str:
        """Returns the issued placeholder that the match stands for, or raises ValueError."""
        parts = found.groupdict()
        choices = [
            name
            for name in self._masks
            if name[1:].rpartition("_")[0] == kind and name in self._shown
        ]
        if number := parts.get("number") or parts["index"]:
            meant = f"<{kind}_{int(number)}>"
            if meant in self._masks and not found.string.startswith("@", found.end()):
                return meant
        # In a sentence, `[SECRET]` may be meant to withhold the value.
        elif len(choices) == 1 and ("<" in parts["open"] or found[0] == found.string.strip()):
            return choices[0]
        raise ValueError(
            f"a placeholder of the type {kind} is altered or made up. {_advice(choices)}"
        )


def _advice(choices: list[str]) -> str:
    """Tells the model what to write. Quoting its mistake would make that count as shown."""
    if not choices:
        return "You were given none of that type, so leave it out"
    listed = ", ".join(choices[:_LISTED]) + ", …" * (len(choices) > _LISTED)
    return f"Write one exactly as you were given it: {listed}"


@lru_cache(maxsize=32)
def _pattern_for(kinds: frozenset[str]) -> re.Pattern[str]:
    names = "|".join(f"{_JOIN}?".join(kind) for kind in kinds)
    return re.compile(
        r"(?:(?P<open>\\?[<\[«\u2039\u3008《【⟨]|\$?\{\{?) ?"
        rf"(?P<kind>(?i:(?:{names})(?:{_JOIN}?(?:ADDRESS|NUMBER|NAME))?))"
        rf"(?:(?P<join>(?:{_JOIN}|[:#]){{0,2}})(?P<number>\d{{1,6}}))?"
        r" ?/?(?:\\?[>\]»\u203a\u3009》】⟩]|\}\}?))"
        # Without a pair of brackets, only capitals and an underscore tell it from other words.
        r"|<?(?<!\w)(?<!</)(?P<stress>_{0,2})(?P<bare>[A-Z]{1,20}+(?:\\?_[A-Z]{1,20}+){0,2})"
        r"\\?_(?P<index>\d{1,6})(?P=stress)\b",
        re.ASCII,
    )


def _candidates(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Yields each possible placeholder in the decoded text, with its span in the original."""
    read = as_read(text)
    whole = _WHOLE_VALUE.fullmatch(read.text)
    for found in [whole] if whole else pattern.finditer(read.text):
        start, end = found.span()
        # Include a lone closing bracket, but not one that ends a tag.
        if found["bare"] and read.text.startswith(">", end):
            end += read.text.rfind("<", 0, start) <= read.text.rfind(">", 0, start)
        span = read.restore(Match(start, end, ""))
        yield found, span.start, span.end
