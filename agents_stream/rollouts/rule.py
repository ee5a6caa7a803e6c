"""Rolls a canary back when its finished runs fail too often, or cost too much."""

import asyncio
from contextlib import aclosing

from agents_stream.core.log import log
from agents_stream.rollouts.changes import to_end_canary
from agents_stream.rollouts.past_runs import follow_results
from agents_stream.runtime.deployments import Canary, DeployLog, RollbackRule, signed
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.runtime import publish_each


def breach(rule: RollbackRule, runs: int, failed: int, cost: float) -> str | None:
    """Return which limit these runs have passed, if any."""
    if runs < rule.min_runs:
        return None
    if rule.max_failures is not None and failed / runs > rule.max_failures:
        return f"{failed:,} of {runs:,} runs failed, and the limit is {rule.max_failures * 100:g}%."
    if rule.max_cost is not None and cost / runs > rule.max_cost:
        return f"{runs:,} runs cost {cost / runs:.3g} each, and the limit is {rule.max_cost:g}."
    return None


async def enforce_rule(cluster: Cluster, deploys: DeployLog, canary: Canary) -> None:
    """Watch the canary's results until it is rolled back."""
    assert canary.rule and deploys.keys
    runs, failed, cost, reason = 0, 0, 0.0, None
    following = follow_results(cluster, deploys.flow, canary.since, canary.version)
    async with aclosing(following) as batches:
        while reason is None:
            for result in await anext(batches):
                runs, failed = runs + 1, failed + (result.status == "failed")
                cost += result.usage.cost
                reason = reason or breach(canary.rule, runs, failed, cost)
    log.error("rolling the canary back", flow=deploys.flow, version=canary.version, reason=reason)
    # Another change may come first, and leave the canary as it is.
    while deploys.head and deploys.head.canary == canary:
        await publish_each(cluster, signed(to_end_canary(deploys, canary, reason), deploys.keys[0]))
        await asyncio.sleep(2)
