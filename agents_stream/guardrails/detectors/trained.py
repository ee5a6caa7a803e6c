"""The built-in models: the shared encoders, and over each a small trained network for a check."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from agents_stream.grounding.arithmetic import compute
from agents_stream.grounding.batching import is_bulk
from agents_stream.grounding.encoder import Encoded, Encoder
from agents_stream.grounding.loading import load_once
from agents_stream.guardrails.detectors import weights
from agents_stream.guardrails.detectors.base import Finding, Match, Scanner, without_stalling
from agents_stream.guardrails.detectors.classifier import Classify, Scores, scanner
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.head import Head
from agents_stream.guardrails.detectors.languages import MULTILINGUAL, ByLanguage
from agents_stream.guardrails.detectors.tagger import Tagger
from agents_stream.guardrails.detectors.windows import (
    WINDOW_CHARS,
    Span,
    groups,
    windows,
    windows_and_statements,
)

Tag = Callable[[str, bytearray], Awaitable[list[Match]]]

# A long text has many sentences, and each is another chance of a false alarm.
SENTENCE_ODDS = 0.1
# The multilingual encoder was trained on up to 128 tokens. In more, its tagger misses many names.
_MULTILINGUAL_TAGGED_CHARS = 250
_BETWEEN_DIGITS = re.compile(r"(?<=\d) (?=\d)")


async def open_scanner(
    name: str, interpret: Callable[[list[float]], Scores], thresholds: Mapping[str, float]
) -> Scanner:
    """Loads a built-in classifier for every language, and returns its scanner."""

    async def load(stored: str, encoder: Encoder) -> Scanner:
        classify = await open_head(stored, interpret, encoder)
        return scanner(classify, windows_and_statements, thresholds, SENTENCE_ODDS)

    scanners = await ByLanguage.open(name, load)

    async def scan(text: str) -> Finding:
        folded = await without_stalling(fold, text)
        parts = await scanners.divide(folded.text)
        findings = [await scan_part(part) for scan_part, part in parts.texts]
        matches = (folded.restore(match) for each in findings for match in each.matches)
        return Finding.of(matches, max(each.score for each in findings), parts.warning)

    return scan


async def open_taggers(threshold: float) -> Callable[[str, bytearray], Awaitable[Finding]]:
    """Loads the tagger for every language. Returns a function that finds names and addresses."""
    taggers = await ByLanguage.open("pii", partial(open_tagger, threshold))

    async def tag(text: str, taken: bytearray) -> Finding:
        parts = await taggers.divide(text)
        matches = [match for tag, part in parts.texts for match in await tag(part, taken)]
        return Finding.of(matches, warning=parts.warning)

    return tag


async def open_head(
    name: str, interpret: Callable[[list[float]], Scores], encoder: Encoder | None = None
) -> Classify:
    """Loads one classifier. `interpret` turns its probabilities into scores by label."""
    encode = (encoder or await Encoder.open()).encode
    head = await load_once(_load_head, name)

    async def classify(texts: Sequence[str]) -> list[Scores]:
        probabilities = await compute(head.probabilities, await encode(texts), bulk=is_bulk(texts))
        return [interpret(row) for row in probabilities.tolist()]

    return classify


async def open_tagger(threshold: float, name: str = "pii", encoder: Encoder | None = None) -> Tag:
    """Loads one tagger, and returns a function that finds names and addresses in a text."""
    encode = (encoder or await Encoder.open()).encode
    tagger = await load_once(_load_tagger, name)
    enough = _MULTILINGUAL_TAGGED_CHARS if name.endswith(MULTILINGUAL) else WINDOW_CHARS

    def tag_group(spans: Sequence[Span], texts: list[Encoded], taken: bytearray) -> list[Match]:
        return [
            replace(match, start=start + match.start, end=start + match.end)
            for (start, end), encoded in zip(spans, texts, strict=True)
            for match in tagger.tag(encoded, taken[start:end], threshold)
        ]

    async def tag_once(text: str, taken: bytearray) -> list[Match]:
        matches = []
        for spans in groups(await without_stalling(lambda t: list(windows(t, enough)), text)):
            texts = [text[start:end] for start, end in spans]
            encoded = await encode(texts)
            matches += await compute(tag_group, spans, encoded, taken, bulk=is_bulk(texts))
        return matches

    async def tag(text: str, taken: bytearray) -> list[Match]:
        """Beside a value, addresses are looked for again without the value.

        A card's digits make the words beside them look like an address, and hide a house number.
        """

        def is_doubtful(match: Match) -> bool:
            return match.type == "ADDRESS" and any(taken[max(match.start - 2, 0) : match.end + 2])

        matches = await tag_once(text, taken)
        gaps = (found.start() for found in _BETWEEN_DIGITS.finditer(text))
        has_number_after_value = any(taken[gap - 1] and not taken[gap + 1] for gap in gaps)
        if not (has_number_after_value or any(map(is_doubtful, matches))):
            return matches
        blanked = "".join(" " if mark else each for each, mark in zip(text, taken, strict=True))
        again = await tag_once(blanked, taken)
        places = {i for m in again for i in range(m.start, m.end)}
        return [
            *(m for m in matches if not is_doubtful(m) or places & set(range(m.start, m.end))),
            *filter(is_doubtful, again),
        ]

    return tag


def _load_tagger(name: str) -> Tagger:
    return Tagger(weights.load(name))


def _load_head(name: str) -> Head:
    return Head(weights.load(name))
