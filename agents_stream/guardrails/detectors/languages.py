"""Gives each part of a text to the built-in model for its language."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, Self, TypeVar

from agents_stream.grounding.encoder import MULTILINGUAL_ENCODER, Encoder, multilingual_encoder
from agents_stream.grounding.language import ENGLISH, MULTILINGUAL_LANGUAGES, language_of
from agents_stream.grounding.loading import load_once
from agents_stream.guardrails.detectors.base import without_stalling
from agents_stream.guardrails.detectors.windows import Span, sentences, windows

Model = TypeVar("Model")

MULTILINGUAL = "_multilingual"
"""Ends the name of the weights that go with the multilingual encoder."""
# Folding drops the marks that these five write their vowels with.
JUDGED_LANGUAGES = MULTILINGUAL_LANGUAGES - {"gu", "hi", "mr", "my", "th"}
# A long English text has many lines, each a chance to be taken for another language.
_SENTENCE_MARGIN = 25.0


class Parts(NamedTuple, Generic[Model]):
    """A text, divided between models."""

    texts: list[tuple[Model, str]]
    """Each model, and the text with all but that model's windows blanked, so that offsets hold."""
    warning: str | None
    """Which of the text's languages can't be judged, and why."""


class ByLanguage(Generic[Model]):
    """A check's English model, and its multilingual one, which is loaded on first need."""

    def __init__(
        self, name: str, load: Callable[[str, Encoder], Awaitable[Model]], english: Model
    ) -> None:
        self._name, self._load, self._english = name, load, english

    @classmethod
    async def open(cls, name: str, load: Callable[[str, Encoder], Awaitable[Model]]) -> Self:
        """`load` makes a model from the name of its weights, and its encoder."""
        await load_once(language_of, "")
        return cls(name, load, await load(name, await Encoder.open()))

    async def divide(self, text: str) -> Parts[Model]:
        """Without the multilingual encoder, the English model gets all the text."""
        found = await without_stalling(_languages, text)
        foreign = set(found.values()) - {ENGLISH}
        if not foreign:
            return Parts([(self._english, text)], None)
        if not (encoder := await multilingual_encoder()):
            cause = f"the model {MULTILINGUAL_ENCODER} could not be fetched"
            fix = "Run `agents-stream models fetch`"
            return Parts([(self._english, text)], f"{_cannot_judge(foreign)}: {cause}. {fix}.")

        multilingual = await self._load(self._name + MULTILINGUAL, encoder)
        texts = [(multilingual, _only(text, (s for s in found if found[s] != ENGLISH)))]
        if english := [span for span in found if found[span] == ENGLISH]:
            texts.append((self._english, _only(text, english)))
        unknown = foreign - JUDGED_LANGUAGES
        cause = "the built-in model does not read it"
        return Parts(texts, f"{_cannot_judge(unknown)}: {cause}." if unknown else None)


def language_of_window(text: str) -> str:
    """A window is English only if none of its sentences is clearly in another language.

    The multilingual model reads English too, but the English model reads nothing else.
    """
    if (language := language_of(text)) != ENGLISH or len(spans := list(sentences(text))) < 2:
        return language
    each = (language_of(text[start:end], _SENTENCE_MARGIN) for start, end in spans)
    return next((language for language in each if language != ENGLISH), ENGLISH)


def _languages(text: str) -> dict[Span, str]:
    return {(start, end): language_of_window(text[start:end]) for start, end in windows(text)}


def _only(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end in spans:
        pieces += ["\n" * (start - done), text[start:end]]
        done = end
    return "".join(pieces).ljust(len(text), "\n")


def _cannot_judge(languages: set[str]) -> str:
    return f"Text in {', '.join(map(repr, sorted(languages)))} can't be judged"
