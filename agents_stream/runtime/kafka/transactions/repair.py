"""Ends a hanging transaction on all its partitions, the way that it ended on the others.

A flow's producer never aborts and goes on. So within one epoch all its transactions but the last
have committed, and a commit that is no older than the hanging records shows that they did too.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.flow.graph import START
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.admin import Producer
from agents_stream.runtime.kafka.transactions.hanging import Hanging, find_hanging
from agents_stream.runtime.topics import Topics

# This is longer than any of our transactions can last.
_LOOK_BACK_MS = 60_000
_COMMIT_MARKER_KEY = b"\0\0\0\1"


@dataclass(frozen=True)
class Verdict:
    """Whether a hanging transaction should be committed or aborted, and why."""

    commit: bool | None
    """None if the only marker that could tell has been trimmed from its topic."""
    reason: str


@dataclass(frozen=True)
class _Ended:
    """One transaction's records on one partition, and their marker."""

    producer: Producer
    epoch: int
    timestamp: int
    committed: bool


class Repair:
    """Finds and ends hanging transactions. It reads every topic, since one can span flows."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._admin = cluster.transactions
        self._producers: list[Producer] = []

    async def flows(self) -> list[str]:
        """Return the names of all flows that have topics on the cluster."""
        topics, suffix = await self._cluster.partition_counts(), Topics("").state(START)
        return [topic.removesuffix(suffix) for topic in topics if topic.endswith(suffix)]

    async def find(self) -> list[Hanging]:
        """Return the flows' hanging transactions. Those of other applications are left out."""
        flows = tuple(f"{flow}." for flow in await self.flows())
        await self._cluster.require_leaders()
        async with self._cluster.deadline():
            self._producers = await self._admin.producers(await self._admin.partitions())
            found = await find_hanging(self._admin, self._producers)
        return [
            each for each in found if each.name.startswith(flows) or self._has_checkpoints(each)
        ]

    async def judge(self, hanging: Hanging, part: Producer) -> Verdict:
        """Work out how the transaction ended, from its coordinator or from its other partitions."""
        first = await self._first_open_batch(part)
        epoch, since, known = first.producer_epoch, first.first_timestamp, hanging.transaction
        if known and known.epoch == epoch and known.state.startswith("Complete"):
            return Verdict(known.state == "CompleteCommit", "as its coordinator recorded")
        earliest = since - _LOOK_BACK_MS
        others = [each for each in self._producers if each.id == part.id]
        ended = [each for other in others async for each in self._read_ended(other, earliest)]
        commits = [each for each in ended if each.committed and each.epoch == epoch]
        states = [each for each in others if _holds_checkpoints(each)]
        # Older releases stamped each record, so outputs can be older than their checkpoint. Only
        # with a single state partition is every commit after the last one there this transaction's.
        if len(states) == 1 and states[0].is_open and states[0].epoch == epoch:
            before = [each.timestamp for each in commits if each.producer == states[0]]
            since = min(since, max(before, default=earliest) + 1)
        for each in commits:
            if each.timestamp >= since:
                return Verdict(True, f"as on {each.producer.partition.topic}")
        for other in others:
            is_gone = not (other.is_open or any(each.producer == other for each in ended))
            if is_gone and other.epoch == epoch and other.last_timestamp >= first.first_timestamp:
                return Verdict(
                    None,
                    f"{other.partition.topic} got a commit marker "
                    f"{other.last_timestamp - first.first_timestamp:,} ms after the transaction "
                    "began, but has been trimmed since. If workers' and brokers' clocks differ by "
                    "less than that, it committed",
                )
        return Verdict(False, "since no partition has it as committed")

    async def end(self, part: Producer, *, commit: bool) -> None:
        """Write the missing commit or abort marker to one partition."""
        try:
            async with self._cluster.deadline():
                await self._admin.write_marker(part, commit=commit)
        except BrokerError:
            raise
        except SetupError:
            raise SetupError("Kafka denied the repair. It needs Alter on the cluster.") from None

    def _has_checkpoints(self, hanging: Hanging) -> bool:
        """Recognise a flow's producer by its topics, once its transactional ID has expired."""
        own = [each for each in self._producers if each.id == hanging.parts[0].id]
        return not hanging.transaction and any(map(_holds_checkpoints, own))

    async def _first_open_batch(self, part: Producer) -> Any:
        async with self._cluster.deadline():
            return (await self._admin.batches(part.partition, part.open_from))[0]

    async def _read_ended(self, producer: Producer, earliest: int) -> AsyncIterator[_Ended]:
        offsets = await self._cluster.offsets_since(producer.partition, earliest)
        offset, last = offsets.start, None
        while offset < offsets.stop:
            async with self._cluster.deadline():
                batches = await self._admin.batches(producer.partition, offset)
            offset = batches[-1].next_offset if batches else offsets.stop
            for batch in batches:
                if batch.producer_id != producer.id:
                    continue
                if not batch.is_control_batch:
                    last = batch
                elif last:
                    committed = [record.key for record in batch] == [_COMMIT_MARKER_KEY]
                    yield _Ended(producer, last.producer_epoch, last.first_timestamp, committed)
                    last = None


def _holds_checkpoints(producer: Producer) -> bool:
    """Return whether this is a topic of tasks' checkpoints or of batches' progress.

    Every one of our transactions ends with a record on such a topic.
    """
    return ".state." in producer.partition.topic or producer.partition.topic.endswith(".meta")
