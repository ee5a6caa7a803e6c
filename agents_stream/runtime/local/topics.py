"""Topics in memory, each with one partition."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncGenerator

from agents_stream.runtime.base import Offsets, Outgoing, Record

RETAINED_RECORDS = 20_000
# An open escalation or a dead letter must not vanish, however many runs come after it.
_KEPT_WHOLE = (".escalations", ".decisions", ".dead")


class MemoryTopics:
    """Keeps each topic's newest records, and hands every record to those who follow the topic."""

    def __init__(self) -> None:
        self.ends: Counter[str] = Counter()
        """By topic, the offset that its next record gets."""
        self._retained: dict[str, deque[Record]] = {}
        self._followers: dict[asyncio.Queue[Record], set[str]] = {}

    def stamp(self, outgoing: Outgoing, now: float) -> Record:
        """Give a record its offset and its timestamp."""
        topic, key, value, headers, _ = outgoing
        self.ends[topic] += 1
        return Record(topic, 0, self.ends[topic] - 1, int(now * 1000), key, value, headers or [])

    def append(self, record: Record) -> None:
        if record.topic not in self._retained:
            most = None if record.topic.endswith(_KEPT_WHOLE) else RETAINED_RECORDS
            self._retained[record.topic] = deque(maxlen=most)
        self._retained[record.topic].append(record)
        for queue, topics in self._followers.items():
            if record.topic in topics:
                queue.put_nowait(record)

    def erase(self, topic: str, key: bytes | None) -> None:
        retained = self._retained[topic]
        self._retained[topic] = deque((r for r in retained if r.key != key), retained.maxlen)

    def records(self, topic: str) -> list[Record]:
        """Return what the topic retains, oldest first."""
        return list(self._retained.get(topic, ()))

    async def follow(self, since: Offsets) -> AsyncGenerator[list[Record], None]:
        queue: asyncio.Queue[Record] = asyncio.Queue()
        for (topic, _), offset in since.items():
            for record in self._retained.get(topic, ()):
                if record.offset >= offset:
                    queue.put_nowait(record)
        self._followers[queue] = {topic for topic, _ in since}
        try:
            while True:
                first = await queue.get()
                yield [first, *(queue.get_nowait() for _ in range(queue.qsize()))]
        finally:
            del self._followers[queue]
