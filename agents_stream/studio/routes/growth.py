from fastapi import APIRouter

from agents_stream.runtime.kafka.growth.grower import GrowReport
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Partitions"])


class GrowRequest(Body):
    partitions: int | None = None
    """By default, the file's `partitions`."""
    dry_run: bool = False
    yes: bool = False
    """Needed unless it is a dry run, since the count can't be lowered again."""


@router.post("/grow")
async def grow(request: GrowRequest, studio: TheStudio) -> GrowReport:
    """Raises the partition count. It is refused while any worker runs, the studio's own too."""
    if not (request.dry_run or request.yes):
        raise Conflict('The count can\'t be lowered again. Add `"yes": true` to go on.')
    async with studio.client() as client:
        return await client.grow(request.partitions, dry_run=request.dry_run)
