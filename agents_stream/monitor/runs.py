"""Builds a run's summary for the run list, one trace at a time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from agents_stream.core.data import Data
from agents_stream.engine.records import Trace
from agents_stream.engine.start import retry_id
from agents_stream.flow.graph import START
from agents_stream.monitor.tally import ENDINGS, Tally, of_ending
from agents_stream.monitor.terms import MAX_NAME, tag, text_of, words
from agents_stream.monitor.views import STATUSES, Run
from agents_stream.steps.context import Usage

MAX_WORDS = 500
PREVIEW_CHARACTERS = 200
_IDLE_WAITS = ("question", "timer", "event")
_CHANGING = {*(tag("status", each) for each in STATUSES), tag("retried", False)}


class Notes(Data):
    """State that is stored with a run to apply its next trace, and is not shown in the list."""

    ended_by: str | None = None
    """The step that wrote the result."""
    waits: list[str] = []
    """The nodes that wait for a person, a time or an event, each with its index in any loop."""


@dataclass(slots=True)
class OpenRun:
    """A run's row while a batch updates it: its row ID, summary, notes and search terms."""

    id: int
    run: Run
    notes: Notes
    terms: set[str]
    stored_terms: str | None = None

    @classmethod
    def begun_by(cls, trace: Trace, id: int) -> "OpenRun":
        run = Run(
            run_id=trace.run_id,
            flow_version=trace.flow_version,
            node=trace.node,
            started_at=trace.started_at,
            updated_at=trace.started_at,
            usage=Usage(),
            parent_flow=trace.parent.flow if trace.parent else None,
            parent_run_id=trace.parent.run_id if trace.parent else None,
        )
        return cls(id, run, Notes(waits=[]), set())

    @property
    def ending(self) -> Tally:
        """What the run's result adds to the flow's tally.

        As in the ledger, a child adds nothing.
        """
        run = self.run
        if run.duration_ms is None or run.parent_run_id:
            return {}
        return of_ending(run.status, run.duration_ms) | ({"retried": 1} if run.retried_by else {})

    @property
    def awaited_retry(self) -> str | None:
        """The ID that the run's retry will have, if it has failed and has had none."""
        run = self.run
        is_open = run.status == "failed" and not (run.retried_by or run.parent_run_id)
        return retry_id(run.run_id) if is_open else None

    @property
    def search_terms(self) -> str:
        """Its terms with the tags of its summary, as they are stored."""
        run = self.run
        names: dict[str, str | bool | None] = {
            "status": run.status,
            "retried": bool(run.retried_by) if run.status == "failed" else None,
            "children": bool(run.parent_run_id),
            "version": run.flow_version[:MAX_NAME],
            "tenant": run.tenant,
        }
        tags = {tag(kind, name) for kind, name in names.items() if name not in (None, "")}
        return f" {' '.join(sorted(self.terms - _CHANGING | tags))} "

    @property
    def ended_at(self) -> float:
        return self.run.started_at.timestamp() + (self.run.duration_ms or 0) / 1000

    def take(self, trace: Trace, replaced: Trace | None) -> None:
        """Apply a trace. `replaced` is the earlier attempt of the same step, if there is one."""
        run = self.run
        run.steps += replaced is None
        run.usage += trace.usage
        if replaced:
            run.usage += Usage(**{name: -amount for name, amount in vars(replaced.usage).items()})
        if trace.event_id is not None:
            run.event_id = trace.event_id
        run.traceparent = run.traceparent or trace.traceparent
        if end_of(trace) >= run.updated_at:
            run.node, run.updated_at = trace.node, end_of(trace)
        if trace.tenant:
            run.tenant = trace.tenant
        self._follow_status(trace)
        self.terms.add(tag("node", trace.node))
        self._learn_words(trace)

    def _follow_status(self, trace: Trace) -> None:
        run, notes, where = self.run, self.notes, f"{trace.node}{trace.place}"
        if trace.status in (*ENDINGS, "waiting"):
            notes.waits = [each for each in notes.waits if each != where] + [where] * _is_idle(
                trace
            )
        if trace.ends:
            took = max(end_of(trace) - run.started_at, timedelta()) / timedelta(milliseconds=1)
            run.status, run.duration_ms, run.error = trace.ends, took, trace.error
            notes.ended_by = trace.step_id
        elif notes.ended_by in (None, trace.step_id):
            # An attempt that wrote a result may not have committed, and the next may go on.
            run.status = "waiting" if notes.waits else "running"
            run.duration_ms = run.error = notes.ended_by = None

    def _learn_words(self, trace: Trace) -> None:
        output = "" if trace.status == "waiting" else text_of(trace.output)
        if trace.node == START:
            self.run.preview = output[:PREVIEW_CHARACTERS]
        # The event's ID and errors get extra room, so they are indexed after MAX_WORDS too.
        error = [trace.error.code, trace.error.message[:500]] if trace.error else []
        if len(self.terms) < 2 * MAX_WORDS:
            self.terms.update(words(text_of([trace.event_id, *error])))
        if (room := MAX_WORDS - len(self.terms)) > 0:
            self.terms.update(list(dict.fromkeys(words(output)))[:room])


def end_of(trace: Trace) -> datetime:
    return trace.started_at + timedelta(milliseconds=trace.duration_ms)


def _is_idle(trace: Trace) -> bool:
    """Return whether the step waits for a person, a time or an event."""
    waits = trace.status == "waiting" and isinstance(trace.output, dict)
    kinds = trace.output.get("waits_for") if waits else None
    return isinstance(kinds, list) and any(kind in _IDLE_WAITS for kind in kinds)
