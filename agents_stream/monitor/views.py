"""The records that `RunStore` returns, which the studio's API also serves."""

from datetime import datetime
from typing import Literal, TypeAlias, get_args

from agents_stream.core.data import Data, Omissible
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Trace
from agents_stream.steps.context import Cause, Status, Usage

RunStatus: TypeAlias = Status | Literal["running", "waiting"]
STATUSES: tuple[RunStatus, ...] = (*get_args(Status), "running", "waiting")


class Run(Data):
    """A run's summary, as the run list shows it."""

    run_id: str
    event_id: str | int | None = None
    flow_version: str
    status: RunStatus = "running"
    """A run is `waiting` while any of its steps waits for a person, a time or an event."""
    node: str
    """The node of the latest step."""
    started_at: datetime
    updated_at: datetime
    """When the latest step ended."""
    duration_ms: float | None = None
    """The time from the start to the result, or null while there is no result."""
    steps: int = 0
    usage: Usage
    error: Cause | None = None
    preview: str = ""
    """The first characters of the event, as its trace shows it."""
    parent_flow: str | None = None
    parent_run_id: str | None = None
    """The run that called this one, if it is a child run."""
    traceparent: Omissible = None
    """The W3C `traceparent` of the span that the run is part of, if its event named one."""
    tenant: Omissible = None
    retried_by: Omissible = None
    """The run that has retried this one, which stays `failed`."""


class RunPage(Data):
    runs: list[Run]
    next: str | None
    """The `cursor` for older runs, if there are any."""
    total: int | None = None
    """The number of runs that match, on all pages. Null unless it was asked for."""
    hits: int | None = None
    """With `total` and `by=step`: the steps, guardrail matches or tool errors that match."""


class FilterChoices(Data):
    """The values that the stored runs have, for each of the list's filters. Up to 200 of each."""

    node: list[str]
    label: list[str]
    guardrail: list[str]
    tool_error: list[str]
    version: list[str]
    tenant: list[str]
    has_children: bool
    removed_before: datetime | None
    """Retention has removed runs that ended before this, which the figures still count."""


class Attempt(Data):
    trace: Trace
    counts: bool
    """Whether this is its step's highest attempt, the only one that counts in the figures."""


class RunDetail(Data):
    run: Run
    attempts: list[Attempt]
    """Every attempt of every step, in the order in which they began."""


class Figures(Data):
    """Counts, latencies and usage over a time range, for a node's steps or the flow's runs."""

    finished: int
    """The sum of `succeeded`, `blocked` and `failed`."""
    succeeded: int
    blocked: int
    failed: int
    retried: int = 0
    """The part of `failed` that has been retried since. It is always 0 for a node."""
    started: int
    """The number of runs that began. It is always 0 for a node."""
    repeats: int
    """Attempts that another has replaced. They count in no other figure."""
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    usage: Usage
    memory_share: float | None
    """The share of a node's steps that were answered from memory, however they went on."""
    guardrail_matches: dict[str, int]
    """The number of matches for each check."""


class Totals(Data):
    flow: Figures
    nodes: dict[str, Figures]


class Point(Figures):
    """The figures of one interval in a time series."""

    at: datetime
    """The start of the interval."""
    seconds: int
    per_second: float
    """The throughput: `finished` divided by `seconds`."""


class Pulse(Data):
    """The monitor's heartbeat, which it writes to the store every second."""

    alive: bool = False
    seen_at: datetime | None = None
    """Null if no monitor has ever written this store."""
    lag: int | None = None
    """The number of trace records that are still unread. Null while Kafka can't be reached."""
    read_until: datetime | None = None
    """Every trace that Kafka had at this time is in the store. Null until it has caught up."""
    read: int = 0
    malformed: int = 0
    """The number of records that were skipped because they were not valid traces."""


class RuleState(Data):
    """What the monitor last found for an alert rule."""

    name: str
    settings: dict[str, Json]
    """The rule's keys, with their defaults. Times are in seconds."""
    state: Literal["ok", "firing", "clearing", "unknown"]
    """`clearing`: it fires until `clear_after` is over. `unknown`: Kafka has yet to be read."""
    value: float | None
    """Null if there is nothing to measure, or less than `min_count`."""
    since: datetime | None
    """The start of the window that `value` covers, for a rule that has one."""


class WebhookHealth(Data):
    name: str
    problem: str | None
    """Why it takes no messages, or null if it does."""
    pending: int = 0
    delivered: int = 0
    failed: int = 0
    """Attempts, of which a message may have many."""
    dropped: int = 0


class AlertingState(Data):
    """Rules and webhooks as the monitor last saw them. `monitor` tells how long ago that was."""

    rules: list[RuleState]
    webhooks: list[WebhookHealth]
    monitor: Pulse
