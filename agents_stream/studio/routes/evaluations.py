"""The routes that read, compare and export stored evaluations."""

from functools import lru_cache
from typing import Annotated, TypeAlias

from fastapi import APIRouter, Depends, Query, Response

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.evaluation import History, compare
from agents_stream.evaluation.comparison import in_order
from agents_stream.evaluation.differences import Difference, differences
from agents_stream.evaluation.listing import (
    FILTERS,
    Format,
    Row,
    Show,
    case_json,
    export,
    stored_rows,
    weakest_first,
)
from agents_stream.evaluation.stored_cases import stored_case
from agents_stream.studio.hidden_values import hide
from agents_stream.studio.routes.common import TheStudio

router = APIRouter(tags=["Evaluate"])
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


class Compared(Data):
    scores: dict[str, tuple[float, float]]
    """Each case's score, before and after."""
    difference: float
    interval: tuple[float, float]
    """The 95% confidence interval of the difference, by a paired t-test."""
    verdict: str
    unscored: tuple[int, int]
    """How many cases had an error or were stopped, before and after. They are left out."""
    edited: int
    """How many of the compared cases had another expectation, simulation or evaluator."""


class Differences(Data):
    before: str | None
    """The older one's ID, whichever was named first. A trial comes after the flow that it edits."""
    after: str
    differences: list[Difference] | None
    """Null if an earlier release stored either evaluation, without its flow."""


class Cases(Data):
    counts: dict[Show, int]
    """How many cases each value of `show` gives."""
    cases: list[dict[str, Json]]


@lru_cache(maxsize=2)
def _kept_rows(flow: str, evaluation_id: str, before: str | None, _changed_at: int) -> list[Row]:
    """Paging and searching read thousands of cases only once."""
    return stored_rows(History(flow), evaluation_id, before)


def _rows(
    evaluation_id: str,
    studio: TheStudio,
    before: Annotated[str | None, Query(description="An evaluation to compare with.")] = None,
    q: Annotated[str, Query(description="Text that a case holds.")] = "",
) -> list[Row]:
    folder = History(studio.name).folder
    changed_at = folder.stat().st_mtime_ns if folder.exists() else 0
    rows = _kept_rows(studio.name, evaluation_id, before, changed_at)
    return [row for row in rows if not q or row.holds(q)]


Rows: TypeAlias = Annotated[list[Row], Depends(_rows)]


@router.get("/evaluations")
def list_evaluations(studio: TheStudio) -> list[dict[str, Json]]:
    """List stored evaluations, newest first, as `evals list --json` does."""
    return History(studio.name).summaries()[::-1]


@router.get("/evaluations/{evaluation_id}")
def read_evaluation(evaluation_id: str, studio: TheStudio) -> dict[str, Json]:
    """Return a stored evaluation with all its cases, as `eval --json` prints it."""
    evaluation = History(studio.name).find(evaluation_id)
    return evaluation.summary() | {"cases": list(map(case_json, evaluation.cases))}


@router.get("/evaluations/{evaluation_id}/cases")
def list_evaluated_cases(
    rows: Rows,
    show: Show = "all",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Cases:
    """List an evaluation's cases, the weakest first. In a comparison they are the newer one's."""
    shown = weakest_first(filter(FILTERS[show], rows))[offset : offset + limit]
    counts = {name: sum(bool(passes(row)) for row in rows) for name, passes in FILTERS.items()}
    return Cases(counts=counts, cases=[row.as_json() for row in shown])


@router.get("/evaluations/{evaluation_id}/export", response_class=Response)
def export_evaluated_cases(rows: Rows, show: Show = "all", format: Format = "csv") -> Response:
    """Return all the cases that pass the filters, in the data set's order, as a file."""
    results = [row.as_json() for row in filter(FILTERS[show], rows)]
    hidden = hide(results)
    return Response(export(hidden, format), media_type=_MEDIA_TYPES[format])


@router.get("/evaluations/{evaluation_id}/case")
def read_evaluated_case(evaluation_id: str, name: str, studio: TheStudio) -> dict[str, Json]:
    """Return one case's result, and its `given` and `traces`, which are null in an old one."""
    found = stored_case(History(studio.name), evaluation_id, name)
    return {
        "node": found.node,
        "trial": found.trial,
        "result": case_json(found.result),
        "given": found.details and found.details.given,
        "traces": found.details and found.details.traces,
    }


@router.get("/evaluations/{evaluation_id}/comparison")
def compare_evaluations(evaluation_id: str, before: str, studio: TheStudio) -> Compared:
    """Compare an evaluation with the one named by `before`, case by case."""
    found = compare(*map(History(studio.name).find, (before, evaluation_id)))
    return Compared(**vars(found), verdict=found.verdict)


@router.get("/evaluations/{evaluation_id}/differences")
def read_differences(
    evaluation_id: str, studio: TheStudio, before: str | None = None
) -> Differences:
    """Return how the two evaluations' flows differ. Without `before`, return a trial's edits."""
    history = History(studio.name)
    newer = history.find(evaluation_id)
    if not before:
        edits = list(map(Difference.of, newer.trial.changes if newer.trial else ()))
        return Differences(before=None, after=newer.id, differences=edits)
    older, newer = in_order(history.find(before), newer)
    return Differences(before=older.id, after=newer.id, differences=differences(older, newer))
