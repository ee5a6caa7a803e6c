"""The records that only the Kafka runtime writes. `topics/` is generated from these models too."""

from typing import Annotated, Literal

from agents_stream.core.data import OMIT_EMPTY, Data
from agents_stream.core.fields import Schema
from agents_stream.runtime.base import Record
from agents_stream.runtime.pending import FailingStep
from agents_stream.runtime.topics import Topics

# Key prefixes on `<flow>.meta`.
SOURCE = "source/"
START_OFFSETS = "from/"
BATCH = "batch/"
SERVED = "served"
CONTROLS = "control/"
OBEYED = "obeyed/"
CALLER = "caller/"
GROWTH = "growth"
# The key of a task's checkpoint, after the task's prefix, on its state topic.
CHECKPOINT = "checkpoint"
# The header of a node's record whose step was committed in the same transaction as the record.
FINISHED = ("agents-stream-finished", b"")
# The header of a node's record that `grow` has written again. Its value is the new partition count.
MOVED = "agents-stream-moved"


def is_finished_copy(record: Record, topics: Topics) -> bool:
    """Whether the record needs no step, whatever its task's checkpoint says."""
    # An event is upstream's, and so are its headers, whatever they are called.
    return FINISHED in record.headers and record.topic.startswith(topics.node(""))


class Interruption(Data):
    """A task ended without warning while records below `until` may have been under way."""

    until: int
    crash: bool
    """Its process died, and not during an outage."""


class Checkpoint(Data):
    """One task's progress. It commits with the outputs of the records that it marks finished."""

    v: Literal[1, 2] = 2
    """Version 2 has `writer`. A release that would not fence it can't read version 2."""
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
    queued: Annotated[int, OMIT_EMPTY] = 0
    """Steps that wait in its state for their tenant's turn."""
    owner: str | None = None
    """The worker that has the partition. None once it has let go."""
    writer: str | None = None
    """The transactional ID that may write for this task. The next owner must fence it."""
    paused: str | None = None
    """Why the node can't go on, during an outage."""
    degraded: str | None = None
    """Why a fallback takes the calls of one of the node's models."""
    failing: Annotated[tuple[FailingStep, ...], OMIT_EMPTY] = ()
    """The oldest 25 of the steps that are to be tried again."""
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


class StartOffsets(Data):
    """The offsets that `input.from` stood for as a worker started. A topic's first one counts."""

    v: Literal[1] = 1
    kind: Literal["start_offsets"] = "start_offsets"
    topic: str
    offsets: dict[int, int]
    """By partition. One that is added later is read from its oldest record."""


class Served(Data):
    """The version of the flow that a `worker` was last started with."""

    v: Literal[1] = 1
    kind: Literal["served"] = "served"
    version: str


class Obeyed(Data):
    """A worker has taken in a control. It is keyed by the worker."""

    v: Literal[1] = 1
    kind: Literal["obeyed"] = "obeyed"
    control: str
    """The control's ID."""


class Caller(Data):
    """A top-level flow whose runs have called this one. Its controls apply to those child runs."""

    v: Literal[1] = 1
    kind: Literal["caller"] = "caller"
    flow: str


class Growth(Data):
    """The partition count that `grow` has given a flow, or has begun to give it."""

    v: Literal[1] = 1
    kind: Literal["growth"] = "growth"
    partitions: int
    is_finished: bool
    """Until it is, no worker may take a task."""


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

    @property
    def key(self) -> str:
        return f"{self.name}:{self.version}"
