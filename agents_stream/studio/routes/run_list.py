"""The routes that list runs, from the monitor's store."""

from typing import Annotated

from fastapi import APIRouter, Depends

from agents_stream.monitor.filters import RunFilter
from agents_stream.monitor.views import FilterChoices, RunPage
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Runs"])


@router.get("/runs")
def list_runs(
    studio: TheStudio,
    wanted: Annotated[RunFilter, Depends()],
    cursor: str | None = None,
    limit: int = 50,
    count: bool = False,
) -> RunPage:
    """From the monitor's store, newest first. `text` is the start of a run ID, or whole words.

    `label` is `node.output=value`. `guardrail` and `tool_error` may be `*`. `by` says what lies
    between `since` and `until`: a run's start, its end, or one step that meets the step filters.
    """
    return studio.store.runs(**vars(wanted), cursor=cursor, limit=limit, count=count)


@router.get("/run-filters")
def list_filter_choices(studio: TheStudio) -> FilterChoices:
    """The nodes, labels, guardrails, failed tools, versions and tenants of the stored runs."""
    return studio.store.choices()
