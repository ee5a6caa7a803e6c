from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from agents_stream.monitor.alert import Alert
from agents_stream.monitor.overview import Overview, overview_of
from agents_stream.monitor.views import AlertingState, Point, Totals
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


@router.get("/metrics/overview")
def read_overview(
    studio: TheStudio, minutes: Annotated[int, Query(ge=1, le=400 * 1440)] = 15
) -> Overview:
    """The totals, series and labels of the last minutes, all from one reading of the store."""
    return overview_of(studio.store, minutes * 60)


@router.get("/alerts/state")
def read_alerting(studio: TheStudio) -> AlertingState:
    """Each rule's state and latest value, and each webhook's deliveries."""
    return studio.store.alerting()


@router.get("/alerts")
def list_alerts(studio: TheStudio, limit: int = 20) -> list[Alert]:
    """Those that are firing, then the newest."""
    return studio.store.alerts(limit=limit)
