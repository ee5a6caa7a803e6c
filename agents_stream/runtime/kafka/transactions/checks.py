"""Looks for flows' transactions that hang, or that their coordinator is stuck on."""

from collections.abc import Collection, Iterable

from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.hanging import Hanging, TransactionGuard, find_hanging
from agents_stream.runtime.kafka.transactions.stuck import Stuck, find_stuck


def written_topics(flow: Flow, existing: Iterable[str]) -> set[str]:
    """Those that its tasks write to, less those of other teams' flows that call it or it calls."""
    own = tuple(f"{member.name}." for member in flow.family())
    return {topic for topic in existing if topic.startswith(own)} | set(flow.names_used("topic"))


async def stuck_in(cluster: Cluster, flows: Iterable[str]) -> list[Stuck]:
    """Raises BrokerError."""
    async with cluster.answering():
        return await find_stuck(cluster.transactions, flows)


async def hanging_on(cluster: Cluster, topics: Collection[str]) -> list[Hanging] | None:
    """None if the brokers are known to leave none. Raises BrokerError."""
    admin = cluster.transactions
    guard = TransactionGuard(admin)
    async with cluster.answering():
        await guard.look_at_brokers()
    if not guard.is_needed:
        return None
    await cluster.require_leaders(topics)
    async with cluster.answering():
        return await find_hanging(admin, await admin.producers(await admin.partitions(topics)))
