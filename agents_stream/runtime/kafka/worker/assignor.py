"""Shares a flow's partitions among its workers. Partition p of every node stays together.

aiokafka's rebalances are eager, so the cooperative protocol of KIP-429 is done here: a partition
goes to nobody while another member still holds it. That member rejoins once it has let go.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from aiokafka import TopicPartition
from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

from agents_stream.core.jsonio import encode
from agents_stream.runtime.kafka.groups import Subscription, by_topic, partitions_in


class FlowAssignor:
    """One member's side of the protocol. It has the interface of aiokafka's assignors."""

    name = "agents-stream"

    def __init__(self, held: Callable[[], Iterable[TopicPartition]] = tuple) -> None:
        self.sweeps: set[str] = set()
        """The topics of removed nodes that this member drains."""
        self.reported_held: set[TopicPartition] = set()
        """What the group believes that this member holds."""
        self._held = held
        self._assigned: list[TopicPartition] = []
        self._epoch = 0

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        self.reported_held = set(self._held())
        own = Subscription(
            epoch=self._epoch,
            assigned=by_topic(self._assigned),
            held=by_topic(self.reported_held),
            sweeps=sorted(self.sweeps),
        )
        return ConsumerProtocolMemberMetadata(0, sorted(topics), encode(own))

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        subscriptions = {member: Subscription.of(sent) for member, sent in members.items()}
        topics = {topic for each in subscriptions.values() for topic in each.topics}
        counts = {topic: len(cluster.partitions_for_topic(topic) or ()) for topic in topics}
        epoch = b"%d" % (max(each.epoch for each in subscriptions.values()) + 1)
        return {
            member: ConsumerProtocolMemberAssignment(0, list(by_topic(given).items()), epoch)
            for member, given in assign(counts, subscriptions).items()
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._assigned, self._epoch = assignment.partitions(), int(assignment.user_data)


def assign(
    counts: Mapping[str, int], members: Mapping[str, Subscription]
) -> dict[str, list[TopicPartition]]:
    """Return each member's partitions, given each topic's partition count."""
    # Where two members claim a partition, one has missed a rebalance, and the other's word counts.
    oldest_first = sorted(members.items(), key=lambda item: item[1].epoch)
    owners = {p: name for name, each in oldest_first for p in partitions_in(each.assigned)}
    holders = {p: name for name, each in oldest_first for p in partitions_in(each.held)}
    alike: dict[tuple[tuple[str, ...], int], list[str]] = defaultdict(list)
    for topic, count in sorted(counts.items()):
        if readers := tuple(sorted(name for name in members if topic in members[name].topics)):
            alike[readers, count].append(topic)

    given: dict[str, list[TopicPartition]] = {name: [] for name in members}
    together: Counter[tuple[str, int]] = Counter()
    for (readers, count), topics in sorted(alike.items(), key=lambda item: -len(item[1])):
        partitions = [TopicPartition(topic, index) for topic in topics for index in range(count)]
        kept = Counter((owners[p], p.partition) for p in partitions if p in owners)
        wishes = sorted({*together, *kept}, key=lambda wish: (-together[wish], -kept[wish], wish))
        chosen = _spread(count, readers, wishes)
        for partition in partitions:
            member = chosen[partition.partition]
            together[member, partition.partition] += 1
            if holders.get(partition, member) == member:
                given[member].append(partition)
    return given


def _spread(
    count: int, members: Collection[str], wishes: Sequence[tuple[str, int]]
) -> dict[int, str]:
    """Give each index below `count` a member, evenly. Wishes are granted in order, if they fit."""
    share, spare = divmod(count, len(members))
    loads = dict.fromkeys(members, 0)
    chosen: dict[int, str] = {}
    for member, index in wishes:
        is_free = member in loads and index < count and index not in chosen
        if is_free and loads[member] < share + (spare > 0):
            spare -= loads[member] == share
            chosen[index] = member
            loads[member] += 1
    for index in range(count):
        if index not in chosen:
            chosen[index] = min(loads, key=loads.__getitem__)
            loads[chosen[index]] += 1
    return chosen
