"""Works out how long Kafka keeps an erased run's data, and shortens that where it can."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta

from agents_stream.core import clock
from agents_stream.core.errors import SetupError
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Remains
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import Topics

DAY_MS = 24 * 3600 * 1000
# Longer than this, a setting means "never". Kafka's default is the largest 64-bit number.
_CENTURY_MS = 36_500 * DAY_MS
_OLD_VALUES = "old values on the brokers' disks, until compaction"


async def compact_dead_letters(cluster: Cluster, topic: str) -> None:
    """Each run has one letter, so compaction removes only those that have a tombstone."""
    with suppress(SetupError):  # `remains_of` then says that they stay
        await cluster.set_configs(topic, {"cleanup.policy": "compact,delete"})


async def remains_of(
    cluster: Cluster, flow: Outline, children: Collection[str], *, hasten: bool
) -> list[Remains]:
    """With `hasten`, compacted topics that would keep old values for over a day no longer do."""
    existing = await cluster.partition_counts()
    holds = {
        topic: what for topic, what in _holdings(flow, children, existing) if topic in existing
    }
    configs = await cluster.configs(holds)
    for topic, config in configs.items() if hasten else ():
        is_own = topic != flow.upstream
        if is_own and _is_compacted(config) and int(config["max.compaction.lag.ms"]) > DAY_MS:
            with suppress(SetupError):
                await cluster.set_configs(topic, lag := {"max.compaction.lag.ms": str(DAY_MS)})
                config |= lag
    return [_remains(topic, what, configs.get(topic)) for topic, what in holds.items()]


def _holdings(
    flow: Outline, children: Collection[str], existing: Collection[str]
) -> Iterator[tuple[str, str]]:
    own = Topics(flow.name)
    yield from ((topic, "the events") for topic in (flow.upstream, own.input) if topic)
    yield own.results, "the results"
    yield own.receipts, "the events' IDs and keys"
    yield own.shadow, "the comparisons with a shadow"
    yield own.decisions, "people's answers"
    yield own.refusals, "why answers were refused"
    yield own.dead, "the dead letters, which can't be listed or retried"
    yield own.escalations, _OLD_VALUES
    for topics in map(Topics, [flow.name, *sorted(set(children) - {flow.name})]):
        yield topics.traces, "the traces"
        yield topics.memory, _OLD_VALUES
        for node in topics.nodes_among(list(existing)):
            yield topics.state(node), _OLD_VALUES
            yield topics.node(node), "the runs' messages on the brokers' disks, once trimmed"


def _remains(topic: str, what: str, config: Mapping[str, str] | None) -> Remains:
    if config is None:
        return Remains(topic=topic, holds=what, why_unknown="This user may not read its settings.")
    has_tombstones = what == _OLD_VALUES or topic.endswith(".dead")
    if has_tombstones and _is_compacted(config):
        setting, segment = "max.compaction.lag.ms", 0
    elif ".node." in topic:
        setting, segment = "segment.ms", 0
    elif "delete" in config["cleanup.policy"]:
        # A segment goes as a whole, once its newest record is old enough.
        setting, segment = "retention.ms", int(config["segment.ms"])
    else:
        return Remains(topic=topic, holds=what, why_unknown="It is compacted, and never expires.")
    if not 0 <= (milliseconds := int(config[setting])) < _CENTURY_MS:
        return Remains(topic=topic, holds=what, why_unknown=f"Its {setting} sets no limit.")
    until = clock.now() + timedelta(milliseconds=milliseconds + min(segment, _CENTURY_MS))
    return Remains(topic=topic, holds=what, until=until)


def _is_compacted(config: Mapping[str, str]) -> bool:
    return "compact" in config["cleanup.policy"]
