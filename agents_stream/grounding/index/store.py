"""An index on disk: one SQLite file, which is replaced whole and never changed."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import clip
from agents_stream.grounding.index.location import build_command, missing
from agents_stream.grounding.index.recipe import About
from agents_stream.grounding.onnx_model import Floats

VERSION = 1
VECTOR = np.dtype("<f2")
TABLES = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    PRAGMA user_version = {VERSION};
    CREATE TABLE about (json TEXT NOT NULL);
    CREATE TABLE files (source TEXT PRIMARY KEY, digest TEXT NOT NULL);
    CREATE TABLE passages (source, page, section, text, key TEXT NOT NULL);
    CREATE INDEX passages_by_source ON passages (source);
    CREATE TABLE vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TABLE words (name TEXT PRIMARY KEY, content BLOB NOT NULL);
    COMMIT;
"""
_IN_ORDER = "ORDER BY source, passages.rowid"


class Passage(NamedTuple):
    source: str
    """The file's path within the folder."""
    page: int | None
    section: str
    text: str

    @property
    def searched(self) -> str:
        """A passage from the middle of a section may not say what it is about."""
        return f"{self.section}\n{self.text}" if self.section else self.text


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def version(self) -> int:
        return int(self.database.execute("PRAGMA user_version").fetchone()[0])

    def about(self) -> About:
        (text,) = self.database.execute("SELECT json FROM about").fetchone() or ("",)
        return About.model_validate_json(text)

    def digests(self) -> dict[str, str]:
        return dict(self.database.execute("SELECT source, digest FROM files"))

    def passages(self) -> Iterator[Passage]:
        """A passage's place in this order is its row, for vectors and words alike."""
        query = f"SELECT source, page, section, text FROM passages {_IN_ORDER}"
        return map(Passage._make, self.database.execute(query))

    def vectors(self) -> Floats:
        query = f"SELECT vector FROM passages JOIN vectors USING (key) {_IN_ORDER}"
        about, packed = self.about(), b"".join(row[0] for row in self.database.execute(query))
        rows = np.frombuffer(packed, VECTOR).reshape(about.passages, about.dimensions)
        return rows.astype(np.float32)

    def words(self) -> Sequence[tuple[str, bytes]]:
        return self.database.execute("SELECT name, content FROM words").fetchall()


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """It takes no lock and writes nothing, so the folder may be read-only, or on a network."""
    try:
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise missing(path) from None
    except OSError as error:
        raise SetupError(f"Can't read {path}: {error.strerror}. Check its rights.") from None
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            store = Store(database)
            if (version := store.version()) > VERSION:
                raise SetupError(
                    f"{path} has format version {version}, and this release reads up to "
                    f"{VERSION}. Upgrade agents-stream, or delete the index and build it again."
                )
            yield store
    except (sqlite3.Error, ValueError) as error:
        cause = clip(str(error).partition("\n")[0], 200)
        raise SetupError(
            f"{path} is damaged ({cause}). Build it again with {build_command(path)} and --fresh."
        ) from None
    except OSError as error:
        raise SetupError(
            f"Can't unpack {path}: {error}. Check the temporary folder's rights and free space."
        ) from None
