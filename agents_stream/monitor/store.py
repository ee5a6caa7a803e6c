"""Queries the monitor's SQLite store. Any process or thread may do so while the monitor writes."""

import copy
import math
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from agents_stream.core.errors import AgentsStreamError, SetupError
from agents_stream.core.jsonio import Json, well_formed
from agents_stream.core.settings import store_path
from agents_stream.engine.records import Trace
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.filters import RunFilter
from agents_stream.monitor.schema import (
    ALL_TIME,
    LAST_ID,
    TABLES,
    WIDTHS,
    format_of,
    microseconds,
    unusable,
    width_for,
)
from agents_stream.monitor.tally import FLOW, Tally, figures, label_mix, summed
from agents_stream.monitor.terms import name_in, tag
from agents_stream.monitor.views import (
    STATUSES,
    AlertingState,
    Attempt,
    FilterChoices,
    Point,
    Pulse,
    Run,
    RunDetail,
    RunPage,
    Totals,
)

__all__ = ["STATUSES", "RunStore", "Store", "store_path"]

MAX_PAGE = 1000
MAX_POINTS = 1000
MAX_CHOICES = 200
SILENT_SECONDS = 15
"""A monitor that has written nothing for this long counts as down."""


class RunStore:
    """Read-only access to a flow's runs, figures and alerts: `RunStore(store_path(flow))`.

    A store that doesn't exist yet reads as empty. Each call blocks, and opens the file again. A bad
    argument raises AgentsStreamError, and a damaged store raises SetupError.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._snapshot: sqlite3.Connection | None = None

    @contextmanager
    def snapshot(self) -> Iterator["RunStore"]:
        """Yield a store whose calls all see the file as it is now, for use in this thread."""
        frozen = copy.copy(self)
        with self._reading() as frozen._snapshot:
            yield frozen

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
        count: bool = False,
        **more: Any,
    ) -> RunPage:
        """Return a page of the runs that match every given filter, newest first.

        `RunFilter` describes the filters, and has `more`. `count` also counts all the matches.
        """
        wanted = RunFilter(
            status=status, node=node, since=since, until=until, event_id=event_id, text=text, **more
        )
        if cursor and not re.fullmatch(r"[0-9]{1,18}", cursor):
            raise AgentsStreamError("That is no cursor. Pass the `next` of the page before.")
        limit = max(1, min(limit, MAX_PAGE))
        with self._reading() as database:
            if wanted.needs_format_2 and format_of(database, self.path) < 2:
                raise SetupError(
                    f"The store {self.path} is from an earlier release, which lacks this filter. "
                    "`agents-stream monitor FLOW` upgrades it when it starts."
                )
            query, values = wanted.run_ids(before=int(cursor or LAST_ID))
            ids = [each for (each,) in database.execute(f"{query} LIMIT {limit + 1}", values)]
            query = "SELECT summary FROM runs WHERE id = ?"
            rows = [database.execute(query, [each]).fetchone() for each in ids[:limit]]
            page = RunPage(
                runs=[Run.model_validate_json(summary) for (summary,) in rows],
                next=str(ids[limit - 1]) if len(ids) > limit else None,
            )
            if count:
                page.total, page.hits = database.execute(*wanted.counts()).fetchone()
        return page

    def choices(self) -> FilterChoices:
        """Return the labels, guardrails and other values that the stored runs can be found by."""
        query = f"SELECT term FROM terms WHERE term > ?1 AND term < ?1 || 'g' LIMIT {MAX_CHOICES}"
        with self._reading() as database:
            vocabulary = "temp.terms USING fts5vocab (main, search, row)"
            database.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS {vocabulary}")

            def names(kind: str) -> list[str]:
                return [name_in(term) for (term,) in database.execute(query, [tag(kind, "")])]

            kinds = ("node", "label", "guardrail", "tool_error", "version", "tenant")
            return FilterChoices(
                **{kind: names(kind) for kind in kinds},
                has_children="True" in names("children"),
                removed_before=self._fact("removed_before"),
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

    def alerting(self) -> AlertingState:
        """Return the state of each alert rule and webhook."""
        rules, webhooks = self._fact("rule_states") or [], self._fact("webhook_health") or []
        return AlertingState(rules=rules, webhooks=webhooks, monitor=self.pulse())

    def pulse(self) -> Pulse:
        """Return the monitor's latest heartbeat. It is not `alive` after SILENT_SECONDS."""
        pulse = Pulse.model_validate(self._fact("pulse") or {})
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

    def _fact(self, name: str) -> Json:
        with self._reading() as database:
            row = database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return from_json(row[0]) if row else None

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if self._snapshot:
            yield self._snapshot
            return
        try:
            if self.path.exists():
                address = f"{self.path.resolve().as_uri()}?mode=ro"
                with closing(sqlite3.connect(address, uri=True)) as database:
                    database.execute("BEGIN")  # one snapshot for all of a call's queries
                    if format_of(database, self.path):
                        yield database
                        return
        except sqlite3.DatabaseError as error:
            raise unusable(self.path, error) from None
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.executescript(TABLES)
            yield empty


Store = RunStore
"""The earlier name of `RunStore`, kept for code that imports it."""


def _seconds(since: datetime | None, until: datetime | None) -> tuple[float, float]:
    first = max(microseconds(since) / 1e6, 0) if since else 0
    return first, microseconds(until) / 1e6 if until else time.time()
