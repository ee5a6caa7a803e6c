"""Runs evaluations as background jobs, which outlive the request that started them."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Literal

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.evaluation import DataSet, History, evaluate
from agents_stream.evaluation.history import CaseResult
from agents_stream.flow.flow import Flow
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import NotFound


class EvaluationStart(Body):
    data_set: str
    """The data set's path, relative to the flow's folder."""
    node: str | None = None
    """A node to evaluate alone. By default it is the data set's `node`, or else the whole flow."""
    real_tools: bool = False
    """Also run tools that are neither simulated nor idempotent."""


class Job(EvaluationStart):
    """An evaluation that the studio has started, and its progress in cases."""

    id: str
    status: Literal["running", "finished", "failed"] = "running"
    done: int = 0
    total: int
    evaluation: str | None = None
    """The ID of the stored evaluation, once the job has finished."""
    error: str | None = None


class EvaluationJobs:
    """The studio's evaluation jobs, which are kept in memory until they are dismissed."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Job, asyncio.Task[None]]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [task for _, task in self._jobs.values()]

    def all(self) -> list[Job]:
        return [job for job, _ in self._jobs.values()]

    def start(
        self, asked: EvaluationStart, flow: Flow, data_set: DataSet, agents: Sequence[Flow]
    ) -> Job:
        job = Job(**vars(asked), id=uuid.uuid4().hex[:12], total=len(data_set.cases))
        self._jobs[job.id] = job, asyncio.create_task(_run(job, flow, data_set, agents))
        return job

    def find(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            raise NotFound("There is no such job. It was dismissed, or the studio was restarted.")
        return self._jobs[job_id][0]

    def dismiss(self, job_id: str) -> None:
        if found := self._jobs.pop(job_id, None):
            found[1].cancel()


async def _run(job: Job, flow: Flow, data_set: DataSet, agents: Sequence[Flow]) -> None:
    def count(_: CaseResult) -> None:
        job.done += 1

    try:
        evaluation = await evaluate(
            flow, data_set, node=job.node, agents=agents, real_tools=job.real_tools, on_case=count
        )
        History(flow.name).add(evaluation)
    except AgentsStreamError as error:
        job.status, job.error = "failed", str(error)
    except Exception as error:
        log.exception("evaluation failed")
        job.status, job.error = "failed", describe(error)
    else:
        job.status, job.evaluation = "finished", evaluation.id
