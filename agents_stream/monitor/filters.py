"""The run list's filters, and the SQL that finds the runs that match them."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import well_formed
from agents_stream.core.wording import clip, suggest
from agents_stream.monitor.schema import ALL_TIME, LAST_ID, microseconds
from agents_stream.monitor.tally import ENDINGS
from agents_stream.monitor.terms import tag, words
from agents_stream.monitor.views import STATUSES

STEP_KINDS = (*ENDINGS, "model_call", "memory_answer")
ANY = "*"
"""As a guardrail or a tool error, it stands for any one."""
MAX_SEARCH_WORDS = 32
_NOTHING = "nothing=0"
"""A term that no run has, for a search with no word in it."""
_EVERY_RUN = " OR ".join(f'"{tag("status", each)}"' for each in STATUSES)
"""A search that finds all runs. It counts them far sooner than their table can."""
_OF_RUN = ("status", "retried", "children", "version", "tenant")
_OF_STEP = ("step", "label", "guardrail", "tool_error")
_IN_FORMAT_1 = {"status", "node", "since", "until", "event_id", "text"}


class Query(NamedTuple):
    sql: str
    values: list[str | int]


@dataclass(frozen=True)
class RunFilter:
    """A run matches if it meets every filter that is given. A bad one raises AgentsStreamError."""

    status: str | None = None
    retried: bool | None = None
    """Only failed runs, which have been retried or have not."""
    children: bool | None = None
    """False leaves out child runs, as the flow's figures do. True keeps only those."""
    version: str | None = None
    tenant: str | None = None
    event_id: str | int | None = None
    text: str | None = None
    """The start of a run ID, or whole words from the run's event, outputs and errors."""
    node: str | None = None
    step: str | None = None
    """One of STEP_KINDS."""
    label: str | None = None
    """`node.output=value`."""
    guardrail: str | None = None
    """A check that matched, or ANY."""
    tool_error: str | None = None
    """A tool whose call failed, or ANY."""
    since: datetime | None = None
    until: datetime | None = None
    by: Literal["start", "end", "step"] = "start"
    """What lies between `since` and `until`: the run's start, its result, or the end of a step.

    That one step must then meet all the filters from `node` to `tool_error`.
    """

    def __post_init__(self) -> None:
        for given, known, what in (
            (self.status, STATUSES, "a run's status"),
            (self.step, STEP_KINDS, "a kind of step"),
            (self.by, ("start", "end", "step"), "a time to go by"),
        ):
            if given and given not in known:
                fix = suggest(given, known)
                raise AgentsStreamError(f"'{clip(given, 80)}' is not {what}. {fix}")

    @property
    def needs_format_2(self) -> bool:
        unset = vars(RunFilter())
        return any(getattr(self, n) not in (unset[n], "") for n in unset.keys() - _IN_FORMAT_1)

    def run_ids(self, before: int = LAST_ID) -> Query:
        """Return a query for the row IDs of the runs that match, newest first."""
        return self._runs(before, {"end": self._endings(), "step": self._steps()}.get(self.by))

    def counts(self) -> Query:
        """Return a query for `RunPage`'s `total` and `hits`."""
        if self.by != "step":
            runs = self.run_ids()
            return Query(f"SELECT count(*), NULL FROM ({runs.sql})", runs.values)
        counted = [_within(each) for each in self._tags("guardrail", "tool_error")][:1]
        each = "(length(tags) - length(replace(tags, ?1, ''))) / length(?1)" if counted else "1"
        steps = self._steps()
        sql = f"SELECT count(DISTINCT run), coalesce(sum({each}), 0) FROM ({steps.sql})"
        if not (self._tags(*_OF_RUN) or self.text or self.event_id not in (None, "")):
            return Query(sql, [*counted, *steps.values])
        runs = self._runs(LAST_ID, None)
        return Query(f"{sql} WHERE +run IN ({runs.sql})", [*counted, *steps.values, *runs.values])

    def _runs(self, before: int, among: Query | None) -> Query:
        starts = self._period if self.by == "start" else range(LAST_ID)
        ids = range(starts.start, min(starts.stop, before))
        text = well_formed(self.text or "").strip()
        said = (list(dict.fromkeys(words(text)))[:MAX_SEARCH_WORDS] or [_NOTHING]) if text else []
        found = self._select(said, None, ids, among)
        if not re.fullmatch(r"[0-9a-f]{6,32}", text):
            return found
        by_id = self._select([], text, ids, among)
        sql = f"SELECT * FROM ({found.sql}) UNION SELECT * FROM ({by_id.sql}) ORDER BY 1 DESC"
        return Query(sql, found.values + by_id.values)

    def _select(
        self, said: list[str], run_id_start: str | None, ids: range, among: Query | None
    ) -> Query:
        terms = self._tags(*_OF_RUN, "node", *_OF_STEP) + said
        conditions: list[Query] = []
        if self.event_id not in (None, ""):
            conditions.append(Query("event_id = ?", [well_formed(str(self.event_id))]))
        if run_id_start:
            conditions.append(
                Query("run_id >= ? AND run_id < ?", [run_id_start, f"{run_id_start}g"])
            )
        if conditions:
            # Few runs match an ID, so scanning their own terms is quicker than the search index.
            table, key, order = "runs", "+id", "+id DESC"  # `+` keeps SQLite from walking all runs
            conditions += [Query("instr(terms, ?)", [_within(term)]) for term in terms]
            conditions.append(Query("+id >= ? AND +id < ?", [ids.start, ids.stop]))
        else:
            table, key, order = "search", f"{LAST_ID} - rowid", "rowid"
            every = " ".join(f'"{term}"{"*" if term.endswith("=") else ""}' for term in terms)
            conditions.append(Query("search MATCH ?", [every or _EVERY_RUN]))
            limits: list[str | int] = [LAST_ID - ids.stop, LAST_ID - ids.start]
            conditions.append(Query("rowid > ? AND rowid <= ?", limits))
        if among:
            conditions.append(Query(f"{key} IN (SELECT run FROM ({among.sql}))", among.values))
        where = _all_of(conditions)
        return Query(f"SELECT {key} FROM {table} WHERE {where.sql} ORDER BY {order}", where.values)

    def _endings(self) -> Query:
        sql = "SELECT id AS run FROM runs WHERE ended >= ? AND ended < ?"
        return Query(sql, [self._period.start, self._period.stop])

    def _steps(self) -> Query:
        # The index begins with the node, so the nodes are always named.
        node = self.node or (self.label or "").partition(".")[0]
        any_node = Query(f"node IN (SELECT node FROM tallies WHERE width = {ALL_TIME})", [])
        where = _all_of(
            [
                Query("node = ?", [well_formed(node)]) if node else any_node,
                Query("ended >= ? AND ended < ?", [self._period.start, self._period.stop]),
                Query("tags IS NOT NULL", []),
                *(Query("instr(tags, ?)", [_within(each)]) for each in self._tags(*_OF_STEP)),
            ]
        )
        return Query(f"SELECT run, tags FROM attempts WHERE {where.sql}", where.values)

    @property
    def _period(self) -> range:
        first = microseconds(self.since) if self.since else 0
        return range(first, microseconds(self.until) if self.until else LAST_ID)

    def _tags(self, *kinds: str) -> list[str]:
        """Return the tag of each of these filters that is given. For ANY, it ends at its `=`."""
        given = {kind: name for kind in kinds if (name := getattr(self, kind)) not in (None, "")}
        return [
            tag(kind, "" if name == ANY and kind in ("guardrail", "tool_error") else name)
            for kind, name in given.items()
        ]


def _within(term: str) -> str:
    """Return the text by which a term is found among others, which are separated by spaces."""
    return f" {term}" if term.endswith("=") else f" {term} "


def _all_of(conditions: list[Query]) -> Query:
    sql = " AND ".join(each.sql for each in conditions)
    return Query(sql, [value for each in conditions for value in each.values])
