"""The sentence encoder. One pass yields a vector for the text and one for each token."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tokenizers import Encoding

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import well_formed
from agents_stream.core.log import log
from agents_stream.grounding.batching import Batcher
from agents_stream.grounding.loading import load_once
from agents_stream.grounding.model_folder import locate
from agents_stream.grounding.onnx_model import MULTILINGUAL_ENCODER as MULTILINGUAL_ENCODER
from agents_stream.grounding.onnx_model import Floats, OnnxModel

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
RETRY_SECONDS = 60

_failed_at: dict[str, float] = {}


@dataclass(frozen=True, slots=True)
class Encoded:
    """A text's embeddings. They are cached and shared, so callers must not change the arrays."""

    text: str
    vector: Floats
    """The embedding of the whole text, normalized to length 1."""
    states: Floats
    """The hidden states, with one row for each token."""
    offsets: list[tuple[int, int]]
    """Each token's start and end in the text."""


class Encoder:
    """Embeds texts with an ONNX sentence encoder, by mean pooling."""

    def __init__(self, name: str) -> None:
        self._model = OnnxModel(name)
        if self._model.run(self._model.tokenize("probe"))[0].ndim != 2:
            raise SetupError(
                f"Model '{name}' gives no vector for each token, so it is not an encoder. "
                f"Choose a sentence encoder, such as {DEFAULT_ENCODER}."
            )
        self._batcher = Batcher(self.encode_now)

    @classmethod
    async def open(cls, model: str = DEFAULT_ENCODER, folder: Path = Path()) -> "Encoder":
        """Returns the encoder for a hub name or folder, which is loaded once per process."""
        return await load_once(cls, locate(model, folder))

    async def encode(self, texts: Sequence[str]) -> list[Encoded]:
        """Encodes the texts in one batch with other callers' texts. Recent results are cached."""
        return await self._batcher.results(texts)

    def encode_now(self, texts: Sequence[str]) -> list[Encoded]:
        """Encodes the texts in the calling thread, with no cache."""
        tokenized = [self._model.tokenize(self._readable(text)) for text in texts]
        outputs = iter(self._model.run([window for windows in tokenized for window in windows]))
        return [
            _join(text, windows, list(islice(outputs, len(windows))))
            for text, windows in zip(texts, tokenized, strict=True)
        ]

    def _readable(self, text: str) -> str:
        """The multilingual encoder makes little of a text in capitals. Offsets must still hold."""
        if self._model.name == MULTILINGUAL_ENCODER and text.isupper():
            text = text.replace("İ", "I").lower()
        return well_formed(text)


async def multilingual_encoder() -> Encoder | None:
    """Returns the encoder for text that is not in English, which is downloaded on first need.

    Returns None if it can't be loaded, and then doesn't try again for RETRY_SECONDS.
    """
    if _failed_lately(MULTILINGUAL_ENCODER):
        return None
    try:
        return await load_once(Encoder, MULTILINGUAL_ENCODER)
    except SetupError as error:
        if not _failed_lately(MULTILINGUAL_ENCODER):
            _failed_at[MULTILINGUAL_ENCODER] = time.monotonic()
            log.warning("only English can be read without this model", cause=str(error))
        return None


def _failed_lately(model: str) -> bool:
    return model in _failed_at and time.monotonic() - _failed_at[model] < RETRY_SECONDS


def _join(text: str, windows: list[Encoding], outputs: list[Floats]) -> Encoded:
    states = np.concatenate([rows[: len(w)] for w, rows in zip(windows, outputs, strict=True)])
    offsets = [offset for window in windows for offset in window.offsets]
    from_text = [index for index, (start, end) in enumerate(offsets) if end > start]
    mean = states.mean(axis=0)
    vector = mean / max(float(np.linalg.norm(mean)), 1e-9)
    return Encoded(text, vector, states[from_text], [offsets[index] for index in from_text])
