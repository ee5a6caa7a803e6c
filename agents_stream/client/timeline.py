"""Puts a conversation's timeline together from its state, its results and its runs' traces."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from agents_stream.client.conversations import Conversation, conversation_in
from agents_stream.client.history import RunHistory
from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json, encode
from agents_stream.engine.conversations.state import RunSummary
from agents_stream.engine.packing import unpack
from agents_stream.engine.records import Result, Trace
from agents_stream.engine.tracing import STATE_ATTRIBUTE, counted_steps
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.guardrails.redaction import CUT, MASKED, Content, Matches, Redactor
from agents_stream.runtime.kafka.key_followers import KeyFollower
from agents_stream.steps.context import Cause, Exchange, Receipt


class Moment(Data):
    """A wait of a run, or what ended one."""

    kind: Literal["wait", "decision", "timeout", "delivered"]
    node: str | None = None
    at: datetime | None = None
    waits_for: list[str] = []
    """Such as `event`, `question`, `timer` or `child_run`."""
    escalations: list[str] = []
    outcome: str | None = None
    by: str | None = None
    event_id: str | int | None = None
    event: Json = None


class StateChange(Data):
    field: str
    before: Json
    after: Json


class TimelineRun(Data):
    """What is known of one run. What is not is null."""

    run_id: str
    status: str
    """A result's status, `running` or `waiting`; or `under_way`, if no trace tells which."""
    is_traced: bool
    started_at: datetime | None = None
    finished_at: datetime | None = None
    retry_of: str | None = None
    event_id: str | int | None = None
    event: Json = None
    merged: list[str | int | None] = []
    """The IDs of its burst's earlier events. Their content is not kept."""
    moments: list[Moment] = []
    error: Cause | None = None
    output: Json = None
    output_of: str | None = None
    """The last node, if `output` is that node's: only a trace hides what guardrails matched."""
    state: dict[str, Json] | None = None
    """The state that it began with."""
    changes: list[StateChange] | None = None
    """What it has changed in the state. It is known only for the key's last 10 runs."""
    not_compared: list[str] = []
    """The fields that may have changed too, but are masked or shortened."""


class Timeline(Data):
    """A conversation and its runs, masked as the flow's traces are."""

    content: Content
    """The flow's `traces.content`. With `none`, events, values and texts are null or empty."""
    stored: Conversation | None
    """Null if the key has expired, was forgotten, or has had no event."""
    hides_queue: bool
    """Whether queued events are shown empty, since guardrails have yet to look at them."""
    runs: list[TimelineRun]
    """Oldest first."""
    may_have_older_runs: bool


def timeline_of(flow: Flow, key: KeyFollower, traces_of: Callable[[str], list[Trace]]) -> Timeline:
    content = flow.settings.traces.content
    redactor = Redactor(content, _matches_in(key.stored))
    is_guarded = content == "masked" and any(f.guardrails(f.nodes) for f in flow.family())
    hides_queue = is_guarded and key.tenant is not None
    stored = conversation_in(key.stored, key.key, key.tenant)
    stored = stored and _masked(stored, redactor, hides_queue=hides_queue)
    listed = {each.run_id: each for each in (stored.runs if stored else ())}
    results = {result.run_id: result for result in key.results}
    runs = {}
    for run_id in listed | results:
        if run_id not in key.forgotten:
            steps, result = counted_steps(traces_of(run_id)), results.get(run_id)
            receipts = result.receipts if result else key.receipts
            own = [receipt for receipt in receipts if receipt.run_id == run_id]
            runs[run_id] = run = _run(result or listed[run_id], steps, own)
            if result:
                _add_result(run, result, redactor, steps if is_guarded else None)
    # Only these are sure to have followed each other, with no expiry or `forget` between them.
    consecutive = [runs[run_id] for run_id in listed if run_id in runs]
    if stored and consecutive:
        later_states = [*(run.state for run in consecutive[1:]), stored.state]
        for run, after in zip(consecutive, later_states, strict=True):
            _add_changes(run, after)
    return Timeline(
        content=content,
        stored=stored,
        hides_queue=hides_queue,
        runs=_in_order(list(runs.values())),
        may_have_older_runs=key.has_older_results,
    )


class _Matched(Data):
    """The part of a state record that says what guardrails have matched in it."""

    matched: dict[str, str] = {}
    context: "_Matched | None" = None


def _matches_in(stored: dict[str, bytes]) -> Matches:
    found = Matches()
    for value in stored.values():
        record = _Matched.model_validate_json(unpack(value))
        found.matched |= (record.context or record).matched
    return found


def _masked(stored: Conversation, redactor: Redactor, *, hides_queue: bool) -> Conversation:
    def exchange(each: Exchange) -> Exchange:
        return Exchange(**{name: redactor.value(text) or "" for name, text in vars(each).items()})

    def fields(given: dict[str, Json]) -> dict[str, Json]:
        shown = redactor.value(given)
        return shown if isinstance(shown, dict) else dict.fromkeys(given, shown and "[left out]")

    return stored.replace(
        state=fields(stored.state),
        queue=[e.replace(event={} if hides_queue else fields(e.event)) for e in stored.queue],
        history={node: list(map(exchange, kept)) for node, kept in stored.history.items()},
    )


def _run(known: Result | RunSummary, steps: list[Trace], receipts: list[Receipt]) -> TimelineRun:
    status: str = known.status
    if status == "running":
        status = RunHistory(steps, None, {}).status if steps else "under_way"
    start = next((step for step in steps if step.node == START), None)
    state = start.spans[0].attributes.get(STATE_ATTRIBUTE) if start and start.spans else None
    return TimelineRun(
        run_id=known.run_id,
        status=status,
        is_traced=bool(steps),
        started_at=steps[0].started_at if steps else None,
        event_id=known.event_id,
        event=start.output if start else None,
        merged=[each.event_id for each in receipts if each.status == "merged"],
        moments=_moments(steps, [each for each in receipts if each.status == "delivered"]),
        error=next((step.error for step in steps if step.ends), None),
        state=state if isinstance(state, dict) else None,
    )


def _add_result(
    run: TimelineRun, result: Result, redactor: Redactor, steps: Sequence[Trace] | None
) -> None:
    """With `steps`, the output is taken from the last of them."""
    run.started_at, run.finished_at = result.started_at, result.finished_at
    run.retry_of, run.error = result.retry_of, result.error
    if result.error and redactor.content == "none":
        run.error = result.error.replace(message="[left out]")
    if _never_began(run):
        run.changes = []
    if steps is None:
        run.output = redactor.value(result.output)
    elif last := next((step for step in steps if step.ends == "succeeded"), None):
        run.output, run.output_of = last.output, last.node


def _never_began(run: TimelineRun) -> bool:
    """Whether its event was refused, or was cancelled in the queue."""
    return run.error is not None and run.error.node == START and run.state is None


def _moments(steps: list[Trace], delivered: list[Receipt]) -> list[Moment]:
    moments = list(_traced_moments(steps))
    traced = [moment for moment in moments if moment.kind == "delivered"]
    if len(traced) != len(delivered):  # so there is no telling which event is which
        moments = [moment for moment in moments if moment.kind != "delivered"]
        moments += (traced := [Moment(kind="delivered") for _ in delivered])
    for moment, receipt in zip(traced, delivered, strict=True):
        moment.event_id = receipt.event_id
    return moments


def _traced_moments(steps: list[Trace]) -> Iterator[Moment]:
    takes_event = set()
    for step in steps:
        told = step.output if isinstance(step.output, dict) else {}
        where: dict[str, Json] = {"node": step.node, "at": step.started_at}
        if step.status == "waiting" and (kinds := {*told.get("waits_for", ())} - {"loop_item"}):
            takes_event |= {step.node} if "event" in kinds else set()
            asked = told.get("escalations", [])
            yield Moment(kind="wait", waits_for=sorted(kinds), escalations=asked, **where)
        elif step.status == "resumed" and "outcome" in told:
            yield Moment(kind="decision", outcome=told["outcome"], by=told.get("by"), **where)
        elif step.status == "resumed":
            yield Moment(kind="timeout", **where)
        elif step.status == "succeeded" and step.node in takes_event and step.output is not None:
            yield Moment(kind="delivered", event=step.output, **where)


def _add_changes(run: TimelineRun, after: dict[str, Json] | None) -> None:
    if run.state is None or after is None:
        return
    run.changes, run.not_compared = [], []
    for field, value in after.items():
        before = run.state.get(field)
        if before and value and (_is_altered(before) or _is_altered(value)):
            run.not_compared.append(field)
        elif encode(before) != encode(value):
            run.changes.append(StateChange(field=field, before=before, after=value))


def _is_altered(value: Json) -> bool:
    return any(mark.search(encode(value).decode()) for mark in (MASKED, CUT))


def _in_order(runs: list[TimelineRun]) -> list[TimelineRun]:
    """Sort by time. A run that has none stays behind the one that the key lists before it."""
    times, latest = {}, datetime.min.replace(tzinfo=UTC)
    for run in runs:
        # An event that left the queue came after those that ran, though they began after it came.
        at = run.finished_at if _never_began(run) else run.started_at
        times[run.run_id] = latest = at or latest
    return sorted(runs, key=lambda run: (run.status == "under_way", times[run.run_id]))
