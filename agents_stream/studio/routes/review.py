from fastapi import APIRouter

from agents_stream.core.data import Data
from agents_stream.core.errors import DecisionError
from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Escalation
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import NotFound
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(prefix="/escalations", tags=["Review"])


class Inbox(Data):
    escalations: list[Escalation]
    total: int
    """Of those that match, beyond `limit` too."""
    assignees: list[str]


class Answer(Body):
    outcome: str
    fields: dict[str, Json] = {}
    by: str | None = None
    """Who decides. It is recorded, not verified."""
    comment: str | None = None


class Decided(Data):
    applied: bool
    """False if no worker has taken it yet. The next one will."""


@router.get("")
async def list_escalations(
    studio: TheStudio, closed: bool = False, assignee: str | None = None, limit: int = 200
) -> Inbox:
    """The open ones, the most urgent and the oldest first; or the `closed` ones, newest first."""
    found = [each for each in await studio.escalations.get() if (each.status != "open") == closed]
    assignees = sorted({each.assignee for each in found if each.assignee})
    found = [each for each in found if assignee in (None, each.assignee)]
    if closed:
        found.sort(key=lambda each: each.opened_at, reverse=True)
    return Inbox(escalations=found[: max(limit, 0)], total=len(found), assignees=assignees)


@router.get("/{escalation_id}")
async def read_escalation(escalation_id: str, studio: TheStudio) -> Escalation:
    """The start of an ID is enough, if it is unique."""
    try:
        async with studio.client() as client:
            return await client.escalation(escalation_id, by_prefix=True)
    except DecisionError as error:
        raise NotFound(str(error)) from None


@router.post("/{escalation_id}/decision")
async def decide(escalation_id: str, answer: Answer, studio: TheStudio) -> Decided:
    """An invalid, late or repeated decision is refused, and changes nothing."""
    escalation = await read_escalation(escalation_id, studio)
    try:
        async with studio.client() as client:
            return Decided(applied=await client.decide(escalation, **vars(answer)))
    finally:
        studio.escalations.forget()
