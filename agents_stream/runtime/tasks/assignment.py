"""One partition of one node: what a task is given to do, and what it has to do it with."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiokafka import TopicPartition

from agents_stream.flow.graph import START
from agents_stream.runtime.handlers.base import Handler
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.hanging import Guard
from agents_stream.runtime.tasks.meters import Meters
from agents_stream.runtime.tasks.quarantine import Gate
from agents_stream.runtime.tasks.traces import TraceWriter
from agents_stream.runtime.tasks.turnstile import Turnstile
from agents_stream.runtime.topics import Topics
from agents_stream.runtime.wire import Outgoing, SizeLimits

if TYPE_CHECKING:
    from agents_stream.runtime.operations.barrier import DecisionBarrier
    from agents_stream.runtime.trial import Trial


@dataclass
class Shared:
    """What all tasks of a worker use."""

    cluster: Cluster
    limits: SizeLimits
    traces: TraceWriter
    guard: Guard
    barrier: Callable[[str], "DecisionBarrier"]
    """By the name of the flow whose `decisions` it waits for."""
    trials: dict[str, "Trial"] = field(default_factory=dict)
    """By flow, if this process gives way to workers."""
    meters: Meters = field(default_factory=Meters)
    gate: Gate = field(default_factory=Gate)
    turnstile: Turnstile = field(default_factory=Turnstile)
    worker_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


class Assignment:
    def __init__(
        self, source: TopicPartition, handler: Handler, state_partitions: int, shared: Shared
    ) -> None:
        self.source = source
        self.handler = handler
        self.shared = shared
        topics, node = handler.topics, handler.node
        name = task_name(topics, node, source)
        self.transactional_id = f"{topics.flow}.{node}.{name}"
        self.key_prefix = f"{name}/"
        # Upstream's topic has its own partition count, so `start` tasks may share one.
        self.state = TopicPartition(topics.state(node), source.partition % state_partitions)

    def state_record(self, key: str, value: bytes | None) -> Outgoing:
        full_key = (self.key_prefix + key).encode()
        return Outgoing(self.state.topic, full_key, value, partition=self.state.partition)


def task_name(topics: Topics, node: str, source: TopicPartition) -> str:
    if node != START or source.topic == topics.node(START):
        return str(source.partition)
    return f"{source.topic}.{source.partition}"
