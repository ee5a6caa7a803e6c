"""The routes that run past events again under the saved flow: as shadows, or for real."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import Field

from agents_stream.client.rollouts import SHADOW_RUNS
from agents_stream.core.data import Data
from agents_stream.core.wording import plural
from agents_stream.evaluation.capture import add_changed_runs, check_data_set
from agents_stream.flow.flow import Flow
from agents_stream.flow.prices import check_prices
from agents_stream.rollouts.replay import Replay
from agents_stream.steps.context import Status
from agents_stream.studio.bodies import Body
from agents_stream.studio.data_sets import DataSets
from agents_stream.studio.errors import Conflict, NotFound
from agents_stream.studio.replaying import PastRuns, ReplayJob, ReplayState
from agents_stream.studio.routes.common import TheStudio, ValidFlow, check_version
from agents_stream.studio.routes.comparisons import ComparisonPage, ThePage
from agents_stream.studio.studio import Studio

router = APIRouter(prefix="/replay", tags=["Rollouts"])


class Window(Body):
    since: datetime
    until: datetime | None = None
    statuses: list[Status] = []
    """An empty list stands for any."""
    limit: int = SHADOW_RUNS
    """The newest are taken."""


class ShadowReplay(Window):
    budget: float | None = Field(None, gt=0)
    """It stops at this cost."""


class RealRuns(Window):
    version: str | None = None
    """That of the saved flow. It answers 409 if that has changed."""
    dry_run: bool = False
    """Count, and start nothing."""
    yes: bool = False
    """Needed for all but a dry run."""


class ReplayView(ComparisonPage):
    past: PastRuns
    state: ReplayState
    error: str | None


class StartedAgain(Data):
    past: PastRuns
    runs: dict[str, str]
    """The ID of each original, by that of its new run. In a dry run, none of these exists."""
    left_out: dict[str, int]
    """How many can't be started again, by the reason."""


class CaseChoice(Body):
    data_set: str
    """Its path from the flow's folder. It is made if there is none."""
    expect_new: bool = False
    """Whether the cases expect the new answers, and not the old."""


class CasesAdded(Data):
    cases: int
    notes: list[str]


@router.post("", status_code=202)
async def start_replay(given: ShadowReplay, studio: TheStudio, flow: ValidFlow) -> PastRuns:
    """Run past events in the studio's process, with no effects. This replaces the last replay."""
    if given.budget:
        check_prices(flow)
    past = await _find(studio, flow, given)
    if studio.replay and studio.replay.state == "running":
        raise Conflict("A replay is under way. Stop it, or wait for it to end.")
    studio.replay = ReplayJob(past, given.budget)
    return studio.replay.past


@router.get("")
async def read_replay(studio: TheStudio, page: ThePage) -> ReplayView | None:
    """The last replay, as far as it has come. Null if there was none since the studio started."""
    if not (job := studio.replay):
        return None
    return ReplayView(**vars(page.of(job.found)), past=job.past, state=job.state, error=job.error)


@router.post("/stop", status_code=204)
async def stop_replay(studio: TheStudio) -> None:
    """What it has compared is kept."""
    await _last(studio).stop()


@router.post("/cases")
async def add_replayed_cases(given: CaseChoice, studio: TheStudio) -> CasesAdded:
    """Add the last replay's changed runs to a data set."""
    job = _last(studio)
    path = DataSets(job.flow).path_of(given.data_set, may_be_new=True)
    check_data_set(path, job.flow)
    changed = [each for each in job.found if each.verdict == "changed"]
    async with studio.client() as client:
        cases, notes = await add_changed_runs(client, job.flow, changed, path, new=given.expect_new)
    return CasesAdded(cases=cases, notes=notes)


@router.post("/runs")
async def start_runs_again(given: RealRuns, studio: TheStudio, flow: ValidFlow) -> StartedAgain:
    """Start real runs of past events. Their tools take effect again."""
    check_version(flow, given.version)
    real = await (past := await _find(studio, flow, given)).prepare()
    if not given.dry_run:
        if not given.yes:
            runs = plural(len(real.originals), "real run")
            raise Conflict(f'This starts {runs}. Send it again with "yes": true.')
        async with studio.changing() as client:
            await client.rollouts.start(real)
        studio.sent += real.originals
    originals = {new: old.result.run_id for new, old in real.originals.items()}
    return StartedAgain(past=PastRuns.of(past), runs=originals, left_out=real.left_out)


async def _find(studio: Studio, flow: Flow, given: Window) -> Replay:
    async with studio.client() as client:
        return await client.rollouts.replay(
            flow, **given.model_dump(include={*Window.model_fields})
        )


def _last(studio: Studio) -> ReplayJob:
    if not studio.replay:
        raise NotFound("There has been no replay since the studio started. Start one.")
    return studio.replay
