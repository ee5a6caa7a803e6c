"""The routes behind the page's header: the token's role, the services and the flow's health."""

import asyncio

from fastapi import APIRouter, Request

from agents_stream.core.data import Data
from agents_stream.core.errors import SetupError
from agents_stream.core.wording import suggest
from agents_stream.monitor.views import Pulse
from agents_stream.runtime.topics import Topics
from agents_stream.studio.access import Role
from agents_stream.studio.errors import NotFound
from agents_stream.studio.health import Health, Trouble
from agents_stream.studio.routes.common import TheStudio, ValidFlow
from agents_stream.studio.services import ServiceStatus

router = APIRouter(tags=["Overview"])

BROKER_SECONDS = 5


class Session(Data):
    role: Role
    flow: str


class Status(Data):
    revision: str
    """Of the flow file."""
    version: str | None = None
    """Of the flow, which the files that it names change too. Null while it has errors."""
    services: list[ServiceStatus]
    """Those that the studio runs itself."""
    monitor: Pulse
    """Of whichever monitor writes the store."""


@router.get("/session")
async def read_session(request: Request, studio: TheStudio) -> Session:
    """What the token may do."""
    return Session(role=request.app.state.access.role_of(request.headers), flow=studio.name)


@router.get("/status")
def read_status(studio: TheStudio) -> Status:
    """The state of the workers and the monitor, with their start-up errors."""
    services = [service.status for service in studio.services]
    view = studio.workspace.view
    return Status(
        revision=view.revision,
        version=view.version,
        services=services,
        monitor=studio.store.pulse(),
    )


@router.get("/health")
async def read_health(studio: TheStudio) -> Health:
    """Whether runs can go on, and if not why. It answers while Kafka is out of reach too."""
    alerts = await asyncio.to_thread(studio.store.alerts, firing=True)
    try:
        # A ledger may take long on a sound broker, so a quick request tells whether it is there.
        async with asyncio.timeout(BROKER_SECONDS):
            await studio.cluster.group_members(Topics(studio.name).group)
        health = await studio.health.latest()
    except (TimeoutError, SetupError) as error:
        reason = str(error) or f"Kafka has not answered for {BROKER_SECONDS} s. Check the broker."
        health = Health(troubles=[Trouble(kind="broker", reason=reason)])
    return health.replace(firing=[each.rule for each in alerts])


@router.post("/services/{name}/restart", status_code=204)
async def restart_service(name: str, studio: TheStudio, flow: ValidFlow) -> None:
    """Restart the `workers` or the `monitor`, as after a package was upgraded."""
    services = {service.status.name: service for service in studio.services}
    if name not in services:
        raise NotFound(f"The studio runs no '{name}'. {suggest(name, services)}")
    services[name].start(flow.version)
