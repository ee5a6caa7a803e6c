"""Queries the monitor's SQLite store. Any process or thread may do so while the monitor writes."""

import math
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import from_json

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import well_formed
from agents_stream.core.settings import store_path
from agents_stream.core.wording import clip, suggest
from agents_stream.engine.records import Trace
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.schema import (
    ALL_TIME,
    LAST_ID,
    TABLES,
    WIDTHS,
    has_tables,
    microseconds,
    unusable,
    width_for,
)
from agents_stream.monitor.tally import ENDINGS, FLOW, Tally, figures, label_mix, summed
from agents_stream.monitor.terms import tag, words
from agents_stream.monitor.views import (
    Attempt,
    Point,
    Pulse,
    Run,
    RunDetail,
    RunPage,
    Totals,
)

__all__ = ["STATUSES", "RunStore", "Store", "store_path"]

STATUSES = (*ENDINGS, "running", "waiting")
MAX_PAGE = 1000
MAX_POINTS = 1000
MAX_SEARCH_WORDS = 32
SILENT_SECONDS = 15
"""A monitor that has written nothing for this long counts as down."""
_NOTHING = "="
"""A term that no run has, for a search with no word in it."""


class RunStore:
    """Read-only access to a flow's runs, figures and alerts: `RunStore(store_path(flow))`.

    A store that doesn't exist yet reads as empty. Each call blocks, and opens the file again. A bad
    argument raises AgentsStreamError, and a damaged store raises SetupError.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def runs(
        self,
        *,
        status: str | None = None,
        node: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        event_id: str | int | None = None,
        text: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> RunPage:
        """Return a page of the runs that match every given filter, newest first.

        `node` is any node that the run has reached. `since` and `until` apply to its start. `text`
        is the start of a run ID, or whole words from the run's event, outputs and errors.
        """
        if status and status not in STATUSES:
            fix = suggest(status, STATUSES)
            raise AgentsStreamError(f"'{clip(status, 80)}' is not a run's status. {fix}")
        if cursor and not re.fullmatch(r"[0-9]{1,18}", cursor):
            raise AgentsStreamError("That is no cursor. Pass the `next` of the page before.")
        limit, text = max(1, min(limit, MAX_PAGE)), well_formed(text or "").strip()
        first = microseconds(since) if since else 0
        stop = min(microseconds(until) if until else LAST_ID, int(cursor or LAST_ID))
        tags = [tag(kind, name) for kind, name in (("status", status), ("node", node)) if name]
        terms = [*tags, *(list(dict.fromkeys(words(text)))[:MAX_SEARCH_WORDS] or [_NOTHING])]
        terms = terms if text else tags
        event = None if event_id in (None, "") else well_formed(str(event_id))
        with self._reading() as database:
            ids = _find(database, terms, event, None, range(first, stop), limit + 1)
            if re.fullmatch(r"[0-9a-f]{6,32}", text):
                ids += _find(database, tags, event, text, range(first, stop), limit + 1)
            ids = sorted(set(ids), reverse=True)
            query = "SELECT summary FROM runs WHERE id = ?"
            rows = [database.execute(query, [each]).fetchone() for each in ids[:limit]]
        return RunPage(
            runs=[Run.model_validate_json(summary) for (summary,) in rows],
            next=str(ids[limit - 1]) if len(ids) > limit else None,
        )

    def run(self, run_id: str) -> RunDetail | None:
        """Return a run with every attempt of its steps, or None if it is not in the store."""
        with self._reading() as database:
            query = "SELECT id, summary FROM runs WHERE run_id = ?"
            if not (row := database.execute(query, [well_formed(run_id)]).fetchone()):
                return None
            query = "SELECT trace FROM attempts WHERE run = ? ORDER BY attempt"
            traces = [Trace.model_validate_json(raw) for (raw,) in database.execute(query, row[:1])]
        highest = {trace.step_id: trace.attempt for trace in traces}
        traces.sort(key=lambda trace: trace.started_at)
        return RunDetail(
            run=Run.model_validate_json(row[1]),
            attempts=[Attempt(trace=t, counts=t.attempt == highest[t.step_id]) for t in traces],
        )

    def totals(self, since: datetime | None = None, until: datetime | None = None) -> Totals:
        """Return the figures of the flow and of each node.

        With no times, they cover all that the monitor has read, even what retention has removed.
        """
        tallies = self.tallies(since, until)
        flow = figures(tallies.pop(FLOW, {}), FLOW)
        return Totals(flow=flow, nodes={node: figures(t, node) for node, t in tallies.items()})

    def labels(
        self, since: datetime | None = None, until: datetime | None = None
    ) -> dict[str, dict[str, dict[str, int]]]:
        """Count how often each value of each enum output was chosen, by node, output and value."""
        mixes = {node: label_mix(tally) for node, tally in self.tallies(since, until).items()}
        return {node: mix for node, mix in mixes.items() if mix}

    def series(
        self,
        since: datetime,
        until: datetime | None = None,
        *,
        node: str | None = None,
        points: int = 60,
    ) -> list[Point]:
        """Return about `points` evenly spaced points with no gaps, for a node or else the flow."""
        first, stop = _seconds(since, until)
        wanted = (stop - first) / max(1, min(points, MAX_POINTS))
        width = max((width for width in WIDTHS if width <= wanted), default=WIDTHS[0])
        step = max(1, round(wanted / width)) * width
        starts = range(int(first // step * step), math.ceil(stop), step)
        parts: dict[int, list[Tally]] = defaultdict(list)
        for start, _, tally in self.windows(width, starts.start, stop, node or FLOW):
            parts[start // step * step].append(tally)
        return [
            Point(
                **vars(found := figures(summed(parts[start]), node or FLOW)),
                at=datetime.fromtimestamp(start, UTC),
                seconds=step,
                per_second=found.finished / step,
            )
            for start in starts
        ]

    def alerts(self, *, firing: bool | None = None, limit: int = 100) -> list[Alert]:
        """Return the firing alerts, then the cleared ones, newest first.

        `firing` picks one kind. A firing alert has its latest `value` and `message`.
        """
        query = """
            SELECT alert FROM alerts WHERE firing = coalesce(?, firing)
            ORDER BY firing DESC, raised_at DESC LIMIT ?"""
        with self._reading() as database:
            rows = database.execute(query, [firing, max(1, min(limit, MAX_PAGE))]).fetchall()
        return [Alert.model_validate_json(alert) for (alert,) in rows]

    def pulse(self) -> Pulse:
        """Return the monitor's latest heartbeat. It is not `alive` after SILENT_SECONDS."""
        with self._reading() as database:
            row = database.execute("SELECT value FROM facts WHERE name = 'pulse'").fetchone()
        pulse = Pulse.model_validate_json(row[0]) if row else Pulse()
        if pulse.seen_at and time.time() - pulse.seen_at.timestamp() > SILENT_SECONDS:
            pulse.alive = False
        return pulse

    def tallies(
        self, since: datetime | None = None, until: datetime | None = None
    ) -> dict[str, Tally]:
        """Return each node's tally. The range is rounded out to windows, wider for a longer one."""
        if since is None and until is None:
            return {node: tally for _, node, tally in self.windows(ALL_TIME, ALL_TIME, 1)}
        first, stop = _seconds(since, until)
        width = width_for(stop - first)
        parts: dict[str, list[Tally]] = defaultdict(list)
        for _, node, tally in self.windows(width, first // width * width, stop):
            parts[node].append(tally)
        return {node: summed(tallies) for node, tallies in parts.items()}

    def windows(
        self, width: int, first: float, stop: float, node: str | None = None
    ) -> list[tuple[int, str, Tally]]:
        """Return the start, node and tally of each window that starts in a range of Unix times."""
        query = """
            SELECT start, node, tally FROM tallies
            WHERE width = ? AND start >= ? AND start < ? AND node = coalesce(?, node)"""
        with self._reading() as database:
            rows = database.execute(query, [width, first, stop, node and well_formed(node)])
            return [(start, name, from_json(tally)) for start, name, tally in rows]

    def last_step_at(self, node: str, since: float, until: float) -> float | None:
        """Return when the node last ended a step within these Unix times, rounded up to 5 s."""
        query = """
            SELECT start + width FROM tallies WHERE width = ? AND start > ? AND start <= ?
            AND node = ? ORDER BY start DESC LIMIT 1"""
        with self._reading() as database:
            row = database.execute(query, [WIDTHS[0], since - WIDTHS[0], until, node]).fetchone()
        return min(row[0], until) if row else None

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            if self.path.exists():
                address = f"{self.path.resolve().as_uri()}?mode=ro"
                with closing(sqlite3.connect(address, uri=True)) as database:
                    database.execute("BEGIN")  # one snapshot for all of a call's queries
                    if has_tables(database, self.path):
                        yield database
                        return
        except sqlite3.DatabaseError as error:
            raise unusable(self.path, error) from None
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.executescript(TABLES)
            yield empty


Store = RunStore
"""The earlier name of `RunStore`, kept for code that imports it."""


def _find(
    database: sqlite3.Connection,
    terms: list[str],
    event_id: str | None,
    run_id_start: str | None,
    ids: range,
    limit: int,
) -> list[int]:
    """Return the row IDs, within `ids`, of the newest runs that match."""
    if terms and not (event_id or run_id_start):
        query = f"""
            SELECT {LAST_ID} - rowid FROM search
            WHERE search MATCH ? AND rowid > ? AND rowid <= ? ORDER BY rowid LIMIT ?"""
        every = " ".join(f'"{term}"' for term in terms)
        rows = database.execute(query, [every, LAST_ID - ids.stop, LAST_ID - ids.start, limit])
        return [found for (found,) in rows]
    # Few runs match an ID, so scanning their own terms is quicker than the search index.
    conditions: list[tuple[str, str | int]] = [("instr(terms, ?)", f" {term} ") for term in terms]
    key = "id"
    if event_id:
        conditions.append(("event_id = ?", event_id))
    if run_id_start:
        conditions += [("run_id >= ?", run_id_start), ("run_id < ?", f"{run_id_start}g")]
        key = "+id"  # keeps SQLite from walking through all runs in order
    conditions += [(f"{key} >= ?", ids.start), (f"{key} < ?", ids.stop)]
    where = " AND ".join(condition for condition, _ in conditions)
    query = f"SELECT id FROM runs WHERE {where} ORDER BY {key} DESC LIMIT {limit}"
    return [found for (found,) in database.execute(query, [value for _, value in conditions])]


def _seconds(since: datetime | None, until: datetime | None) -> tuple[float, float]:
    first = max(microseconds(since) / 1e6, 0) if since else 0
    return first, microseconds(until) / 1e6 if until else time.time()
