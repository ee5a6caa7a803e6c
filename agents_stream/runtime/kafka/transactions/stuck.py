"""Finds transactions that their coordinator began to end, and has given up on.

An error on one partition's marker makes the coordinator drop all the rest of that request's, as
can happen when leaders change. It takes them up again only when it reloads its log.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import IncompatibleBrokerVersion

from agents_stream.runtime.kafka.transactions.admin import Transaction, TransactionAdmin

# A coordinator that is still trying needs milliseconds, once the partitions' leaders answer.
PATIENCE_SECONDS = 10
_LEADER_SECONDS = 2


@dataclass(frozen=True)
class Stuck:
    """A transaction that stays in PrepareCommit or PrepareAbort. `str` gives the error message."""

    transaction: Transaction

    def __str__(self) -> str:
        return (
            f"Kafka is stuck ending a transaction of {self.transaction.transactional_id} "
            f"({self.transaction.state}). Its task waits, and nothing is lost. Start any broker "
            f"that is down. If none is, restart broker {self.transaction.coordinator}, which "
            "coordinates it."
        )


async def stuck_transaction(admin: TransactionAdmin, transactional_id: str) -> Stuck | None:
    """Return the ID's transaction if it is still ending after PATIENCE_SECONDS, or else None.

    It is also None while one of the partitions has no leader, or if the broker is too old to tell.
    """
    with suppress(IncompatibleBrokerVersion, TimeoutError):
        first = await admin.transaction(transactional_id)
        waited, pause = 0.0, 0.01
        while first and first.is_ending and await admin.transaction(transactional_id) == first:
            async with asyncio.timeout(_LEADER_SECONDS):
                await admin.producers(first.partitions)
            if waited >= PATIENCE_SECONDS:
                return Stuck(first)
            await asyncio.sleep(pause := min(pause * 2, 1))
            waited += pause
    return None


async def find_stuck(admin: TransactionAdmin, flows: Iterable[str]) -> list[Stuck]:
    """Return the stuck transactions of these flows."""
    prefixes = tuple(f"{flow}." for flow in flows)
    try:
        names = sorted(name for name in await admin.ending() if name.startswith(prefixes))
    except IncompatibleBrokerVersion:
        return []
    found = await asyncio.gather(*(stuck_transaction(admin, name) for name in names))
    return [each for each in found if each]
