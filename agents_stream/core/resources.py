"""A container for what the steps in one process share, such as connections, models and sessions."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar, cast

Shared = TypeVar("Shared")


class Resources(AsyncExitStack):
    """Holds one object of each class, looked up by class. It is also the exit stack for them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        """The flow's folder, which its relative paths start from."""
        self._by_class: dict[type, Any] = {}

    def add(self, shared: Shared) -> Shared:
        self._by_class[type(shared)] = shared
        return shared

    def get(self, kind: type[Shared]) -> Shared | None:
        return cast(Shared | None, self._by_class.get(kind))

    def __getitem__(self, kind: type[Shared]) -> Shared:
        return cast(Shared, self._by_class[kind])
