"""Turns effects into records before any transaction, so that a bad one fails only its run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agents_stream.core.data import Data
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import encode
from agents_stream.engine.conversations.messages import Arrival
from agents_stream.engine.messages import (
    Candidate,
    ChildStart,
    Effects,
    End,
    Notice,
    Output,
    Reply,
    Send,
)
from agents_stream.engine.packing import PACK_OVER_BYTES, Blob, pack
from agents_stream.engine.records import DeadLetter, Escalation, Position, Trace
from agents_stream.engine.tracing import note_answer, note_end
from agents_stream.runtime.base import ROW_HEADER, Outgoing
from agents_stream.runtime.ledger import MEMORY_COUNTS
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import NOTHING_SPENT, Receipt, RunContext
from agents_stream.steps.examples import Example
from agents_stream.steps.outcomes import Publication

DEFAULT_MAX_BYTES = 1_048_588  # Kafka's default for max.message.bytes
_MOST_BYTES = 16 * 1024 * 1024
_BATCH_BYTES = 256 * 1024
_SMALLEST_BATCH = 1024


@dataclass(slots=True)
class Writes:
    """All that handling one record writes: what it adds to a transaction, and its traces."""

    records: list[Outgoing] = field(default_factory=list)
    state: dict[str, bytes | None] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    contexts: list[int] = field(default_factory=list)
    """The indexes of the records that carry a run to its next node."""
    is_live: bool = False
    """Whether it moves a live run on, which must not wait behind a batch."""
    can_wait: bool = False
    """Whether it is worth no transaction of its own, since nothing follows from it."""
    usage: TenantUsage | None = None
    """What it adds to a tenant's figures. The runtime stores that as it commits."""

    @property
    def needs_order(self) -> bool:
        """A blocked event goes nowhere, so it needn't wait for those that a pause holds."""
        return "blocked" not in self.counts


class SizeLimits:
    """The largest record that each topic takes, learnt from its settings or its refusals."""

    def __init__(self, default: int = DEFAULT_MAX_BYTES) -> None:
        self._default = default
        self._bytes: dict[str, int] = {}
        self.batch_bytes = _BATCH_BYTES

    def of(self, topic: str) -> int:
        """Return the limit for a value, which leaves room for its key, headers and batch."""
        most = self._bytes.get(topic, self._default)
        return most - min(2048, most // 8)

    def learn(self, topic: str, most: int) -> None:
        self._bytes[topic] = min(most, _MOST_BYTES)
        self.batch_bytes = min(self.batch_bytes, most // 2)

    def refused(self, record: Outgoing) -> None:
        # The broker refuses a whole batch. Only with tiny batches is the record itself to blame.
        if self.batch_bytes > _SMALLEST_BATCH:
            self.batch_bytes = _SMALLEST_BATCH
        elif len(record.value or b"") > _SMALLEST_BATCH:
            self._bytes[record.topic] = len(record.value or b"")


class _Handled(NamedTuple):
    position: Position | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


class Serializer:
    """Serializes the effects of one node."""

    def __init__(self, topics: Topics, node: str, limits: SizeLimits) -> None:
        self._topics = topics
        self._node = node
        self._state_topic = topics.state(node)
        self._limits = limits

    def serialize(
        self,
        effects: Effects,
        source: Position | None = None,
        original: bytes | None = None,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> Writes:
        """Return the writes, or else those of `if_too_large`. Without that, raises RunError.

        The rest is what a dead letter keeps of the handled record.
        """
        while True:
            try:
                return self._serialize(effects, _Handled(source, original, headers))
            except RunError as error:
                if effects.if_too_large is None:
                    raise
                effects = effects.if_too_large(error)

    def trace(self, trace: Trace) -> Outgoing:
        """Serialize a trace, leaving out its content if that is too large."""
        topic = self._topics.traces
        if len(value := encode(trace)) > self._limits.of(topic):
            bare = [span.model_copy(update={"attributes": {}}) for span in trace.spans[:100]]
            note = "[left out: the trace is too large]"
            value = encode(trace.model_copy(update={"output": note, "spans": bare}))
            if len(value) > self._limits.of(topic):
                value = encode(trace.model_copy(update={"output": note, "spans": []}))
        return Outgoing(topic, trace.run_id.encode(), value)

    def _serialize(self, effects: Effects, handled: _Handled) -> Writes:
        writes = Writes(traces=effects.traces)
        for name in effects.counts:
            writes.counts[name] += 1
        for output in effects.outputs:
            writes.records.append(self._write(output))
            if isinstance(output, End):
                writes.is_live = not output.result.origin.row
                writes.counts[output.result.status] += 1
                if (usage := output.result.usage).memory_answers:
                    for name in MEMORY_COUNTS:
                        writes.counts[name] += getattr(usage, name)
                note_end(writes.traces, self._topics.flow, self._node, output.result)
                if output.result.status == "failed":
                    writes.records.append(self._dead_letter(output, handled))
            elif isinstance(output, Send) and isinstance(output.message, RunContext):
                writes.is_live = is_live(output.message)
                writes.contexts.append(len(writes.records) - 1)
            elif isinstance(output, Send) and isinstance(output.message, Reply):
                note_answer(writes.traces, output.message)
            elif isinstance(output, Send) and isinstance(output.message, Arrival):
                writes.is_live = output.message.is_live
        if writes.counts:
            writes.usage = _usage_of(effects, writes.counts)
        for key, stored in effects.state.items():
            value = pack(encode(stored)) if stored else None
            writes.state[key] = value and self._fit(self._state_topic, value, "The run's state")
        return writes

    def _write(self, output: Output) -> Outgoing:
        match output:
            case Send(flow, node, key, message):
                topic = (self._topics if flow == self._topics.flow else Topics(flow)).node(node)
                what = f"The message for node '{node}', compressed,"
                value = self._fit(topic, pack(encode(message)), what)
                return Outgoing(topic, key.encode(), value, _row_mark(message))
            case End(result):
                topic, origin = self._topics.results, result.origin
                echoed = {"traceparent": origin.traceparent, "tracestate": origin.tracestate}
                headers = [(name, text.encode()) for name, text in echoed.items() if text] or None
                value = self._fit(topic, encode(result), "The result")
                return Outgoing(topic, result.run_id.encode(), value, headers)
            case Notice(inbox, Escalation(id=name), erases=True):
                return Outgoing(Topics(inbox).escalations, name.encode(), None)
            case Notice(inbox, record):
                topics = Topics(inbox)
                topic = topics.escalations if isinstance(record, Escalation) else topics.refusals
                # An open one leaves room for the decision that will close it.
                room = 2 if isinstance(record, Escalation) and record.status == "open" else 1
                value = self._fit(topic, encode(record), "The escalation", room)
                return Outgoing(topic, record.id.encode() if record.id else None, value)
            case Receipt() as receipt:
                return Outgoing(self._topics.receipts, receipt.id.encode(), encode(receipt))
            case Example() as example:
                topic = self._topics.memory
                value = self._fit(topic, encode(example), "The example for memory")
                return Outgoing(topic, example.key.encode(), value)
            case Publication(topic, text_key, content, idempotency_key, more):
                encoded = text_key.encode() if text_key else None
                value = content if isinstance(content, bytes) else encode(content)
                named = {"idempotency-key": idempotency_key} | more
                headers = [(name, text.encode()) for name, text in named.items()]
                beside = b"".join(name.encode() + raw for name, raw in headers[1:])
                self._fit(topic, (encoded or b"") + value + beside, "The published record")
                return Outgoing(topic, encoded, value, headers)

    def _dead_letter(self, end: End, handled: _Handled) -> Outgoing:
        result, topic = end.result, self._topics.dead
        original = handled.value if end.event is None else encode(end.event)
        assert result.error
        restart = encode(end.restart)
        letter = DeadLetter(
            run_id=result.run_id,
            event_id=result.event_id,
            flow_version=result.flow_version,
            error=result.error,
            failed_at=result.finished_at,
            origin=result.origin,
            source=handled.position,
            restart=Blob.of(restart) if len(restart) > PACK_OVER_BYTES else end.restart,
            original=None if original is None else Blob.of(original),
            upstream=end.upstream,
            queued_under=end.key,
            read_at=end.read_at,
            headers={name: Blob.of(value or b"") for name, value in handled.headers},
        )
        if len(value := encode(letter)) > self._limits.of(topic) and (
            letter.original or end.upstream
        ):
            value = encode(letter.replace(original=None, upstream=None, headers={}))
        return Outgoing(topic, result.run_id.encode(), self._fit(topic, value, "The dead letter"))

    def _fit(self, topic: str, value: bytes, what: str, room: int = 1) -> bytes:
        limit = self._limits.of(topic) // room
        if ".node." in topic:
            limit -= limit // 32  # so that a context still fits once a dead letter wraps it
        if len(value) > limit:
            raise RunError(
                "too_large",
                f"{what} is {len(value):,} bytes, and the limit on {topic} is {limit:,}. Pass a "
                "reference in place of the content, or raise the topics' max.message.bytes.",
            )
        return value


def _usage_of(effects: Effects, counts: Mapping[str, int]) -> TenantUsage | None:
    """All that one message brings about is for one tenant."""
    if not (tenant := next(filter(None, map(_tenant_of, effects.outputs)), None)):
        return None
    results = [output.result for output in effects.outputs if isinstance(output, End)]
    return TenantUsage(
        tenant=tenant,
        **{name: counts.get(name, 0) for name in ("received", "succeeded", "blocked", "failed")},
        queued=counts.get("enqueued", 0) - counts.get("dequeued", 0),
        usage=sum((result.usage for result in results), NOTHING_SPENT),
    )


def _tenant_of(output: Output) -> str | None:
    if isinstance(output, End):
        return output.result.tenant
    carried = output.message if isinstance(output, Send) else output
    carried = carried.context if isinstance(carried, Arrival) else carried
    return carried.origin.tenant if isinstance(carried, RunContext | Receipt) else None


def _row_mark(message: Data) -> list[tuple[str, bytes]] | None:
    """The header by which a worker lets other records start before a batch's rows."""
    carried = message.context if isinstance(message, Candidate) else message
    is_row = isinstance(carried, RunContext | ChildStart) and carried.origin.row
    return [(ROW_HEADER, b"")] if is_row else None


def is_live(context: RunContext) -> bool:
    """Whether the run began with a live event, and not with a file's row or a parent's call."""
    return not (context.origin.row or context.parent)
