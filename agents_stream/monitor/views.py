"""What the store answers with."""

from datetime import datetime
from typing import Literal, TypeAlias

from agents_stream.core.data import Data, Omissible
from agents_stream.engine.records import Trace
from agents_stream.steps.context import Cause, Status, Usage

RunStatus: TypeAlias = Status | Literal["running", "waiting"]


class Run(Data):
    """One line of the run list."""

    run_id: str
    event_id: str | int | None = None
    flow_version: str
    status: RunStatus = "running"
    """`waiting`: some step waits for a person or a time."""
    node: str
    """Of the latest step."""
    started_at: datetime
    updated_at: datetime
    """When the latest step ended."""
    duration_ms: float | None = None
    """From start to result, if there is one."""
    steps: int = 0
    usage: Usage
    error: Cause | None = None
    preview: str = ""
    """The start of the event, as its trace shows it."""
    parent_flow: str | None = None
    parent_run_id: str | None = None
    """Set on a child run."""
    traceparent: Omissible = None
    """The span that it is part of, if its event named one."""


class RunPage(Data):
    runs: list[Run]
    next: str | None
    """The `cursor` for older runs, if there are any."""


class Attempt(Data):
    trace: Trace
    counts: bool
    """Whether it is its step's highest attempt."""


class RunDetail(Data):
    run: Run
    attempts: list[Attempt]
    """In the order in which they began."""


class Figures(Data):
    """Of one node's steps, or of the whole flow's runs, over some time."""

    finished: int
    """The sum of the next three."""
    succeeded: int
    blocked: int
    failed: int
    started: int
    """Runs begun. Only the flow has these."""
    repeats: int
    """Attempts that another has replaced. They count in no other figure."""
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    usage: Usage
    memory_share: float | None
    """Of a node's steps that succeeded, those answered from memory."""
    guardrail_matches: dict[str, int]
    """By check."""


class Totals(Data):
    flow: Figures
    nodes: dict[str, Figures]


class Point(Figures):
    """One step of a chart."""

    at: datetime
    """Its start."""
    seconds: int
    per_second: float
    """Throughput: `finished` over `seconds`."""


class Pulse(Data):
    """What the monitor last said of itself."""

    alive: bool = False
    seen_at: datetime | None = None
    """Null if no monitor has ever written this store."""
    lag: int | None = None
    """Trace records that it has yet to read. Null while Kafka is out of reach."""
    read: int = 0
    malformed: int = 0
    """Records that were no traces, and were skipped."""
