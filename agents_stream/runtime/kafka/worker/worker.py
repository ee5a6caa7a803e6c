"""A worker: one process's consumers for a flow, and for the flows that it calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from enum import Enum, auto
from functools import cache
from typing import NoReturn

from aiokafka import TopicPartition

from agents_stream.core.data import Data
from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.log import log
from agents_stream.core.wording import suggest
from agents_stream.engine.engine import Engine, open_engines
from agents_stream.engine.version import SharedServices
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.models.model import Model
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_memory import Memories
from agents_stream.runtime.concurrency import Background, checking
from agents_stream.runtime.handlers import (
    ConversationsHandler,
    DecisionsHandler,
    Handler,
    NodeHandler,
)
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.controls import ControlFollower
from agents_stream.runtime.kafka.deploy_log import DeployGuard
from agents_stream.runtime.kafka.memory import MemoryFollower
from agents_stream.runtime.kafka.provisioning import (
    partition_count,
    provision,
    risky_settings,
)
from agents_stream.runtime.kafka.quotas import KafkaQuotas
from agents_stream.runtime.kafka.records import SERVED, SOURCE, Served, Source
from agents_stream.runtime.kafka.registry import published_agents
from agents_stream.runtime.kafka.retention import apply_retention
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.transactions.checks import written_topics
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.worker import removed
from agents_stream.runtime.kafka.worker.assignment import ServedNode, WorkerContext
from agents_stream.runtime.kafka.worker.barrier import Barrier
from agents_stream.runtime.kafka.worker.consumer import FlowConsumer
from agents_stream.runtime.kafka.worker.telemetry import TraceWriter
from agents_stream.runtime.kafka.worker.trial import Trial, worker_client_id
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.start_handler import StartHandler
from agents_stream.runtime.topics import Topics, plan_topics, sources_of
from agents_stream.tools.server import Servers

GRACE_SECONDS = 20.0
# How long to wait for an MCP server that is started together with its workers.
WAIT_AT_START_SECONDS = 30


class Role(Enum):
    WORKER = auto()
    """A deployed worker: live events are meant to get its version."""
    TRIAL = auto()
    """Gives way to workers of another version, and leaves them live events while they are down."""
    LOCAL_TRIAL = auto()
    """Gives way only to running workers. This is a studio on the embedded broker."""


class Worker:
    def __init__(self, cluster: Cluster, grace: float) -> None:
        limits = SizeLimits()
        traces, guard = (
            TraceWriter(cluster, limits, self.fail),
            TransactionGuard(cluster.transactions),
        )
        self._barriers = cache(self._barrier)
        self.shared = WorkerContext(cluster, limits, traces, guard, self._barriers, grace)
        self.preparing: str | None = "Connecting to Kafka."
        """What it is doing, until it joins its groups."""
        self.engines: list[Engine] = []
        self.consumers: list[FlowConsumer] = []
        self.failure: asyncio.Future[NoReturn] = asyncio.get_running_loop().create_future()
        """Gets the error if one comes that no retry can fix."""
        self.ticked_at = time.monotonic()
        self.broker_down_since: float | None = None
        self.held_up: list[str] = []
        """Why it has no deployed version to serve."""
        self.degraded: list[str] = []
        """Why it serves other versions than were deployed."""
        self._subscribed: dict[str, object] = {}
        """By deployed flow, the loaded versions whose nodes it has subscribed to."""
        self._removed: list[tuple[FlowConsumer, ServedNode]] = []
        self._background = Background(self.fail)
        self._control_follower = ControlFollower(cluster, self.shared.worker_id, self.fail)
        self.controls = self._control_follower.controls

    @property
    def models(self) -> list[tuple[str, Model]]:
        """Those of all loaded versions, the current ones last."""
        loaded = [each for engine in self.engines for each in engine.versions.loaded.values()]
        return [(v.flow.name, model) for v in loaded for model in v.resources[Models].values()]

    @property
    def is_busy(self) -> bool:
        """Whether records wait for a place, or for the CPU."""
        processors = (each for consumer in self.consumers for each in consumer.processors())
        is_full = any(each.is_full or each.store.queues.length for each in processors)
        return self.shared.start_throttle.is_slow or is_full

    def raise_if_failed(self) -> None:
        if self.failure.done():
            self.failure.result()

    @asynccontextmanager
    async def serving(
        self,
        flow: Flow,
        nodes: Collection[str] | None = None,
        *,
        upstream: bool = True,
        role: Role = Role.WORKER,
    ) -> AsyncIterator["Worker"]:
        """Serve the named nodes, or else the flow and those it calls, until the block ends.

        Without `upstream`, the topic under `input.topic` is left to other workers.
        """
        check_nodes(flow, nodes or ())
        cluster, flows = self.shared.cluster, [flow] if nodes else flow.family()
        guard = self.shared.deploy_guard = DeployGuard(cluster, flow.name)
        await guard.check()
        for each in flows if role is not Role.WORKER else ():
            trial = self.shared.trials[each.name] = Trial(cluster, each, self.shared.worker_id)
            await trial.begin(
                upstream=upstream, heed_stopped_workers=role is Role.TRIAL and each is flow
            )
        async with AsyncExitStack() as stack:
            services = SharedServices(
                await published_agents(cluster, flows),
                Servers(WAIT_AT_START_SECONDS),
                quotas=KafkaQuotas(cluster),
            )
            self.preparing = "Loading models, indexes, memory and tools."
            engines = await stack.enter_async_context(
                open_engines(flows, services, nodes, self.controls)
            )
            self.preparing = "Creating topics, and reading what memory has learnt."
            for called in flow.family()[len(flows) :]:
                await provision(cluster, called)
            stack.push_async_callback(self.stop)
            for engine in engines:
                await self.add(engine, nodes, upstream and engine.flow is flow)
            self.start()
            self._background.spawn(guard.watch())
            yield self

    async def add(self, engine: Engine, nodes: Collection[str] | None, upstream: bool) -> None:
        flow, cluster = engine.flow, self.shared.cluster
        topics, partitions = Topics(flow.name), await provision(cluster, flow)
        existing = await self._inspect_topics(flow, partitions)
        if trial := self.shared.trials.get(flow.name):
            self._background.spawn(trial.watch())
        else:
            await self._note(topics.meta, SERVED, Served(version=flow.version))
            await apply_retention(cluster, flow)
        await self._read_controls(flow.name)
        self.engines.append(engine)
        if memories := engine.resources[Memories]:
            follower = MemoryFollower(cluster, flow.name, memories)
            await follower.catch_up()
            self._background.spawn(follower.follow())

        async def served(names: Iterable[str]) -> list[ServedNode]:
            return [await self._open_node(engine, name, partitions, upstream) for name in names]

        names = _served_among(topics, existing, nodes)
        known = (START, CONVERSATIONS, DECISIONS, *flow.nodes)
        gone = [name for name in _served_among(topics, existing, None) if name not in known]
        client_id = trial.client_id if trial else worker_client_id(flow)
        own = await served(name for name in names if name not in gone)
        self.consumers.append(
            consumer := FlowConsumer(flow, own, self.shared, self.fail, client_id)
        )
        self._removed += [(consumer, node) for node in await served(gone if START in names else ())]
        await self.shared.growth_guard(flow.name).check(partitions)

    async def serve_deployed(
        self, engine: Engine, nodes: Collection[str] | None, upstream: bool, client_id: str
    ) -> None:
        """Serve every node that any version has had. Call it again when the versions change."""
        flow, cluster, loaded = engine.flow, self.shared.cluster, engine.versions.loaded
        if self._subscribed.get(flow.name) is loaded:
            return
        partitions, existing = await partition_count(cluster, flow), set()
        await self.shared.growth_guard(flow.name).check(partitions)
        for version in loaded.values():
            existing |= await self._inspect_topics(version.flow, partitions, version.flow is flow)
        await self._read_controls(flow.name)
        consumer = self._consumer_of(flow.name)
        have = {node.handler.node for node in consumer.nodes} if consumer else set()
        names = [n for n in _served_among(Topics(flow.name), existing, nodes) if n not in have]
        new = [await self._open_node(engine, name, partitions, upstream) for name in names]
        if consumer:
            consumer.flow = flow
            consumer.add(new)
            for node in consumer.nodes:
                node.in_flight_limit.capacity = node.handler.capacity
        elif new:
            self.engines.append(engine)
            self.consumers.append(
                consumer := FlowConsumer(flow, new, self.shared, self.fail, client_id)
            )
            self._barriers.cache_clear()
            consumer.start()
        self._subscribed[flow.name] = loaded

    async def stop_serving(self, flow: str) -> None:
        """Let a deployed flow's running records finish within the grace, and leave its group."""
        self._subscribed.pop(flow, None)
        if consumer := self._consumer_of(flow):
            await consumer.stop()
            self.consumers = [each for each in self.consumers if each is not consumer]
            self.engines = [each for each in self.engines if each.flow.name != flow]

    def start(self) -> None:
        self.preparing, self.ticked_at = None, time.monotonic()
        self._background.spawn(self._watch_broker())
        self._background.spawn(self._tick())
        for consumer in self.consumers:
            consumer.start()
        for consumer, node in self._removed:
            self._background.spawn(removed.sweep(self.shared.cluster, consumer, node))

    async def stop(self) -> None:
        self._background.cancel()
        await asyncio.gather(*(consumer.stop() for consumer in self.consumers))
        await self._background.wait()
        await self._control_follower.aclose()
        await self.shared.traces.aclose()

    async def _open_node(
        self, engine: Engine, node: str, partitions: int, upstream: bool
    ) -> ServedNode:
        flow, cluster, limits = engine.flow, self.shared.cluster, self.shared.limits
        sources = sources_of(flow, node, upstream=upstream)
        if node == START:
            handler: Handler = StartHandler(engine, limits, KafkaRuntime(cluster))
            for topic in sources[2:]:
                await self._note(Topics(flow.name).meta, SOURCE + topic, Source(topic=topic))
                await (await UpstreamStart.of(cluster, Outline.of(flow))).settle()
        elif node == CONVERSATIONS:
            handler = ConversationsHandler(engine, limits)
        elif node == DECISIONS:
            handler = DecisionsHandler(engine, limits, KafkaRuntime(cluster))
        else:
            handler = NodeHandler(engine, node, limits)
        return ServedNode(handler, sources, partitions)

    async def _read_controls(self, flow: str) -> None:
        await checking(self._control_follower.follow(flow), self.raise_if_failed)

    def _consumer_of(self, flow: str) -> FlowConsumer | None:
        return next((each for each in self.consumers if each.flow.name == flow), None)

    def _barrier(self, flow: str, node: str) -> Barrier:
        sources = [Topics(flow).decisions]
        if node == START:
            sources = sources_of(next(e.flow for e in self.engines if e.flow.name == flow), START)[
                1:
            ]
        served = [
            each.tasks.processors for each in self.consumers if each.group == Topics(flow).group
        ]

        def routed_here(partition: TopicPartition) -> int | None:
            found = (processors[partition] for processors in served if partition in processors)
            return next((processor.checkpointer.finished_below for processor in found), None)

        return Barrier(self.shared.cluster, flow, node, sources, routed_here)

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    async def _note(self, topic: str, key: str, record: Data) -> None:
        """Publish a record, waiting out a broker that is down, as tasks do."""
        while True:
            try:
                return await self.shared.cluster.publish(topic, key, record)
            except BrokerError as error:
                self.preparing = f"Writing to {topic}. {error}"
                log.warning("waiting for Kafka", topic=topic, reason=str(error))
                await asyncio.sleep(1)

    async def _inspect_topics(
        self, flow: Flow, partitions: int, is_current: bool = True
    ) -> set[str]:
        """Learn the limits of the flow's topics, warn of their settings, and list all topics."""
        cluster, plans = self.shared.cluster, plan_topics(flow, partitions)
        configs = await cluster.configs(plan.name for plan in plans)
        for topic, config in configs.items():
            if most := config.get("max.message.bytes"):
                self.shared.limits.learn(topic, int(most))
        for risk in risky_settings(plans, configs) if is_current else ():
            log.warning("topic setting is unsafe", reason=risk)
        if (
            "partitions" in flow.settings.model_fields_set
            and flow.settings.partitions != partitions
        ):
            fix = "Set it to their count, or raise that with `agents-stream grow`."
            log.warning(
                "topics exist, so `partitions` has no effect", partitions=partitions, fix=fix
            )
        # Another broker's list may still lack the topics that were just created.
        existing = {*await cluster.partition_counts(), *(plan.name for plan in plans)}
        self.shared.guard.topics |= written_topics(flow, existing)
        return existing

    async def _tick(self) -> NoReturn:
        while True:
            self.ticked_at = time.monotonic()
            await asyncio.sleep(1)

    async def _watch_broker(self) -> NoReturn:
        cluster = self.shared.cluster
        while True:
            await asyncio.sleep(5)
            try:
                async with cluster.deadline():
                    await cluster.admin.describe_topics([])
                    await self.shared.guard.look_at_brokers()
            except BrokerError as error:
                if self.broker_down_since is None:
                    self.broker_down_since = time.monotonic()
                    log.warning("broker paused; nothing is lost", reason=str(error))
            else:
                if self.broker_down_since is not None:
                    self.broker_down_since = None
                    log.info("broker resumed")


@asynccontextmanager
async def serve(
    cluster: Cluster,
    flow: Flow,
    nodes: Collection[str] | None = None,
    *,
    upstream: bool = True,
    grace: float = GRACE_SECONDS,
    role: Role = Role.WORKER,
) -> AsyncIterator[Worker]:
    """Start a worker that serves the flow until the block ends."""
    async with Worker(cluster, grace).serving(flow, nodes, upstream=upstream, role=role) as worker:
        yield worker


def _served_among(
    topics: Topics, existing: Collection[str], nodes: Collection[str] | None
) -> list[str]:
    """Return the nodes that have topics, removed ones too, or those of them that `nodes` name."""
    names = [
        name for name in topics.nodes_among(list(existing)) if topics.own_source(name) in existing
    ]
    named = None if nodes is None else {*nodes, *[CONVERSATIONS] * (START in nodes)}
    return [name for name in names if named is None or name in named]


def check_nodes(flow: Flow, nodes: Collection[str]) -> None:
    known = [START, *flow.nodes, *[DECISIONS] * flow.may_escalate]
    for node in nodes:
        if node not in known:
            raise SetupError(f"{flow.path} has no node '{node}'. {suggest(node, known)}")
