"""Compares two evaluations, case by case."""

import math
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

from agents_stream.core.errors import AgentsStreamError
from agents_stream.evaluation.history import CaseResult, Evaluation

# Student's t at 97.5%, by degrees of freedom. Beyond these, a series is exact to three places.
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365}


@dataclass(frozen=True)
class Comparison:
    scores: dict[str, tuple[float, float]]
    """Each case's mean score before and after, from the evaluators that scored it both times."""
    difference: float
    interval: tuple[float, float]
    """The 95% confidence interval of `difference`, from a paired t-test."""
    unscored: tuple[int, int] = (0, 0)
    """How many cases had an error or were stopped, before and after. They are left out."""
    edited: int = 0
    """How many of the paired cases had another expectation, simulation or evaluator."""

    @property
    def verdict(self) -> str:
        low, high = self.interval
        return "regression" if high < 0 else "improvement" if low > 0 else "no clear difference"


def in_order(one: Evaluation, other: Evaluation) -> tuple[Evaluation, Evaluation]:
    """The older and then the newer, except that a trial comes after the flow that it edits."""
    older, newer = sorted((one, other), key=lambda each: each.started_at)
    edits_newer = older.trial and older.trial.saved_version == newer.flow_version
    return (newer, older) if edits_newer else (older, newer)


def compare(before: Evaluation, after: Evaluation) -> Comparison:
    """Pair the cases by name, and compare their scores. Raises AgentsStreamError if none pair."""
    earlier = {case.name: case for case in before.cases}
    scores = {
        c.name: pair
        for c in after.cases
        if c.name in earlier and (pair := paired_scores(earlier[c.name], c))
    }
    old_gaps, new_gaps = (len(each.cases) - each.counts["scored"] for each in (before, after))
    if not scores:
        fix = "Compare two evaluations of one data set."
        if old_gaps or new_gaps:
            fix = f"They have {old_gaps:,} and {new_gaps:,} cases with no score. Rerun those."
        raise AgentsStreamError(
            f"{before.id} and {after.id} have no case that the same evaluator scored in both. {fix}"
        )
    changes = [new - old for old, new in scores.values()]
    mean, freedom = fmean(changes), len(changes) - 1
    margin = _t(freedom) * stdev(changes) / math.sqrt(len(changes)) if freedom else math.inf
    edited = sum(_is_edited(earlier[c.name], c) for c in after.cases if c.name in scores)
    interval = max(mean - margin, -1), min(mean + margin, 1)
    return Comparison(scores, mean, interval, (old_gaps, new_gaps), edited)


def paired_scores(old: CaseResult, new: CaseResult) -> tuple[float, float] | None:
    """The means from the evaluators that both had, unless either has an error."""
    if old.errors or new.errors:
        return None
    both = [
        (old.grades[name].score, grade.score)
        for name, grade in new.grades.items()
        if name in old.grades
    ]
    known = [(a, b) for a, b in both if a is not None and b is not None]
    return (fmean(a for a, _ in known), fmean(b for _, b in known)) if known else None


def _is_edited(old: CaseResult, new: CaseResult) -> bool:
    if old.definition and new.definition:
        return old.definition != new.definition
    return bool(old.expected != new.expected)


def _t(freedom: int) -> float:
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return _T.get(freedom, z + sum(term / freedom**power for power, term in enumerate(terms, 1)))
