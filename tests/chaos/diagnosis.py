"""Says where things stand after a failed run, while its workers and brokers are still up."""

import asyncio

from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection


def diagnose(chaos, ledger):
    return [
        *(
            f"{name}: lag {node['lag']}, waits {node['waits']}, paused {node['paused']}"
            for name, node in ledger["nodes"].items()
            if node["lag"] or node["waits"]
        ),
        *(f"{worker.log.name}: {worker.get('/healthz')[1]}" for worker in chaos.workers),
        *asyncio.run(_open_transactions(chaos.brokers.bootstrap)),
    ]


async def _open_transactions(bootstrap):
    async with Cluster.open(Connection(bootstrap)) as cluster, cluster.deadline():
        admin = cluster.transactions
        parts = [part for part in await admin.producers(await admin.partitions()) if part.is_open]
        names = await admin.transactional_ids({part.id for part in parts})
        return [*map(str, parts), *[str(await admin.transaction(name)) for name in names.values()]]
