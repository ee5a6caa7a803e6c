"""Finds transactions that a partition holds open, though their coordinator has ended them.

Kafka 4.3 and 4.4 write no marker to a partition that has no leader at that moment (KAFKA-20734).
The producer's next transaction there would decide those records too, perhaps the other way.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import KafkaError

from agents_stream.core.errors import SetupError
from agents_stream.runtime.concurrency import Coalesced
from agents_stream.runtime.kafka.connection import COMMIT_SECONDS
from agents_stream.runtime.kafka.transactions.admin import Producer, Transaction, TransactionAdmin

# Kafka's default for the longest that any producer's transaction may last.
_LONGEST_TRANSACTION_MS = 15 * 60 * 1000
_VERSION_SECONDS = 5


@dataclass(frozen=True)
class Hanging:
    """One producer's open records that will never get a marker, with a part for each partition."""

    parts: list[Producer]
    transaction: Transaction | None
    """The producer's latest transaction, or None if its transactional ID has expired."""

    @property
    def name(self) -> str:
        known = self.transaction
        return known.transactional_id if known else f"producer {self.parts[0].id}"

    @property
    def places(self) -> str:
        return "; ".join(
            f"{part.partition.topic}, partition {part.partition.partition}" for part in self.parts
        )

    def __str__(self) -> str:
        return (
            f"Kafka has left a transaction of {self.name} open on {self.places} (KAFKA-20734). "
            "Readers wait there, and nothing is lost. Run `agents-stream repair` on this cluster."
        )


class HangingTransactionError(SetupError):
    """A producer must not write until an operator has dealt with its last transaction."""


async def find_hanging(admin: TransactionAdmin, producers: Iterable[Producer]) -> list[Hanging]:
    """Return those of these producers' open transactions that are hanging."""
    suspects: dict[int, list[Producer]] = defaultdict(list)
    for producer in producers:
        if producer.is_open:
            suspects[producer.id].append(producer)
    names = await admin.transactional_ids(suspects.keys())
    found = []
    for producer_id, parts in suspects.items():
        if transaction := producer_id in names and await admin.transaction(names[producer_id]):
            parts = [part for part in parts if part.partition not in transaction.partitions]
        else:
            parts = [
                p for p in parts if time.time() * 1000 - p.last_timestamp > _LONGEST_TRANSACTION_MS
            ]
        # Check again, since the marker may have arrived while the coordinator was asked.
        now = await admin.producers([part.partition for part in parts])
        still_open = {(each.partition, each.open_from) for each in now if each.id == producer_id}
        if parts := [part for part in parts if (part.partition, part.open_from) in still_open]:
            found.append(Hanging(parts, transaction or None))
    return found


class TransactionGuard:
    """Keeps one process's producers from writing over a hanging transaction."""

    def __init__(self, admin: TransactionAdmin, topics: Iterable[str] = ()) -> None:
        self.topics = set(topics)
        """The topics that this process's producers are known to write to."""
        self.look_at_brokers = Coalesced(self._look_at_brokers)
        self._admin = admin
        self._may_skip_markers: dict[int, bool] = {}
        self._producers = Coalesced(self._read_producers)

    @property
    def is_needed(self) -> bool:
        """Whether any broker may leave a marker unwritten, as of the last `look_at_brokers`."""
        return any(self._may_skip_markers.values())

    async def check(self, transactional_id: str) -> None:
        """Wait until the ID's transaction has its markers. Raises HangingTransactionError."""
        if self.is_needed and (transaction := await ended(self._admin, transactional_id)):
            await self.raise_if_hanging(transaction, await self._producers())

    async def check_topics(self, transactional_id: str, topics: Collection[str]) -> None:
        """Add topics to `topics`, and do what `check` does on those alone."""
        self.topics |= set(topics)
        if transaction := await ended(self._admin, transactional_id):
            producers = await self._admin.producers(await self._admin.partitions(topics))
            await self.raise_if_hanging(transaction, producers)

    async def raise_if_hanging(self, transaction: Transaction, producers: list[Producer]) -> None:
        if own := [p for p in producers if p.id == transaction.producer_id and p.is_open]:
            await self._admin.partitions()  # a former leader may still show it as open
            for hanging in await find_hanging(self._admin, own):
                raise HangingTransactionError(str(hanging))

    async def _read_producers(self) -> list[Producer]:
        async with asyncio.timeout(COMMIT_SECONDS):
            return await self._admin.producers(await self._admin.partitions(list(self.topics)))

    async def _look_at_brokers(self) -> None:
        # A broker that is down keeps its last answer. One that has never answered counts as unsafe.
        for broker in self._admin.brokers():
            self._may_skip_markers.setdefault(broker, True)
            with suppress(KafkaError, TimeoutError):
                asking = self._admin.may_skip_markers(broker)
                async with asyncio.timeout(_VERSION_SECONDS):
                    self._may_skip_markers[broker] = await asking


async def ended(admin: TransactionAdmin, transactional_id: str) -> Transaction | None:
    """Wait until the coordinator is not ending the ID's latest transaction, and return that."""
    pause = 0.002
    while (transaction := await admin.transaction(transactional_id)) and transaction.is_ending:
        await asyncio.sleep(pause := min(pause * 2, 0.25))
    return transaction
