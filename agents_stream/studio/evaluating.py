"""Runs evaluations as background jobs, which outlive the request that started them."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from agents_stream.evaluation import DataSet, Evaluation, History, evaluate
from agents_stream.evaluation.history import CaseResult
from agents_stream.evaluation.reruns import merged
from agents_stream.flow.flow import Flow
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import NotFound, failure_of

STOP_SECONDS = 10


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
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    done: int = 0
    errors: int = 0
    """How many of the cases that are done have an error."""
    total: int
    paused: str | None = None
    """The outage that its calls are waiting out."""
    is_trial: bool = False
    evaluation: str | None = None
    """The ID of the stored evaluation, once the job has finished, or was stopped after a case."""
    error: str | None = None


@dataclass(frozen=True)
class Work:
    """What a job evaluates."""

    flow: Flow
    saved: Flow
    agents: Sequence[Flow]
    data_set: DataSet
    earlier: Evaluation | None = None
    """In a rerun, the evaluation whose other cases are kept."""
    stop: asyncio.Event = field(default_factory=asyncio.Event)


class EvaluationJobs:
    """The studio's evaluation jobs, which are kept in memory until they are dismissed."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Job, asyncio.Event, asyncio.Task[None]]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [task for *_, task in self._jobs.values()]

    def all(self) -> list[Job]:
        return [job for job, *_ in self._jobs.values()]

    def start(self, asked: EvaluationStart, work: Work) -> Job:
        job = Job(
            **asked.model_dump(include={*EvaluationStart.model_fields}),
            id=uuid.uuid4().hex[:12],
            total=len(work.data_set.cases),
            is_trial=work.flow.version != work.saved.version,
        )
        self._jobs[job.id] = job, work.stop, asyncio.create_task(_run(job, work))
        return job

    def find(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            raise NotFound("There is no such job. It was dismissed, or the studio was restarted.")
        return self._jobs[job_id][0]

    async def stop(self, job_id: str) -> Job:
        """Return once the cases that had finished are stored."""
        job, stop, task = self._jobs[self.find(job_id).id]
        stop.set()
        await asyncio.wait([task])
        return job

    async def stop_all(self) -> None:
        """Like `stop`, but a job that takes over STOP_SECONDS, such as to load a model, is left."""
        for _, stop, _ in self._jobs.values():
            stop.set()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=STOP_SECONDS)

    def dismiss(self, job_id: str) -> None:
        if found := self._jobs.pop(job_id, None):
            found[2].cancel()


async def _run(job: Job, work: Work) -> None:
    try:
        job.evaluation = await _evaluate_and_store(job, work)
    except Exception as error:
        job.status, job.error = "failed", failure_of("evaluation", error)
    else:
        job.status = "finished" if job.done == job.total else "stopped"
    job.paused = None


async def _evaluate_and_store(job: Job, work: Work) -> str | None:
    def count(result: CaseResult) -> None:
        job.done += 1
        job.errors += bool(result.errors)

    def note_outage(reason: str | None) -> None:
        job.paused = reason

    evaluation = await evaluate(
        work.flow,
        work.data_set,
        node=job.node,
        agents=work.agents,
        real_tools=job.real_tools,
        on_case=count,
        on_outage=note_outage,
        stop=work.stop,
        saved=work.saved,
    )
    if not job.done:
        return None
    history = History(work.saved.name)
    if work.earlier:
        evaluation = await asyncio.to_thread(merged, work.earlier, evaluation, history)
    await asyncio.to_thread(history.add, evaluation)
    return evaluation.id
