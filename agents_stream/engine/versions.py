"""The versions of a flow that an engine has loaded, and which of them a run gets."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from agents_stream.core.hashes import stable_id
from agents_stream.engine.version import FlowVersion
from agents_stream.steps.context import RunContext


class VersionStore(Protocol):
    """The deployed versions of a flow and of those that it calls, whether loaded or not."""

    def has(self, flow: str, version: str) -> bool: ...

    async def load(self, flow: str, version: str) -> None:
        """Return once the flow's engine has the version, or the store no longer has it."""

    def outage(self, flow: str) -> str | None:
        """Why runs are waiting for a version that can't be loaded, if any are."""


class Share(NamedTuple):
    """A canary, and the fraction of new runs that it gets."""

    version: FlowVersion
    fraction: float


class Versions:
    """A run keeps its version if that is loaded or deployed, and else goes on under `current`."""

    def __init__(self, current: FlowVersion, store: VersionStore | None) -> None:
        self.current = current
        self.canary: Share | None = None
        self.loaded: Mapping[str, FlowVersion] = {current.flow.version: current}
        """It is replaced and never changed, so that others can tell when it is new."""
        self.store = store
        self._name = current.flow.name
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def add(self, version: FlowVersion) -> None:
        """Give all new runs to this version."""
        self.current, self.loaded = version, {**self.loaded, version.flow.version: version}

    @property
    def outage(self) -> str | None:
        return self.store.outage(self._name) if self.store else None

    @property
    def upstream_fields(self) -> set[str]:
        """What any loaded version reads of an event's record."""
        return {name for each in self.loaded.values() for name in each.flow.upstream_fields}

    def is_pinned(self, version: str | None) -> bool:
        """Whether the version is a deployed one, and so is loaded whenever a run needs it."""
        return bool(version and self.store and self.store.has(self._name, version))

    def takes_new_runs(self, version: str) -> bool:
        return self.loaded.get(version) in (self.current, *(self.canary or ())[:1])

    def for_new(self, name: str) -> FlowVersion:
        """Return the version for a new run, by its conversation's key or else its ID."""
        canary = self.canary
        # A larger share keeps all that a smaller one had, and each canary gets other keys.
        if canary and _fraction(canary.version.flow.version, name) < canary.fraction:
            return canary.version
        return self.current

    def for_queued(self, name: str, queued: RunContext, *, keeps: bool) -> FlowVersion:
        """As `for_new`, for an event that was read earlier. If need be it keeps that version."""
        chosen = self.for_new(name)
        if keeps or not chosen.starter.can_begin(queued):
            return self.loaded.get(queued.flow_version, chosen)
        return chosen

    def of(self, version: str | None, name: str | None = None) -> FlowVersion:
        """Return the version if it is loaded; else that for a new run by `name`, or the current."""
        return self.loaded.get(version or "") or (self.for_new(name) if name else self.current)

    async def load(self, key: str, needed: Callable[[], Iterable[str | None]]) -> None:
        """Wait until each deployed version among `needed` is loaded.

        Callers with the same key go on in the order in which they came.
        """
        if not self.store or (key not in self._turns and not self._missing(needed())):
            return
        async with self._turns.setdefault(key, asyncio.Lock()):
            while missing := self._missing(needed()):
                await self.store.load(self._name, missing[0])

    def _missing(self, versions: Iterable[str | None]) -> list[str]:
        return [v for v in versions if v and v not in self.loaded and self.is_pinned(v)]


def _fraction(*parts: str) -> float:
    return int(stable_id(*parts)[:8], 16) / 2**32
