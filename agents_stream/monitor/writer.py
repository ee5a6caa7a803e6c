"""Writes the run store. Kafka offsets commit in the same transaction as the records they cover."""

import fcntl
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.log import log
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.batch import UPDATE_SEARCH, TraceBatch, Windows
from agents_stream.monitor.config import MonitorConfig
from agents_stream.monitor.migration import upgrade
from agents_stream.monitor.parsing import parse_trace
from agents_stream.monitor.schema import (
    LATER_TABLES,
    TABLES,
    WIDTHS,
    format_of,
    microseconds,
    unusable,
)
from agents_stream.monitor.terms import tag
from agents_stream.monitor.views import Pulse, Run

PRUNED_AT_ONCE = 500
_DAY = 86400
_HOURLY_KEPT = 400 * _DAY
_CACHE_KB = 64 * 1024


class TraceRecord(NamedTuple):
    """A record of the trace topic, before it is parsed."""

    partition: int
    offset: int
    timestamp_ms: int
    value: bytes | None


class StoreInUse(SetupError):
    """A monitor that is running has locked the store."""


class StoreWriter:
    """The only writer of a run store, which a file lock ensures."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self._database = database
        self._forgotten: set[str] = set()
        self._inode = path.stat().st_ino
        self.pulse = Pulse.model_validate(self.fact("pulse") or {})
        self.last_read: dict[int, tuple[int, int]] = {
            int(partition): tuple(last) for partition, last in (self.fact("read") or {}).items()
        }
        """The offset and timestamp of each partition's latest record."""

    @classmethod
    @contextmanager
    def open(cls, path: Path, *, rebuild: bool = False) -> Iterator["StoreWriter"]:
        """Lock and open the store, and create it if needed. Raises SetupError."""
        with ExitStack() as stack:
            with _as_setup_error(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                _lock(stack.enter_context(path.with_suffix(".lock").open("w")).fileno(), path)
                if rebuild or not path.exists():
                    for ending in ("", "-wal", "-shm"):
                        Path(f"{path}{ending}").unlink(missing_ok=True)
                database = stack.enter_context(closing(sqlite3.connect(path)))
                found = format_of(database, path)
                # A power cut may undo the last commits. Their offsets are undone with them.
                database.executescript(
                    f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                    PRAGMA cache_size = -{_CACHE_KB}; PRAGMA wal_autocheckpoint = 8000;
                    PRAGMA secure_delete = ON;
                    {"" if found else TABLES} {LATER_TABLES}"""
                )
                if found == 1:
                    upgrade(database)
                writer = cls(path, database)
            yield writer

    @property
    def is_deleted(self) -> bool:
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def next_offset(self, partition: int) -> int:
        return self.last_read[partition][0] + 1 if partition in self.last_read else 0

    def ingest(self, records: Iterable[TraceRecord], config: MonitorConfig) -> Windows:
        """Store the records that are new, and return the windows that have changed.

        After an error the writer must not be used again, since its offsets are ahead of the
        store's.
        """
        malformed = []
        with self._transaction():
            batch = TraceBatch(self._database)
            for partition, offset, timestamp_ms, value in records:
                if offset < self.next_offset(partition):
                    continue
                self.last_read[partition] = offset, timestamp_ms
                self.pulse.read += 1
                try:
                    trace = parse_trace(value or b"")
                except ValueError as error:
                    malformed.append(
                        {"partition": partition, "offset": offset, "cause": str(error)}
                    )
                    continue
                if trace.parent and trace.parent.run_id in self._forgotten:
                    self._forgotten.add(trace.run_id)
                if trace.run_id not in self._forgotten:
                    batch.add(trace, value or b"", config.labels_of(trace))
            changed = batch.finish()
            self.pulse.malformed += len(malformed)
            self._set("read", self.last_read)
            self._set("pulse", self.pulse)
        if malformed:
            log.warning("skipped records that are no traces", count=len(malformed), **malformed[0])
        return changed

    def write_pulse(self, lag: int | None, *, alive: bool = True) -> None:
        self.pulse.alive, self.pulse.lag, self.pulse.seen_at = alive, lag, datetime.now(UTC)
        self.set_fact("pulse", self.pulse)

    def note_alerts(self, alerts: Iterable[Alert]) -> None:
        rows = [(microseconds(a.raised_at), a.rule, not a.cleared_at, encode(a)) for a in alerts]
        with self._transaction():
            self._database.executemany("INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?)", rows)

    def prune(self, retention: float) -> Iterator[None]:
        """Delete the runs and tallies that are past retention.

        It yields between short transactions, so that the caller can let other work go on.
        """
        now, waiting = time.time(), f" {tag('status', 'waiting')} "
        cutoff, after = now - retention, 0
        query = "SELECT id, summary, terms FROM runs WHERE id > ? AND id < ? ORDER BY id LIMIT ?"
        while True:
            with self._transaction():
                limits = [after, int(cutoff * 1e6), PRUNED_AT_ONCE]
                if not (rows := self._database.execute(query, limits).fetchall()):
                    break
                after = rows[-1][0]
                expired = [
                    (run, terms)
                    for run, summary, terms in rows
                    if waiting not in terms
                    and Run.model_validate_json(summary).updated_at.timestamp() < cutoff
                ]
                if expired:
                    self._delete_runs(expired)
                    self._set("removed_before", cutoff)
            yield
        with self._transaction():
            # Tallies outlive a short retention, since alert rules look further back.
            for width in WIDTHS:
                kept = max(retention, _HOURLY_KEPT if width == WIDTHS[-1] else _DAY)
                query = "DELETE FROM tallies WHERE width = ? AND start < ?"
                self._database.execute(query, [width, now - kept - width])

    def forget(self, run_ids: Collection[str]) -> None:
        """Erase these runs from the file, and store none of their traces from now on."""
        self._forgotten.update(run_ids)
        query = "SELECT id, terms FROM runs WHERE run_id = ?"
        with self._transaction():
            rows = [row for each in run_ids for row in self._database.execute(query, [each])]
            if not rows:
                return
            self._delete_runs(sorted(rows))
            # The search index and the write-ahead log keep deleted words until they are rewritten.
            self._database.execute("INSERT INTO search (search) VALUES ('optimize')")
        with self._transaction():
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def attempts_after(self, after: int, limit: int) -> list[tuple[int, bytes, bytes]]:
        """Return the ID, trace and run summary of the attempts after this ID, oldest first."""
        query = """
            SELECT attempts.id, trace, summary FROM attempts JOIN runs ON runs.id = run
            WHERE attempts.id > ? ORDER BY attempts.id LIMIT ?"""
        with self._transaction():
            return self._database.execute(query, [after, limit]).fetchall()

    def sent(self, webhook: str, kind: str) -> set[str]:
        """Return the keys of the messages that a webhook is done with."""
        query = "SELECT key FROM sent WHERE webhook = ? AND kind = ?"
        with self._transaction():
            return {key for (key,) in self._database.execute(query, [webhook, kind])}

    def add_sent(self, webhook: str, kind: str, key: str) -> None:
        with self._transaction():
            query = "INSERT OR IGNORE INTO sent VALUES (?, ?, ?)"
            self._database.execute(query, [webhook, kind, key])

    def remove_sent(self, webhook: str, kind: str, keys: Iterable[str]) -> None:
        with self._transaction():
            query = "DELETE FROM sent WHERE webhook = ? AND kind = ? AND key = ?"
            self._database.executemany(query, [(webhook, kind, key) for key in keys])

    def fact(self, name: str) -> Json:
        """Return a value from the store's key-value table, or None if it is not set."""
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return from_json(row[0]) if row else None

    def set_fact(self, name: str, value: Json) -> None:
        with self._transaction():
            self._set(name, value)

    def _set(self, name: str, value: Json) -> None:
        self._database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, encode(value)])

    def _delete_runs(self, runs: Sequence[tuple[int, str]]) -> None:
        ids = [(run,) for run, _ in runs]
        self._database.executemany("DELETE FROM attempts WHERE run = ?", ids)
        self._database.executemany("DELETE FROM runs WHERE id = ?", ids)
        self._database.executemany(UPDATE_SEARCH, [("delete", *run) for run in reversed(runs)])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with _as_setup_error(self.path), self._database:
            yield


def _lock(descriptor: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StoreInUse(
            f"Another monitor is writing {path}. Stop it first; a studio starts one too, "
            "unless it is given --no-monitor."
        ) from None


@contextmanager
def _as_setup_error(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise SetupError(
            f"Can't write the monitor's store {path}: {error}. Check the folder's permissions "
            "and free space, or set AGENTS_STREAM_HOME."
        ) from None
    except sqlite3.DatabaseError as error:
        raise unusable(path, error) from None
