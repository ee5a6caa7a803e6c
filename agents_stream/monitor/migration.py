"""Upgrades a store of format 1, whose runs lack the tags and times that format 2 filters by."""

import sqlite3

from pydantic_core import from_json

from agents_stream.core.log import log
from agents_stream.engine.records import Trace
from agents_stream.monitor.batch import TraceBatch
from agents_stream.monitor.schema import ADDED_IN_2

RUNS_AT_ONCE = 1000


def upgrade(database: sqlite3.Connection) -> None:
    """Derive them from the stored traces, in one transaction: a crash leaves format 1 whole."""
    (runs,) = database.execute("SELECT count(*) FROM runs").fetchone()
    log.info("upgrading the store", runs=runs)
    with database:
        database.execute("BEGIN")
        for statement in ADDED_IN_2:
            database.execute(statement)
        after = 0
        query = "SELECT id FROM runs WHERE id > ? ORDER BY id LIMIT ?"
        while ids := database.execute(query, [after, RUNS_AT_ONCE]).fetchall():
            _tag_runs(database, ids[0][0], after := ids[-1][0])
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _tag_runs(database: sqlite3.Connection, first: int, last: int) -> None:
    batch = TraceBatch(database)
    query = """
        SELECT id, trace, labels, max(attempt) FROM attempts WHERE run BETWEEN ? AND ?
        GROUP BY run, step_id"""
    for attempt_id, raw, labels, _ in database.execute(query, [first, last]).fetchall():
        batch.tag_stored(attempt_id, Trace.model_validate_json(raw), from_json(labels))
    batch.finish()
