"""Searches an index, and reloads it when a new version is published."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json, well_formed
from agents_stream.core.log import log
from agents_stream.grounding.arithmetic import compute
from agents_stream.grounding.index.embedder import Embedder
from agents_stream.grounding.index.location import build_command, model_name
from agents_stream.grounding.index.snapshot import Hit, Snapshot
from agents_stream.models.pool import Models

MAX_QUERY_CHARS = 2000
RETRY_SECONDS = 60


class Index:
    """An open index that always searches the newest version that could be loaded."""

    def __init__(self, path: Path, http: Http, models: Models) -> None:
        self.name = path.stem
        self.embedder: Embedder
        self._snapshot: Snapshot
        self._path = path
        self._http = http
        self._models = models
        self._stamp: object = None
        self._failure: tuple[object, float] = None, 0
        self._loading = asyncio.Lock()

    @classmethod
    async def open(cls, path: Path, http: Http, models: Models | None = None) -> "Index":
        """Loads the index at `path`, or raises SetupError.

        A remote embedding model is added to `models`, where commands and health checks look for
        outages.
        """
        index = cls(path, http, Models() if models is None else models)
        await index._load(None)
        return index

    async def search(
        self,
        query: str,
        results: int,
        threshold: float = 0,
        paths: Sequence[str] = (),
        mask: Callable[[str], Awaitable[str]] | None = None,
    ) -> list[Hit]:
        """Returns up to `results` hits, best first.

        The query is plain text with no operators. `mask` is applied to it before it is sent to a
        remote provider.
        """
        if not (query := well_formed(query.strip()[:MAX_QUERY_CHARS])):
            return []
        await self.refresh()
        snapshot, embedder = self._snapshot, self.embedder
        sent = await mask(query) if mask and embedder.remote else query
        vector, tokens = await embedder.to_search(sent)
        if len(vector) != snapshot.about.dimensions:
            raise RunError(
                "index_outdated",
                f"Index '{self.name}' has vectors of {snapshot.about.dimensions} numbers, and its "
                f"model now gives {len(vector)}. Build it again with {build_command(self._path)}.",
            )
        return await compute(snapshot.rank, query, vector, results, threshold, paths, tokens)

    async def covers(self, paths: Sequence[str]) -> bool:
        """Returns whether any indexed file matches `paths`."""
        return await compute(self._snapshot.covers, paths)

    async def refresh(self) -> None:
        """Loads a newly published version. If that fails, it warns and keeps the loaded one."""
        stamp = await asyncio.to_thread(self._read_stamp)
        async with self._loading:
            failed, retry_at = self._failure
            if stamp == self._stamp or (stamp == failed and time.monotonic() < retry_at):
                return
            try:
                await self._load(self.embedder)
                log.info("index reloaded", index=self.name, passages=self._snapshot.about.passages)
            except SetupError as error:
                log.warning("keeping the loaded index", index=self.name, reason=str(error))
                self._failure = stamp, time.monotonic() + RETRY_SECONDS

    async def _load(self, embedder: Embedder | None) -> None:
        # The stamp comes first, so a version published during the load is noticed next time.
        stamp = await asyncio.to_thread(self._read_stamp)
        snapshot = await asyncio.to_thread(Snapshot, self._path)
        embedding = snapshot.about.recipe.embedding
        if not embedder or embedder.embedding != embedding:
            embedder = await Embedder.open(self.name, embedding, self._http)
        self._stamp, self._snapshot, self.embedder = stamp, snapshot, embedder
        self._models.pop(model_name(self.name), None)
        if embedder.remote:
            self._models[embedder.remote.name] = embedder.remote

    def _read_stamp(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def as_record(hit: Hit) -> dict[str, Json]:
    return hit.passage._asdict() | {"score": hit.score}
