"""One agent's memory: embeds its examples and queries, and applies what it learns."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.grounding.arithmetic import compute
from agents_stream.grounding.encoder import DEFAULT_ENCODER, Encoder
from agents_stream.grounding.memory.collection import ExampleCollection, Recall
from agents_stream.grounding.memory.settings import MemorySettings, answers_of, are_labels
from agents_stream.grounding.memory.vector_cache import VectorCache
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example, gist

_TEXTS_AT_ONCE = 500
_REPORT_SECONDS = 10


class Memory:
    """The examples of one agent, from its file and from learning, searchable by text."""

    def __init__(
        self,
        node: str,
        settings: MemorySettings,
        outputs: Mapping[str, Schema],
        folder: Path,
        encoder: Encoder,
    ) -> None:
        self.node = node
        self.settings = settings
        self.outputs = outputs
        self.file = folder / settings.examples if settings.examples else None
        self.collection = ExampleCollection(settings.precision if are_labels(outputs) else None)
        self._shapes = {n: Shape(object_of({n: kind})) for n, kind in answers_of(outputs).items()}
        self._encoder = encoder
        self._cache = VectorCache(encoder.encode_now(["probe"])[0].vector)
        self._learned_texts: dict[str, str] = {}

    @classmethod
    async def open(
        cls, node: str, settings: MemorySettings, outputs: Mapping[str, Schema], folder: Path
    ) -> "Memory":
        encoder = await Encoder.open(settings.embedding or DEFAULT_ENCODER, folder)
        return cls(node, settings, outputs, folder, encoder)

    def fits(self, name: str, value: Json) -> bool:
        """Returns whether the agent has an output `name` whose schema accepts `value`."""
        try:
            return value is not None and bool(self._shapes[name].accept({name: value}))
        except (KeyError, ValueError):
            return False

    async def load(self, rows: Sequence[tuple[str, dict[str, Json]]]) -> None:
        """Adds the rows of the agent's examples file. A repeated row counts once."""
        examples = {}
        for text, outputs in rows:
            name = stable_id("file", gist(text), outputs)[:16]
            examples[name] = Example(
                id=name, node=self.node, text=text, outputs=outputs, source="file"
            )
        await self._change([], list(examples.values()))

    async def learn(self, changes: Mapping[str, Example | None]) -> None:
        """Adds, replaces or deletes (for None) learnt examples by ID.

        An example that no longer fits the agent's outputs is ignored.
        """
        added = [fit for each in changes.values() if each and (fit := self._fitted(each))]
        known = [name for name in changes if name in self._learned_texts]
        replaced = {self._learned_texts.pop(name) for name in known}
        self._learned_texts |= {example.id: example.text for example in added}
        await self._change(known, added)
        if gone := replaced - {example.text for example in added}:
            await asyncio.to_thread(self._cache.drop, list(gone))

    async def recall(self, text: str) -> Recall:
        (encoded,) = await self._encoder.encode([text])
        return await compute(self.collection.recall, encoded.vector)

    def _fitted(self, example: Example) -> Example | None:
        outputs = {name: value for name, value in example.outputs.items() if self.fits(name, value)}
        whole = outputs.keys() == self.outputs.keys() or not are_labels(self.outputs)
        return example.model_copy(update={"outputs": outputs}) if outputs and whole else None

    async def _change(self, removed: Sequence[str], added: Sequence[Example]) -> None:
        vectors = await self.vectors([example.text for example in added])
        await compute(self.collection.change, removed, added, vectors)

    async def vectors(self, texts: Sequence[str]) -> Floats:
        """Returns each text's embedding, from the disk cache where possible."""
        known = await asyncio.to_thread(self._cache.get, texts)
        # By length, since texts in one batch are padded to the longest.
        missing = sorted(set(texts) - known.keys(), key=len)
        reported_at = time.monotonic()
        for start in range(0, len(missing), _TEXTS_AT_ONCE):
            encoded = await self._encoder.encode(missing[start : start + _TEXTS_AT_ONCE])
            fresh = {each.text: each.vector for each in encoded}
            await asyncio.to_thread(self._cache.put, fresh)
            known |= fresh
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                reported_at = time.monotonic()
                done = f"{start + len(fresh):,} of {len(missing):,}"
                log.info("reading examples into memory, once", node=self.node, done=done)
        return np.array([known[text] for text in texts], np.float32)
