from datetime import datetime

from fastapi import APIRouter

from agents_stream.monitor.alert import Alert
from agents_stream.monitor.views import Point, Totals
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Overview"])


@router.get("/ledger")
async def read_ledger(studio: TheStudio) -> Ledger:
    """As `status --json` prints it, from Kafka. It may be a few seconds old."""
    return await studio.ledger.get()


@router.get("/tenants")
async def list_tenants(studio: TheStudio) -> list[TenantUsage]:
    """As `status --by-tenant --json` prints them, from Kafka. They may be a few seconds old."""
    return await studio.tenants.get()


@router.get("/metrics/totals")
def read_totals(
    studio: TheStudio, since: datetime | None = None, until: datetime | None = None
) -> Totals:
    """The monitor's figures for the flow and for each node."""
    return studio.store.totals(since, until)


@router.get("/metrics/series")
def read_series(
    studio: TheStudio,
    since: datetime,
    until: datetime | None = None,
    node: str | None = None,
    points: int = 60,
) -> list[Point]:
    """The same in even steps of time, for one node or else for the flow."""
    return studio.store.series(since, until, node=node, points=points)


@router.get("/alerts")
def list_alerts(studio: TheStudio, limit: int = 20) -> list[Alert]:
    """Those that are firing, then the newest."""
    return studio.store.alerts(limit=limit)
