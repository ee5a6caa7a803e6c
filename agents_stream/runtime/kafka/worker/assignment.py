"""What a task is given: its partition, its node's handler, and what the worker shares."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.handlers import Handler
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.worker.barrier import DecisionBarrier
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
    barrier: Callable[[str], DecisionBarrier]
    """Returns the barrier on a flow's `decisions`, by that flow's name."""
    trials: dict[str, Trial] = field(default_factory=dict)
    """The trial of each flow, if this process is a `run` or a studio."""
    meters: Meters = field(default_factory=Meters)
    isolation: IsolationLock = field(default_factory=IsolationLock)
    start_throttle: StartThrottle = field(default_factory=StartThrottle)
    worker_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


class Assignment:
    """One partition of one node, with its task's transactional ID and state partition."""

    def __init__(
        self,
        source: TopicPartition,
        handler: Handler,
        in_flight_limit: InFlightLimit,
        state_partitions: int,
        shared: WorkerContext,
    ) -> None:
        self.source = source
        self.handler = handler
        self.in_flight_limit = in_flight_limit
        self.shared = shared
        topics, node = handler.topics, handler.node
        name = task_name(topics, node, source.topic, source.partition)
        self.transactional_id = f"{topics.flow}.{node}.{name}"
        self.key_prefix = f"{name}/"
        # Upstream's topic has its own partition count, so `start` tasks may share one.
        self.state = TopicPartition(topics.state(node), source.partition % state_partitions)

    def state_record(self, key: str, value: bytes | None) -> Outgoing:
        full_key = (self.key_prefix + key).encode()
        return Outgoing(self.state.topic, full_key, value, partition=self.state.partition)
