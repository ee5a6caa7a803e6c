"""Stored evaluations: one JSON file each, under AGENTS_STREAM_HOME."""

from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from agents_stream.core.data import OMIT_EMPTY, OMIT_NONE, Data
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json
from agents_stream.evaluation.outcome import EventOutcome
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.steps.context import Cause, Usage


class Grade(Data):
    score: float | None
    """None if the evaluator failed."""
    note: str = ""
    """The evaluator's justification, or its error."""


class CaseResult(Data):
    name: str
    input: Json = None
    """The event, or the list of a sequence's events."""
    expected: Json = None
    status: str
    output: Json = None
    cause: Cause | None = None
    events: Annotated[list[EventOutcome], OMIT_EMPTY] = []
    """In a sequence, what became of each event."""
    state: Annotated[dict[str, Json] | None, OMIT_NONE] = None
    """The conversation's state in the end."""
    problem: str | None = None
    """Why the case could not be run."""
    grades: dict[str, Grade] = {}
    seconds: float = 0

    @property
    def score(self) -> float | None:
        return _mean([grade.score for grade in self.grades.values()])

    @property
    def errors(self) -> list[str]:
        failed = [f"{name}: {g.note}" for name, g in self.grades.items() if g.score is None]
        return [self.problem] if self.problem else failed


class Evaluation(Data):
    v: Literal[1] = 1
    id: str
    flow: str
    flow_version: str
    node: str | None
    data_set: str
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

    @property
    def score(self) -> float | None:
        return _mean([case.score for case in self.cases])

    @property
    def scores(self) -> dict[str, float | None]:
        """Each evaluator's mean score."""
        names = dict.fromkeys(name for case in self.cases for name in case.grades)
        return {n: _mean([c.grades[n].score for c in self.cases if n in c.grades]) for n in names}

    def latency(self, share: float) -> float:
        """The seconds that a case took at this quantile, such as 0.95."""
        seconds = sorted(case.seconds for case in self.cases)
        return seconds[min(int(share * len(seconds)), len(seconds) - 1)]

    def confusion(self, field: str) -> dict[str, dict[str, int]]:
        """Counts by expected label, then by actual label."""
        matrix: dict[str, dict[str, int]] = {}
        for case in self.cases:
            if isinstance(case.expected, dict) and field in case.expected and not case.problem:
                actual = case.output.get(field) if isinstance(case.output, dict) else None
                row = matrix.setdefault(_label(case.expected[field]), {})
                row[_label(actual)] = row.get(_label(actual), 0) + 1
        return matrix

    def summary(self) -> dict[str, Json]:
        """The evaluation's figures as JSON, without its cases."""
        confusion = {field: matrix for field in self.labelled if (matrix := self.confusion(field))}
        return self.model_dump(mode="json", exclude={"cases", "labelled"}) | {
            "score": self.score,
            "scores": self.scores,
            "seconds": {"median": self.latency(0.5), "p95": self.latency(0.95)},
            "confusion": confusion,
        }


class History:
    """The stored evaluations of one flow."""

    def __init__(self, flow: str, home: Path | None = None) -> None:
        self.folder = Home(home).folder / "evaluations" / flow

    def add(self, evaluation: Evaluation) -> None:
        path = self.folder / f"{evaluation.id}.json"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_text(evaluation.model_dump_json(), "utf-8")
            path.with_suffix(".part").replace(path)
        except OSError as error:
            raise FileError(
                f"Can't write {path}: {error.strerror}. Set AGENTS_STREAM_HOME."
            ) from None

    def all(self) -> list[Evaluation]:
        """Every stored evaluation of the flow, oldest first."""
        return sorted(map(self._read, self.folder.glob("*.json")), key=lambda each: each.started_at)

    def find(self, id_or_start: str) -> Evaluation:
        found = [path for path in self.folder.glob("*.json") if path.name.startswith(id_or_start)]
        if len(found) != 1:
            count = "No evaluation's ID starts" if not found else "Several evaluations' IDs start"
            raise FileError(f"{count} with '{id_or_start}'. `evals list` shows them.")
        return self._read(found[0])

    def _read(self, path: Path) -> Evaluation:
        try:
            return Evaluation.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise FileError(f"{path} is damaged, or from a newer release. Move it away.") from None


def _mean(scores: list[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def _label(value: Json) -> str:
    return (
        "(none)" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
