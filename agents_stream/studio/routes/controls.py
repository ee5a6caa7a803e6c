import asyncio

from fastapi import APIRouter

from agents_stream.client.controls import Applied, Cancellation
from agents_stream.client.erasure import Erasure
from agents_stream.core.wording import plural
from agents_stream.engine.controls import AnyControl
from agents_stream.monitor.erasure import erase_from_idle_stores
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Controls"])


class Signed(Body):
    by: str = "the studio"
    """Who gives it. It is recorded, not verified."""
    reason: str | None = None


class AtNode(Signed):
    node: str | None = None
    """By default, the whole flow."""


class Confirmed(Signed):
    dry_run: bool = False
    """Count, and change nothing."""
    yes: bool = False
    """Needed for all but a dry run, and the cancel of one `run`."""


class RunsToCancel(Confirmed):
    run: str | None = None
    batch: str | None = None
    key: str | int | None = None
    all: bool = False
    tenant: str | int | None = None
    """With `key` or `all`: only this tenant's runs."""


class SubjectToForget(Confirmed):
    key: str | int | None = None
    event: str | int | None = None
    no_tenant: bool = False
    """In place of `tenant`, for what events with no tenant have left."""
    tenant: str | int | None = None
    """Whose it is, if the flow has `input.tenant`."""


@router.get("/controls")
async def list_controls(studio: TheStudio) -> list[AnyControl]:
    """Every pause, resume and cancel, oldest first. The ledger has the `pauses` that hold now."""
    async with studio.client() as client:
        return await client.controls()


@router.post("/pause")
async def pause_flow(studio: TheStudio, given: AtNode | None = None) -> Applied:
    """No model or tool call begins there until a resume. Decisions are still taken in."""
    async with studio.changing() as client:
        return await client.pause(**vars(given or AtNode()))


@router.post("/resume")
async def resume_flow(studio: TheStudio, given: AtNode | None = None) -> Applied:
    """End a node's pause, or else all of the flow's."""
    async with studio.changing() as client:
        return await client.resume(**vars(given or AtNode()))


@router.post("/cancel")
async def cancel_runs(studio: TheStudio, given: RunsToCancel) -> Cancellation:
    """End a run, a batch's, a key's or all, each blocked as `cancelled`."""
    named, may_act = given.model_dump(exclude={"yes", "dry_run"}), given.yes or bool(given.run)
    async with studio.changing() as client:
        done = await client.cancel(**named, dry_run=given.dry_run or not may_act)
    if not (may_act or given.dry_run):
        raise Conflict(f'This cancels {plural(done.runs, "run")}. Send it again with "yes": true.')
    return done


@router.post("/forget")
async def forget(studio: TheStudio, given: SubjectToForget) -> Erasure:
    """Cancel the runs of a key or an event, erase what they left, and say what Kafka holds."""
    named = given.model_dump(exclude={"yes", "dry_run"})
    async with studio.changing() as client:
        done = await client.forget(**named, dry_run=given.dry_run or not given.yes)
    if not (given.yes or given.dry_run):
        what = plural(len(done.runs), "run")
        raise Conflict(f'This erases {what} for good. Send it again with "yes": true.')
    if not given.dry_run:
        await asyncio.to_thread(erase_from_idle_stores, done.flows, done.runs)
    return done
