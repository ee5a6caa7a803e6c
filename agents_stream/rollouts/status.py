"""Gathers what `versions` shows: each version's part, its workers, and how its runs fare."""

from collections import Counter
from contextlib import suppress
from datetime import datetime
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.core.errors import SetupError
from agents_stream.rollouts.changes import head_of
from agents_stream.rollouts.differences import RunComparison
from agents_stream.rollouts.open_runs import open_runs
from agents_stream.rollouts.shadow import read_comparisons
from agents_stream.rollouts.sides import Side, measure_sides
from agents_stream.runtime.deployments import DeployLog, Deployment, WorkerReport, deploy_keys
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import followers, read_deploy_log


class VersionStatus(Data):
    version: str
    role: Literal["current", "canary", "shadow", "earlier", "retired", "never deployed"]
    share: float
    """Of new runs."""
    deployed_at: datetime | None
    open_runs: int
    loaded_by: int
    """How many workers have it in memory."""


class RolloutStatus(Data):
    """A deployed flow's versions."""

    flow: str
    is_verified: bool
    """Whether signatures were checked, which needs the deploy key."""
    history: list[Deployment]
    """Oldest first. The last says what is live."""
    versions: list[VersionStatus]
    """Newest first."""
    workers: list[WorkerReport]
    refused: dict[str, int]
    """How many of the deploy log's records take no effect, by reason."""
    since: datetime
    """The sides have the runs that began from then on."""
    sides: list[Side]
    shadowed: list[RunComparison]
    """What the latest shadow has found."""


async def read_checked_log(cluster: Cluster, flow: str) -> DeployLog:
    """Read the deploy log, and check its signatures if this process has the key."""
    keys = None
    with suppress(SetupError):
        keys = deploy_keys()
    return await read_deploy_log(cluster, flow, keys)


async def read_status(cluster: Cluster, flow: str, since: datetime | None) -> RolloutStatus:
    """By default, the sides count from the start of the latest canary or deploy."""
    head = head_of(log := await read_checked_log(cluster, flow))
    workers = [log.reports[w] for w in sorted(await followers(cluster, flow)) if w in log.reports]
    runs = await open_runs(cluster, flow)
    deployed_at = {each.version: each.at for each in log.history if each.stored}
    names = dict.fromkeys([*head.serving, *reversed(log.versions), *runs])
    versions = [
        VersionStatus(
            version=name,
            role=_role_of(name, log),
            share=_share_of(name, head),
            deployed_at=deployed_at.get(name),
            open_runs=runs[name],
            loaded_by=sum(name in worker.loaded for worker in workers),
        )
        for name in names
    ]
    last = next(e for e in reversed(log.history) if e.action in ("deploy", "canary"))
    start = last.canary.since if last.canary else last.at
    since, sides = await measure_sides(cluster, flow, log.versions, since or start)
    order = [*names, *(side.version for side in sides)]
    return RolloutStatus(
        flow=flow,
        is_verified=log.keys is not None,
        history=log.history,
        versions=versions,
        workers=workers,
        refused=Counter(log.refused.values()),
        since=since,
        sides=sorted(sides, key=lambda side: order.index(side.version)),
        shadowed=await read_comparisons(cluster, flow, head.shadow) if head.shadow else [],
    )


def _role_of(version: str, log: DeployLog) -> str:
    head = head_of(log)
    roles = {
        "current": version == head.current,
        "canary": head.canary and version == head.canary.version,
        "shadow": head.shadow and version == head.shadow.version,
        "retired": version in log.retired,
        "earlier": version in log.versions,
    }
    return next((role for role, holds in roles.items() if holds), "never deployed")


def _share_of(version: str, head: Deployment) -> float:
    canary = head.canary.share if head.canary else 0
    return 1 - canary if version == head.current else canary if version in head.serving else 0
