"""Reads an index on disk: one SQLite file, which builds replace whole and never modify."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import clip
from agents_stream.grounding.index.location import build_command, missing
from agents_stream.grounding.index.metadata import IndexMetadata
from agents_stream.grounding.onnx_model import Floats

VERSION = 2
"""The newest format. It adds the table `tokens`, and keywords that are character n-grams."""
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
TOKENS_TABLE = "CREATE TABLE IF NOT EXISTS tokens (key TEXT PRIMARY KEY, bits BLOB NOT NULL)"
_IN_ORDER = "ORDER BY source, passages.rowid"


class Passage(NamedTuple):
    source: str
    """The file's path within the folder."""
    page: int | None
    section: str
    text: str

    @property
    def indexed_text(self) -> str:
        """The text that is indexed. It begins with the section, which says what it is about."""
        return f"{self.section}\n{self.text}" if self.section else self.text


class IndexDatabase:
    """Read access to the tables of an index file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def version(self) -> int:
        return int(self.connection.execute("PRAGMA user_version").fetchone()[0])

    def about(self) -> IndexMetadata:
        (text,) = self.connection.execute("SELECT json FROM about").fetchone() or ("",)
        return IndexMetadata.model_validate_json(text)

    def digests(self) -> dict[str, str]:
        """Returns each file's content hash and reader version, by its path."""
        return dict(self.connection.execute("SELECT source, digest FROM files"))

    def passages(self) -> Iterator[Passage]:
        """Yields the passages in the order that numbers the rows of the vectors and keywords."""
        query = f"SELECT source, page, section, text FROM passages {_IN_ORDER}"
        return map(Passage._make, self.connection.execute(query))

    def vectors(self) -> Floats:
        query = f"SELECT vector FROM passages JOIN vectors USING (key) {_IN_ORDER}"
        about, packed = self.about(), b"".join(row[0] for row in self.connection.execute(query))
        rows = np.frombuffer(packed, VECTOR).reshape(about.passages, about.dimensions)
        return rows.astype(np.float32)

    def tokens(self) -> Iterator[bytes]:
        """Yields each passage's token bits. Only an index with `token_bits` has them."""
        query = f"SELECT bits FROM passages JOIN tokens USING (key) {_IN_ORDER}"
        return (row[0] for row in self.connection.execute(query))

    def sample(self, size: int) -> list[str]:
        """Returns the texts of up to `size` passages, picked by their hash."""
        query = "SELECT text FROM passages ORDER BY key LIMIT ?"
        return [row[0] for row in self.connection.execute(query, (size,))]

    def words(self) -> Sequence[tuple[str, bytes]]:
        """Returns the name and content of each file of the keyword index."""
        return self.connection.execute("SELECT name, content FROM words").fetchall()


@contextmanager
def open_database(path: Path) -> Iterator[IndexDatabase]:
    """Opens an index for reading. Raises SetupError if it is missing, damaged or too new.

    It takes no lock and writes nothing, so the folder may be read-only, or on a network.
    """
    try:
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise missing(path) from None
    except OSError as error:
        raise SetupError(f"Can't read {path}: {error.strerror}. Check its rights.") from None
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            database = IndexDatabase(connection)
            if (version := database.version()) > VERSION:
                raise SetupError(
                    f"{path} has format version {version}, and this release reads up to "
                    f"{VERSION}. Upgrade agents-stream, or delete the index and build it again."
                )
            yield database
    except (sqlite3.Error, ValueError) as error:
        cause = clip(str(error).partition("\n")[0], 200)
        raise SetupError(
            f"{path} is damaged ({cause}). Build it again with {build_command(path)} and --fresh."
        ) from None
    except OSError as error:
        raise SetupError(
            f"Can't unpack {path}: {error}. Check the temporary folder's rights and free space."
        ) from None
