"""Evaluations and their results, and how they are stored under AGENTS_STREAM_HOME."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from pydantic import Field

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data, Omissible
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json
from agents_stream.evaluation.outages import outage_of
from agents_stream.evaluation.outcome import EventOutcome
from agents_stream.evaluation.snapshots import Change, Snapshot
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.steps.context import Cause, Usage

STOPPED = "stopped"


class Grade(Data):
    score: float | None
    """None if the evaluator failed."""
    note: str = ""
    """The evaluator's justification, or its error."""


class CaseResult(Data):
    name: str
    number: Annotated[int | None, OMIT_NONE] = None
    """The place in the data set, from 1, of a case whose name is only a hash."""
    input: Json = None
    """The event, or the list of a sequence's events."""
    expected: Json = None
    behaviour: Omissible = None
    status: str
    """The run's, or `not run`, or `stopped` if the evaluation was stopped before it had ended."""
    output: Json = None
    cause: Cause | None = None
    events: Annotated[list[EventOutcome], OMIT_EMPTY] = []
    """In a sequence, what became of each event."""
    state: Annotated[dict[str, Json] | None, OMIT_NONE] = None
    """The conversation's state in the end."""
    problem: str | None = None
    """Why the case could not be run, or the outage that its run met."""
    grades: dict[str, Grade] = {}
    seconds: float = 0
    definition: Omissible = None
    """A hash of the case, its simulations and its evaluators."""

    @property
    def score(self) -> float | None:
        """None if the case has an error, even if only one of its evaluators failed."""
        return None if self.errors else _mean([grade.score for grade in self.grades.values()])

    @property
    def run_error(self) -> str | None:
        """Why the run says nothing about the flow. Earlier releases stored an outage as a 0."""
        return self.problem or outage_of(self.cause)

    @property
    def errors(self) -> list[str]:
        failed = [f"{name}: {g.note}" for name, g in self.grades.items() if g.score is None]
        return [error] if (error := self.run_error) else failed

    @property
    def has_run(self) -> bool:
        """Whether its output, status and time say something about the flow."""
        return self.status != STOPPED and not self.run_error


class CaseDetails(Data):
    """What is stored apart from a case's result, since it is large and is read case by case."""

    v: Literal[1] = 1
    given: dict[str, Json]
    """The case as it was run, with the data set's simulated tools and decisions."""
    traces: list[dict[str, Json]] = []


class Trial(Data):
    """Marks an evaluation of edits that were not saved."""

    saved_version: str
    changes: list[Change]
    """What turns the saved flow's file into the one that was tried."""


class Evaluation(Data):
    v: Literal[1] = 1
    id: str
    flow: str
    flow_version: str
    node: str | None
    data_set: str
    """Its path as it was given, which may be relative."""
    data_set_path: Omissible = None
    """Its absolute path. Earlier releases stored none."""
    started_at: datetime
    usage: Usage
    """What the flow's own model calls used."""
    overhead: Usage
    """What judges and simulations used."""
    cost: float | None
    """The cost of the flow's own calls, if their models have a `price`."""
    labelled: list[str] = []
    """The outputs that are enums or booleans."""
    cases: list[CaseResult]
    snapshot: Annotated[Snapshot | None, OMIT_NONE] = None
    """The flow that was evaluated. Earlier releases stored none."""
    trial: Annotated[Trial | None, OMIT_NONE] = None
    rerun_of: Omissible = None
    """The evaluation whose scored cases this one has kept."""
    details: Annotated[list[CaseDetails], Field(exclude=True, repr=False)] = []
    """For each case, if it has just been evaluated. `History.details` reads stored ones."""

    @property
    def score(self) -> float | None:
        """The mean over the cases that have a score. See `counts` for how many have none."""
        return _mean([case.score for case in self.cases])

    @property
    def counts(self) -> dict[str, int]:
        """How many cases were `scored`, had `errors`, or were `stopped`."""
        errors = sum(bool(case.errors) for case in self.cases)
        stopped = sum(case.status == STOPPED for case in self.cases)
        return {"scored": len(self.cases) - errors - stopped, "errors": errors, "stopped": stopped}

    @property
    def is_complete(self) -> bool:
        return self.counts["scored"] == len(self.cases)

    def passes(self, min_score: float = 0) -> bool:
        """Whether every case was scored, and their mean is at least `min_score`."""
        # Rounded, so that a mean of exactly the minimum doesn't miss it by a float's last digit.
        return self.is_complete and round(self.score or 0, 9) >= min_score

    @property
    def grades(self) -> dict[str, list[float | None]]:
        """What each evaluator gave the cases that it was asked about. None is a failure."""
        given: dict[str, list[float | None]] = {}
        for case in self.cases:
            for name, grade in case.grades.items() if case.has_run else ():
                given.setdefault(name, []).append(grade.score)
        return given

    @property
    def scores(self) -> dict[str, float | None]:
        """Each evaluator's mean score."""
        return {name: _mean(scores) for name, scores in self.grades.items()}

    def latency(self, share: float) -> float:
        """The seconds that a case took at this quantile, such as 0.95."""
        seconds = sorted(case.seconds for case in self.cases if case.has_run) or [0]
        return seconds[min(int(share * len(seconds)), len(seconds) - 1)]

    def confusion(self, field: str) -> dict[str, dict[str, int]]:
        """Counts by expected label, then by actual label."""
        matrix: dict[str, dict[str, int]] = {}
        for case in self.cases:
            if isinstance(case.expected, dict) and field in case.expected and case.has_run:
                actual = case.output.get(field) if isinstance(case.output, dict) else None
                row = matrix.setdefault(_label(case.expected[field]), {})
                row[_label(actual)] = row.get(_label(actual), 0) + 1
        return matrix

    def summary(self) -> dict[str, Json]:
        """The evaluation's figures as JSON, without its cases."""
        confusion = {field: matrix for field in self.labelled if (matrix := self.confusion(field))}
        return self.model_dump(mode="json", exclude={"cases", "labelled", "snapshot"}) | {
            "score": self.score,
            "scores": self.scores,
            "case_count": len(self.cases),
            "counts": self.counts,
            "evaluator_counts": {
                name: {"scored": len(scores) - scores.count(None), "errors": scores.count(None)}
                for name, scores in self.grades.items()
            },
            "seconds": {"median": self.latency(0.5), "p95": self.latency(0.95)},
            "confusion": confusion,
        }


class History:
    """The stored evaluations of one flow."""

    def __init__(self, flow: str, home: Path | None = None) -> None:
        self.folder = Home(home).folder / "evaluations" / flow

    def add(self, evaluation: Evaluation) -> None:
        if evaluation.details:
            lines = (f"{each.model_dump_json()}\n" for each in evaluation.details)
            _write(self._details_path(evaluation), lines)
        _write(self.folder / f"{evaluation.id}.json", [evaluation.model_dump_json()])

    def all(self) -> list[Evaluation]:
        """Every stored evaluation of the flow, oldest first."""
        return sorted(map(_read, self.folder.glob("*.json")), key=lambda each: each.started_at)

    def summaries(self) -> list[dict[str, Json]]:
        """Each evaluation's `summary`, oldest first. Only new or changed files are read."""
        found = [_summary(path, path.stat().st_mtime_ns) for path in self.folder.glob("*.json")]
        return sorted(map(dict, found), key=lambda s: datetime.fromisoformat(s["started_at"]))

    def find(self, id_or_start: str) -> Evaluation:
        found = [path for path in self.folder.glob("*.json") if path.name.startswith(id_or_start)]
        if len(found) != 1:
            count = "No evaluation's ID starts" if not found else "Several evaluations' IDs start"
            raise FileError(f"{count} with '{id_or_start}'. `evals list` shows them.")
        return _read(found[0])

    def details(
        self, evaluation: Evaluation, start: int = 0, stop: int | None = None
    ) -> list[CaseDetails]:
        """The details of these cases, by position. Earlier releases stored none."""
        if not (path := self._details_path(evaluation)).exists():
            return []
        with _reading(path), path.open("rb") as file:
            return list(map(CaseDetails.model_validate_json, islice(file, start, stop)))

    def _details_path(self, evaluation: Evaluation) -> Path:
        return self.folder / f"{evaluation.id}.details.jsonl"


def _write(path: Path, lines: Iterable[str]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("w", encoding="utf-8") as file:
            file.writelines(lines)
        path.with_suffix(".part").replace(path)
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror}. Set AGENTS_STREAM_HOME.") from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError):
        raise FileError(f"{path} is damaged, or from a newer release. Move it away.") from None


def _read(path: Path) -> Evaluation:
    with _reading(path):
        return Evaluation.model_validate_json(path.read_bytes())


@lru_cache(maxsize=10_000)
def _summary(path: Path, _modified_at: int) -> dict[str, Json]:
    return _read(path).summary()


def _mean(scores: list[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def _label(value: Json) -> str:
    return (
        "(none)" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
