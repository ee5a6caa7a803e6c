"""A queue in which tenants take turns."""

from collections import deque
from typing import Generic, TypeVar

from agents_stream.core.tenants import current_tenant

Item = TypeVar("Item")


class FairQueue(Generic[Item]):
    """An item belongs to the tenant whose step adds it. Without tenants, it is first in, first out.

    As in FQ-CoDel, a tenant that has not been served in this round goes before those that have.
    """

    def __init__(self) -> None:
        self._items: dict[str | None, deque[Item]] = {}
        self._new: deque[str | None] = deque()
        self._served: deque[str | None] = deque()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, item: Item, *, ahead: bool = False) -> None:
        """With `ahead`, it goes before its tenant's other items."""
        if (tenant := current_tenant.get()) not in self._items:
            self._items[tenant] = deque()
            self._new.append(tenant)
        (self._items[tenant].appendleft if ahead else self._items[tenant].append)(item)
        self._length += 1

    @property
    def first(self) -> Item:
        return self._items[self._tenants()[0]][0]

    def pop(self) -> Item:
        self._served.append(tenant := self._tenants().popleft())
        item = self._items[tenant].popleft()
        self._length -= 1
        if not self._length:
            self._items.clear()
            self._served.clear()
        return item

    def _tenants(self) -> deque[str | None]:
        """Return the line whose first tenant has the next turn."""
        while not self._items[(line := self._new or self._served)[0]]:
            del self._items[line.popleft()]
        return line
