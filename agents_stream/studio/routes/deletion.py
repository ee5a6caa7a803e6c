"""The route that deletes the flow from Kafka."""

from fastapi import APIRouter

from agents_stream.client.deletion import Deletion
from agents_stream.core.wording import plural
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Flow"])


class DeleteRequest(Body):
    dry_run: bool = False
    """List what would be deleted, and change nothing."""
    yes: bool = False
    """Without it, nothing is deleted."""


@router.post("/flow/delete")
async def delete_flow(asked: DeleteRequest, studio: TheStudio) -> Deletion:
    """Delete the flow's own topics and groups, and the monitor's store. The file stays.

    Answers 409 without `yes`, and while workers or a monitor run, the studio's own included.
    """
    async with studio.client() as client:
        plan = await client.delete(dry_run=True)
        if asked.dry_run:
            return plan
        # Its own would create the topics again, even if they are only starting just now.
        if plan.in_use or studio.services:
            raise Conflict(
                f"'{plan.flow}' is in use, so nothing is deleted. Stop its workers and monitors, "
                "and start the studio with --no-workers and --no-monitor."
            )
        if not asked.yes:
            what = f"{plural(len(plan.topics), 'topic')} of '{plan.flow}'"
            raise Conflict(f'This deletes {what} for good. Send it again with "yes": true.')
        deletion = await client.delete()
    studio.ledger.forget()
    studio.escalations.forget()
    return deletion
