"""Fails the runs that are left at a node which the flow no longer has, so that none hangs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import SWEEPER_CLIENT_ID
from agents_stream.runtime.kafka.worker.consumer import NodeConsumer

LOOK_SECONDS = 3
# In a rolling deploy, a worker of the other version may be on its way back.
EMPTY_LOOKS = 3


async def sweep(cluster: Cluster, group: str, new_consumer: Callable[[], NodeConsumer]) -> NoReturn:
    """Consume the node's topic for as long as no worker that has the node does."""
    sweeper: NodeConsumer | None = None
    empty_looks = 0
    try:
        while True:
            with suppress(BrokerError):
                served = set(await cluster.group_members(group)) - {SWEEPER_CLIENT_ID}
                empty_looks = 0 if served else empty_looks + 1
            if empty_looks >= EMPTY_LOOKS and not sweeper:
                log.info("node was removed; runs left there will fail", group=group)
                sweeper = new_consumer()
                sweeper.start()
            elif sweeper and not empty_looks:
                await sweeper.stop(grace=1)
                sweeper = None
            await asyncio.sleep(LOOK_SECONDS)
    finally:
        if sweeper:
            await sweeper.stop(grace=1)
