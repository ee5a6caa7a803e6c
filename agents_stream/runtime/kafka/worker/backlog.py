"""Holds one partition's records until they can start. A batch's rows wait for all the others."""

from bisect import bisect_left
from collections import deque

from agents_stream.runtime.base import ROW_HEADER, Record

MAX_BYTES = 32 * 1024 * 1024
READ_AHEAD = 1500
# For all of a node's partitions. It is more than `run` sends ahead, so live events get past those.
ROWS_READ_AHEAD = 9000


class Backlog:
    """Within each kind, records that were handed over come before fetched ones."""

    def __init__(self, partitions: int, *, in_order: bool = False) -> None:
        """If they must start `in_order`, rows are like any other record."""
        self._in_order = in_order
        self._handed: deque[Record] = deque()
        self._handed_rows: deque[Record] = deque()
        self._others: deque[Record] = deque()
        self._rows: deque[Record] = deque()
        self._bytes = 0
        self._most = max(READ_AHEAD, ROWS_READ_AHEAD // partitions)

    def __bool__(self) -> bool:
        return bool(self._handed or self._others or self._handed_rows or self._rows)

    @property
    def is_full(self) -> bool:
        live = len(self._handed) + len(self._others)
        rows = len(self._handed_rows) + len(self._rows)
        return live >= READ_AHEAD or rows >= self._most or self._bytes >= MAX_BYTES

    def has_none_before(self, *, row: bool) -> bool:
        """Whether a record of this kind could start now without passing over a fetched one."""
        return not (self._others or (row and self._rows))

    def lowest_offset(self, default: int) -> int:
        """Of the fetched records."""
        heads = [queue[0].offset for queue in (self._others, self._rows) if queue]
        return min(heads, default=default)

    def add(self, record: Record, *, handed: bool = False) -> None:
        self._bytes += size_of(record)
        if is_row(record) and not self._in_order:
            (self._handed_rows if handed else self._rows).append(record)
        else:
            (self._handed if handed else self._others).append(record)

    def pop(self) -> tuple[Record, bool]:
        """Return the next record, and whether it was handed over."""
        queue = self._handed or self._others or self._handed_rows or self._rows
        record = queue.popleft()
        self._bytes -= size_of(record)
        return record, queue is self._handed or queue is self._handed_rows

    def take_handed(self, offset: int) -> bool:
        """Remove a record that was handed over, and return whether it was here."""
        for queue in (self._handed, self._handed_rows):
            index = bisect_left(queue, offset, key=lambda record: record.offset)
            if index < len(queue) and queue[index].offset == offset:
                self._bytes -= size_of(queue[index])
                del queue[index]
                return True
        return False


def is_row(record: Record) -> bool:
    return any(name == ROW_HEADER for name, _ in record.headers)


def size_of(record: Record) -> int:
    return len(record.value or b"")
