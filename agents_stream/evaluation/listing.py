"""Filters, sorts and exports an evaluation's results, alone or beside an earlier one's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from typing import Literal, TypeAlias

from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.evaluation.comparison import in_order, paired_scores
from agents_stream.evaluation.evaluators.base import same
from agents_stream.evaluation.history import STOPPED, CaseResult, History
from agents_stream.files.table_writer import write_table
from agents_stream.rollouts.differences import without_echo

Show: TypeAlias = Literal[
    "all", "wrong", "right", "errors", "stopped", "worse", "better", "changed"
]
Format: TypeAlias = Literal["csv", "jsonl"]


@dataclass(frozen=True)
class Row:
    case: CaseResult
    before: CaseResult | None = None
    """In a comparison, the earlier case of the same name."""

    @cached_property
    def change(self) -> float | None:
        pair = self.before and paired_scores(self.before, self.case)
        return round(pair[1] - pair[0], 9) if pair else None

    @cached_property
    def has_changed(self) -> bool:
        """Whether the score or the answer differs. An outage gives no answer."""
        old, new = self.before, self.case
        if not (old and old.has_run and new.has_run):
            return False
        if self.change or old.status != new.status:
            return True
        return old.output != new.output and not same(*without_echo([old.output, new.output]))

    def holds(self, text: str) -> bool:
        for case in filter(None, (self.case, self.before)):
            notes = [grade.note for grade in case.grades.values()]
            said = [case.behaviour, case.problem, case.cause and case.cause.message, *notes]
            if _holds([case.name, case.input, case.expected, case.output, *said], text.casefold()):
                return True
        return False

    def as_json(self) -> dict[str, Json]:
        compared = {"before": case_json(self.before), "change": self.change} if self.before else {}
        return case_json(self.case) | compared


FILTERS: dict[Show, Callable[[Row], object]] = {
    "all": lambda _: True,
    "wrong": lambda row: row.case.score not in (None, 1),
    "right": lambda row: row.case.score == 1,
    "errors": lambda row: row.case.errors or (row.before and row.before.errors),
    "stopped": lambda row: row.case.status == STOPPED,
    "worse": lambda row: (row.change or 0) < 0,
    "better": lambda row: (row.change or 0) > 0,
    "changed": lambda row: row.has_changed,
}


def case_json(case: CaseResult) -> dict[str, Json]:
    return case.model_dump(mode="json") | {"score": case.score, "errors": case.errors}


def stored_rows(history: History, evaluation_id: str, other_id: str | None = None) -> list[Row]:
    """The cases in the data set's order. Of two evaluations, the newer's beside the older's."""
    before, evaluation = None, history.find(evaluation_id)
    if other_id:
        before, evaluation = in_order(history.find(other_id), evaluation)
    earlier = {case.name: case for case in before.cases} if before else {}
    return [Row(case, earlier.get(case.name)) for case in evaluation.cases]


def weakest_first(rows: Iterable[Row]) -> list[Row]:
    """What got worse, what got better, errors, and then the others by their scores."""

    def rank(row: Row) -> tuple[bool, float, bool, float]:
        score = 2 if row.case.score is None else row.case.score
        return not row.change, row.change or 0, not row.case.errors, score

    return sorted(rows, key=rank)


def export(results: Sequence[dict[str, Json]], form: Format) -> bytes:
    """`results` are rows as JSON. In CSV each field of an input or an output has a column."""
    if form == "jsonl":
        return b"".join(encode(each) + b"\n" for each in results)
    groups = list(map(_cells, results))
    # Group by group, so that a field which only later rows have stands beside its siblings.
    header = [
        *dict.fromkeys(name for kind in zip(*groups, strict=True) for g in kind for name in g)
    ]
    rows = ({name: cell for group in each for name, cell in group.items()} for each in groups)
    write_table(text := StringIO(), header or ["case"], ([*map(row.get, header)] for row in rows))
    return text.getvalue().encode("utf-8-sig")  # or Excel would guess another encoding


def _cells(result: dict[str, Json]) -> list[dict[str, Json]]:
    before = result.get("before")
    return [
        {"case": result["name"]},
        _spread("number", result.get("number")),
        _ending(result),
        *(_spread(key, result.get(key)) for key in ("input", "expected", "behaviour", "output")),
        {
            f"{part}.{name}": grade[part]
            for name, grade in result["grades"].items()
            for part in ("score", "note")
            if result["score"] is not None or grade["score"] is None
        },
        {"change": result["change"]} | _spread("before", _ending(before)) if before else {},
        _spread("before.output", before["output"]) if before else {},
    ]


def _ending(result: dict[str, Json]) -> dict[str, Json]:
    return {
        "score": result["score"],
        "status": result["status"],
        "error": "; ".join(result["errors"]),
        "cause": result["cause"] and result["cause"]["message"],
        "seconds": result["seconds"],
    }


def _spread(name: str, value: Json) -> dict[str, Json]:
    if isinstance(value, dict):
        return {f"{name}.{key}": item for key, item in value.items()}
    return {} if value is None else {name: value}


def _holds(value: Json, text: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(v, text) for v in (value.values() if isinstance(value, dict) else value))
    return text in as_text(value).casefold()
