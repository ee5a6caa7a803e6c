"""Compares finished runs with what a version makes of their events, within a budget."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from agents_stream.core.jsonio import encode
from agents_stream.core.log import log
from agents_stream.engine.version import FlowVersion
from agents_stream.models.limiter import is_backfill
from agents_stream.models.pool import Models
from agents_stream.rollouts.differences import RunComparison
from agents_stream.rollouts.past_runs import (
    PastRun,
    find_events,
    find_recordings,
    follow_results,
    parsed,
    read_between,
)
from agents_stream.rollouts.releases import VersionLoader, open_family
from agents_stream.rollouts.shadow_run import ShadowRun
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.concurrency import cancel_and_wait
from agents_stream.runtime.deployments import Shadow, StoredVersion
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.runtime.kafka.worker.worker import Worker
from agents_stream.runtime.topics import Topics

BESIDE_LIVE_RUNS = 4
"""How many runs a deployed shadow has under way at once."""
CHUNK = 500
"""How many runs' recordings are read at once."""


@dataclass
class Budget:
    """What is left. No run starts once either part is used up."""

    runs: int
    cost: float | None

    @property
    def is_spent(self) -> bool:
        return self.runs <= 0 or (self.cost is not None and self.cost <= 0)

    def charge(self, comparison: RunComparison) -> None:
        self.cost = None if self.cost is None else self.cost - comparison.new.usage.cost


async def compare_runs(
    versions: Mapping[str, FlowVersion],
    runs: Iterable[PastRun],
    budget: Budget,
    at_once: int,
    make_way: Callable[[], Awaitable[None]] | None = None,
    *,
    masked: bool = True,
) -> AsyncGenerator[RunComparison, None]:
    """Yield each comparison as it is made.

    A deployed shadow gives `make_way`, which is awaited before each run and model call.
    """

    async def compare(past: PastRun) -> RunComparison:
        found = await (run := ShadowRun(versions, past, make_way)).compare()
        return run.masked(found) if masked else found

    running: set[asyncio.Task[RunComparison]] = set()
    waiting, finished = iter(runs), 0
    try:
        while True:
            # What a run costs is known only afterwards, so under a budget few start at first.
            room = at_once if budget.cost is None else min(at_once, 1 + finished // 10)
            while len(running) < room and not budget.is_spent and (past := next(waiting, None)):
                if make_way:
                    await make_way()
                budget.runs -= 1
                running.add(asyncio.create_task(compare(past)))
            if not running:
                return
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                finished += 1
                budget.charge(task.result())
                yield task.result()
    finally:
        await cancel_and_wait(running)


async def read_comparisons(cluster: Cluster, flow: str, shadow: Shadow) -> list[RunComparison]:
    """Return what a deployed shadow has found so far, each run once."""
    found: dict[str, RunComparison] = {}
    async for records in read_between(cluster, Topics(flow).shadow, shadow.since):
        ours = (e for e in parsed(records, RunComparison) if e.shadow_since == shadow.since)
        found |= {each.run_id: each for each in ours}
    return list(found.values())


async def run_shadow(
    worker: Worker, loader: VersionLoader, stored: StoredVersion, shadow: Shadow
) -> None:
    """Shadow live runs as they finish, until the budget is spent. It writes only comparisons."""
    cluster, name = loader.cluster, loader.flow
    done = await read_comparisons(cluster, name, shadow)
    budget, seen = Budget(shadow.max_runs - len(done), shadow.budget), {c.run_id for c in done}
    for comparison in done:
        budget.charge(comparison)
    if budget.is_spent:
        return
    is_backfill.set(True)
    # Its memory must not have learnt the live run's answer.
    async with (
        loader.unpack(stored) as flow,
        open_family(cluster, flow, loader.services, learnt_before=shadow.since) as versions,
        aclosing(follow_results(cluster, name, shadow.since)) as batches,
        aclosing(KafkaRuntime(cluster)) as runtime,
    ):
        models = [model for each in versions.values() for model in each.resources[Models].values()]

        async def make_way() -> None:
            while (
                worker.is_busy
                or worker.controls.flows[name].pauses
                or any(model.is_busy for model in models)
            ):
                await asyncio.sleep(0.1)

        while not budget.is_spent:
            live = [r for r in await anext(batches) if not (r.origin.row or r.run_id in seen)]
            for first in range(0, min(len(live), budget.runs), CHUNK):
                await make_way()
                runs = list(map(PastRun, live[first : first + min(CHUNK, budget.runs)]))
                await find_events(cluster, flow, runs)
                await find_recordings(cluster, flow, runs)
                comparing = compare_runs(versions, runs, budget, BESIDE_LIVE_RUNS, make_way)
                async with aclosing(comparing) as comparisons:
                    async for each in comparisons:
                        value = encode(each.replace(shadow_since=shadow.since))
                        await runtime.publish(
                            [Outgoing(Topics(name).shadow, each.run_id.encode(), value)]
                        )
    log.info("the shadow has spent its budget", flow=name, version=shadow.version)
