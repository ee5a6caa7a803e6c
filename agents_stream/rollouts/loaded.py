"""The versions that a following worker has in memory, and the engines that run them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from agents_stream.core.log import log
from agents_stream.engine.controls import Controls
from agents_stream.engine.engine import Engine
from agents_stream.engine.version import FlowVersion
from agents_stream.engine.versions import Share
from agents_stream.rollouts.releases import Release, VersionLoader
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.deployments import DeployLog, StoredVersion


class LoadedVersions:
    """Loads a version when it is wanted or a run needs it. It is the engines' VersionStore."""

    def __init__(
        self,
        loader: VersionLoader,
        deploys: DeployLog,
        nodes: Collection[str] | None,
        controls: Controls,
        on_change: Callable[[], None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.releases: dict[str, Release] = {}
        """By digest, whether they are loaded, loading or failing."""
        self.engines: dict[str, Engine] = {}
        """By name: the flow, once it has a current version, and each that a loaded one calls."""
        self.current: Release | None = None
        self.canary: tuple[Release, float] | None = None
        self._loader, self._deploys, self._nodes = loader, deploys, nodes
        self._controls = controls
        self._on_change, self._on_error = on_change, on_error
        self._background = Background(on_error)
        self._tasks: dict[Release, asyncio.Task[None]] = {}
        self._awaited: Counter[tuple[str, Release]] = Counter()
        self._changed = asyncio.Event()

    def want(self, stored: StoredVersion) -> Release:
        """Begin to load a version, or put off its unloading."""
        if not (release := self.releases.get(stored.digest)):
            release = self.releases[stored.digest] = Release(stored)
            holding = release.hold(self._loader, self._nodes, self._note_change, self._on_error)
            self._tasks[release] = self._background.spawn(holding)
        release.wanted_at = time.monotonic()
        return release

    def route(self, current: Release, canary: tuple[Release, float] | None) -> None:
        """Give new runs to these loaded versions."""
        if (current, canary) != (self.current, self.canary):
            self.current, self.canary = current, canary
            self._update_engines()
            shares = {"canary": canary[0].stored.version, "share": canary[1]} if canary else {}
            log.info("serving", flow=self._deploys.flow, version=current.stored.version, **shares)

    def withdraw(self, release: Release) -> asyncio.Task[None]:
        """Take a version from the engines. Cancelling the task that this returns closes it."""
        del self.releases[release.stored.digest]
        self._update_engines()
        if release.flows:
            log.info("version unloaded", flow=self._deploys.flow, version=release.stored.version)
        return self._tasks.pop(release)

    async def aclose(self) -> None:
        self._background.cancel()
        await self._background.wait()

    def has(self, flow: str, version: str) -> bool:
        return any(self._stored_with(flow, version))

    async def load(self, flow: str, version: str) -> None:
        while version not in self.engines[flow].versions.loaded and (
            stored := next(self._stored_with(flow, version), None)
        ):
            self._awaited[key := (flow, self.want(stored))] += 1
            try:
                with suppress(TimeoutError):  # it must stay wanted, and may be retired meanwhile
                    async with asyncio.timeout(1):
                        await self._changed.wait()
            finally:
                self._awaited[key] -= 1
                if not self._awaited[key]:
                    del self._awaited[key]

    def outage(self, flow: str) -> str | None:
        for name, release in list(self._awaited):
            if name == flow and release.problem:
                version = release.stored.version
                return (
                    f"Runs wait for version {version}, which can't be loaded: {release.problem} "
                    f"If that can't be mended, `retire FILE {version}` moves them on."
                )
        return None

    def _stored_with(self, flow: str, version: str) -> Iterator[StoredVersion]:
        """Yield the deployed versions that have this version of the flow, newest first."""
        deploys = self._deploys
        if flow == deploys.flow:
            found = [deploys.versions[version]] if version in deploys.versions else []
        else:
            found = [e for e in reversed(deploys.versions.values()) if e.flows.get(flow) == version]
        return (each for each in found if each.version not in deploys.retired)

    def _note_change(self) -> None:
        self._update_engines()
        self._changed.set()
        self._changed = asyncio.Event()
        self._on_change()

    def _update_engines(self) -> None:
        if self.current is None:
            return
        live = [*(self.canary or ())[:1], self.current]
        # Where two hold the same version of a flow, the later counts.
        others = sorted(self.releases.values(), key=self._is_deployed)
        by_flow: dict[str, dict[str, FlowVersion]] = {name: {} for name in self.engines}
        for release in (*others, *live):
            for name, version in release.flows.items():
                loaded = by_flow.setdefault(name, {})
                loaded.pop(version.flow.version, None)
                loaded[version.flow.version] = version
        for name, loaded in by_flow.items():
            if name not in self.engines:
                self.engines[name] = Engine(next(iter(loaded.values())), self, self._controls)
            versions = self.engines[name].versions
            versions.current = next(reversed(loaded.values()), versions.current)
            versions.loaded = loaded
        root = self._deploys.flow
        share = Share(self.canary[0].flows[root], self.canary[1]) if self.canary else None
        self.engines[root].versions.canary = share

    def _is_deployed(self, release: Release) -> bool:
        return self._deploys.versions.get(release.stored.version) == release.stored
