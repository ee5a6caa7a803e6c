"""Writes the next version of an index to a draft file, which a rename then publishes.

The draft survives a killed build, so the next build resumes from it.
"""

import asyncio
import fcntl
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from agents_stream.core.errors import SetupError
from agents_stream.core.hashes import stable_id
from agents_stream.grounding.index.database import (
    TABLES,
    TOKENS_TABLE,
    VECTOR,
    VERSION,
    IndexDatabase,
    Passage,
    open_database,
)
from agents_stream.grounding.index.keywords import build_keyword_index
from agents_stream.grounding.index.location import FOLDER_VARIABLE, missing
from agents_stream.grounding.index.metadata import IndexMetadata
from agents_stream.grounding.onnx_model import Floats

_HYPHENATED = re.compile(r"\b([^\W\d]{2,})-([^\W\d]{2,})\b")


class Draft(IndexDatabase):
    """A writable index. Vectors are keyed by a hash of their text, so no text is embedded twice."""

    def begin_reading(self, about: IndexMetadata) -> None:
        """Deletes passages of another size. The vectors stay, as the model is not yet decided."""
        with self.connection as connection:
            if connection.execute("SELECT 1 FROM about").fetchone():
                size, about = about.recipe.passage_chars, self.about()
                if about.recipe.passage_chars != size:
                    connection.execute("DELETE FROM files")
                    connection.execute("DELETE FROM passages")
                about.recipe.passage_chars = size
            self._describe(about)

    def begin_embedding(self, about: IndexMetadata) -> None:
        """Stores the new metadata, and deletes vectors that were made with other settings."""
        with self.connection as connection:
            old = self.about()
            if (old.recipe.embedding, old.dimensions) != (about.recipe.embedding, about.dimensions):
                connection.execute("DELETE FROM vectors")
                connection.execute("DELETE FROM tokens")
            self._describe(about)

    def put(self, source: str, digest: str, passages: Iterable[Passage]) -> None:
        self.remove(source)
        self.connection.execute("INSERT INTO files VALUES (?, ?)", (source, digest))
        rows = ((*passage, stable_id(passage.indexed_text)) for passage in passages)
        self.connection.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", rows)

    def remove(self, source: str) -> None:
        self.connection.execute("DELETE FROM files WHERE source = ?", (source,))
        self.connection.execute("DELETE FROM passages WHERE source = ?", (source,))

    def without_vectors(self) -> list[str]:
        """Returns the distinct texts that still need embedding, shortest first."""
        query = """SELECT source, page, section, text FROM passages
            WHERE key NOT IN (SELECT key FROM vectors) GROUP BY key ORDER BY length(text)"""
        return [Passage._make(row).indexed_text for row in self.connection.execute(query)]

    def put_vectors(self, texts: Sequence[str], vectors: Floats, bits: Sequence[bytes]) -> None:
        """Stores the texts' vectors, and their token bits unless `bits` is empty."""
        keys = list(map(stable_id, texts))
        rows = zip(keys, map(bytes, vectors.astype(VECTOR)), strict=True)
        with self.connection as connection:
            connection.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
            connection.executemany(
                "INSERT INTO tokens VALUES (?, ?)", zip(keys, bits, strict=False)
            )

    def count(self) -> int:
        return int(self.connection.execute("SELECT count(*) FROM passages").fetchone()[0])

    def finish(self, about: IndexMetadata) -> None:
        """Builds the keyword index, deletes unused vectors and stores the final metadata."""
        by_file = enumerate(groupby(self.passages(), key=lambda passage: passage.source))
        texts = ((file, _words_of(each)) for file, (_, group) in by_file for each in group)
        words = list(build_keyword_index(texts, about.recipe))
        with self.connection as connection:
            connection.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")
            connection.execute("DELETE FROM tokens WHERE key NOT IN (SELECT key FROM passages)")
            connection.execute("DELETE FROM words")
            connection.executemany("INSERT INTO words VALUES (?, ?)", words)
            self._describe(about)

    def _describe(self, about: IndexMetadata) -> None:
        self.connection.execute("DELETE FROM about")
        self.connection.execute("INSERT INTO about VALUES (?)", (about.model_dump_json(),))
        self.connection.execute(f"PRAGMA user_version = {about.recipe.format_version}")


@asynccontextmanager
async def write_lock(path: Path, on_wait: Callable[[], None]) -> AsyncIterator[None]:
    """Holds the index's write lock, which the system releases even if the process is killed.

    Calls `on_wait` once if it has to wait. Raises SetupError if the index can't be written.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("a") as lock:
            waited = False
            while not _locked(lock.fileno()):
                if not waited:
                    on_wait()
                waited = True
                await asyncio.sleep(0.1)
            yield
    except (OSError, sqlite3.Error) as error:
        raise SetupError(
            f"Can't write the index {path}: {getattr(error, 'strerror', None) or error}. Check the "
            f"folder's rights and free space, set {FOLDER_VARIABLE} to another, or add --fresh."
        ) from None


@contextmanager
def open_draft(path: Path, *, fresh: bool) -> Iterator[Draft]:
    """Opens the draft that a killed build left, or else a copy of the index, or an empty one."""
    if fresh:
        discard_draft(path)
    with closing(sqlite3.connect(path.with_suffix(".draft"))) as connection:
        draft = Draft(connection)
        if not 1 <= draft.version() <= VERSION:
            if path.exists() and not fresh:
                with open_database(path) as published:
                    published.connection.backup(connection)
            else:
                connection.executescript(TABLES)
        connection.execute(TOKENS_TABLE)
        # A removed document must not linger in the file's free space.
        connection.execute("PRAGMA secure_delete = ON")
        yield draft


def publish_draft(path: Path) -> None:
    path.with_suffix(".draft").replace(path)


def discard_draft(path: Path) -> None:
    for suffix in (".draft", ".draft-journal"):
        path.with_suffix(suffix).unlink(missing_ok=True)


async def delete_index(path: Path, on_wait: Callable[[], None]) -> None:
    if not (path.exists() or path.with_suffix(".draft").exists()):
        raise missing(path)
    async with write_lock(path, on_wait):
        discard_draft(path)
        path.unlink(missing_ok=True)


def _words_of(passage: Passage) -> str:
    """Returns the text for keyword search, with a PDF's hyphenated words also joined.

    `WAR-RANTY` may be one word that was broken at the end of a line.
    """
    pairs = _HYPHENATED.findall(passage.text) if passage.page else []
    return " ".join([passage.indexed_text, *map("".join, pairs)])


def _locked(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
