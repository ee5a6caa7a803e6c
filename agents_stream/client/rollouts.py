"""`client.rollouts`: deploys, rollbacks, the state of a rollout, and replay."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Generic, TypeVar, get_args

from agents_stream.client.arguments import FlowSource, Timeout, as_flow, as_seconds
from agents_stream.core.component import parse_share
from agents_stream.core.errors import DeployError
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.flow.prices import check_prices
from agents_stream.rollouts import changes
from agents_stream.rollouts.deployer import Change, Deployer
from agents_stream.rollouts.replay import RealReplay, Replay
from agents_stream.rollouts.status import RolloutStatus, read_checked_log, read_status
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.deployments import RollbackRule
from agents_stream.runtime.kafka.runtime import KafkaRuntime
from agents_stream.steps.context import Status

WORKERS_SECONDS = 300
SHADOW_RUNS = 1000
MOST_RUNS = 100_000


Handle = TypeVar("Handle")


class Rollouts(Generic[Handle]):
    """A change that is refused raises DeployError. See docs/rollouts.md."""

    def __init__(
        self,
        runtime: KafkaRuntime,
        flow: Flow | Outline,
        start: Callable[[Mapping[str, Outgoing]], Awaitable[list[Handle]]],
    ) -> None:
        self._cluster = runtime.cluster
        self._own = flow
        self._name = flow.name
        self._start = start

    async def deploy(
        self, flow: FlowSource | None = None, *, timeout: Timeout = WORKERS_SECONDS
    ) -> Change:
        """Store a version, by default the client's, and give it all new runs.

        It returns once every running worker has done so, or raises after `timeout`.
        """
        return await self._deployer(timeout).deploy(self._flow(flow), changes.to_deploy)

    async def canary(
        self,
        flow: FlowSource | None = None,
        *,
        share: float | str,
        max_failures: float | str | None = None,
        max_cost: float | None = None,
        min_runs: int = 20,
        timeout: Timeout = WORKERS_SECONDS,
    ) -> Change:
        """Give a version a share of new runs, such as 0.1 or "10%". Past a limit, it is ended."""
        loaded, rule, share = self._flow(flow), None, _share(share)
        max_failures = None if max_failures is None else _share(max_failures)
        _require(0 < share <= 1, "`share` must be above 0 and at most 1, such as 0.1 for 10%")
        _require(0 <= (max_failures or 0) < 1, "`max_failures` must be a share, from 0 to under 1")
        _require(max_cost is None or max_cost > 0, "`max_cost` must be above 0")
        _require(min_runs >= 1, "`min_runs` must be at least 1")
        if max_cost is not None:
            check_prices(loaded, "--max-cost")
        if max_failures is not None or max_cost is not None:
            rule = RollbackRule(max_failures=max_failures, max_cost=max_cost, min_runs=min_runs)
        change = partial(changes.to_canary, share=share, rule=rule)
        return await self._deployer(timeout).deploy(loaded, change)

    async def shadow(
        self,
        flow: FlowSource | None = None,
        *,
        max_runs: int = SHADOW_RUNS,
        budget: float | None = None,
        timeout: Timeout = WORKERS_SECONDS,
    ) -> Change:
        """Have workers run a version on copies of live events, until either limit is reached."""
        loaded = self._flow(flow)
        _require(1 <= max_runs <= MOST_RUNS, f"`max_runs` must be from 1 to {MOST_RUNS:,}")
        _require(budget is None or budget > 0, "`budget` must be above 0")
        if budget is not None:
            check_prices(loaded)
        change = partial(changes.to_shadow, max_runs=max_runs, budget=budget)
        return await self._deployer(timeout).deploy(loaded, change)

    async def rollback(self, *, timeout: Timeout = WORKERS_SECONDS) -> Change:
        """End the canary and the shadow. With neither, return to the version before."""
        return await self._deployer(timeout).roll_back()

    async def retire(self, version: str, *, timeout: Timeout = WORKERS_SECONDS) -> Change:
        """Let the open runs of a version that is no longer live go on under the current one."""
        return await self._deployer(timeout).retire(version)

    async def find_version(self, name: str) -> str:
        """Return the deployed version that starts with `name`."""
        return changes.find_version(await read_checked_log(self._cluster, self._name), name)

    async def versions(self, *, since: datetime | Timeout = None) -> RolloutStatus:
        """Describe the versions, and compare their runs since a time or for a duration."""
        return await read_status(self._cluster, self._name, _moment(since))

    async def replay(
        self,
        flow: FlowSource | None = None,
        *,
        since: datetime | float | str | timedelta,
        until: datetime | Timeout = None,
        statuses: Collection[str] = (),
        limit: int = SHADOW_RUNS,
    ) -> Replay:
        """Find the newest finished runs that began in a window. Nothing runs yet."""
        start, end = _moment(since), _moment(until)
        assert start
        statuses = [statuses] if isinstance(statuses, str) else statuses
        known = get_args(Status)
        _require(set(statuses) <= set(known), f"a status is one of: {', '.join(known)}")
        _require(1 <= limit <= MOST_RUNS, f"`limit` must be from 1 to {MOST_RUNS:,}")
        _require(start < (end or datetime.now(UTC)), "`since` must be before `until`, and past")
        return await Replay.find(self._cluster, self._flow(flow), (start, end), statuses, limit)

    async def start(self, replay: RealReplay) -> list[Handle]:
        """Start the real runs that `Replay.prepare` has chosen. Their tools are called again."""
        return await self._start(replay.records)

    def _deployer(self, timeout: Timeout) -> Deployer:
        return Deployer(self._cluster, self._name, as_seconds(timeout) or WORKERS_SECONDS)

    def _flow(self, given: FlowSource | None) -> Flow:
        flow = self._own if given is None else as_flow(given)
        if not isinstance(flow, Flow):
            raise DeployError("This client has only an outline. Give the flow, or its file.")
        _require(flow.name == self._name, f"this client is for '{self._name}', not '{flow.name}'")
        return flow


def _moment(given: datetime | Timeout) -> datetime | None:
    """A duration counts back from now."""
    if isinstance(given, datetime):
        _require(given.tzinfo is not None, "a time needs its time zone")
        return given
    seconds = as_seconds(given)
    return None if seconds is None else datetime.now(UTC) - timedelta(seconds=seconds)


def _share(given: float | str) -> float:
    try:
        return parse_share(given) if isinstance(given, str) else given
    except ValueError as error:
        raise DeployError(f"{error}.") from None


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise DeployError(f"{rule[0].upper()}{rule[1:]}.")
