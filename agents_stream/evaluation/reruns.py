"""Runs again only the cases of an evaluation that have no score."""

from dataclasses import replace

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.wording import clip, plural
from agents_stream.evaluation.dataset import DataSet
from agents_stream.evaluation.history import Evaluation, History
from agents_stream.evaluation.stored_cases import as_given, definition_of
from agents_stream.flow.flow import Flow

_FIX = "Evaluate the whole data set instead."


def unscored_cases(earlier: Evaluation, flow: Flow, data_set: DataSet) -> DataSet:
    """The cases that had an error or were stopped.

    Raises AgentsStreamError if the scores that would be kept are no longer those of this flow and
    data set. A case with no score may have been edited, since that may be the fix.
    """
    if earlier.is_complete:
        raise AgentsStreamError(f"Every case of {earlier.id} has a score, so none is run again.")
    if not earlier.snapshot:
        raise AgentsStreamError(
            f"An earlier release stored {earlier.id}, with too little to tell what has changed "
            f"since. {_FIX}"
        )
    if flow.version != earlier.flow_version:
        raise AgentsStreamError(
            f"The flow has changed since {earlier.id}, from version {earlier.flow_version} to "
            f"{flow.version}, and one score can't stand for both. {_FIX}"
        )
    now, settings = {each.name: each for each in data_set.cases}, data_set.settings
    if settings.node and not earlier.node:
        raise AgentsStreamError(f"{data_set.path.name} is now for one node alone. {_FIX}")

    def definition(name: str) -> str:
        return definition_of(as_given(now[name].case, settings), settings)

    if changed := [
        case.name
        for case in earlier.cases
        if case.name not in now
        or (case.score is not None and case.definition != definition(case.name))
    ]:
        raise AgentsStreamError(
            f"{data_set.path.name} has changed since {earlier.id}, in "
            f"{plural(len(changed), 'case')} such as '{clip(changed[0], 80)}'. {_FIX}"
        )
    return replace(data_set, cases=[now[c.name] for c in earlier.cases if c.score is None])


def merged(earlier: Evaluation, rerun: Evaluation, history: History) -> Evaluation:
    """The rerun with the earlier evaluation's other cases, and the tokens and cost of both."""
    cases = {case.name: case for case in (*earlier.cases, *rerun.cases)}
    details = {
        case.name: each
        for evaluation, stored in ((earlier, history.details(earlier)), (rerun, rerun.details))
        for case, each in zip(evaluation.cases, stored, strict=False)
    }
    return rerun.replace(
        cases=list(cases.values()),
        details=[details[name] for name in cases] if details.keys() == cases.keys() else [],
        usage=earlier.usage + rerun.usage,
        overhead=earlier.overhead + rerun.overhead,
        cost=None if earlier.cost is None or rerun.cost is None else earlier.cost + rerun.cost,
        rerun_of=earlier.id,
    )
