"""A table of bytes in a temporary file, for state that may be far larger than memory."""

import sqlite3
import weakref
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from functools import cached_property

from agents_stream.core.errors import SetupError

# Changes are kept in memory up to here. A key that changes often is then written once.
PENDING_KEYS = 5000
PENDING_BYTES = 4 * 1024 * 1024


class DiskTable(MutableMapping[str, bytes]):
    """Kafka holds the truth, so the file is deleted however the process ends. Raises SetupError."""

    def __init__(self) -> None:
        self._pending: dict[str, bytes | None] = {}
        self._pending_bytes = 0
        self._has_file = False
        self._prefix = ""

    def drop_prefix(self, prefix: str) -> None:
        """From now on, keys are given and returned without this prefix, which they all have."""
        self._prefix = prefix

    def get(self, key: str, default: bytes | None = None) -> bytes | None:  # type: ignore[override]
        if (key := self._prefix + key) in self._pending or not self._has_file:
            value = self._pending.get(key)
        else:
            with _disk_errors():
                row = self._db.execute("SELECT value FROM state WHERE key = ?", [key]).fetchone()
            value = row[0] if row else None
        return default if value is None else value

    def __getitem__(self, key: str) -> bytes:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: bytes) -> None:
        self._change(key, value)

    def __delitem__(self, key: str) -> None:
        """Unlike a dict, it raises nothing for a missing key, since that would take a read."""
        self._change(key, None)

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self.scan())

    def __len__(self) -> int:
        return sum(1 for _ in self.scan())

    def __bool__(self) -> bool:
        return any(True for _ in self.scan())

    def scan(self) -> Iterator[tuple[str, bytes]]:
        """Yield all keys and values. The table must not be changed meanwhile."""
        start = len(self._prefix)
        if not self._has_file:
            yield from ((k[start:], v) for k, v in self._pending.items() if v is not None)
            return
        self._flush()
        with _disk_errors():
            for key, value in self._db.execute("SELECT key, value FROM state"):
                yield key[start:], value

    def keys_with(self, part: str) -> list[str]:
        if not self._has_file:
            return [key for key in self if part in key]
        self._flush()
        with _disk_errors():
            found = self._db.execute("SELECT key FROM state WHERE instr(key, ?)", [part])
            return [key[len(self._prefix) :] for (key,) in found]

    def after(self, key: str, most: int) -> list[tuple[str, bytes]]:
        """Return the next keys in sorted order, with their values."""
        self._flush()
        with _disk_errors():
            query = "SELECT key, value FROM state WHERE key > ? ORDER BY key LIMIT ?"
            rows = self._db.execute(query, [self._prefix + key, most])
            return [(name[len(self._prefix) :], value) for name, value in rows]

    def _change(self, key: str, value: bytes | None) -> None:
        key = self._prefix + key
        self._pending_bytes += len(value or b"") - len(self._pending.get(key) or b"")
        self._pending[key] = value
        if len(self._pending) >= PENDING_KEYS or self._pending_bytes >= PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        changes = self._pending.items()
        with _disk_errors(), self._db as db:
            db.executemany(
                "DELETE FROM state WHERE key = ?", ([k] for k, v in changes if v is None)
            )
            db.executemany(
                "REPLACE INTO state VALUES (?, ?)", (c for c in changes if c[1] is not None)
            )
        self._pending, self._pending_bytes, self._has_file = {}, 0, True

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect("", check_same_thread=False)  # an empty name gives a temporary file
        weakref.finalize(self, db.close)
        db.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA page_size = 16384;
            PRAGMA cache_size = -8192;
            CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB);
            """
        )
        return db


def discard(table: MutableMapping[str, bytes], key: str) -> None:
    """Remove a key if it is there, without reading it from a disk first."""
    if isinstance(table, DiskTable) or key in table:
        del table[key]


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise SetupError(
            f"Conversations or tenants' queues can't be kept in a temporary file: {error}. "
            "Nothing is lost. Set TMPDIR to a folder that can be written and has room."
        ) from error
