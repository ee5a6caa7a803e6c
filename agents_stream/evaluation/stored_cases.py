"""A case as an evaluation stores it, so that it can be run again without its data set."""

from dataclasses import dataclass
from operator import attrgetter

from agents_stream.core.errors import FileError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import clip
from agents_stream.evaluation.cases import Case, Settings
from agents_stream.evaluation.history import STOPPED, CaseDetails, CaseResult, Evaluation, History


@dataclass(frozen=True)
class StoredCase:
    evaluation: Evaluation
    result: CaseResult
    details: CaseDetails | None

    @property
    def node(self) -> str | None:
        return self.evaluation.node

    @property
    def trial(self) -> bool:
        return self.evaluation.trial is not None

    @property
    def is_whole(self) -> bool:
        """False if an earlier release stored it, with no variables or simulations."""
        return self.details is not None

    @property
    def case(self) -> Case:
        """The case as it was run. Raises FileError if it never got an input."""
        key = "events" if self.result.events else "input"
        case = Case.model_validate(self.details.given if self.details else {key: self.result.input})
        if case.generate:
            cause = "was stopped" if self.result.status == STOPPED else "failed"
            raise FileError(f"The case {cause} before a model had written its input. Rerun it.")
        return case


def stored_case(history: History, evaluation_id: str, name: str) -> StoredCase:
    """Raises FileError for an unknown evaluation or case."""
    evaluation = history.find(evaluation_id)
    for index, result in enumerate(evaluation.cases):
        if result.name == name:
            details = history.details(evaluation, index, index + 1)
            return StoredCase(evaluation, result, next(iter(details), None))
    raise FileError(
        f"Evaluation {evaluation.id} has no case '{clip(name, 80)}'. `evals export` lists them."
    )


def as_given(case: Case, settings: Settings) -> dict[str, Json]:
    """The case as JSON, with the data set's simulated tools and decisions among its own."""
    shared = {key: getattr(settings, key) | getattr(case, key) for key in ("tools", "decisions")}
    whole = case.model_copy(update={key: value for key, value in shared.items() if value})
    # The only value that is no JSON is a rule's `when`.
    return whole.model_dump(
        mode="json", exclude={"repeat"}, exclude_unset=True, fallback=attrgetter("source")
    )


def definition_of(given: dict[str, Json], settings: Settings) -> str:
    """A hash of all in a data set that decides a case's score."""
    return stable_id(given, settings.evaluators)[:12]
