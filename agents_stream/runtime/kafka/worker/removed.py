"""Fails the runs that are left at a node which the flow no longer has, so that none hangs."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.groups import is_served
from agents_stream.runtime.kafka.worker.assignment import ServedNode
from agents_stream.runtime.kafka.worker.consumer import FlowConsumer

LOOK_SECONDS = 3
# In a rolling deploy, a worker of the other version may be on its way back.
EMPTY_LOOKS = 3


async def sweep(cluster: Cluster, consumer: FlowConsumer, node: ServedNode) -> NoReturn:
    """Consume the node's topic for as long as no worker that has the node does."""
    empty_looks = 0
    while True:
        with suppress(BrokerError):
            if (served := await is_served(cluster, *node.key)) is not None:
                empty_looks = 0 if served else empty_looks + 1
        if empty_looks >= EMPTY_LOOKS and node not in consumer.nodes:
            log.info("node was removed; runs left there will fail", topic=node.sources[0])
        consumer.set_swept(node, swept=empty_looks >= EMPTY_LOOKS)
        await asyncio.sleep(LOOK_SECONDS)
