"""The next version of an index. It outlasts a killed build, and only a rename publishes it."""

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
from agents_stream.grounding.index.location import FOLDER_VARIABLE, missing
from agents_stream.grounding.index.recipe import About
from agents_stream.grounding.index.store import (
    TABLES,
    VECTOR,
    VERSION,
    Passage,
    Store,
    open_store,
)
from agents_stream.grounding.index.words import write_words
from agents_stream.grounding.onnx_model import Floats

_HYPHENATED = re.compile(r"\b([^\W\d]{2,})-([^\W\d]{2,})\b")


class Draft(Store):
    """Vectors are kept by their text, so no edit, move or killed build has one made twice."""

    def begin(self, about: About) -> None:
        """Drop what was made in another way."""
        with self.database as database:
            if database.execute("SELECT 1 FROM about").fetchone():
                old = self.about()
                if (old.recipe.embedding, old.dimensions) != (
                    about.recipe.embedding,
                    about.dimensions,
                ):
                    database.execute("DELETE FROM vectors")
                if old.recipe.passage_chars != about.recipe.passage_chars:
                    database.execute("DELETE FROM files")
                    database.execute("DELETE FROM passages")
            self._describe(about)

    def put(self, source: str, digest: str, passages: Iterable[Passage]) -> None:
        self.remove(source)
        self.database.execute("INSERT INTO files VALUES (?, ?)", (source, digest))
        rows = ((*passage, stable_id(passage.searched)) for passage in passages)
        self.database.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", rows)

    def remove(self, source: str) -> None:
        self.database.execute("DELETE FROM files WHERE source = ?", (source,))
        self.database.execute("DELETE FROM passages WHERE source = ?", (source,))

    def without_vectors(self) -> list[str]:
        query = """SELECT source, page, section, text FROM passages
            WHERE key NOT IN (SELECT key FROM vectors) GROUP BY key ORDER BY length(text)"""
        return [Passage._make(row).searched for row in self.database.execute(query)]

    def put_vectors(self, texts: Sequence[str], vectors: Floats) -> None:
        rows = zip(map(stable_id, texts), map(bytes, vectors.astype(VECTOR)), strict=True)
        with self.database as database:
            database.executemany("INSERT INTO vectors VALUES (?, ?)", rows)

    def count(self) -> int:
        return int(self.database.execute("SELECT count(*) FROM passages").fetchone()[0])

    def finish(self, about: About) -> None:
        by_file = enumerate(groupby(self.passages(), key=lambda passage: passage.source))
        texts = ((file, _words_of(each)) for file, (_, group) in by_file for each in group)
        words = list(write_words(texts, about.recipe.language))
        with self.database as database:
            database.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")
            database.execute("DELETE FROM words")
            database.executemany("INSERT INTO words VALUES (?, ?)", words)
            self._describe(about)

    def _describe(self, about: About) -> None:
        self.database.execute("DELETE FROM about")
        self.database.execute("INSERT INTO about VALUES (?)", (about.model_dump_json(),))


@asynccontextmanager
async def sole_writer(path: Path, on_wait: Callable[[], None]) -> AsyncIterator[None]:
    """The system releases the lock however its holder dies."""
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
    """What a killed build left, or else a copy of the index, or else an empty one."""
    if fresh:
        discard_draft(path)
    with closing(sqlite3.connect(path.with_suffix(".draft"))) as database:
        draft = Draft(database)
        if draft.version() != VERSION:
            if path.exists() and not fresh:
                with open_store(path) as published:
                    published.database.backup(database)
            else:
                database.executescript(TABLES)
        # A removed document must not linger in the file's free space.
        database.execute("PRAGMA secure_delete = ON")
        yield draft


def publish_draft(path: Path) -> None:
    path.with_suffix(".draft").replace(path)


def discard_draft(path: Path) -> None:
    for suffix in (".draft", ".draft-journal"):
        path.with_suffix(suffix).unlink(missing_ok=True)


async def delete_index(path: Path, on_wait: Callable[[], None]) -> None:
    if not (path.exists() or path.with_suffix(".draft").exists()):
        raise missing(path)
    async with sole_writer(path, on_wait):
        discard_draft(path)
        path.unlink(missing_ok=True)


def _words_of(passage: Passage) -> str:
    """A PDF's `WAR-RANTY` may be one word that a line's end broke, so it is found as that too."""
    pairs = _HYPHENATED.findall(passage.text) if passage.page else []
    return " ".join([passage.searched, *map("".join, pairs)])


def _locked(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
