"""An agent's examples as one encoder sees them: embeds them, and keeps their fit up to date."""

import asyncio
import time
from collections.abc import Sequence

import numpy as np

from agents_stream.core.log import log
from agents_stream.grounding.arithmetic import compute
from agents_stream.grounding.encoder import Encoder
from agents_stream.grounding.memory.collection import ExampleCollection, Recall
from agents_stream.grounding.memory.fitting import fit_off_loop
from agents_stream.grounding.memory.tenants import TenantCollections, calibrate
from agents_stream.grounding.memory.vector_cache import VectorCache
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example

_TEXTS_AT_ONCE = 500
_REPORT_SECONDS = 10
# After a fit, the next waits this many times as long, so refitting takes a fifth of a core at most.
_REST = 4


class EmbeddingSpace:
    """A collection, and the encoder of its vectors. Look-ups go on while it is refitted."""

    def __init__(self, node: str, encoder: Encoder, collection: ExampleCollection) -> None:
        self.collection = collection
        """The examples that serve all tenants."""
        self._collections = TenantCollections(collection)
        self._node = node
        self._encoder = encoder
        self._cache = VectorCache(encoder.encode_now(["probe"])[0].vector)
        self._fitting: asyncio.Task[None] | None = None
        self._rests_until = 0.0

    @property
    def is_fitted(self) -> bool:
        """Whether it has been fitted to examples that were enough to calibrate on."""
        return self.collection.calibration.confidence is not None

    async def change(self, removed: Sequence[str], added: Sequence[Example]) -> None:
        """Removes and adds examples. Look-ups see them at once, before the next fit."""
        vectors = await self.vectors([example.text for example in added])
        await compute(self._collections.change, removed, added, vectors)

    async def recall(self, text: str, tenant: str | None = None) -> Recall:
        (encoded,) = await self._encoder.encode([text])
        self.refit_in_background()
        if tenant and (snapshot := await compute(self._collections.snapshot, tenant)):
            fitted = await compute(calibrate, snapshot, bulk=True)
            await compute(self._collections.adopt, tenant, fitted)
        return await compute(self._collections.recall, encoded.vector, text, tenant)

    async def refit(self) -> None:
        """Returns once the fit is up to date."""
        if self._fitting and not self._fitting.done():
            await asyncio.shield(self._fitting)
        if fitting := self._start_fit(in_background=False):
            await asyncio.shield(fitting)

    def refit_in_background(self) -> None:
        """Starts a fit if one is due."""
        if time.monotonic() >= self._rests_until:
            self._start_fit(in_background=self.is_fitted)

    async def aclose(self) -> None:
        if self._fitting:
            self._fitting.cancel()
            await asyncio.wait([self._fitting])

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
                log.info("reading examples into memory, once", node=self._node, done=done)
        return np.array([known[text] for text in texts], np.float32)

    async def drop_vectors(self, texts: Sequence[str]) -> None:
        await asyncio.to_thread(self._cache.drop, texts)

    def _start_fit(self, *, in_background: bool) -> asyncio.Task[None] | None:
        """Returns the fit that is under way, or a new one if the examples have changed enough."""
        if not self._fitting or self._fitting.done():
            is_due = self.collection.needs_fit
            self._fitting = asyncio.create_task(self._fit(in_background)) if is_due else None
        return self._fitting

    async def _fit(self, in_background: bool) -> None:
        began = time.monotonic()
        snapshot = await compute(self.collection.snapshot)
        fitted = await fit_off_loop(snapshot, in_background=in_background)
        await compute(self.collection.adopt, fitted)
        seconds = time.monotonic() - began
        self._rests_until = time.monotonic() + _REST * seconds * in_background
        count = len(snapshot.examples)
        log.debug("fitted memory", node=self._node, examples=count, seconds=round(seconds, 1))
