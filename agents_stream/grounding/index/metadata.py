"""An index's settings and metadata. They are stored in it, since a search must match them."""

import re
from datetime import datetime
from typing import Literal

from agents_stream.core.data import Data

Language = Literal[
    "arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian",
    "italian", "norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "tamil",
    "turkish", "none",
]  # fmt: skip

AUTO = "auto"
"""As a choice of model or language: let the documents decide."""

# About what a small encoder reads in one window of 256 tokens.
PASSAGE_CHARS = 1000

_ASK = "Represent this sentence for searching relevant passages: "
# A pattern for a model's name, its query prefix and its passage prefix. The first match counts.
_PREFIXES = (
    (r"e5-(small|base|large)(?!-instruct)", "query: ", "passage: "),
    (r"nomic-embed-text", "search_query: ", "search_document: "),
    (r"arctic-embed(2|.*-v2)", "query: ", ""),
    (r"bge-(small|base|large)-en|mxbai-embed-large|arctic-embed", _ASK, ""),
)


class Embedding(Data):
    """How texts are embedded. Vectors can be compared only if every field is the same."""

    model: str
    """A name on the hub, a folder, or the provider's name for it."""
    base_url: str = ""
    """The URL of an OpenAI-compatible API. Without it, the model runs in this process."""
    query_prefix: str = ""
    passage_prefix: str = ""
    token_bits: bool = False
    """Whether passages are also stored and compared token by token."""

    @classmethod
    def of(cls, model: str, base_url: str = "") -> "Embedding":
        """Returns the settings for a model, with the prefixes that its name implies."""
        name = model.rpartition("/")[2].lower()
        query, passage = next((row[1:] for row in _PREFIXES if re.search(row[0], name)), ("", ""))
        return cls(model=model, base_url=base_url, query_prefix=query, passage_prefix=passage)


class IndexSettings(Data):
    """The settings that `index build` takes, and keeps for later builds."""

    embedding: Embedding
    passage_chars: int = PASSAGE_CHARS
    language: Language = "english"
    ngrams: bool = False
    """Whether keywords are words and character n-grams, in place of the stems of `language`."""
    automatic: list[str] | None = None
    """Which of `model` and `language` follow the documents. Release 0086bec didn't record it."""

    def is_automatic(self, setting: str) -> bool:
        return setting in (self.automatic or ())

    @property
    def format_version(self) -> int:
        """The oldest format that has these settings, so that older releases can read the most."""
        return 2 if self.ngrams or self.embedding.token_bits else 1


class IndexMetadata(Data):
    """An index's settings, size and origin."""

    recipe: IndexSettings
    dimensions: int
    floor: float
    """The cosine that the model gives to unrelated texts."""
    folder: str
    built_at: datetime
    files: int = 0
    passages: int = 0
