import asyncio
from collections import Counter
from datetime import datetime
from typing import Annotated, get_args

from fastapi import APIRouter, Path, Query

from agents_stream.client.dead_letters import in_chunks
from agents_stream.core.data import Data
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Result, Trace
from agents_stream.flow.graph import START
from agents_stream.runtime.pending import PendingStep
from agents_stream.steps.context import Cause, Status
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import NotFound
from agents_stream.studio.routes.common import TheStudio, ValidFlow

router = APIRouter(tags=["Runs"])

RunId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
ChildFlow = Annotated[str | None, Query(description="For a child run, its own flow.")]
SHOWN_LETTERS = 200


class RunStart(Body):
    event: dict[str, Json]
    key: str | None = None
    """The Kafka record's key."""


class Started(Data):
    run_id: str


class RunView(Data):
    run_id: str
    """For the ID of a merged or delivered event, that of the run which took it."""
    status: str
    """A result's status, or `queued`, `running` or `waiting`."""
    steps: list[Trace]
    """Every attempt, in the order in which they began."""


class Letter(Data):
    run_id: str
    event_id: str | int | None
    error: Cause
    failed_at: datetime
    can_retry: bool


class CauseCount(Data):
    code: str
    node: str
    count: int


class DeadLetters(Data):
    causes: list[CauseCount]
    letters: list[Letter]
    """The newest 200."""


class RetryChoice(Body):
    """An empty list stands for any."""

    causes: list[str] = []
    nodes: list[str] = []
    runs: list[str] = []


class Retries(Data):
    runs: dict[str, str]
    """The ID of each new run, by that of the failed one."""
    too_large: list[str]
    """Runs whose state was not kept. Send their events again."""
    stale: list[str] = []
    """Runs whose conversation has moved on. Only `dead retry --force` retries those."""


@router.post("/runs", status_code=202)
async def start_run(start: RunStart, studio: TheStudio, flow: ValidFlow) -> Started:
    """Publish one event, if it fits the flow's input fields."""
    try:
        flow.input_shape.accept(start.event)
    except ValueError as error:
        raise AgentsStreamError(f"The event doesn't fit the flow's input: {error}.") from None
    async with studio.client(flow) as client:
        # Not live, so that the studio's own workers may serve it.
        handle = await client.start(start.event, key=start.key, live=False, strict=True)
    studio.sent.append(handle.run_id)
    return Started(run_id=handle.run_id)


@router.get("/runs/{run_id}")
async def read_run(run_id: RunId, studio: TheStudio, flow: ChildFlow = None) -> RunView:
    """From the monitor's store if that is live and has it, and otherwise from the trace topic."""
    if flow is None and (await asyncio.to_thread(studio.store.pulse)).alive:
        stored = await asyncio.to_thread(studio.store.run, run_id)
        if stored:
            steps = [attempt.trace for attempt in stored.attempts]
            return RunView(run_id=run_id, status=stored.run.status, steps=steps)
    history = await studio.history(run_id, flow)
    if not (history.steps or history.result or run_id in studio.sent):
        # A retry or a child run whose first step is stuck has no trace yet.
        async with studio.client() as client:
            pending = await client.pending_steps(run_id, flow=flow, steps=[])
        if all(step.node == START for step in pending):
            raise NotFound(f"There is no run {run_id} on this broker. Its traces may have expired.")
    own_id = history.steps[0].run_id if history.steps else run_id
    return RunView(run_id=own_id, status=history.status, steps=history.steps)


@router.get("/runs/{run_id}/result")
async def read_run_result(run_id: RunId, studio: TheStudio) -> Result | None:
    """The record on the results topic. Null until it is committed, and for a child run."""
    async with studio.client() as client:
        return await client.result_of(run_id)


@router.get("/runs/{run_id}/pending")
async def read_pending_steps(
    run_id: RunId, studio: TheStudio, flow: ChildFlow = None
) -> list[PendingStep]:
    """The steps that are queued or under way, with their attempts and what holds them up."""
    run = await read_run(run_id, studio, flow)
    if run.status in get_args(Status):
        return []
    async with studio.client() as client:
        return await client.pending_steps(run.run_id, flow=flow, steps=run.steps)


@router.get("/runs/{run_id}/retry")
async def read_retry(run_id: RunId, studio: TheStudio) -> Started | None:
    """The run that retries this one. Null unless a retry has been asked for."""
    async with studio.client() as client:
        retry = await client.retried_as(run_id)
    if retry and retry not in studio.sent:
        studio.sent.append(retry)  # its first trace may be long in coming
    return Started(run_id=retry) if retry else None


@router.get("/dead-letters")
async def list_dead_letters(studio: TheStudio) -> DeadLetters:
    """The failures that have not been retried, counted by cause."""
    counts: Counter[tuple[str, str]] = Counter()
    letters: list[Letter] = []
    async with studio.client() as client:
        async for letter in client.dead_letters():
            counts[letter.error.code, letter.error.node] += 1
            letters.append(Letter(**vars(letter), can_retry=letter.can_retry))
            if len(letters) > 10 * SHOWN_LETTERS:
                letters = _newest(letters)
    causes = [CauseCount(code=code, node=node, count=n) for (code, node), n in counts.most_common()]
    return DeadLetters(causes=causes, letters=_newest(letters))


@router.post("/dead-letters/retries", status_code=202)
async def retry_dead_letters(choice: RetryChoice, studio: TheStudio) -> Retries:
    """Start a new run for each, at the node that failed. A failure is retried once."""
    retries = Retries(runs={}, too_large=[])
    filters = {name: values for name, values in vars(choice).items() if values}
    async with studio.client() as client:
        async for letters in in_chunks(client.dead_letters(**filters)):
            stale = [letter.run_id for letter in await client.stale_letters(*letters)]
            retries.stale += stale
            kept = [each for each in letters if each.can_retry and each.run_id not in stale]
            for letter, handle in zip(kept, await client.retry(*kept), strict=True):
                retries.runs[letter.run_id] = handle.run_id
            retries.too_large += [letter.run_id for letter in letters if not letter.can_retry]
    if choice.runs and not (retries.runs or retries.too_large or retries.stale):
        raise NotFound("That run has no dead letter, or it was retried already.")
    studio.sent += retries.runs.values()
    return retries


def _newest(letters: list[Letter]) -> list[Letter]:
    return sorted(letters, key=lambda letter: letter.failed_at, reverse=True)[:SHOWN_LETTERS]
