"""Turns queries and passages into unit vectors, in this process or through a provider."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from agents_stream.core.errors import RunError
from agents_stream.core.http import Http
from agents_stream.grounding.encoder import Encoded, Encoder
from agents_stream.grounding.index.location import model_name
from agents_stream.grounding.index.metadata import Embedding
from agents_stream.grounding.index.provider import EmbeddingModel, Vectors
from agents_stream.grounding.index.tokens import token_bits, token_vectors
from agents_stream.grounding.onnx_model import Floats
from agents_stream.models.chat import Message, Request
from agents_stream.steps.spans import Spans

Embed: TypeAlias = Callable[[Sequence[str]], Awaitable[Floats]]
Result = TypeVar("Result")

_TEXTS_PER_CALL = 32
_PROBE_QUERIES = ("When does the ferry leave?", "cure for a sore knee", "Who wrote this sonata?")
_PROBE_PASSAGES = (
    "Knead the dough for ten minutes, and let it rise in a warm place until it has doubled.",
    "The compiler reports an error if a variable is read before it has been given a value.",
    "Tenants pay the rent on the first day of each month, and may not sublet the flat.",
    "Glaciers carve wide valleys, and leave ridges of gravel behind when they melt.",
)


@dataclass(frozen=True)
class Embedder:
    """Embeds queries and passages with an index's model and prefixes."""

    embedding: Embedding
    _embed_queries: Embed
    _embed_passages: Embed
    remote: EmbeddingModel | None = None
    _token_encoder: Encoder | None = None

    @classmethod
    async def open(cls, index: str, embedding: Embedding, http: Http) -> "Embedder":
        if embedding.base_url:
            model = EmbeddingModel.of(model_name(index), embedding, http)
            return cls(embedding, partial(_ask, model), partial(_ask, model), model)
        encoder = await Encoder.open(embedding.model)
        queries, passages = partial(_encode, encoder), partial(_vectors_on_all_cores, encoder)
        return cls(embedding, queries, passages, None, encoder if embedding.token_bits else None)

    async def queries(self, texts: Sequence[str]) -> Floats:
        return await self._embed_queries([self.embedding.query_prefix + text for text in texts])

    async def passages(self, texts: Sequence[str]) -> Floats:
        return await self._embed_passages([self.embedding.passage_prefix + text for text in texts])

    async def to_search(self, query: str) -> tuple[Floats, Floats | None]:
        """Returns a query's vector, and those of its tokens if the index compares tokens."""
        if not self._token_encoder:
            return (await self.queries([query]))[0], None
        (encoded,) = await self._token_encoder.encode([self.embedding.query_prefix + query])
        return encoded.vector, token_vectors(encoded.states)

    async def to_store(self, texts: Sequence[str]) -> tuple[Floats, list[bytes]]:
        """Returns the passages' vectors, and their token bits if the index compares tokens."""
        if not self._token_encoder:
            return await self.passages(texts), []
        prefixed = [self.embedding.passage_prefix + text for text in texts]
        encoded = await _encode_on_all_cores(self._token_encoder, prefixed)
        vectors = np.stack([each.vector for each in encoded])
        return vectors, [token_bits(each.states) for each in encoded]

    async def probe(self) -> tuple[int, float]:
        """Returns the model's dimensions, and the mean cosine that it gives to unrelated texts."""
        queries, passages = await self.queries(_PROBE_QUERIES), await self.passages(_PROBE_PASSAGES)
        return queries.shape[1], min(max(float((queries @ passages.T).mean()), 0), 0.95)

    async def unless_misconfigured(self, work: Awaitable[Result]) -> Result:
        """Awaits `work`, but raises SetupError if the provider seems to be misconfigured.

        Commands use this. A worker waits for the provider whatever the cause.
        """
        task = asyncio.ensure_future(work)
        try:
            while self.remote and not (await asyncio.wait([task], timeout=0.1))[0]:
                self.remote.raise_if_misconfigured()
            return await task
        finally:
            task.cancel()


async def _encode(encoder: Encoder, texts: Sequence[str]) -> Floats:
    return np.stack([each.vector for each in await encoder.encode(texts)])


async def _vectors_on_all_cores(encoder: Encoder, texts: Sequence[str]) -> Floats:
    return np.stack([each.vector for each in await _encode_on_all_cores(encoder, texts)])


async def _encode_on_all_cores(encoder: Encoder, texts: Sequence[str]) -> list[Encoded]:
    size = max(-(-len(texts) // (os.cpu_count() or 1)), 8)
    parts = await asyncio.gather(
        *(asyncio.to_thread(encoder.encode_now, part) for part in _parts(texts, size))
    )
    return [each for part in parts for each in part]


async def _ask(model: EmbeddingModel, texts: Sequence[str]) -> Floats:
    async def call(part: Sequence[str]) -> Floats:
        with Spans().record("embeddings", {}) as span:
            reply = await model.complete(Request("", [Message("user", t) for t in part]), span)
        assert isinstance(reply, Vectors)
        if len(reply.rows) != len(part):
            raise RunError(
                "model_error",
                f"The embeddings of {model.name}: {len(reply.rows)} vectors came back for "
                f"{len(part)} texts. Use a server that takes a list as `input`.",
            )
        return reply.rows

    rows = np.concatenate(await asyncio.gather(*map(call, _parts(texts, _TEXTS_PER_CALL))))
    lengths: Floats = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return rows / lengths


def _parts(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]
