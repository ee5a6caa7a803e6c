"""The route that lists runs, from the monitor's store."""

from datetime import datetime

from fastapi import APIRouter

from agents_stream.core.jsonio import Json
from agents_stream.monitor.views import RunPage
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Runs"])


@router.get("/runs")
def list_runs(
    studio: TheStudio,
    status: str | None = None,
    node: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    event_id: str | None = None,
    text: str | None = None,
    cursor: str | None = None,
    limit: int = 50,
) -> RunPage:
    """From the monitor's store, newest first. `text` is the start of a run ID, or whole words."""
    filters: dict[str, Json] = {"status": status, "node": node, "event_id": event_id, "text": text}
    return studio.store.runs(**filters, since=since, until=until, cursor=cursor, limit=limit)
