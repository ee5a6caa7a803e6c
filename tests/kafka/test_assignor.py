import random
from collections import Counter, defaultdict

import pytest
from aiokafka import TopicPartition

from agents_stream.runtime.kafka.groups import Subscription, by_topic
from agents_stream.runtime.kafka.worker.assignor import assign

NODES = ["a", "b", "c", "d"]


class Group:
    """Members that hold what they are given, and let go of the rest after each rebalance."""

    def __init__(self, partitions):
        self.counts = dict.fromkeys(NODES, partitions) | {"upstream": 5}
        self.topics, self.given = {}, defaultdict(list)

    def rebalance(self):
        members = {
            name: Subscription(
                topics=topics, assigned=(own := by_topic(self.given[name])), held=own
            )
            for name, topics in self.topics.items()
        }
        held = {p: name for name in members for p in self.given[name]}
        self.given = defaultdict(list, assign(self.counts, members))
        assert all(held.get(p, name) == name for name in members for p in self.given[name])
        return {p: name for name in members for p in self.given[name]}

    def settle(self):
        """A move takes two rebalances, and a third changes nothing."""
        self.rebalance()
        owners = self.rebalance()
        assert sum(map(len, self.given.values())) == len(owners)
        assert self.rebalance() == owners
        return owners


@pytest.mark.parametrize("seed", range(100))
def test_each_partition_has_one_reader_of_its_topic_and_loads_are_even(seed):
    dice = random.Random(seed)
    group = Group(dice.randint(1, 12))
    for step in range(8):
        if len(group.topics) > 1 and dice.random() < 0.3:
            del group.topics[dice.choice(sorted(group.topics))]
        else:
            some = dice.sample(sorted(group.counts), dice.randint(1, 2))
            group.topics[f"{dice.random()}-{step}"] = dice.choice([list(group.counts), some])
        owners = group.settle()
        for topic, count in group.counts.items():
            readers = [name for name, topics in group.topics.items() if topic in topics]
            loads = Counter(name for p, name in owners.items() if p.topic == topic)
            assert loads.keys() <= set(readers)
            assert loads.total() == count * bool(readers)
            assert all(loads[name] - count // len(readers) in (0, 1) for name in readers)


def test_a_partition_of_every_node_stays_together_and_only_the_newcomers_share_moves():
    group, before = Group(12), {}
    for count, name in enumerate("xyz", 1):
        group.topics[name] = NODES
        owners = group.settle()
        assert all(owner == owners[TopicPartition("a", p.partition)] for p, owner in owners.items())
        assert Counter(owners[p] for p in owners if owners[p] != before.get(p)) == {
            name: 48 / count
        }
        before = owners

    group.topics["only b"] = ["b"]
    owners = group.settle()
    assert Counter(owners[p] for p in owners if owners[p] != before[p]) == {"only b": 3}


def test_a_member_that_missed_a_rebalance_gets_nothing_that_another_holds():
    everything = {"a": [0, 1]}
    members = {
        "zombie": Subscription(topics=["a"], epoch=1, assigned=everything, held=everything),
        "owner": Subscription(topics=["a"], epoch=2, assigned=everything, held=everything),
    }
    assert assign({"a": 2}, members) == {"zombie": [], "owner": [TopicPartition("a", 0)]}
