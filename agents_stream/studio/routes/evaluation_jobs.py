"""The routes that start, watch and stop evaluations."""

import asyncio
from os.path import relpath

from fastapi import APIRouter

from agents_stream.core.errors import AgentsStreamError
from agents_stream.evaluation import History, load_data_set
from agents_stream.evaluation.reruns import unscored_cases
from agents_stream.studio.bodies import Body
from agents_stream.studio.data_sets import DataSets
from agents_stream.studio.evaluating import EvaluationStart, Job, Work
from agents_stream.studio.routes.common import Edit, TheStudio, ValidFlow
from agents_stream.studio.trials import TrialPrompt, as_evaluated, with_draft, with_prompt

router = APIRouter(tags=["Evaluate"])


class NewEvaluation(EvaluationStart):
    trial: TrialPrompt | None = None
    """Prompts to try in place of an agent's saved ones."""
    draft: Edit | None = None
    """Or else a whole flow to try, as `flow/check` takes it."""


class Rerun(Body):
    real_tools: bool = False
    """Also run tools that are neither simulated nor idempotent."""


@router.post("/evaluation-jobs", status_code=202)
async def start_evaluation(start: NewEvaluation, studio: TheStudio, saved: ValidFlow) -> Job:
    """Score the flow, or one of its nodes, on a data set. A trial or a draft saves nothing."""

    def prepare() -> Work:
        flow = saved
        if start.trial and start.draft:
            raise AgentsStreamError("Give either `trial` or `draft`.")
        if start.trial:
            flow = with_prompt(studio.workspace, saved, start.trial)
        elif start.draft:
            flow = with_draft(studio.workspace, start.draft.revision, start.draft.content)
        data_set = load_data_set(DataSets(saved).path_of(start.data_set), flow, node=start.node)
        return Work(flow, saved, studio.workspace.agents, data_set)

    return studio.jobs.start(start, await asyncio.to_thread(prepare))


@router.post("/evaluations/{evaluation_id}/rerun", status_code=202)
async def rerun_evaluation(
    evaluation_id: str, rerun: Rerun, studio: TheStudio, saved: ValidFlow
) -> Job:
    """Run the cases that had an error or were stopped, and store them with the others, anew.

    It is refused if the flow has changed since, or a case that has a score.
    """

    def prepare() -> tuple[EvaluationStart, Work]:
        earlier = History(studio.name).find(evaluation_id)
        name = relpath(earlier.data_set_path or earlier.data_set, saved.path.parent.resolve())
        if name.startswith(".."):
            raise AgentsStreamError(
                f"The studio reads only data sets in the flow's folder, and {earlier.data_set} is "
                f"not there. Use `agents-stream eval` with `--rerun {earlier.id}`."
            )
        flow = as_evaluated(studio.workspace, saved, earlier)
        data_set = load_data_set(DataSets(saved).path_of(name), flow, node=earlier.node)
        unscored = unscored_cases(earlier, flow, data_set)
        start = EvaluationStart(data_set=name, node=earlier.node, real_tools=rerun.real_tools)
        return start, Work(flow, saved, studio.workspace.agents, unscored, earlier)

    return studio.jobs.start(*await asyncio.to_thread(prepare))


@router.get("/evaluation-jobs")
async def list_evaluation_jobs(studio: TheStudio) -> list[Job]:
    """List the jobs that this studio has started."""
    return studio.jobs.all()


@router.get("/evaluation-jobs/{job_id}")
async def read_evaluation_job(job_id: str, studio: TheStudio) -> Job:
    """Return a job's status and progress."""
    return studio.jobs.find(job_id)


@router.post("/evaluation-jobs/{job_id}/stop")
async def stop_evaluation_job(job_id: str, studio: TheStudio) -> Job:
    """Stop a job, and store the cases that have finished, if any have."""
    return await studio.jobs.stop(job_id)


@router.delete("/evaluation-jobs/{job_id}", status_code=204)
async def dismiss_evaluation_job(job_id: str, studio: TheStudio) -> None:
    """Remove a job. One that is still running stores nothing. A stored evaluation is kept."""
    studio.jobs.dismiss(job_id)
