"""Caches examples' vectors on disk, so that only the first start has to compute them."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from agents_stream.core.hashes import stable_id
from agents_stream.core.log import log
from agents_stream.core.settings import home_folder
from agents_stream.core.wording import describe
from agents_stream.grounding.onnx_model import Floats

FILE = "memory-vectors-v1.sqlite"


class VectorCache:
    """A SQLite cache of vectors by a hash of their text, which is not stored.

    The file may be deleted at any time. If it can't be used, the cache warns and stays empty.
    """

    def __init__(self, probe: Floats) -> None:
        """`probe` is the vector of a fixed text, which tells encoders apart."""
        self._encoder = stable_id(np.sign(probe.round(2)).tolist())
        self._path = home_folder() / FILE
        self._broken = False

    def get(self, texts: Sequence[str]) -> dict[str, Floats]:
        found = {}
        with self._open() as db:
            for text in texts:
                query = db.execute("SELECT vector FROM vectors WHERE key = ?", [self._key(text)])
                if row := query.fetchone():
                    found[text] = np.frombuffer(row[0], np.float32)
        return found

    def put(self, vectors: dict[str, Floats]) -> None:
        rows = [(self._key(text), vector.tobytes()) for text, vector in vectors.items()]
        with self._open() as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def drop(self, texts: Sequence[str]) -> None:
        with self._open() as db:
            db.executemany("DELETE FROM vectors WHERE key = ?", [[self._key(t)] for t in texts])

    def _key(self, text: str) -> str:
        return stable_id(self._encoder, text)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect()) as db, db:
                yield db
        except sqlite3.Error as error:
            self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        db = None
        try:
            if not self._broken:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            db = sqlite3.connect(":memory:" if self._broken else self._path, timeout=30)
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
        except (OSError, sqlite3.Error) as error:
            if db:
                db.close()
            self._give_up(error)
            return self._connect()
        return db

    def _give_up(self, error: Exception) -> None:
        self._broken = True
        fix = "Delete the file, or set AGENTS_STREAM_HOME to a folder that you can write to."
        log.warning("can't cache vectors", file=str(self._path), reason=describe(error), fix=fix)
