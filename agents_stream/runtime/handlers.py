"""Decodes each record, hands it to the engine, and returns what to write. Both runtimes use it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial

from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.log import log
from agents_stream.engine import escalations
from agents_stream.engine.conversations.messages import OWNER_MESSAGE, Arrival
from agents_stream.engine.conversations.state import QUEUE
from agents_stream.engine.engine import Engine
from agents_stream.engine.executor import report_bug
from agents_stream.engine.messages import (
    NODE_MESSAGE,
    Decided,
    Effects,
    NodeMessage,
    Output,
    Send,
)
from agents_stream.engine.packing import unpack
from agents_stream.engine.records import Position
from agents_stream.engine.wait_state import PARKED
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS
from agents_stream.guardrails.redaction import Content
from agents_stream.nodes.script import ScriptNode
from agents_stream.nodes.switch import SwitchNode
from agents_stream.runtime.base import Record, Runtime
from agents_stream.runtime.events import (
    read_decision,
    record_run_id,
)
from agents_stream.runtime.pending import FailingStep
from agents_stream.runtime.serializer import Serializer, SizeLimits, Writes, is_live
from agents_stream.runtime.state_store import StateStore
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.runtime.topics import Topics
from agents_stream.runtime.turns import Turns
from agents_stream.steps.context import RunContext
from agents_stream.steps.outcomes import Publication
from agents_stream.steps.step import Driver

SAVED = "saved/"


class Job(Driver, ABC):
    """One record's handling: all that its handler and its node may ask of the runtime."""

    forced_error: RunError | None = None
    """If set, the record's run fails with this, and its node is not run."""

    def __init__(self, offset: int, store: StateStore, serializer: Serializer) -> None:
        self.store = store
        self.saved_key = f"{SAVED}{offset}"
        """Where its progress is kept in the store, until the record is finished."""
        self._serializer = serializer

    @abstractmethod
    async def commit(self, writes: Writes) -> None:
        """Commit part of the work, and return once it is durable."""

    async def check_may_handle(self, *, live: bool, version: str | None = None) -> None:
        """Raise SetupError if this process must leave the record to other workers.

        `live` says that the record's run did not come from a file, and `version` is that run's.
        """

    async def save(self, context: RunContext, publications: Sequence[Publication]) -> None:
        effects = Effects(list(publications), {self.saved_key: context})
        await self.commit(self._serializer.serialize(effects))


class Handler(ABC):
    """Handles the records of one node, and the timers in its state."""

    cancellable = PARKED
    """Is in the key of each state record that a cancel makes due."""

    def __init__(self, engine: Engine, node: str, limits: SizeLimits) -> None:
        self.engine = engine
        self.node = node
        self.topics = Topics(engine.flow.name)
        self.serializer = Serializer(self.topics, node, limits)
        self._turns = Turns(engine, node, self.serializer)

    @property
    def capacity(self) -> int:
        """How many records of one partition a worker may have under way."""
        return 500

    @property
    def tenant_capacity(self) -> int:
        """How many of those a lone tenant may have."""
        return self.capacity

    @property
    def has_no_effects(self) -> bool:
        """Whether a step may run before the record that brings it is committed."""
        return False

    async def handle(self, record: Record, job: Job) -> Writes:
        """Return the record's writes, which the caller must apply to the store before it awaits.

        A bug that one record brings out fails that record, and does not hold up its partition.
        """
        try:
            writes = await self._handle(record, job)
        except SetupError:
            raise
        except Exception as error:
            log.exception("a record can't be handled", source=str(position_of(record)))
            writes = self._unreadable(record, error)
        if job.saved_key in job.store:
            writes.state[job.saved_key] = None
        return writes

    async def find_cancelled(self, store: StateStore) -> None:
        """Make cancelled runs' waits and queued events due, and give their steps the next turns."""
        await store.reschedule(self.cancellable)
        await self._turns.find_cancelled(store.queues)

    def next_turns(self, store: StateStore) -> Iterable[Writes]:
        """Send on the queued steps that now have room. Apply each one's writes before the next."""
        if not store.queues.length:
            return ()
        store.queues.capacity = self.tenant_capacity
        return self._turns.release(store.queues)

    def due_of(self, key: str, value: bytes) -> float | None:
        return self.engine.due_of(self.node, key, value)

    def barrier_of(self, key: str, store: StateStore, now: float) -> tuple[str, str] | None:
        """The flow and node that must have routed all their records before this timer fires."""
        inbox = self.engine.inbox_of(self.node, key, store, now)
        return (inbox, DECISIONS) if inbox else None

    def on_due(self, key: str, store: StateStore, now: float) -> Writes:
        return self.serializer.serialize(self.engine.on_due(self.node, key, store, now))

    def keeps_order(self, topic: str) -> bool:
        """Whether the topic's records must commit in order. Their handling then uses no state."""
        return False

    async def is_urgent(self, record: Record) -> bool:
        """Whether the record may pass a backlog, since it needs no call and no pause holds it."""
        return False

    @property
    def pause(self) -> str | None:
        """Who has paused the node, if anyone has."""
        pause = self.engine.controls.pause_of(self.topics.flow, self.node)
        return str(pause) if pause and self.node not in (CONVERSATIONS, DECISIONS) else None

    @property
    def outage(self) -> str | None:
        """Why a model, a tool, a registry or a version holds up the node's work, if one does."""
        outages = (each.outage for each in self.engine.executors_of(self.node))
        return next(filter(None, outages), self.engine.versions.outage)

    @property
    def degraded(self) -> str | None:
        """Why a fallback takes the calls of one of the node's models, if one does."""
        return next(filter(None, (e.degraded for e in self.engine.executors_of(self.node))), None)

    def failing(self, jobs: Iterable[Job]) -> Iterator[FailingStep]:
        """Yield those of these jobs' steps that are to be tried again."""
        # Of the live versions' settings, that which shows the least.
        shown = {each.flow.settings.traces.content for each in self.engine.executors_of(self.node)}
        content: Content = min(shown, key=("none", "masked", "full").index, default="none")
        return filter(None, (FailingStep.of(job.step, content) for job in jobs if job.step))

    @abstractmethod
    async def _handle(self, record: Record, job: Job) -> Writes:
        """Must not await between reading a key from the store and returning a change to it."""

    async def _in_turn(
        self, context: RunContext, record: Record, job: Job, run: Callable[[], Awaitable[Writes]]
    ) -> Writes:
        """Run a tenant's step, or queue it if its tenant has no room."""
        # A step's saved progress, and the blame for a crash, go by its record's offset.
        must_run, queues = job.saved_key in job.store or bool(job.forced_error), job.store.queues
        queues.capacity = self.tenant_capacity
        return await self._turns.run_or_queue(context, record, queues, run, must_run=must_run)

    def _unreadable(self, record: Record, error: Exception) -> Writes:
        """Give a foreign record a failed run, whose dead letter keeps the record's bytes."""
        source = position_of(record)
        cause = " ".join(map(str.strip, str(error).splitlines()[:3]))
        message = (
            f"The record at {source} is not a message that this release can handle ({cause}). "
            f"Events belong on {self.topics.input}."
        )
        failure = RunError("unreadable_record", message)
        effects = self.engine.on_unreadable(
            self.node, record_run_id(self.topics.flow, record), failure
        )
        return self.serializer.serialize(effects, source, record.value)


class NodeHandler(Handler):
    """Handles the topic of a node that the flow has, or used to have."""

    def __init__(self, engine: Engine, node: str, limits: SizeLimits) -> None:
        super().__init__(engine, node, limits)
        self._judged: object = None
        self._has_no_effects = False

    @property
    def capacity(self) -> int:
        models = [model for each in self.engine.executors_of(self.node) for model in each.models]
        # One partition can keep the model busy, and few records wait in memory for a turn.
        calls = max((model.settings.concurrency for model in models), default=0)
        return calls + max(calls // 4, 8) if calls else super().capacity

    @property
    def has_no_effects(self) -> bool:
        if self._judged is not self.engine.versions.loaded:
            declared = [each.flow.nodes[self.node] for each in self.engine.executors_of(self.node)]
            self._judged = self.engine.versions.loaded
            self._has_no_effects = bool(declared) and all(
                isinstance(each, ScriptNode | SwitchNode) and not each.retry for each in declared
            )
        return self._has_no_effects

    async def is_urgent(self, record: Record) -> bool:
        controls, value = self.engine.controls, record.value or b""
        if value.startswith(b'{"v":1,"kind":"token"') and not controls.has_cancels:
            return False
        try:
            message = NODE_MESSAGE.validate_json(unpack(value))
        except ValueError:
            return False
        if not isinstance(message, RunContext):
            return True
        return controls.cancel_of(self.topics.flow, message) is not None

    async def _handle(self, record: Record, job: Job) -> Writes:
        try:
            saved = job.store.get(job.saved_key, RunContext)
            message = saved or NODE_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self._unreadable(record, error)
        versions = self.engine.versions
        if versions.store:
            await self.engine.load_for(message, job.store)
        elif isinstance(message, RunContext) and message.flow_version not in versions.loaded:
            await job.check_may_handle(live=is_live(message), version=message.flow_version)
        if not (isinstance(message, RunContext) and message.origin.tenant):
            return await self._run(message, record, job)
        return await self._in_turn(message, record, job, partial(self._run, message, record, job))

    async def _run(self, message: NodeMessage, record: Record, job: Job) -> Writes:
        failure, source = job.forced_error, position_of(record)
        if not (failure and isinstance(message, RunContext)):
            try:
                effects = await self.engine.on_message(self.node, message, job.store, job)
                return self.serializer.serialize(effects, source)
            except SetupError:
                raise
            except Exception as error:
                # A run that is halted already would come back here if it were failed again.
                if not isinstance(message, RunContext) or message.halt:
                    raise
                failure = report_bug(error, self.node, message.run_id)
        return self.serializer.serialize(self.engine.fail(self.node, message, failure), source)


class ConversationsHandler(Handler):
    """Handles the messages for the owner of conversations, which must start in offset order."""

    cancellable = f"/{QUEUE}"

    def __init__(self, engine: Engine, limits: SizeLimits) -> None:
        super().__init__(engine, CONVERSATIONS, limits)

    def due_of(self, key: str, value: bytes) -> float | None:
        return self.engine.conversations.due_of(key, value)

    def barrier_of(self, key: str, store: StateStore, now: float) -> tuple[str, str] | None:
        node = self.engine.conversations.barrier_of(key)
        return (self.topics.flow, node) if node else None

    def on_due(self, key: str, store: StateStore, now: float) -> Writes:
        return self.serializer.serialize(self.engine.conversations.on_due(key, store, now))

    async def _handle(self, record: Record, job: Job) -> Writes:
        try:
            message = OWNER_MESSAGE.validate_json(unpack(record.value or b""))
        except ValueError as error:
            return self._unreadable(record, error)
        owner = self.engine.conversations
        await self.engine.versions.load(message.key, lambda: owner.versions_for(message, job.store))
        effects = await owner.handle(message, job.store)
        writes = self.serializer.serialize(effects)
        tenant = message.context.origin.tenant if isinstance(message, Arrival) else None
        if tenant and "duplicates" in writes.counts:  # it has no output to name its tenant
            writes.usage = writes.usage or TenantUsage(tenant=tenant, queued=-1)
        writes.can_wait = not (writes.records or writes.counts)
        return writes


class DecisionsHandler(Handler):
    """Sends each record of the `decisions` topic on to the wait that it answers."""

    def __init__(self, engine: Engine, limits: SizeLimits, runtime: Runtime) -> None:
        super().__init__(engine, DECISIONS, limits)
        self._runtime = runtime

    def keeps_order(self, topic: str) -> bool:
        return True  # of two decisions on one escalation, the earlier must arrive first

    async def _handle(self, record: Record, job: Job) -> Writes:
        return self.serializer.serialize(Effects([await self._route(record)]))

    async def _route(self, record: Record) -> Output:
        inbox = self.topics.flow
        try:
            decision = read_decision(record)
        except ValueError as error:
            key = record.key.decode(errors="replace") if record.key else None
            return escalations.refusal(inbox, key, None, str(error))
        to = escalations.address_of(decision.id or "")
        if to and await self._runtime.has_topic(Topics(to.flow).node(to.node)):
            return Send(to.flow, to.node, to.run_id, Decided(to=to, inbox=inbox, decision=decision))
        why = (
            f"no escalation has this ID. Copy the `id` of its record on {self.topics.escalations}."
        )
        return escalations.refusal(inbox, decision.id, decision.decision_id, why)


def position_of(record: Record) -> Position:
    return Position(topic=record.topic, partition=record.partition, offset=record.offset)
