"""The routes that show a flow's deployed versions, and change them."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter

from agents_stream.client.client import Client
from agents_stream.client.rollouts import SHADOW_RUNS
from agents_stream.core.data import Data
from agents_stream.rollouts.deployer import Change
from agents_stream.rollouts.status import RolloutStatus, read_checked_log
from agents_stream.rollouts.tables import SHOWN_SIDES, Row, compare_sides
from agents_stream.runtime.deployments import KEY_VARIABLE
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict
from agents_stream.studio.routes.common import TheStudio, ValidFlow, check_version
from agents_stream.studio.routes.comparisons import ComparisonPage, ThePage
from agents_stream.studio.studio import Studio

router = APIRouter(prefix="/rollouts", tags=["Rollouts"])


class Rollout(Data):
    can_deploy: bool
    """Whether the studio has the deploy key."""
    status: RolloutStatus | None
    """As `versions --json` prints it, less `shadowed`. Null if the flow was never deployed."""
    rows: list[Row]
    """They compare the first three of its `sides`."""
    shadow: ComparisonPage | None


class Expected(Body):
    sequence: int | None = None
    """That of the latest deployment, or 0 for none. It answers 409 if another was made since."""


class Deploy(Expected):
    version: str | None = None
    """That of the saved flow. It answers 409 if that has changed."""


class CanaryStart(Deploy):
    share: float | str
    """Such as 0.1 or "10%"."""
    max_failures: float | str | None = None
    max_cost: float | None = None
    min_runs: int = 20


class ShadowStart(Deploy):
    max_runs: int = SHADOW_RUNS
    budget: float | None = None


class Retirement(Expected):
    version: str


@router.get("")
async def read_rollout(studio: TheStudio, page: ThePage) -> Rollout:
    """The versions, their runs compared, and what the shadow has found. It may be seconds old."""
    status = await studio.rollout.get()
    return Rollout(
        can_deploy=bool(os.environ.get(KEY_VARIABLE, "").strip()),
        status=status and status.replace(shadowed=[]),
        rows=compare_sides(status.sides[:SHOWN_SIDES] if status else []),
        shadow=page.of(status.shadowed) if status and status.history[-1].shadow else None,
    )


@router.post("/deploy")
async def deploy(given: Deploy, studio: TheStudio, flow: ValidFlow) -> Change:
    """Give the saved flow all new runs. It returns once every running worker has done so."""
    check_version(flow, given.version)
    async with _changing(studio, given) as client:
        return await client.rollouts.deploy(flow)


@router.post("/canary")
async def start_canary(given: CanaryStart, studio: TheStudio, flow: ValidFlow) -> Change:
    """Give the saved flow a share of new runs."""
    check_version(flow, given.version)
    async with _changing(studio, given) as client:
        return await client.rollouts.canary(
            flow, **given.model_dump(exclude={*Deploy.model_fields})
        )


@router.post("/shadow")
async def start_shadow(given: ShadowStart, studio: TheStudio, flow: ValidFlow) -> Change:
    """Have workers run the saved flow on copies of live events, with no effects."""
    check_version(flow, given.version)
    async with _changing(studio, given) as client:
        return await client.rollouts.shadow(flow, max_runs=given.max_runs, budget=given.budget)


@router.post("/rollback")
async def roll_back(given: Expected, studio: TheStudio) -> Change:
    """End the canary and the shadow. With neither, return to the version before."""
    async with _changing(studio, given) as client:
        return await client.rollouts.rollback()


@router.post("/retire")
async def retire(given: Retirement, studio: TheStudio) -> Change:
    """Let an old version's open runs go on under the current one."""
    async with _changing(studio, given) as client:
        return await client.rollouts.retire(given.version)


@asynccontextmanager
async def _changing(studio: Studio, given: Expected) -> AsyncIterator[Client]:
    """Yield a client, unless the caller has not seen the latest deployment."""
    async with studio.changing() as client:
        head = (await read_checked_log(studio.cluster, studio.name)).head
        if head and given.sequence not in (None, head.sequence):
            raise Conflict(
                f"Another change came first: {head.action} of {head.version}, by {head.by}. "
                "Nothing was changed. Look at the versions again."
            )
        yield client
