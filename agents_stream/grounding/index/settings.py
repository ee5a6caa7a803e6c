"""Decides a build's settings, from the last build's, the user's choices and the documents."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agents_stream.core.jsonio import Json
from agents_stream.grounding.encoder import (
    DEFAULT_ENCODER,
    MULTILINGUAL_ENCODER,
    multilingual_encoder,
)
from agents_stream.grounding.index.database import IndexDatabase
from agents_stream.grounding.index.metadata import AUTO, Embedding, IndexSettings
from agents_stream.grounding.language import ENGLISH, language_of
from agents_stream.grounding.model_folder import locate

SAMPLE_PASSAGES = 2000
# A stray quotation, or a misjudged table, should not make a large English index change its model.
_OTHER_LANGUAGES_SHARE = 0.02
_PREFIXES = ("query_prefix", "passage_prefix")


def is_multilingual(sample: Sequence[str]) -> bool:
    """Returns whether enough passages are not in English for that to matter. It blocks."""
    others = [language_of(text) != ENGLISH for text in sample]
    return any(others) and sum(others) >= _OTHER_LANGUAGES_SHARE * len(others)


def last_settings(database: IndexDatabase, fresh: bool) -> IndexSettings:
    """Returns a published index's settings, with `automatic` filled in if it lacks that.

    Defaults then count as automatic, unless that would embed the same passages all over again.
    """
    settings = database.about().recipe
    if settings.automatic is not None:
        return settings
    is_default = {
        "model": settings.embedding == Embedding.of(DEFAULT_ENCODER),
        "language": settings.language == "english",
    }
    keep = not fresh and is_multilingual(database.sample(SAMPLE_PASSAGES))
    return settings.replace(automatic=[key for key in is_default if is_default[key] and not keep])


def with_choices(last: IndexSettings | None, choices: Mapping[str, Json]) -> IndexSettings:
    """Returns the last build's settings, or the defaults, changed by what the user gave."""
    settings = last or IndexSettings(
        embedding=Embedding.of(DEFAULT_ENCODER), automatic=["model", "language"]
    )
    automatic = {key: settings.is_automatic(key) for key in ("model", "language")}
    embedding = settings.embedding
    if model := choices.get("model"):
        base_url = choices.get("base_url", "")
        automatic["model"] = model == AUTO and not base_url
        if base_url:
            embedding = Embedding.of(model, base_url)
        elif model != AUTO:
            embedding = _local(locate(model, Path()))
        elif not settings.is_automatic("model"):
            embedding = _local(DEFAULT_ENCODER)
    if language := choices.get("language"):
        automatic["language"] = language == AUTO
        settings = settings.replace(
            language="english" if language == AUTO else language, ngrams=False
        )
    return settings.replace(
        embedding=embedding.replace(**{key: choices[key] for key in _PREFIXES if key in choices}),
        passage_chars=choices.get("passage_chars", settings.passage_chars),
        automatic=[key for key in automatic if automatic[key]],
    )


async def for_documents(
    settings: IndexSettings, multilingual: bool, notice: Callable[[str], None]
) -> IndexSettings:
    """Returns the settings with the automatic ones decided. `notice` is told of a poor fit."""
    embedding = settings.embedding
    if settings.is_automatic("model"):
        model = MULTILINGUAL_ENCODER if multilingual else DEFAULT_ENCODER
        # An index that already has the multilingual encoder doesn't lose it to an outage.
        if multilingual and embedding.model != model and not await multilingual_encoder():
            model = DEFAULT_ENCODER
            notice(
                f"Some documents are not in English, and {MULTILINGUAL_ENCODER} can't be loaded, "
                "so they will be found only by their words. Run `agents-stream models fetch`, "
                "and build again."
            )
        embedding = _local(model).replace(**{key: getattr(embedding, key) for key in _PREFIXES})
    elif multilingual and embedding.model == DEFAULT_ENCODER:
        notice(
            f"Some documents are not in English, which is all that {DEFAULT_ENCODER} reads. "
            f"To search them better, build with --model {AUTO} --language {AUTO}."
        )
    ngrams = settings.is_automatic("language") and (multilingual or embedding.token_bits)
    return settings.replace(embedding=embedding, ngrams=ngrams)


def _local(model: str) -> Embedding:
    return Embedding.of(model).replace(token_bits=model == MULTILINGUAL_ENCODER)
