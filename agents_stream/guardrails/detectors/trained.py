"""The built-in models: the shared encoder, and a small trained network for each check."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from agents_stream.grounding.arithmetic import compute
from agents_stream.grounding.encoder import Encoded, Encoder
from agents_stream.grounding.loading import load_once
from agents_stream.guardrails.detectors import weights
from agents_stream.guardrails.detectors.base import Match, without_stalling
from agents_stream.guardrails.detectors.classifier import Classify, Scores
from agents_stream.guardrails.detectors.head import Head
from agents_stream.guardrails.detectors.tagger import Tagger
from agents_stream.guardrails.detectors.windows import Span, groups, windows


async def open_head(name: str, interpret: Callable[[list[float]], Scores]) -> Classify:
    """Loads a built-in classifier. `interpret` turns its probabilities into scores by label."""
    encoder = await Encoder.open()
    head = await load_once(_load_head, name)

    async def classify(texts: Sequence[str]) -> list[Scores]:
        probabilities = await compute(head.probabilities, await encoder.encode(texts))
        return [interpret(row) for row in probabilities.tolist()]

    return classify


async def open_tagger(threshold: float) -> Callable[[str, bytearray], Awaitable[list[Match]]]:
    """Loads the tagger, and returns a function that finds names and addresses in a text."""
    encoder = await Encoder.open()
    tagger = await load_once(_load_tagger)

    def tag_group(spans: Sequence[Span], texts: list[Encoded], taken: bytearray) -> list[Match]:
        return [
            replace(match, start=start + match.start, end=start + match.end)
            for (start, end), encoded in zip(spans, texts, strict=True)
            for match in tagger.tag(encoded, taken[start:end], threshold)
        ]

    async def tag_once(text: str, taken: bytearray) -> list[Match]:
        matches = []
        for spans in groups(await without_stalling(lambda whole: list(windows(whole)), text)):
            encoded = await encoder.encode([text[start:end] for start, end in spans])
            matches += await compute(tag_group, spans, encoded, taken)
        return matches

    async def tag(text: str, taken: bytearray) -> list[Match]:
        """An address that touches a value counts only if it is still found without the value.

        A card's digits make the words beside them look like an address.
        """

        def is_doubtful(match: Match) -> bool:
            return match.type == "ADDRESS" and any(taken[max(match.start - 2, 0) : match.end + 2])

        matches = await tag_once(text, taken)
        if not any(map(is_doubtful, matches)):
            return matches
        blanked = "".join(" " if mark else each for each, mark in zip(text, taken, strict=True))
        again = {i for m in await tag_once(blanked, taken) for i in range(m.start, m.end)}
        return [
            m for m in matches if not (is_doubtful(m) and again.isdisjoint(range(m.start, m.end)))
        ]

    return tag


def _load_tagger() -> Tagger:
    return Tagger(weights.load("pii"))


def _load_head(name: str) -> Head:
    return Head(weights.load(name))
