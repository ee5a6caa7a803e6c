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

    @property
    def verdict(self) -> str:
        low, high = self.interval
        return "regression" if high < 0 else "improvement" if low > 0 else "no clear difference"


def compare(before: Evaluation, after: Evaluation) -> Comparison:
    """Pair the cases by name, and compare their scores. Raises AgentsStreamError if none pair."""
    earlier = {case.name: case for case in before.cases}
    scores = {
        c.name: pair
        for c in after.cases
        if c.name in earlier and (pair := _paired(earlier[c.name], c))
    }
    if not scores:
        raise AgentsStreamError(
            f"{before.id} and {after.id} have no case that the same evaluator scored in both. "
            "Compare two evaluations of one data set."
        )
    changes = [new - old for old, new in scores.values()]
    mean, freedom = fmean(changes), len(changes) - 1
    margin = _t(freedom) * stdev(changes) / math.sqrt(len(changes)) if freedom else math.inf
    return Comparison(scores, mean, (max(mean - margin, -1), min(mean + margin, 1)))


def _paired(old: CaseResult, new: CaseResult) -> tuple[float, float] | None:
    both = [
        (old.grades[name].score, grade.score)
        for name, grade in new.grades.items()
        if name in old.grades
    ]
    known = [(a, b) for a, b in both if a is not None and b is not None]
    return (fmean(a for a, _ in known), fmean(b for _, b in known)) if known else None


def _t(freedom: int) -> float:
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return _T.get(freedom, z + sum(term / freedom**power for power, term in enumerate(terms, 1)))
