"""Gives a flow's existing topics the `retention` that its file asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import LONGEST_SEGMENT_MS, retention_by_topic


class Change(NamedTuple):
    topic: str
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value} on {self.topic}"


@dataclass
class RetentionReport:
    changes: list[Change] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Why a topic doesn't keep its records for as long as the flow says."""
    delays: list[str] = field(default_factory=list)
    """Why a topic's records go late, but by no more than a day."""


async def set_retention(
    cluster: Cluster, flow: Flow, *, validate_only: bool = False
) -> RetentionReport:
    """Change `retention.ms` and `segment.ms` where they differ. Raises BrokerError in an outage.

    This can delete data, so call it only for the version that serves live events.
    """
    report, wanted = RetentionReport(), retention_by_topic(flow.name, flow.settings.retention)
    existing = sorted(wanted.keys() & await cluster.partition_counts()) if wanted else []
    configs = await cluster.configs(existing) if existing else {}
    for topic in existing:
        config = configs.get(topic, {})
        if "delete" not in (policy := config.get("cleanup.policy", "delete")):
            report.failures.append(
                f"{topic} has cleanup.policy={policy}, so `retention` has no effect on it. Set "
                "cleanup.policy=delete."
            )
        # One at a time, since a managed cluster may take the retention and refuse the segments.
        for key, value in _changes(wanted[topic], config).items():
            try:
                await cluster.set_configs(topic, {key: value}, validate_only=validate_only)
            except BrokerError as error:
                if key == "retention.ms":
                    report.failures.append(f"`retention` is not in force. {error}")
                    break
                is_short = key in config and int(config[key]) <= LONGEST_SEGMENT_MS
                late = f"Records may outlast `retention` by the topic's {key}. {error}"
                (report.delays if is_short else report.failures).append(late)
            else:
                report.changes.append(Change(topic, key, value))
    return report


async def apply_retention(cluster: Cluster, flow: Flow) -> None:
    """Call `set_retention`, and log what it reports."""
    report = await set_retention(cluster, flow)
    for change in report.changes:  # as a number, since in a text it would be masked as a phone's
        log.info("retention changed", topic=change.topic, **{change.key: int(change.value)})
    for reason in report.failures + report.delays:
        log.warning("retention is not as the flow says", reason=reason)


def _changes(wanted: Mapping[str, str], config: Mapping[str, str]) -> Mapping[str, str]:
    if config.get("retention.ms") != wanted["retention.ms"]:
        return {key: value for key, value in wanted.items() if config.get(key) != value}
    # An admin's shorter segments do no harm, nor do longer ones where nothing expires.
    segment = wanted["segment.ms"]
    is_late = wanted["retention.ms"] != "-1" and int(config.get("segment.ms", 0)) > int(segment)
    return {"segment.ms": segment} if is_late else {}
