"""The routes of the escalation inbox: reading, claiming and deciding."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from agents_stream.client.review_input import RunInput
from agents_stream.core import clock
from agents_stream.core.data import Data
from agents_stream.core.errors import DecisionError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Escalation
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import NotFound
from agents_stream.studio.hidden_values import restore_fields
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Review"])
Holder = Annotated[str, Path(max_length=200)]


class Inbox(Data):
    escalations: list[Escalation]
    total: int
    """Of those that match, beyond `limit` too."""
    assignees: list[str]
    claims: dict[str, str | None]
    """The ID of each claimed escalation, with its reviewer's name."""
    now: datetime
    """The studio's time, from which to count down to a deadline."""


class Answer(Body):
    outcome: str
    fields: dict[str, Json] = {}
    by: str | None = None
    """Who decides. It is recorded, not verified."""
    comment: str | None = None
    holder: str | None = None
    """If given, the decision is refused while another holder has claimed the escalation."""


class ClaimRequest(Body):
    escalations: list[Annotated[str, Field(max_length=1000)]] = Field(max_length=1000)
    """Whole IDs, in order of preference. The first that nobody else holds is claimed."""
    by: str | None = Field(None, max_length=200)
    """The name that other reviewers see."""
    take_over: bool = False
    """Claim the first, whoever holds it."""


class Claimed(Data):
    escalation: str | None
    """The ID of the one that is held now, or None if none was free."""
    others: dict[str, str | None]
    """The ID of each that others hold, with its reviewer's name."""


class Decided(Data):
    applied: bool
    """False if no worker has taken it yet. The next one will."""


@router.get("/escalations")
async def list_escalations(
    studio: TheStudio,
    closed: bool = False,
    assignee: str | None = None,
    limit: int = 200,
    holder: str | None = None,
) -> Inbox:
    """The open ones, the most urgent and the oldest first; or the `closed` ones, newest first.

    `claims` leaves out that of `holder`.
    """
    found = [each for each in await studio.escalations.get() if (each.status != "open") == closed]
    assignees = sorted({each.assignee for each in found if each.assignee})
    found = [each for each in found if assignee in (None, each.assignee)]
    if closed:
        found.sort(key=lambda each: each.opened_at, reverse=True)
    return Inbox(
        escalations=found[: max(limit, 0)],
        total=len(found),
        assignees=assignees,
        claims=studio.claims.names(but=holder),
        now=clock.now(),
    )


@router.get("/escalations/{escalation_id}")
async def read_escalation(escalation_id: str, studio: TheStudio) -> Escalation:
    """The start of an ID is enough, if it is unique."""
    try:
        async with studio.client() as client:
            return await client.escalation(escalation_id, by_prefix=True)
    except DecisionError as error:
        raise NotFound(str(error)) from None


@router.get("/escalations/{escalation_id}/input")
async def read_escalation_input(escalation_id: str, studio: TheStudio) -> RunInput:
    """The input of the run that asks, masked as its trace and its guardrails have it."""
    known = (each for each in await studio.escalations.get() if each.id == escalation_id)
    escalation = next(known, None) or await read_escalation(escalation_id, studio)
    async with studio.client() as client:
        return await client.escalation_input(escalation)


@router.post("/escalations/{escalation_id}/decision")
async def decide(escalation_id: str, answer: Answer, studio: TheStudio) -> Decided:
    """An invalid, late or repeated decision is refused, and changes nothing."""
    escalation = await read_escalation(escalation_id, studio)
    if answer.holder:
        studio.claims.check(escalation.id, answer.holder)
    answer.fields = restore_fields(answer.fields, escalation)
    try:
        async with studio.client() as client:
            applied = await client.decide(escalation, **answer.model_dump(exclude={"holder"}))
    finally:
        studio.escalations.forget()
    studio.claims.note_decided(escalation.id)
    return Decided(applied=applied)


@router.put("/claims/{holder}")
async def claim(holder: Holder, asked: ClaimRequest, studio: TheStudio) -> Claimed:
    """Claim one escalation for 10 s, in place of the holder's last. Repeat the call to keep it.

    `holder` is any text that no other reviewer uses. Only this studio knows of the claim.
    """
    held = studio.claims.claim(holder, asked.by, asked.escalations, take_over=asked.take_over)
    return Claimed(escalation=held, others=studio.claims.names(but=holder))


@router.delete("/claims/{holder}", status_code=204)
async def release(holder: Holder, studio: TheStudio) -> None:
    """Give up the holder's claim."""
    studio.claims.release(holder)
