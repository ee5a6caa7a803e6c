"""The `Runtime` interface over flows that run in this process."""

from collections import Counter
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import suppress
from datetime import datetime

from agents_stream.engine.controls import AnyControl, FlowControls
from agents_stream.engine.conversations.state import part_of, prefix_of
from agents_stream.engine.packing import load
from agents_stream.engine.records import Position
from agents_stream.engine.start import RETRIED
from agents_stream.engine.wait_state import PARKED, Parked, key_of
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.nodes.agent_memory import Memories
from agents_stream.runtime.base import (
    Confirmation,
    Offsets,
    Outgoing,
    Record,
    Remains,
    TopicInfo,
    waiting_since,
)
from agents_stream.runtime.ledger import Ledger, NodeStatus
from agents_stream.runtime.local.scheduler import LocalNode, Scheduler
from agents_stream.runtime.pending import PendingStep
from agents_stream.runtime.tenant_usage import USAGE, TenantUsage, by_tenant
from agents_stream.runtime.topics import Topics, sources_of
from agents_stream.steps.context import Address, RunContext
from agents_stream.steps.examples import Example


class LocalRuntime(Scheduler):
    """Answers from memory what `KafkaRuntime` reads from topics."""

    async def create_topics(self, flow: Flow) -> None:
        """A topic comes into being with its first record."""

    async def has_topic(self, topic: str) -> bool:
        return topic in self.topics.ends

    async def describe(self, topic: str) -> TopicInfo:
        return TopicInfo(partitions=1, max_bytes=None)

    async def publish(self, records: Sequence[Outgoing]) -> None:
        for record in records:
            self.append([record])
            # Routed at once, so that no timeout can overtake a decision that came before it.
            if record.topic.endswith(f".{DECISIONS}") and self.node_for(record.topic):
                await self.deliver(self.pending.pop())

    def partition_of(self, key: bytes, partitions: int) -> int:
        return 0

    async def end_offsets(self, *topics: str) -> Offsets:
        return {(topic, 0): self.topics.ends[topic] for topic in topics}

    def follow(self, since: Offsets) -> AsyncGenerator[list[Record], None]:
        return self.topics.follow(since)

    async def read(
        self, topic: str, since: Offsets | None = None
    ) -> AsyncGenerator[list[Record], None]:
        first = (since or {}).get((topic, 0), 0)
        yield [record for record in self.topics.records(topic) if record.offset >= first]

    async def read_key(self, topic: str, key: str) -> list[bytes]:
        wanted = key.encode()
        return [r.value for r in self.topics.records(topic) if r.key == wanted and r.value]

    async def read_latest(self, topic: str, prefix: str) -> list[bytes]:
        latest = {record.key or b"": record.value for record in self.topics.records(topic)}
        return [value for key, value in latest.items() if value and key.startswith(prefix.encode())]

    async def parked_context(self, wait: Address, opened_at: datetime) -> RunContext | None:
        key = key_of(PARKED, wait.run_id, wait.wait_id)
        parked = self._node(wait.flow, wait.node).store.get(key, Parked)
        return parked.context if parked else None

    async def read_at(self, position: Position) -> Record | None:
        retained = self.topics.records(position.topic)
        return next((record for record in retained if record.offset == position.offset), None)

    async def is_served(self, flow: str, node: str) -> bool:
        return flow in self.engines

    async def ledger(self, flow: Outline) -> Ledger:
        served = self.engines[flow.name].flow
        stored = [name for owner, name in self.nodes if owner == flow.name]
        first = [START, *[CONVERSATIONS] * bool(served.key_source)]
        names = [*first, *served.nodes, *[DECISIONS] * served.may_escalate, *stored]
        nodes = {name: self._node(flow.name, name) for name in names}
        return Ledger.of(
            flow.name,
            sum((node.counts for node in nodes.values()), Counter()),
            [header for _, header in self.waits()],
            {name: self._status(node) for name, node in nodes.items()},
            await self.controls(flow.name),
            self.clock.time(),
        )

    async def pending_steps(
        self, flow: str, run_id: str, since: datetime | None
    ) -> list[PendingStep]:
        steps = []
        for record in (*self.running.values(), *self.pending):
            node = self.node_for(record.topic)
            if node and node.handler.topics.flow == flow and record.key == run_id.encode():
                with suppress(ValueError):  # an event, a reply or a decision
                    context, handler = load(record.value or b"", RunContext), node.handler
                    step = PendingStep.of(
                        handler.node, context, waiting_since(record), handler.failing(self.running)
                    )
                    steps.append(step.replace(outage=handler.outage))
        return steps

    async def tenants(self, flow: str) -> list[TenantUsage]:
        stores = (node.store for (owner, _), node in self.nodes.items() if owner == flow)
        return by_tenant(v for each in stores for key, v in each.items() if key.startswith(USAGE))

    async def conversations(
        self, flow: str, keys: Collection[str], parts: tuple[str, ...]
    ) -> dict[str, bytes]:
        if (flow, CONVERSATIONS) not in self.nodes:
            return {}
        topic = Topics(flow).node(CONVERSATIONS)
        end = self.topics.ends[topic]
        while any(
            r.topic == topic and r.offset < end for r in (*self.running.values(), *self.pending)
        ):
            await self.changed()
        prefixes = tuple(map(prefix_of, keys))
        stored = self.nodes[flow, CONVERSATIONS].store.items()
        return {k: v for k, v in stored if k.startswith(prefixes) and part_of(k).startswith(parts)}

    async def retried_runs(self, flow: str) -> set[str]:
        topic = Topics(flow).node(START)
        # A retry request is keyed by the failed run.
        asked = {
            r.key.decode()
            for r in (*self.pending, *self.running.values())
            if r.topic == topic and r.key
        }
        keys = (key for key, _ in self._node(flow, START).store.items())
        return asked | {key.removeprefix(RETRIED) for key in keys if key.startswith(RETRIED)}

    async def controls(self, flow: str) -> FlowControls:
        return self.engines[flow].controls.flows[flow]

    async def give(self, flow: str, control: AnyControl) -> Confirmation:
        number = len((await self.controls(flow)).given) + 1
        for controls in {engine.controls for engine in self.engines.values()}:
            controls.apply(flow, number, control)
        for node in list(self.nodes.values()):
            await node.handler.find_cancelled(node.store)
            self._give_turns(node)
        self._changed.set()
        return Confirmation(workers=1, confirmed=1)

    async def unfinished(self, flow: Outline) -> AsyncGenerator[Record, None]:
        for record in (*self.running.values(), *self.pending):
            if (node := self.node_for(record.topic)) and node.handler.topics.flow == flow.name:
                yield record

    async def stored(self, flow: str, part: str) -> AsyncGenerator[bytes, None]:
        stores = [node.store for (owner, _), node in self.nodes.items() if owner == flow]
        records = (item for each in stores for item in (*each.items(), *each.queues.table.scan()))
        for value in [value for key, value in records if part in key]:
            yield value

    async def nodes_of(self, flow: str) -> list[str]:
        return [START, *self.engines[flow].flow.nodes]

    async def start_topics(self, flow: Outline) -> set[str]:
        return set(sources_of(self.engines[flow.name].flow, START))

    async def has_records_from(self, topics: Collection[str], seconds: float) -> bool:
        records = (record for topic in topics for record in self.topics.records(topic))
        return any(record.timestamp >= seconds * 1000 for record in records)

    async def called_by(self, flow: str) -> set[str]:
        return self.engines.keys() - {flow}

    async def erase(self, records: Sequence[Record]) -> None:
        for record in records:
            self.topics.erase(record.topic, record.key)
            flow, _, kind = record.topic.rpartition(".")
            if kind == "memory":
                example = load(record.value or b"", Example)
                await self.engines[flow].resources[Memories][example.node].learn({example.id: None})

    async def remains(
        self, flow: Outline, children: Collection[str], *, hasten: bool
    ) -> list[Remains]:
        topics, why = Topics(flow.name), "It is in this process's memory until the client closes."
        holds = {topics.input: "the events", topics.results: "the results"}
        holds |= {topics.traces: "the traces", topics.decisions: "people's answers"}
        return [Remains(topic=t, holds=what, why_unknown=why) for t, what in holds.items()]

    def _status(self, node: LocalNode) -> NodeStatus:
        unfinished = [
            r for r in (*self.running.values(), *self.pending) if self.node_for(r.topic) is node
        ]
        starts = []
        for record in unfinished[:200] if node.handler.node != START else ():
            with suppress(ValueError):  # a reply or a decision
                starts.append(load(record.value or b"", RunContext).started_at)
        return NodeStatus(
            lag=len(unfinished) + node.store.queues.length,
            waits=node.store.waits,
            queued=node.store.queues.length,
            paused=node.handler.outage if unfinished else None,
            degraded=node.handler.degraded,
            oldest_run_started_at=min(starts, default=None),
        )
