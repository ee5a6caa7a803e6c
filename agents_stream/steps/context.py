"""The run context: all the data that a run carries from node to node."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data, Omissible
from agents_stream.core.jsonio import Json

Status: TypeAlias = Literal["succeeded", "blocked", "failed"]
SUPERSEDED = "superseded"
CANCELLED = "cancelled"
ENDED_FROM_OUTSIDE = (SUPERSEDED, CANCELLED)
"""The codes of blocks that outrank a failure in another branch or item."""


class Usage(Data):
    """The model calls, tokens and cost of a step or a run."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its prompt cache."""
    cost: float = 0
    """The cost of the calls to models that have a `price`, in its currency."""
    memory_answers: int = 0
    """How often an agent answered from its memory, and not from its model."""
    audits: int = 0
    """How many of those answers also went to the model."""
    audits_agreed: int = 0
    memory_settled: Annotated[int, OMIT_EMPTY] = 0
    """How often memory settled an agent's enums and booleans, and its `writer` wrote the rest."""

    def __add__(self, other: "Usage") -> "Usage":
        if self is NOTHING_SPENT or other is NOTHING_SPENT:
            return other if self is NOTHING_SPENT else self
        return Usage(
            model_calls=self.model_calls + other.model_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=self.cost + other.cost,
            memory_answers=self.memory_answers + other.memory_answers,
            audits=self.audits + other.audits,
            audits_agreed=self.audits_agreed + other.audits_agreed,
            memory_settled=self.memory_settled + other.memory_settled,
        )


NOTHING_SPENT = Usage()


class Cause(Data):
    """Why a run failed or was blocked."""

    code: str
    message: str
    node: str


class Row(Data):
    """The row of a file that a run came from."""

    batch: str
    number: int
    """Counted from 1 over the rows of data."""
    line: int
    """Where the row starts in the file."""


class Origin(Data):
    """Where a run's event came from. It is echoed in the result."""

    key: str | None = None
    """The event's Kafka key, if that is UTF-8."""
    key_base64: str | None = None
    """The event's Kafka key, if it is not."""
    traceparent: str | None = None
    """The event's W3C `traceparent` header."""
    tracestate: Omissible = None
    """The event's W3C `tracestate` header."""
    row: Row | None = None
    batch: Omissible = None
    """The ID that `send` gave its file."""
    retry_of: str | None = None
    """The failed run that this one retries."""
    replay_of: Omissible = None
    """The run whose event this one replays."""
    tenant: Omissible = None
    """What `input.tenant` gave. A child run and a retry inherit it."""

    @property
    def batch_id(self) -> str | None:
        return self.row.batch if self.row else self.batch


class Receipt(Data):
    """Says which run took an event that started none of its own."""

    v: Literal[1] = 1
    id: str
    """The ID that the event's own run would have had. Its handle has this as `run_id`."""
    event_id: str | int | None
    status: Literal["merged", "delivered"]
    """`merged` into a burst, or `delivered` to a `wait`."""
    run_id: str
    origin: Origin


class Exchange(Data):
    """An agent's prompt and its answer, both as guardrails left them."""

    prompt: str
    answer: str


class Snapshot(Data):
    """What a run carries of its conversation."""

    key: str
    """With its tenant, as `scoped` gives it."""
    state: dict[str, Json]
    events: Annotated[list[Json] | None, OMIT_NONE] = None
    """The run's burst, if the flow reads it."""
    history: Annotated[dict[str, list[Exchange]], OMIT_EMPTY] = Field(default_factory=dict)
    """For each agent that has yet to run, oldest first."""
    receipts: Annotated[tuple[Receipt, ...], OMIT_EMPTY] = ()
    remembered: Annotated[dict[str, tuple[str, ...]], OMIT_EMPTY] = Field(default_factory=dict)
    """The nodes whose `remember` and exchange are stored, each with the fields that it set."""
    has_decision: Annotated[bool, OMIT_EMPTY] = False
    """A person has answered one of the run's escalations."""
    is_cancellable: Annotated[bool, OMIT_EMPTY] = False
    """The run began under `while_waiting: cancel`, so it tells the key's owner of its waits."""


class Address(Data):
    """Names one slot of one wait, so that an answer can be sent to it."""

    flow: str
    node: str
    run_id: str
    wait_id: str
    slot: str


class Branch(Data):
    """Says which branch of a fork the run context is in."""

    kind: Literal["branch"] = "branch"
    fork: str
    merge: str
    index: int
    count: int


class Iteration(Data):
    """Says which pass of a `for_each` the run context is in."""

    kind: Literal["iteration"] = "iteration"
    reply_to: Address
    index: int
    item: Json


class Parent(Data):
    """The run that started this one, and waits for its answer."""

    reply_to: Address
    root_flow: str
    """The flow at the top of the chain. Its topics carry the escalations of the whole chain."""
    root_run_id: str
    depth: int
    cancelled_by: Omissible = None
    """The root run's conversation key, if a new event under it cancels this run's waits."""
    labels: tuple[str, ...] = ()
    """The root run's, by which an operator's cancel names it."""


class Answer(Data):
    """The answer to one slot of a wait: a decision, a timeout, or how a child run or item ended."""

    status: Status | Literal["timed_out"]
    output: Json = None
    cause: Cause | None = None
    usage: Usage = Field(default_factory=Usage)
    masks: dict[str, str] = Field(default_factory=dict)
    """The output's placeholders and their values. A child run gives no values, only the names."""
    matched: dict[str, str] = Field(default_factory=dict)
    receipt: Annotated[Receipt | None, OMIT_NONE] = None
    """Set if the output is an event that was delivered to a `wait`."""

    @property
    def cancels(self) -> bool:
        """Whether a newer event or an operator has ended the run."""
        cause = self.cause
        return self.status == "blocked" and cause is not None and cause.code in ENDED_FROM_OUTSIDE


class Held(Data):
    """Content that a guardrail keeps back until a person decides."""

    index: int
    """The position of that guardrail, among those of its scope and stage."""
    subject: dict[str, Json]
    answer: Answer | None = None


class Visit(Data):
    """A node's progress with a run, kept across waits, retries and crashes."""

    node_type: str
    continuation: Json = None
    """The node's own record of where it is. No other node reads it."""
    answers: dict[str, Answer] | None = None
    """The answers by slot, if the run has just come out of a wait."""
    held: dict[str, Held] = Field(default_factory=dict)
    waits: int = 0
    failures: int = 0

    @property
    def has_progress(self) -> bool:
        """Whether the node has stored anything. If not, its type may change under the run."""
        return self.continuation is not None or bool(self.answers or self.held)


class Delivery(Data):
    """A run context and the node that it is for."""

    node: str
    context: "RunContext" = Field(alias="token")


class Halt(Data):
    """A block or a failure on its way to a merge, which waits for the other branches."""

    status: Literal["blocked", "failed"]
    cause: Cause
    restart: list[Delivery]
    """What a retry would deliver."""


class RunContext(Data):
    """A run's data, as it travels from one node to the next. On the wire its kind is `token`."""

    v: Literal[1] = 1
    kind: Literal["token"] = "token"
    run_id: str
    event_id: str | int | None = None
    flow_version: str
    """The version of the flow that the run began under."""
    continued_under: str | None = None
    """The latest other version that has run a step of it."""
    started_at: datetime
    origin: Origin
    parent: Parent | None = None
    key_seed: str | None = None
    """Idempotency keys derive from this, if not from `run_id`. A retry inherits it."""
    vars: dict[str, Json]
    """`$vars`, without what no later node reads."""
    dropped: tuple[str, ...] = ()
    """What was left out of `vars`, as `node` or `node.field`: the first 100 fields of each."""
    kept: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each output that lost fields, the fields that trimming left alone, present or not."""
    last: tuple[str, ...] = ()
    """The node that ran last; after a fork, the last of each branch."""
    usage: Usage
    masks: dict[str, str] = Field(default_factory=dict)
    """The value behind each placeholder."""
    matched: dict[str, str] = Field(default_factory=dict)
    """Each value that a guardrail has matched, with its type. Traces and errors hide them."""
    frames: tuple[Branch | Iteration, ...] = ()
    """The forks and loops that the run is in, outermost first."""
    halt: Halt | None = None
    visit: Visit | None = None
    upstream: Annotated[dict[str, Json] | None, OMIT_NONE] = None
    """The record's `key`, `headers`, `timestamp` and `envelope`: those that the flow names."""
    conversation: Annotated[Snapshot | None, OMIT_NONE] = None
    after_cancel: Annotated[int, OMIT_EMPTY] = 0
    """The number of the last cancel before the root run's event. Only later ones can apply."""

    @property
    def cancelled_by(self) -> str | None:
        """The conversation key under which a new event cancels this run's waits, if any."""
        if self.parent:
            return self.parent.cancelled_by
        snapshot = self.conversation
        return snapshot.key if snapshot and snapshot.is_cancellable else None

    @property
    def iterations(self) -> list[Iteration]:
        return [frame for frame in self.frames if isinstance(frame, Iteration)]

    @property
    def place(self) -> list[int]:
        """The index in each enclosing loop. It tells apart a run's passes through one node."""
        return [iteration.index for iteration in self.iterations] if self.frames else []
