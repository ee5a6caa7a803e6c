"""Erases the runs that `forget` has named from the monitor's store."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import NoReturn

from agents_stream.core.settings import store_path
from agents_stream.engine.controls import AnyControl, Cancel
from agents_stream.monitor.writer import StoreInUse, StoreWriter
from agents_stream.runtime.concurrency import checking
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.controls import ControlFollower


class ForgottenRuns:
    """Follows the controls of a flow and of its callers, and passes their erasures to the store."""

    def __init__(self, writer: StoreWriter) -> None:
        self._writer = writer
        self._named: set[str] = set()
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    @asynccontextmanager
    async def following(self, cluster: Cluster, flow: str) -> AsyncIterator[None]:
        """The block is entered once earlier erasures hold, so a rebuild brings no run back."""
        async with aclosing(ControlFollower(cluster, None, self._fail)) as follower:
            follower.controls.listeners.add(self._on_control)
            await checking(follower.follow(flow), self._raise_if_failed)
            self._erase()
            yield

    async def run(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._raise_if_failed()
            self._erase()

    def _on_control(self, control: AnyControl) -> None:
        if isinstance(control, Cancel) and control.forgets:
            self._named.update(control.forgotten)
            self._changed.set()

    def _erase(self) -> None:
        self._changed.clear()
        named, self._named = self._named, set()
        self._writer.forget(named)

    def _fail(self, error: BaseException) -> None:
        self._failure = error
        self._changed.set()

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure


def erase_from_idle_stores(flows: Iterable[str], run_ids: Collection[str]) -> None:
    """Erase runs from this home's stores. A monitor that is running does that by itself."""
    for path in filter(lambda path: path.exists(), map(store_path, flows)):
        with suppress(StoreInUse), StoreWriter.open(path) as writer:
            writer.forget(run_ids)
