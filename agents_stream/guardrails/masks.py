"""Swaps values for placeholders such as `<EMAIL_1>` and back. In a run, a value keeps its own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count

from agents_stream.core.jsonio import Json, as_text
from agents_stream.guardrails.checks.base import Hit
from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.escapes import as_read
from agents_stream.guardrails.detectors.patterns import without_overlaps
from agents_stream.guardrails.detectors.scripts import WORD_END, WORD_START
from agents_stream.guardrails.subject import Subject, map_texts
from agents_stream.steps.context import RunContext
from agents_stream.steps.step import Step

PLACEHOLDER = re.compile(r"<([A-Z][A-Z0-9_]*)_\d+>")


def mask(subject: Subject, hits: Sequence[Hit], step: Step) -> Subject:
    """Returns the subject with each hit replaced, and adds new placeholders to `step.masks`."""
    by_value = {value: placeholder for placeholder, value in step.masks.items()}
    # A placeholder that the data already holds must never come to stand for a real value.
    taken = {*step.masks, *placeholders_in([subject, *data_of(step.context)])}
    numbers: dict[str, count[int]] = defaultdict(lambda: count(1))
    matches: dict[str, list[Match]] = defaultdict(list)
    for hit in hits:
        matches[hit.text].append(hit.match)

    def placeholder_for(value: str, kind: str) -> str:
        if value not in by_value:
            names = (f"<{label(kind)}_{number}>" for number in numbers[kind])
            by_value[value] = next(name for name in names if name not in taken)
            step.masks[by_value[value]] = value
        return by_value[value]

    def masked(text: str) -> str:
        pieces, position = [], 0
        for match in without_overlaps(matches.get(text, ())):
            value = match.decoded or text[match.start : match.end]
            if value and not PLACEHOLDER.fullmatch(value):
                pieces += [text[position : match.start], placeholder_for(value, match.type)]
                position = match.end
        return "".join([*pieces, text[position:]])

    # A detector can find a name in one sentence and miss it in the next.
    return mask_known(map_texts(subject, masked), step.masks)  # type: ignore[no-any-return]


def placeholders_in(value: Json) -> set[str]:
    return {found[0] for found in PLACEHOLDER.finditer(as_text([value]))}


def data_of(context: RunContext) -> list[Json]:
    """Returns all of a run's data that can reach a prompt."""
    return [context.vars, context.upstream, context.conversation]


def mask_known(value: Json, masks: Mapping[str, str]) -> Json:
    """Replaces the values that have a placeholder already, as when a tool echoes an argument."""
    if not masks:
        return value
    by_value = {hidden: placeholder for placeholder, hidden in masks.items()}
    return map_texts(value, KnownValues(by_value, whole_words=True).replace)


def unmask(value: Json, masks: Mapping[str, str], types: bool | Iterable[str]) -> Json:
    """Restores the placeholders of the given `types`, or all of them if `types` is True."""
    if not (masks and types):
        return value
    wanted = None if isinstance(types, bool) else set(map(label, types))

    def restore(found: re.Match[str]) -> str:
        return masks.get(found[0], found[0]) if wanted is None or found[1] in wanted else found[0]

    return map_texts(value, lambda text: PLACEHOLDER.sub(restore, text))


def without_numbers(value: Json, masks: Mapping[str, str]) -> Json:
    """Turns these placeholders into ones like `<EMAIL>`, which no run can restore."""
    return unmask(value, {name: f"{name.rpartition('_')[0]}>" for name in masks}, True)


def adopt(value: Json, theirs: Mapping[str, str], ours: dict[str, str], in_use: str) -> Json:
    """Merges the placeholders of a branch, a loop item or a child run (`theirs`) into `ours`.

    Returns `value`, renumbered where they clash with ours or occur in the text `in_use`.
    """
    renamed: dict[str, str] = {}
    for placeholder, hidden in theirs.items():
        if ours.get(placeholder) == hidden:
            continue
        name = placeholder
        if name in ours or name in in_use:
            names = (f"{placeholder.rpartition('_')[0]}_{number}>" for number in count(1))
            taken = in_use + as_text(value)
            name = next(n for n in names if n not in ours and n not in theirs and n not in taken)
        renamed[placeholder], ours[name] = name, name if hidden == placeholder else hidden
    return unmask(value, renamed, True)


def present_in(value: Json, keyed: Mapping[str, str]) -> dict[str, str]:
    """Returns the entries of `keyed` whose key occurs anywhere in `value`."""
    text = as_text([value]) if keyed else ""
    return {key: item for key, item in keyed.items() if as_text([key])[2:-2] in text}


def label(kind: str) -> str:
    """Turns a match's type into the name in its placeholder."""
    return re.sub(r"[^A-Z0-9]+", "_", kind.upper()).lstrip("_0123456789") or "MATCH"


class KnownValues:
    """Replaces values by their stand-ins, also where they are escaped or disguised."""

    def __init__(self, stand_ins: Mapping[str, str], *, whole_words: bool) -> None:
        """`stand_ins` maps each value to its replacement.

        A value of under four characters must be a whole word, even without `whole_words`.
        """
        self._as_given = stand_ins
        self._as_read = {as_read(value).text: name for value, name in stand_ins.items()}
        self._differ = self._as_read.keys() != stand_ins.keys()
        self._whole_words = whole_words

    def find(self, text: str) -> list[Match]:
        """Returns each occurrence of a value, with its stand-in as the match's `type`."""
        found = list(self._find(text, self._as_given))
        if (read := as_read(text)).text != text or self._differ:
            found += map(read.restore, self._find(read.text, self._as_read))
        return found

    def replace(self, text: str) -> str:
        if not (found := self.find(text)):
            return text
        # Each placeholder stands in for itself, so that no value is replaced inside one.
        found = [*(Match(*each.span(), each[0]) for each in PLACEHOLDER.finditer(text)), *found]
        pieces, position = [], 0
        for match in sorted(found, key=lambda match: (match.start, -match.end)):
            if match.start >= position:
                pieces += [text[position : match.start], match.type]
                position = match.end
        return "".join([*pieces, text[position:]])

    def _find(self, text: str, stand_ins: Mapping[str, str]) -> Iterator[Match]:
        for value, stand_in in stand_ins.items():
            start = text.find(value) if value else -1
            while start >= 0:
                end = start + len(value)
                word_start, word_end = _word_edges()
                is_word = word_start.match(text, start) and word_end.match(text, end)
                counts = is_word or (len(value) >= 4 and not self._whole_words)
                if counts:
                    yield Match(start, end, stand_in)
                start = text.find(value, end if counts else start + 1)


@cache
def _word_edges() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compiles the patterns on first use, since that is slow and most commands never need them."""
    return re.compile(WORD_START), re.compile(WORD_END)
