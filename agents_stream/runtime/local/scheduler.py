"""Hands records and timers to their nodes in this process, with the handlers that workers use.

`serve` handles records as they come, many at once. A debugger or a test instead calls `drain` or
`deliver`, which handle one at a time, and moves the clock itself.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from random import Random
from typing import NoReturn

from agents_stream.core import clock as clocks
from agents_stream.core.clock import Clock
from agents_stream.engine.conversations.state import HEADER, ConversationHeader, StoredKey, part_of
from agents_stream.engine.engine import Engine
from agents_stream.engine.packing import load
from agents_stream.engine.wait_state import WAIT, WaitHeader
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.nodes.agent_memory import Memories
from agents_stream.runtime.base import Outgoing, Record, Runtime
from agents_stream.runtime.concurrency import Background, FinishOrder
from agents_stream.runtime.handlers import (
    ConversationsHandler,
    DecisionsHandler,
    Handler,
    Job,
    NodeHandler,
)
from agents_stream.runtime.local.topics import MemoryTopics
from agents_stream.runtime.serializer import SizeLimits, Writes
from agents_stream.runtime.start_handler import StartHandler
from agents_stream.runtime.state_store import StateStore
from agents_stream.runtime.tenant_usage import counted
from agents_stream.steps.examples import Example
from agents_stream.steps.step import Moment

Watcher = Callable[[Moment], Awaitable[None]]


@dataclass
class LocalNode:
    """One node's handler, state and ledger counters."""

    handler: Handler
    store: StateStore
    counts: Counter[str] = field(default_factory=Counter)


class Scheduler(Runtime):
    """The part of `LocalRuntime` that does the work of workers.

    `watcher` is called before and after each node, model call, tool call and guardrail.

    With a `seed`, `drain` takes pending records in a random order, as partitions might deliver
    them. Without `learns`, agents' memories stay as they are.
    """

    def __init__(
        self,
        engines: Iterable[Engine],
        clock: Clock = clocks.SYSTEM,
        *,
        watcher: Watcher | None = None,
        on_commit: Callable[[Writes], None] = lambda _: None,
        limits: SizeLimits | None = None,
        seed: int | None = None,
        learns: bool = True,
    ) -> None:
        self.engines = {engine.flow.name: engine for engine in engines}
        self.clock = clock
        self.watcher = watcher
        self.is_paused = False
        """Set while a debugger holds a step, so that the step's timeouts don't run."""
        self.topics = MemoryTopics()
        self.pending: deque[Record] = deque()
        """The records that nodes have yet to handle."""
        self.running: dict[_Job, Record] = {}
        self.nodes: dict[tuple[str, str], LocalNode] = {}
        """By flow and node."""
        self._on_commit = on_commit
        self._limits = limits or SizeLimits()
        self._random = None if seed is None else Random(seed)
        self._learns = learns
        self._changed = asyncio.Event()
        self._orders: dict[str, FinishOrder] = defaultdict(FinishOrder)
        self._upstream_of = {e.flow.settings.input.topic: name for name, e in self.engines.items()}

    async def serve(self) -> NoReturn:
        """Handle records and timers until cancelled."""
        failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def fail(error: BaseException) -> None:
            if not failure.done():
                failure.set_exception(error)
            self._changed.set()

        background = Background(fail)
        try:
            while not failure.done():
                self.fire_due_timers()
                while self.pending:
                    background.spawn(self.deliver(self.pending.popleft()))
                # Capped, since the clock can jump. A timer that is overdue is at a barrier.
                due = self.next_due
                seconds = None if due is None else min(max(due - self.clock.time(), 0.001), 1)
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self.changed()
            raise failure.exception() or AssertionError
        finally:
            background.cancel()
            await background.wait()

    async def changed(self) -> None:
        """Return when the next record is queued or finished."""
        self._changed.clear()
        await self._changed.wait()

    async def drain(self) -> None:
        """Handle pending records, and those that follow from them, until there are none."""
        while self.pending:
            await self.deliver(self.take_pending())
            if not self.pending:
                self.fire_due_timers(only=CONVERSATIONS)  # a cancel, or a timeout

    def take_pending(self) -> Record:
        if not self._random:
            return self.pending.popleft()
        record = self.pending[self._random.randrange(len(self.pending))]
        node = self.node_for(record.topic)
        if node and (node.handler.keeps_order(record.topic) or node.handler.node == CONVERSATIONS):
            record = next(each for each in self.pending if each.topic == record.topic)
        self.pending.remove(record)
        return record

    async def deliver(self, record: Record) -> None:
        """Have a record's node handle it, and commit what that gives."""
        node = self.node_for(record.topic)
        assert node
        self.running[job := _Job(self, node, record.offset)] = record
        in_order = node.handler.keeps_order(record.topic)
        try:
            with (
                clocks.using(self.clock),
                self._orders[record.topic].place() if in_order else nullcontext() as turn,
            ):
                writes = await node.handler.handle(record, job)
                if turn and writes.needs_order:
                    await turn()
            node.store.apply(writes.state)
            await self._update_memories(node, writes)
            self.commit(node, writes)
            self._give_turns(node)
        finally:
            del self.running[job]
            self._changed.set()

    def _give_turns(self, node: LocalNode) -> None:
        for writes in node.handler.next_turns(node.store):
            node.store.apply(writes.state)
            self.commit(node, writes)

    @property
    def next_due(self) -> float | None:
        """The earliest deadline of any wait or remembered event ID."""
        return min(
            filter(None, (node.store.next_due for node in self.nodes.values())), default=None
        )

    def fire_due_timers(self, only: str | None = None) -> None:
        """Fire those of all nodes, or `only` of the nodes with this name."""
        with clocks.using(self.clock):
            for (_, name), node in list(self.nodes.items()):
                now, due = self.clock.time(), node.store.next_due
                if only not in (None, name) or due is None or due > now:
                    continue
                now = self._routed_until(now, events_too=name == CONVERSATIONS)
                for key in node.store.take_due(now):
                    writes = node.handler.on_due(key, node.store, now)
                    node.store.apply(writes.state)
                    self.commit(node, writes)

    def _routed_until(self, now: float, *, events_too: bool) -> float:
        """The barrier: timers fire only up to the oldest decision or event that is on its way."""
        for record in (*self.running.values(), *self.pending):
            node = self.node_for(record.topic)
            if node and node.handler.node == DECISIONS:
                return 0  # a cancel has no deadline to compare with
            if node and events_too and node.handler.keeps_order(record.topic):
                now = min(now, record.timestamp / 1000)
        return now

    def commit(self, node: LocalNode, writes: Writes) -> None:
        """Write the records and traces. The state changes have been applied already."""
        node.counts.update(writes.counts)
        if writes.usage:
            node.store.apply(counted(writes.usage, node.store))
        self.append([*map(node.handler.serializer.trace, writes.traces), *writes.records])
        self._on_commit(writes)

    def append(self, records: Iterable[Outgoing], at: float | None = None) -> None:
        """Write records, with the timestamp `at` or now, and queue those that a node reads."""
        for outgoing in records:
            record = self.topics.stamp(outgoing, at or self.clock.time())
            if node := self.node_for(record.topic):
                self.pending.append(record)
            if not (node and ".node." in record.topic):  # nothing reads a node's messages twice
                self.topics.append(record)
        self._changed.set()

    def node_for(self, topic: str) -> LocalNode | None:
        """Return the node that reads a topic, if one does."""
        if topic in self._upstream_of:
            return self._node(self._upstream_of[topic], START)
        flow, is_node_topic, name = topic.rpartition(".node.")
        if not is_node_topic:
            flow, _, kind = topic.rpartition(".")
            name = {"input": START, "decisions": DECISIONS}.get(kind, "")
        return self._node(flow, name) if name and flow in self.engines else None

    def waits(self) -> list[tuple[LocalNode, WaitHeader]]:
        """Return every open wait, with the node that holds it."""
        return [
            (node, load(value, WaitHeader))
            for node in self.nodes.values()
            for key, value in node.store.items()
            if key.startswith(WAIT)
        ]

    def conversation_of(self, flow: str, run_id: str) -> ConversationHeader | None:
        """Return the conversation in which this run is under way, or its event is queued."""
        if not (owner := self.nodes.get((flow, CONVERSATIONS))):
            return None
        for key, value in owner.store.items():
            header = load(value, ConversationHeader) if part_of(key) == HEADER else None
            if header and header.idle_since is None:
                queue = StoredKey(header.key, owner.store).queue()
                if header.run_id == run_id or any(a.context.run_id == run_id for _, a in queue):
                    return header
        return None

    def _node(self, flow: str, name: str) -> LocalNode:
        if (flow, name) not in self.nodes:
            engine = self.engines[flow]
            if name == START:
                handler: Handler = StartHandler(engine, self._limits, self)
            elif name == CONVERSATIONS:
                handler = ConversationsHandler(engine, self._limits)
            elif name == DECISIONS:
                handler = DecisionsHandler(engine, self._limits, self)
            else:
                handler = NodeHandler(engine, name, self._limits)
            self.nodes[flow, name] = LocalNode(handler, StateStore(handler.due_of))
        return self.nodes[flow, name]

    async def _update_memories(self, node: LocalNode, writes: Writes) -> None:
        """Give agents' memories the examples that a step has learnt, as workers read them back."""
        memories = node.handler.engine.resources[Memories]
        for record in writes.records if self._learns and memories else ():
            if record.topic == node.handler.topics.memory and record.value:
                example = load(record.value, Example)
                if example.node in memories:
                    await memories[example.node].learn({example.id: example})


class _Job(Job):
    def __init__(self, scheduler: Scheduler, node: LocalNode, offset: int) -> None:
        super().__init__(offset, node.store, node.handler.serializer)
        self.is_watching = scheduler.watcher is not None
        self._scheduler = scheduler
        self._node = node

    @property
    def is_paused(self) -> bool:
        return self._scheduler.is_paused or super().is_paused

    async def reach(self, moment: Moment) -> None:
        assert self._scheduler.watcher
        await self._scheduler.watcher(moment)

    async def commit(self, writes: Writes) -> None:
        self.store.apply(writes.state)
        self._scheduler.commit(self._node, writes)
