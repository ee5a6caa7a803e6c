"""What a task is given: its partition, its node, and what the worker shares."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from agents_stream.core.log import log
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.handlers import Handler
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import DeployGuard
from agents_stream.runtime.kafka.growth.guard import GrowthGuard
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.worker.barrier import Barrier
from agents_stream.runtime.kafka.worker.scheduling import (
    InFlightLimit,
    IsolationLock,
    StartThrottle,
)
from agents_stream.runtime.kafka.worker.telemetry import Meters, TraceWriter
from agents_stream.runtime.kafka.worker.trial import Trial
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import task_name


@dataclass
class WorkerContext:
    """What all tasks of a worker use."""

    cluster: Cluster
    limits: SizeLimits
    traces: TraceWriter
    guard: TransactionGuard
    barrier: Callable[[str, str], Barrier]
    """Returns the barrier on `decisions` or on `start`, by the names of the flow and that node."""
    grace: float
    """How long running records get to finish when their partition is given up."""
    trials: dict[str, Trial] = field(default_factory=dict)
    """The trial of each flow, if this process is a `run` or a studio."""
    deploy_guard: DeployGuard | None = None
    """Set unless the worker follows deploys."""
    growth_guards: dict[str, GrowthGuard] = field(default_factory=dict)
    """By flow."""
    meters: Meters = field(default_factory=Meters)
    isolation: IsolationLock = field(default_factory=IsolationLock)
    start_throttle: StartThrottle = field(default_factory=StartThrottle)
    worker_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def growth_guard(self, flow: str) -> GrowthGuard:
        if flow not in self.growth_guards:
            self.growth_guards[flow] = GrowthGuard(self.cluster, flow)
        return self.growth_guards[flow]


class ServedNode:
    """A node that this worker serves, with what its tasks have in common."""

    def __init__(self, handler: Handler, sources: Sequence[str], partitions: int) -> None:
        self.handler = handler
        self.sources = sources
        self.partitions = partitions
        """The partition count of the flow's node and state topics."""
        self.in_flight_limit = InFlightLimit(handler.capacity)
        self.copies_in_a_row = 0
        """How many of the records last fetched had all been handed over in memory."""
        self.key = handler.topics.flow, handler.node


class Assignment:
    """One partition of one node, with its task's lock and state partition."""

    def __init__(self, source: TopicPartition, node: ServedNode, shared: WorkerContext) -> None:
        self.source = source
        self.node = node
        self.handler = handler = node.handler
        self.shared = shared
        name = task_name(handler.topics, handler.node, source.topic, source.partition)
        self.lock = handler.topics.lock(handler.node, name)
        self.key_prefix = f"{name}/"
        # Upstream's topic has its own partition count, so `start` tasks may share one.
        self.state = TopicPartition(
            handler.topics.state(handler.node), source.partition % node.partitions
        )
        self.log = log.bind(node=handler.node, topic=source.topic, partition=source.partition)

    def state_record(self, key: str, value: bytes | None) -> Outgoing:
        full_key = (self.key_prefix + key).encode()
        return Outgoing(self.state.topic, full_key, value, partition=self.state.partition)
