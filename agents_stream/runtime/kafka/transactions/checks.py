"""Looks for flows' transactions that hang, or that their coordinator is stuck on."""

from collections.abc import Collection, Iterable

from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.hanging import Hanging, TransactionGuard, find_hanging
from agents_stream.runtime.kafka.transactions.stuck import Stuck, find_stuck


def written_topics(flow: Flow, existing: Iterable[str]) -> set[str]:
    """Return the topics that the flow and its child flows write to.

    The topics of other teams' flows, which call it or which it calls, are left out.
    """
    own = tuple(f"{member.name}." for member in flow.family())
    return {topic for topic in existing if topic.startswith(own)} | set(flow.names_used("topic"))


async def stuck_in(cluster: Cluster, flows: Iterable[str]) -> list[Stuck]:
    """Return these flows' transactions that a coordinator is stuck on. Raises BrokerError."""
    async with cluster.deadline():
        return await find_stuck(cluster.transactions, flows)


async def hanging_on(cluster: Cluster, topics: Collection[str]) -> list[Hanging] | None:
    """Return the hanging transactions on these topics. Raises BrokerError.

    Returns None, without looking, if all brokers run a release that leaves none.
    """
    admin = cluster.transactions
    guard = TransactionGuard(admin)
    async with cluster.deadline():
        await guard.look_at_brokers()
    if not guard.is_needed:
        return None
    await cluster.require_leaders(topics)
    async with cluster.deadline():
        return await find_hanging(admin, await admin.producers(await admin.partitions(topics)))
