"""The SQLite schema of the run store."""

import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agents_stream.core.errors import SetupError

FORMAT = 2
WIDTHS = (5, 60, 3600)
"""The widths of the time windows that tallies are kept for, in seconds."""
MOST_WINDOWS = 400
"""A time range that needs more windows than this is covered with the next width."""
ALL_TIME = 0
"""Both the width and the start of the all-time window, which retention never removes."""
LAST_ID = 2**53
"""A run's search row is this minus its ID, since FTS5 reads twice as fast in rising order."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

ADDED_IN_2 = (
    # Times are in microseconds. `retry_id` is that of the retry which a failed run has yet to get.
    "ALTER TABLE runs ADD ended INTEGER",
    "ALTER TABLE runs ADD retry_id TEXT",
    "CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL",
    "CREATE INDEX runs_by_retry ON runs (retry_id) WHERE retry_id IS NOT NULL",
    # Only a step's highest attempt has `tags`.
    "ALTER TABLE attempts ADD node TEXT",
    "ALTER TABLE attempts ADD ended INTEGER",
    "ALTER TABLE attempts ADD tags TEXT",
    "CREATE INDEX steps_by_end ON attempts (node, ended, tags, run) WHERE tags IS NOT NULL",
    "PRAGMA user_version = 2",
)
TABLES = f"""
BEGIN;
-- A run's `id` is its start in microseconds, so every index is also in order of time.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, event_id TEXT,
    summary BLOB NOT NULL, notes BLOB NOT NULL, terms TEXT NOT NULL
);
CREATE INDEX runs_by_event ON runs (event_id) WHERE event_id IS NOT NULL;
CREATE VIRTUAL TABLE search USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '='"
);
-- `id` only grows, since the export of spans goes by it.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL, step_id TEXT NOT NULL, attempt INTEGER NOT NULL,
    labels BLOB NOT NULL, trace BLOB NOT NULL, UNIQUE (run, step_id, attempt)
);
CREATE TABLE tallies (
    width INTEGER, start INTEGER, node TEXT, tally BLOB NOT NULL, PRIMARY KEY (width, start, node)
) WITHOUT ROWID;
CREATE TABLE alerts (
    raised_at INTEGER, rule TEXT, firing INTEGER NOT NULL, alert BLOB NOT NULL,
    PRIMARY KEY (raised_at, rule)
) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
{"; ".join(ADDED_IN_2)};
COMMIT;
"""
LATER_TABLES = """
-- The messages that each webhook is done with. A key holds no text of any run.
CREATE TABLE IF NOT EXISTS sent (
    webhook TEXT, kind TEXT, key TEXT, PRIMARY KEY (webhook, kind, key)
) WITHOUT ROWID;
"""
"""Added to any store that lacks them."""


def width_for(seconds: float) -> int:
    """Return the narrowest window width that covers this many seconds in MOST_WINDOWS."""
    return next((width for width in WIDTHS if seconds <= width * MOST_WINDOWS), WIDTHS[-1])


def format_of(database: sqlite3.Connection, path: Path) -> int:
    """Return the store's format, or 0 if it is not set up. Raises SetupError for a later one."""
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    if not 0 <= found <= FORMAT:
        raise unusable(path, f"its format is {found}, and this release reads up to {FORMAT}")
    return found


def unusable(path: Path, cause: object) -> SetupError:
    return SetupError(
        f"The monitor's store {path} can't be used: {cause}. "
        "`agents-stream monitor FLOW --rebuild` makes it anew from the trace topic."
    )


def microseconds(moment: datetime) -> int:
    """Return the Unix time in microseconds. A time with no zone is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1)
