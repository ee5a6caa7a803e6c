"""The names of a flow's topics, and the settings that they are created with."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START
from agents_stream.flow.retention import Retention

REGISTRY = "agents-stream.registry"
SHORTEST_SEGMENT_MS = 60 * 1000
LONGEST_SEGMENT_MS = 24 * 3600 * 1000

_FOREVER = {"retention.ms": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
# Small segments and short-lived tombstones and transaction markers keep a restore short.
# One that takes over half of their life has to read the topic twice.
_QUICK_TO_READ = {
    "segment.bytes": str(4 * 1024 * 1024),
    "delete.retention.ms": str(3600 * 1000),
    "min.cleanable.dirty.ratio": "0.2",
}
# What has been deleted or replaced leaves the broker's disk only when its segment is compacted.
_SOON_FORGOTTEN = {"max.compaction.lag.ms": str(24 * 3600 * 1000)}
# A decision counts by when the broker took it, whatever its writer's clock says.
_BROKERS_TIME = {"message.timestamp.type": "LogAppendTime"}
# A replica that is behind lacks acknowledged records, and loses them for all if it leads.
_CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}
_ANY_SIZE = _CLEAN_ELECTIONS | {"retention.bytes": "-1"}
# All of a run's messages have one key, so compaction would keep only the last.
_EVERY_RECORD = _ANY_SIZE | {"cleanup.policy": "delete"}


@dataclass(frozen=True)
class TopicPlan:
    """How to create one topic."""

    name: str
    partitions: int
    needs: dict[str, str] = field(default_factory=dict)
    """Settings without which data is lost."""
    tuning: dict[str, str] = field(default_factory=dict)
    """Settings that are left out, with a warning, where a managed cluster refuses them."""
    defaults: dict[str, str] = field(default_factory=_CLEAN_ELECTIONS.copy)
    """Kafka's own defaults, without which data is lost. A cluster may have others, so they are
    asked for as tuning is, and checked as needs are."""
    retention: dict[str, str] = field(default_factory=dict)
    """What the flow's `retention` stands for. It is asked for as tuning is."""


REGISTRY_PLAN = TopicPlan(REGISTRY, 1, _COMPACTED)


class Topics:
    """The names of one flow's topics and consumer groups."""

    def __init__(self, flow: str) -> None:
        self.flow = flow
        self.input = f"{flow}.input"
        self.results = f"{flow}.results"
        self.receipts = f"{flow}.receipts"
        self.traces = f"{flow}.traces"
        self.dead = f"{flow}.dead"
        self.meta = f"{flow}.meta"
        self.escalations = f"{flow}.escalations"
        self.decisions = f"{flow}.decisions"
        self.refusals = f"{flow}.refusals"
        self.alerts = f"{flow}.alerts"
        self.memory = f"{flow}.memory"
        self.deploys = f"{flow}.deploys"
        self.versions = f"{flow}.versions"
        self.shadow = f"{flow}.shadow"
        self.followers = f"{flow}.followers"
        self.group = f"{flow}.all-nodes"

    def node(self, name: str) -> str:
        return f"{self.flow}.node.{name}"

    def state(self, name: str) -> str:
        return f"{self.flow}.state.{name}"

    def own_source(self, name: str) -> str:
        """The topic that only this node reads."""
        return self.decisions if name == DECISIONS else self.node(name)

    def lock(self, node: str, task: str) -> str:
        """The transactional ID under which a task changes hands."""
        return f"{self.flow}.{node}.{task}"

    def format_1_group(self, name: str) -> str:
        """Workers that write format 1 checkpoints have a consumer group for each node."""
        return f"{self.flow}.{name}"

    def nodes_among(self, topics: list[str]) -> list[str]:
        """Every node that has ever had a state topic, removed ones too."""
        prefix = self.state("")
        return sorted(topic.removeprefix(prefix) for topic in topics if topic.startswith(prefix))

    def owns(self, topic: str) -> bool:
        """Whether it is one of these names. The flow's prefix alone would match `<flow>.v1.…`."""
        fixed = {name for name in vars(self).values() if name.startswith(f"{self.flow}.")}
        of_node = re.fullmatch(rf"{re.escape(self.flow)}\.(node|state)\.[^.]+", topic)
        return bool(of_node) or topic in fixed - {self.group, self.followers}

    def owns_group(self, group: str, nodes: Iterable[str]) -> bool:
        """Whether the flow's workers, of any release, or its monitors have made this group."""
        of_monitor = re.fullmatch(rf"{re.escape(self.flow)}\.monitor\.[0-9a-f]{{12}}", group)
        of_workers = (self.group, self.followers, *map(self.format_1_group, nodes))
        return bool(of_monitor) or group in of_workers


def sources_of(flow: Flow, node: str, *, upstream: bool = True) -> list[str]:
    """The topics that a node reads."""
    topics = Topics(flow.name)
    if node != START:
        return [topics.own_source(node)]
    external = flow.settings.input.topic if upstream else None
    return list(dict.fromkeys([topics.node(START), topics.input, external or topics.input]))


def plan_topics(flow: Flow, partitions: int) -> list[TopicPlan]:
    topics = Topics(flow.name)
    plain = [*sources_of(flow, START)[1:], topics.results, topics.traces, *flow.names_used("topic")]
    plans = [TopicPlan(name, partitions) for name in dict.fromkeys(plain)]
    retention, state = flow.settings.retention, _QUICK_TO_READ | _SOON_FORGOTTEN
    dead = _FOREVER if retention.dead in (None, math.inf) else {}
    plans.append(TopicPlan(topics.dead, partitions, dead, defaults=_ANY_SIZE))
    plans.append(plan_meta(flow.name))
    has_conversations = flow.settings.conversation is not None
    plans += [TopicPlan(topics.receipts, partitions)] * has_conversations
    for node in (START, *[CONVERSATIONS] * has_conversations, *flow.nodes):
        trimmable = {"segment.bytes": str(64 * 1024 * 1024)}
        plans.append(TopicPlan(topics.node(node), partitions, _FOREVER, trimmable, _EVERY_RECORD))
        plans.append(TopicPlan(topics.state(node), partitions, _COMPACTED, state))
    if flow.has_memory:
        plans.append(TopicPlan(topics.memory, 1, _COMPACTED, _SOON_FORGOTTEN))
    if flow.may_escalate:
        plans += [
            TopicPlan(topics.escalations, partitions, _COMPACTED, _SOON_FORGOTTEN),
            TopicPlan(topics.decisions, partitions, tuning=_BROKERS_TIME),
            TopicPlan(topics.refusals, 1),
            TopicPlan(topics.state(DECISIONS), partitions, _COMPACTED, state),
        ]
    return with_retention(plans, flow.name, retention)


def plan_meta(flow: str) -> TopicPlan:
    return TopicPlan(Topics(flow).meta, 1, _COMPACTED)


def plan_rollout_topics(flow: str) -> list[TopicPlan]:
    """The topics that only a deployed flow has."""
    topics = Topics(flow)
    # Not compacted, or a record with the same key could replace one that is signed.
    kept = [
        TopicPlan(name, 1, _FOREVER, defaults=_EVERY_RECORD)
        for name in (topics.deploys, topics.versions)
    ]
    return [*kept, TopicPlan(topics.shadow, 1)]


def plan_quota_topic(quota: str) -> TopicPlan:
    """Only processes that call a model with this quota use it, so it is none of a flow's own."""
    brief = {"retention.ms": str(3600 * 1000), "segment.ms": str(4 * 3600 * 1000)}
    needs = _BROKERS_TIME | {"cleanup.policy": "delete"}
    return TopicPlan(f"agents-stream.quota.{quota}", 1, needs, brief)


def with_retention(plans: Iterable[TopicPlan], flow: str, retention: Retention) -> list[TopicPlan]:
    asked = retention_by_topic(flow, retention)
    return [replace(plan, retention=asked.get(plan.name, {})) for plan in plans]


def retention_by_topic(flow: str, retention: Retention) -> dict[str, dict[str, str]]:
    """The settings that a flow's `retention` stands for, on each topic that it covers."""
    topics = Topics(flow)
    periods = {
        topics.results: retention.results,
        topics.receipts: retention.results,
        topics.traces: retention.traces,
        topics.shadow: retention.traces,
        topics.dead: retention.dead,
    }
    return {topic: _kept_for(seconds * 1000) for topic, seconds in periods.items() if seconds}


def _kept_for(ms: float) -> dict[str, str]:
    # Kafka deletes a segment once its newest record has expired, and by default fills one a week.
    segment = min(max(ms / 10, SHORTEST_SEGMENT_MS), LONGEST_SEGMENT_MS)
    return {
        "retention.ms": "-1" if ms == math.inf else str(round(ms)),
        "segment.ms": str(round(segment)),
    }


def task_name(topics: Topics, node: str, topic: str, partition: int) -> str:
    """The name of the task that reads a partition. It prefixes the task's state keys."""
    if node != START or topic == topics.node(START):
        return str(partition)
    return f"{topic}.{partition}"
