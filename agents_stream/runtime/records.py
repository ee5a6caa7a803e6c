"""The records that only the runtime writes. `topics/` is generated from these models too."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from agents_stream.core.data import Data
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json
from agents_stream.engine.messages import ChildStart, Decided, Reply
from agents_stream.engine.packing import Blob
from agents_stream.steps.context import Cause, Delivery, Origin, RunContext

# Headers that `run` and `send` put on events. They count on `<flow>.input` alone.
ROW_HEADER = "agents-stream-row"
PROBLEM_HEADER = "agents-stream-problem"
PACKED_HEADER = "agents-stream-packed"

# Key prefixes on `<flow>.meta`.
SOURCE = "source/"
BATCH = "batch/"
SERVED = "served"

# Among a checkpoint's counters, those that are summed from results' usage.
MEMORY_COUNTS = ("memory_answers", "audits", "audits_agreed")

_DELIVERIES = TypeAdapter(list[Delivery], config={"defer_build": True})


class Position(Data):
    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.topic}, partition {self.partition}, offset {self.offset}"


class DeadLetter(Data):
    """A failed run, with what a retry needs."""

    v: Literal[1] = 1
    run_id: str
    event_id: str | int | None
    flow_version: str
    error: Cause
    failed_at: datetime
    origin: Origin
    source: Position | None
    """The record that was being handled."""
    restart: list[Delivery] | Blob = []
    """The token for the failed node, and those of its siblings in a fork; packed if large."""
    original: Blob | None = None
    """The bytes of a record that never became a token. If too large, only `source` has them."""

    def deliveries(self) -> list[Delivery]:
        packed = self.restart
        return _DELIVERIES.validate_json(packed.open()) if isinstance(packed, Blob) else packed


class RetryRequest(Data):
    """Asks the `start` node to retry a failure. It is keyed by that run, and counts once."""

    v: Literal[1] = 1
    kind: Literal["retry"] = "retry"
    letter: DeadLetter


class Candidate(Data):
    """An event that starts a run unless it is a duplicate. It is keyed by its event ID."""

    v: Literal[1] = 1
    kind: Literal["candidate"] = "candidate"
    context: RunContext = Field(alias="token")
    event: dict[str, Json]


class Mark(Data):
    """Notes an event ID that was seen, or a failure that was retried."""

    v: Literal[1] = 1
    kind: Literal["mark"] = "mark"
    run_id: str
    """The run that came of it."""
    due: float | None = None
    """When to forget it, in seconds since the epoch."""


class Interruption(Data):
    """A task ended without warning while records below `until` may have been under way."""

    until: int
    crash: bool
    """Its process died, and not during an outage."""


class Checkpoint(Data):
    """One task's progress. It is the last record of each of the task's transactions."""

    v: Literal[1] = 1
    kind: Literal["checkpoint"] = "checkpoint"
    topic: str
    partition: int
    next: int
    """Every offset below this is finished, except those in `unfinished`."""
    unfinished: list[tuple[int, int]] = []
    """Ranges, first to last inclusive."""
    counts: dict[str, int] = {}
    """The ledger's counters, since the flow began."""
    waits: int = 0
    owner: str | None = None
    """The worker that has the partition. None once it has let go."""
    paused: str | None = None
    """Why the node can't go on, during an outage."""
    degraded: str | None = None
    """Why a fallback takes the calls of one of the node's models."""
    interruptions: list[Interruption] = []
    suspect: int | None = None
    """The one record that is running, while a crash is being looked into."""

    @property
    def low(self) -> int:
        return self.unfinished[0][0] if self.unfinished else self.next

    def is_finished(self, offset: int) -> bool:
        return offset < self.next and not any(a <= offset <= b for a, b in self.unfinished)


class Source(Data):
    """An upstream topic that workers have read. The ledger counts its tasks' checkpoints."""

    v: Literal[1] = 1
    kind: Literal["source"] = "source"
    topic: str


class Served(Data):
    """The version of the flow that a `worker` was last started with."""

    v: Literal[1] = 1
    kind: Literal["served"] = "served"
    version: str


class BatchProgress(Data):
    """How far `run` has come with one file. It is keyed by the file's hash."""

    v: Literal[1] = 1
    kind: Literal["batch"] = "batch"
    batch: str
    file: str
    rows_sent: int
    results_from: dict[int, int]
    """By partition of the results topic, where it ended when the batch began."""
    owner: str
    sampled: list[int] = []
    """Rows beyond `rows_sent` that were sent ahead, for an estimate."""

    @property
    def started(self) -> int:
        return self.rows_sent + len(self.sampled)

    def has_sent(self, number: int) -> bool:
        return number <= self.rows_sent or number in self.sampled


class AgentCard(Data):
    """A published agent: its name and schemas, and nothing that can be run."""

    v: Literal[1] = 1
    name: str
    version: int
    flow: str
    """The prefix of its topics."""
    description: str
    input_schema: Schema
    output_schema: Schema


def is_live(context: RunContext) -> bool:
    """Whether its run began with an event that came from no file."""
    return not (context.origin.row or context.parent)


NodeMessage: TypeAlias = Annotated[RunContext | Reply | Decided, Field(discriminator="kind")]
StartMessage: TypeAlias = Annotated[
    RetryRequest | Candidate | ChildStart, Field(discriminator="kind")
]
NODE_MESSAGE = TypeAdapter[NodeMessage](NodeMessage, config={"defer_build": True})
START_MESSAGE = TypeAdapter[StartMessage](StartMessage, config={"defer_build": True})


CHECKPOINT = "checkpoint"
