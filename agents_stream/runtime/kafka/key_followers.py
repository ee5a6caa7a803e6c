"""Follows one conversation, or a flow's keys. Each refresh reads only the records that are new."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable

from aiokafka import TopicPartition

from agents_stream.core.jsonio import encode
from agents_stream.core.tenants import scoped
from agents_stream.engine.controls import Cancel
from agents_stream.engine.conversations.state import HEADER, ConversationHeader, part_of, prefix_of
from agents_stream.engine.packing import is_packed, load, load_readable
from agents_stream.engine.records import Result
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.controls import control_in
from agents_stream.runtime.kafka.conversations import BusyKeys
from agents_stream.runtime.kafka.reading import Tables
from agents_stream.runtime.kafka.state_reader import without_task
from agents_stream.runtime.kafka.tail import Tail
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import Receipt

SEARCHED_RECORDS = 200_000
"""Results and receipts are keyed by run, so a key's are sought among this many of the newest."""
KEPT_RESULTS = 30
KEPT_KEYS = 10_000


class KeyFollower:
    """One key's state records, its newest results, and the receipts of its run under way."""

    def __init__(self, cluster: Cluster, flow: str, key: str, tenant: str | None) -> None:
        topics = Topics(flow)
        self.key, self.tenant = key, tenant
        self.stored: dict[str, bytes] = {}
        self.results: list[Result] = []
        """Oldest first."""
        self.receipts: list[Receipt] = []
        self.forgotten: set[str] = set()
        """The IDs of the runs that `forget` has named. Kafka may still hold their results."""
        self.has_older_results = False
        """Whether any were dropped, or may lie beyond what was searched."""
        self._cluster, self._topics, self._lock = cluster, topics, asyncio.Lock()
        self._prefix = prefix_of(scoped(tenant, key))
        self._state = _StateTables(cluster, lambda stored: stored.startswith(self._prefix))
        self._results = Tail(cluster, topics.results, lambda: self.results.clear())
        self._receipts = Tail(cluster, topics.receipts, lambda: self.receipts.clear())
        self._controls = Tail(cluster, topics.meta, self.forgotten.clear)

    async def refresh(self) -> None:
        """Raises BrokerError."""
        async with self._lock:
            await asyncio.gather(self._read_controls(), self._read_results(), self._read_state())

    async def _read_controls(self) -> None:
        async for record in self._controls.new_records():
            if isinstance(control := control_in(record), Cancel):
                self.forgotten.update(control.forgotten)

    async def _read_results(self) -> None:
        self.has_older_results |= await self._skip_old(self._results, self._topics.results)
        named = b'"conversation_key":' + encode(self.key)  # it spares parsing other keys' results
        values = (record.value or b"" async for record in self._results.new_records())
        likely = [value async for value in values if named in value or is_packed(value)]
        own = [
            result
            for result in load_readable(likely, Result)
            if (result.conversation_key, result.tenant) == (self.key, self.tenant)
        ]
        results = sorted([*self.results, *own], key=lambda result: result.started_at)
        self.has_older_results |= len(results) > KEPT_RESULTS
        self.results = results[-KEPT_RESULTS:]

    async def _read_state(self) -> None:
        # Receipts first, so that the header which is read next names the run of any of them.
        await self._skip_old(self._receipts, self._topics.receipts)
        fresh = [record.value or b"" async for record in self._receipts.new_records()]
        topic, key = self._topics.state(CONVERSATIONS), scoped(self.tenant, self.key).encode()
        self.stored = await self._state.read(await self._cluster.partitions_of(topic, [key]))
        header = self.stored.get(self._prefix + HEADER)
        run_id = header and load(header, ConversationHeader).run_id
        likely = (value for value in fresh if run_id and run_id.encode() in value)
        receipts = [*self.receipts, *load_readable(likely, Receipt)]
        self.receipts = [receipt for receipt in receipts if receipt.run_id == run_id]

    async def _skip_old(self, tail: Tail, topic: str) -> bool:
        """Start an unread tail near its topic's end. Return whether that skips any record."""
        if tail.read:
            return False
        ranges = await self._cluster.offset_ranges(await self._cluster.partitions(topic))
        if (excess := 1 - SEARCHED_RECORDS / max(sum(map(len, ranges.values())), 1)) > 0:
            tail.read = {p.partition: held[: int(len(held) * excess)] for p, held in ranges.items()}
        return excess > 0


class RecentKeys:
    """The headers of the keys that changed last, and of all that have a run or a queue."""

    def __init__(self, cluster: Cluster, flow: str) -> None:
        self.is_partial = False
        """Whether some idle keys are left out."""
        self._cluster, self._topic = cluster, Topics(flow).state(CONVERSATIONS)
        self._state = _StateTables(cluster, lambda stored: part_of(stored) == HEADER, KEPT_KEYS)
        self._busy = BusyKeys(cluster, flow)
        self._parsed: dict[bytes, ConversationHeader] = {}
        self._lock = asyncio.Lock()

    async def refresh(self) -> list[ConversationHeader]:
        """Raises BrokerError."""
        async with self._lock:
            values = (await self._state.read(await self._cluster.partitions(self._topic))).values()
            self._parsed = {v: self._parsed.get(v) or load(v, ConversationHeader) for v in values}
            self.is_partial = self._state.has_dropped
            busy = await self._busy.refresh() if self.is_partial else []
            return list({header.key: header for header in [*self._parsed.values(), *busy]}.values())


class _Newest(OrderedDict[str, bytes]):
    """Holds only the entries that were set last."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most, self.has_dropped = most, False

    def __setitem__(self, key: str, value: bytes) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self.most:
            self.popitem(last=False)
            self.has_dropped = True


class _StateTables:
    """The wanted records of a state topic, or about the `most` newest of them."""

    def __init__(
        self, cluster: Cluster, is_wanted: Callable[[str], bool], most: int | None = None
    ) -> None:
        self._cluster, self._is_wanted, self._most = cluster, is_wanted, most
        self._ranges: dict[TopicPartition, range] = {}
        self._tables = Tables(cluster)

    @property
    def has_dropped(self) -> bool:
        tables = self._tables.values.values()
        return any(isinstance(table, _Newest) and table.has_dropped for table in tables)

    async def read(self, partitions: Iterable[TopicPartition]) -> dict[str, bytes]:
        before = self._ranges
        ranges = self._ranges = await self._cluster.offset_ranges(partitions, settled=True)
        # As at first, after a `grow`, or once the flow has been deleted.
        if ranges.keys() != before.keys() or any(ranges[p].stop < before[p].stop for p in ranges):
            wanted = self._is_wanted
            self._tables = Tables(self._cluster, keeps=lambda key, _: wanted(without_task(key)))
            if self._most:
                self._tables.values |= {p: _Newest(self._most // len(ranges)) for p in ranges}
        await self._tables.catch_up(ranges)
        tables = self._tables.values.values()
        return {without_task(key): value for table in tables for key, value in table.items()}
