"""Which of a partition's records are finished, when they finish in any order."""

from collections import deque
from collections.abc import Iterable


class Progress:
    """Records must be offered in offset order, from `low` on."""

    def __init__(self, next_offset: int, unfinished: Iterable[tuple[int, int]] = ()) -> None:
        self.next = next_offset
        self._running: dict[int, None] = {}  # a set that keeps its order
        self._to_replay = deque(n for first, last in unfinished for n in range(first, last + 1))

    @property
    def low(self) -> int:
        return next(iter(self._running or self._to_replay), self.next)

    def admit(self, offset: int) -> bool:
        """Whether the record has work left in it. If so, it now counts as running."""
        self.pass_to(offset)
        if self._to_replay and self._to_replay[0] == offset:
            self._to_replay.popleft()
        elif offset < self.next:
            return False
        else:
            self.next = offset + 1
        self._running[offset] = None
        return True

    def pass_to(self, position: int) -> int:
        """Nothing below `position` is left to offer: markers and aborted records count as finished.

        Returns how many offsets that skips.
        """
        skipped = max(position - self.next, 0)
        self.next += skipped
        while self._to_replay and self._to_replay[0] < position:
            self._to_replay.popleft()
            skipped += 1
        return skipped

    def finish(self, offset: int) -> None:
        del self._running[offset]

    def unfinished(self) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        for offset in (*self._running, *self._to_replay):
            if ranges and ranges[-1][1] == offset - 1:
                ranges[-1] = (ranges[-1][0], offset)
            else:
                ranges.append((offset, offset))
        return ranges
