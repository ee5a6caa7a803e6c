"""The routes that start evaluations, and read and compare stored ones."""

import asyncio

from fastapi import APIRouter

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.evaluation import History, compare, load_data_set
from agents_stream.studio.data_sets import DataSets
from agents_stream.studio.evaluating import EvaluationStart, Job
from agents_stream.studio.routes.common import TheStudio, ValidFlow

router = APIRouter(tags=["Evaluate"])


class Compared(Data):
    scores: dict[str, tuple[float, float]]
    """Each case's score, before and after."""
    difference: float
    interval: tuple[float, float]
    """The 95% confidence interval of the difference, by a paired t-test."""
    verdict: str


@router.post("/evaluation-jobs", status_code=202)
async def start_evaluation(start: EvaluationStart, studio: TheStudio, flow: ValidFlow) -> Job:
    """Score the saved flow, or one of its nodes, on a data set."""
    path = DataSets(flow).path_of(start.data_set)
    data_set = await asyncio.to_thread(load_data_set, path, flow, node=start.node)
    return studio.jobs.start(start, flow, data_set, studio.workspace.agents)


@router.get("/evaluation-jobs")
async def list_evaluation_jobs(studio: TheStudio) -> list[Job]:
    """List the jobs that this studio has started."""
    return studio.jobs.all()


@router.get("/evaluation-jobs/{job_id}")
async def read_evaluation_job(job_id: str, studio: TheStudio) -> Job:
    """Return a job's status and progress."""
    return studio.jobs.find(job_id)


@router.delete("/evaluation-jobs/{job_id}", status_code=204)
async def dismiss_evaluation_job(job_id: str, studio: TheStudio) -> None:
    """Remove a job, and stop it if it is still running. A stored evaluation is kept."""
    studio.jobs.dismiss(job_id)


@router.get("/evaluations")
def list_evaluations(studio: TheStudio) -> list[dict[str, Json]]:
    """List stored evaluations, newest first, as `evals list --json` does, with `case_count`."""
    stored = reversed(History(studio.name).all())
    return [each.summary() | {"case_count": len(each.cases)} for each in stored]


@router.get("/evaluations/{evaluation_id}")
def read_evaluation(evaluation_id: str, studio: TheStudio) -> dict[str, Json]:
    """Return a stored evaluation as `eval --json` prints it, with each case's `score`."""
    evaluation = History(studio.name).find(evaluation_id)
    cases = [case.model_dump(mode="json") | {"score": case.score} for case in evaluation.cases]
    return evaluation.summary() | {"cases": cases}


@router.get("/evaluations/{evaluation_id}/comparison")
def compare_evaluations(evaluation_id: str, before: str, studio: TheStudio) -> Compared:
    """Compare an evaluation with the earlier one named by `before`, case by case."""
    found = compare(*map(History(studio.name).find, (before, evaluation_id)))
    return Compared(**vars(found), verdict=found.verdict)
