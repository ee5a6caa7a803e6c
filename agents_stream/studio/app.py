"""Builds the FastAPI app, which serves the API under /api and the web page at /."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from agents_stream.core.errors import AgentsStreamError, BrokerError, UnknownTarget
from agents_stream.core.jsonio import well_formed
from agents_stream.studio.access import Access, AccessMiddleware
from agents_stream.studio.errors import Conflict, NotFound
from agents_stream.studio.routes import (
    controls,
    conversations,
    data_sets,
    debug,
    deletion,
    evaluation_jobs,
    evaluations,
    flow,
    growth,
    overview,
    previews,
    replay,
    review,
    rollouts,
    run_list,
    runs,
    status,
    uploads,
)
from agents_stream.studio.routes.common import RedactedResponse
from agents_stream.studio.studio import Studio

_ROUTES = (
    flow,
    previews,
    run_list,
    runs,
    conversations,
    debug,
    data_sets,
    evaluation_jobs,
    uploads,
    evaluations,
    review,
    overview,
    status,
    controls,
    rollouts,
    replay,
    deletion,
    growth,
)
_STATUSES = {NotFound: 404, UnknownTarget: 404, Conflict: 409, BrokerError: 503}
_DESCRIPTION = """Every call needs `Authorization: Bearer TOKEN`. A reviewer's token opens only the
session, the escalations and claims. An error is `{"detail": "…"}`, with its cause and its fix."""


class ErrorBody(BaseModel):
    """The body of every error response."""

    detail: str


def create_app(studio: Studio, access: Access) -> FastAPI:
    app = FastAPI(
        title="agents-stream studio",
        version=version("agents-stream"),
        description=_DESCRIPTION,
        openapi_url="/api/openapi.json",
        # Swagger UI and ReDoc load scripts from the network. The page has its own API tab.
        docs_url=None,
        redoc_url=None,
        default_response_class=RedactedResponse,
        dependencies=[
            Depends(HTTPBearer())
        ],  # only documents it; AccessMiddleware checks the token
        responses={"4XX": {"model": ErrorBody}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            AgentsStreamError: _error_response,
            RequestValidationError: _validation_response,
        },
    )
    app.state.studio, app.state.access = studio, access
    for part in _ROUTES:
        app.include_router(part.router, prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.add_middleware(AccessMiddleware, access=access)
    return app


async def _error_response(_: Request, error: AgentsStreamError) -> Response:
    code = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
    return RedactedResponse({"detail": str(error)}, code)


async def _validation_response(_: Request, error: RequestValidationError) -> Response:
    found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
    return RedactedResponse(
        {"detail": well_formed(" ".join([*found, "See /api/openapi.json."]))}, 422
    )
