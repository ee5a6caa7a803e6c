"""Applies a batch of traces to the store's tables. Applying a trace twice changes nothing."""

import sqlite3
from collections import defaultdict
from typing import TypeAlias

from pydantic_core import from_json

from agents_stream.core.jsonio import encode
from agents_stream.engine.records import Trace
from agents_stream.monitor.runs import Notes, OpenRun, end_of
from agents_stream.monitor.schema import ALL_TIME, LAST_ID, WIDTHS, microseconds
from agents_stream.monitor.tally import FLOW, Labels, Tally, add, of_memory, of_step, of_work
from agents_stream.monitor.terms import tags_of_step
from agents_stream.monitor.views import Run

Windows: TypeAlias = dict[tuple[int, int, str], Tally]
"""Tallies, keyed by the window's width, the window's start and the node."""

UPDATE_SEARCH = f"INSERT INTO search (search, rowid, terms) VALUES (?, {LAST_ID} - ?, ?)"


class TraceBatch:
    """Collects the changes to runs and tallies, within the writer's SQLite transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._runs: dict[str, OpenRun] = {}
        self._new_ids: set[int] = set()
        self._changes: dict[tuple[int, str], Tally] = defaultdict(dict)

    def add(self, trace: Trace, raw: bytes, labels: Labels) -> None:
        """Store one trace. A step's highest attempt replaces its earlier ones in every figure."""
        run = self._runs.get(trace.run_id) or self._open(trace)
        query = """
            SELECT attempt, trace, labels FROM attempts WHERE run = ? AND step_id = ?
            ORDER BY attempt DESC"""
        known = self._database.execute(query, [run.id, trace.step_id]).fetchall()
        if any(raw == stored for _, stored, _ in known):
            return
        counts = not known or trace.attempt >= known[0][0]
        if known and counts:
            self._untag(run, trace.step_id)
        columns = self._tag(run, trace, labels) if counts else (None, None, None)
        self._database.execute(
            "INSERT OR REPLACE INTO attempts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            [run.id, trace.step_id, trace.attempt, encode(labels), raw, *columns],
        )
        if known and all(trace.attempt != attempt for attempt, _, _ in known):
            for node in (trace.node, FLOW):
                self._change(end_of(trace).timestamp(), node, {"repeats": 1})
        if not counts:
            return
        # Of two records of one attempt, the later is the one that committed.
        replaced = Trace.model_validate_json(known[0][1]) if known else None
        if replaced:
            self._count(replaced, from_json(known[0][2]), -1)
        self._count(trace, labels, 1)
        self._change(run.ended_at, FLOW, run.ending, -1)
        run.take(trace, replaced)
        self._change(run.ended_at, FLOW, run.ending)

    def tag_stored(self, attempt_id: int, trace: Trace, labels: Labels) -> None:
        """Add what format 2 keeps of a step to its highest attempt, which format 1 stored."""
        run = self._runs.get(trace.run_id) or self._open(trace)
        run.run.tenant = run.run.tenant or trace.tenant
        query = "UPDATE attempts SET node = ?, ended = ?, tags = ? WHERE id = ?"
        self._database.execute(query, [*self._tag(run, trace, labels), attempt_id])
        for node in (trace.node, FLOW):
            self._change(end_of(trace).timestamp(), node, of_memory(trace))

    def finish(self) -> Windows:
        """Write the runs and tallies, and return the new tally of each window that has changed."""
        self._link_retries()
        self._write_runs()
        changes: Windows = defaultdict(dict)
        for (start, node), change in self._changes.items():
            for width in (*WIDTHS, ALL_TIME):
                add(changes[width, width and start // width * width, node], change)
        return {key: self._write_tally(key, change) for key, change in changes.items()}

    def _open(self, trace: Trace) -> OpenRun:
        if run := self._load("run_id", trace.run_id):
            return run
        run = OpenRun.begun_by(trace, self._free_id(microseconds(trace.started_at)))
        if not trace.parent:
            self._change(trace.started_at.timestamp(), FLOW, {"started": 1})
        self._runs[trace.run_id] = run
        self._load("retry_id", trace.run_id)  # the run that it retries, for `_link_retries`
        return run

    def _load(self, column: str, value: str) -> OpenRun | None:
        query = f"SELECT id, summary, notes, terms FROM runs WHERE {column} = ?"
        if not (row := self._database.execute(query, [value]).fetchone()):
            return None
        summary, notes = Run.model_validate_json(row[1]), Notes.model_validate_json(row[2])
        run = OpenRun(row[0], summary, notes, set(row[3].split()), row[3])
        return self._runs.setdefault(summary.run_id, run)

    def _tag(self, run: OpenRun, trace: Trace, labels: Labels) -> tuple[str, int, str]:
        """Add a step's tags to its run, and return its attempt's `node`, `ended` and `tags`."""
        run.terms.update(tags := tags_of_step(trace, labels))
        # Each has spaces of its own, so that SQL's `replace` can count a tag that is repeated.
        return trace.node, microseconds(end_of(trace)), "".join(f" {each} " for each in tags)

    def _untag(self, run: OpenRun, step_id: str) -> None:
        """Take a step's tags from its attempt, and from its run unless another step has them."""
        query = "SELECT step_id = ?, tags FROM attempts WHERE run = ? AND tags IS NOT NULL"
        rows = self._database.execute(query, [step_id, run.id]).fetchall()
        kept = {each for is_own, tags in rows if not is_own for each in tags.split()}
        run.terms -= {each for _, tags in rows for each in tags.split()} - kept
        query = "UPDATE attempts SET tags = NULL WHERE run = ? AND step_id = ?"
        self._database.execute(query, [run.id, step_id])

    def _link_retries(self) -> None:
        """Mark the failed runs whose retry has begun. Either one's traces may come first."""
        query = "SELECT 1 FROM runs WHERE run_id = ?"
        for each in self._runs.values():
            retry = each.awaited_retry
            if retry and (retry in self._runs or self._database.execute(query, [retry]).fetchone()):
                each.run.retried_by = retry
                self._change(each.ended_at, FLOW, {"retried": 1})

    def _free_id(self, wanted: int) -> int:
        """Return an unused row ID at or soon after `wanted`, the run's start in microseconds."""
        query, stride = "SELECT 1 FROM runs WHERE id = ?", 1
        while wanted in self._new_ids or self._database.execute(query, [wanted]).fetchone():
            # The stride grows, since many runs with one start would otherwise take quadratic time.
            wanted, stride = wanted + 1 + len(self._new_ids) % stride, stride * 2
        self._new_ids.add(wanted)
        return wanted

    def _count(self, trace: Trace, labels: Labels, sign: int) -> None:
        at, work = end_of(trace).timestamp(), of_work(trace)
        self._change(at, trace.node, work | of_step(trace, labels), sign)
        self._change(at, FLOW, work, sign)

    def _change(self, at: float, node: str, tally: Tally, sign: int = 1) -> None:
        if tally:
            add(self._changes[int(at // WIDTHS[0] * WIDTHS[0]), node], tally, sign)

    def _write_runs(self) -> None:
        rows = []
        index: list[tuple[str | None, int, str]] = []
        # Sorted by the search index's row ID, since FTS5 starts a new segment at each lower one.
        for each in sorted(self._runs.values(), key=lambda each: -each.id):
            run, terms = each.run, each.search_terms
            event_id = None if run.event_id is None else str(run.event_id)
            ended = None if run.duration_ms is None else round(each.ended_at * 1e6)
            stored = encode(run), encode(each.notes), terms
            rows.append((each.id, run.run_id, event_id, *stored, ended, each.awaited_retry))
            if terms != each.stored_terms:
                index += [("delete", each.id, each.stored_terms)] if each.stored_terms else []
                index += [(None, each.id, terms)]
        self._database.executemany(
            """INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
            event_id = excluded.event_id, summary = excluded.summary, notes = excluded.notes,
            terms = excluded.terms, ended = excluded.ended, retry_id = excluded.retry_id""",
            rows,
        )
        self._database.executemany(UPDATE_SEARCH, index)

    def _write_tally(self, key: tuple[int, int, str], change: Tally) -> Tally:
        query = "SELECT tally FROM tallies WHERE width = ? AND start = ? AND node = ?"
        row = self._database.execute(query, key).fetchone()
        tally: Tally = from_json(row[0]) if row else {}
        add(tally, change)
        self._database.execute(
            "INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?)", [*key, encode(tally)]
        )
        return tally
