"""Holds memory to its precision on live traffic, by comparing its guesses with the model's."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agents_stream.core.log import log

RECENT_LOOKUPS = 1000
RECENT_AUDITS_OF_A_LABEL = 40
LEAST_DISAGREEMENTS = 3
# A label is stopped when its audits would be this unlikely at the precision, and resumed at that.
STOP_AT = 0.005
RESUME_AT = 0.2
# How far live traffic is expected to move the log odds of a right answer, and to scale them.
_SPREADS = np.array([1.5, 0.35])
_LOOKUPS_BETWEEN_UPDATES = 20
# The log reports a threshold that costs this share of the recent answers.
_NOTABLE_SHARE = 0.02


@dataclass
class Guess:
    """One look-up, and whether the model agreed with it, if it was asked."""

    label: str
    confidence: float
    is_confident: bool
    """Whether it passed the threshold that the examples gave."""
    agreed: bool | None = None


class Audits:
    """Raises the threshold while the model disagrees too often, and stops the labels that fail.

    The model answers every text below the threshold, and a sample of those above it. Together
    they show how often a guess of each confidence is right today.
    """

    def __init__(self, node: str, precision: float) -> None:
        self.threshold = 0.0
        """The least confidence at which recent traffic reaches the precision."""
        self.stopped: set[str] = set()
        self._node = node
        self._precision = precision
        self._recent: deque[Guess] = deque(maxlen=RECENT_LOOKUPS)
        self._by_label: dict[str, deque[bool]] = defaultdict(
            lambda: deque(maxlen=RECENT_AUDITS_OF_A_LABEL)
        )
        self._since_update = 0
        self._is_reported = False

    def note(self, guess: Guess) -> None:
        """Counts a look-up as part of the recent traffic."""
        self._recent.append(guess)
        self._since_update += 1
        if self._since_update >= _LOOKUPS_BETWEEN_UPDATES:
            self._update_threshold()

    def judge(self, guess: Guess, *, agreed: bool, is_sampled: bool) -> None:
        """Records the model's verdict. `is_sampled` says that the run was drawn for an audit."""
        guess.agreed = agreed
        # Other verdicts are mostly on the least confident guesses, and would slander their label.
        if guess.is_confident and (is_sampled or guess.label in self.stopped):
            self._judge_label(guess.label, agreed)
        if guess.is_confident and not agreed:
            self._update_threshold()

    def _judge_label(self, label: str, agreed: bool) -> None:
        verdicts = self._by_label[label]
        verdicts.append(agreed)
        wrong = verdicts.count(False)
        chance = _chance_of_at_least(wrong, len(verdicts), 1 - self._precision)
        facts = {
            "node": self._node,
            "label": label,
            "agreed": f"{sum(verdicts)} of {len(verdicts)}",
        }
        if label in self.stopped:
            if chance > RESUME_AT:
                self.stopped.remove(label)
                self._recent = deque((g for g in self._recent if g.label != label), RECENT_LOOKUPS)
                log.info("memory gives this label again", **facts)
        elif wrong >= LEAST_DISAGREEMENTS and chance < STOP_AT:
            self.stopped.add(label)
            fix = "Check its examples with `memory curve`, and the model's answers in the traces."
            log.warning("audits disagree, so memory stops giving this label", **facts, fix=fix)

    def _update_threshold(self) -> None:
        self._since_update = 0
        recent = [guess for guess in self._recent if guess.label not in self.stopped]
        judged = [guess for guess in recent if guess.agreed is not None]
        confident = np.sort([guess.confidence for guess in recent if guess.is_confident])[::-1]
        self.threshold, kept = 0, len(confident)
        if kept and sum(not guess.agreed for guess in judged) >= LEAST_DISAGREEMENTS:
            right = _chances(_features(confident), _fit_drift(judged))
            enough = np.nonzero(np.cumsum(right) / np.arange(1, kept + 1) >= self._precision)[0]
            kept = int(enough[-1]) + 1 if len(enough) else 0
            if kept < len(confident):
                self.threshold = float(confident[kept - 1]) if kept else math.inf
        self._report(1 - kept / len(confident) if len(confident) else 0)

    def _report(self, withheld: float) -> None:
        if withheld >= _NOTABLE_SHARE and not self._is_reported:
            self._is_reported = True
            log.warning(
                "the model disagrees with memory too often, so memory answers less",
                node=self._node,
                precision=self._precision,
                threshold=round(min(self.threshold, 1), 3),
                fix="Add examples of the new traffic, or set `learn_from_model`.",
            )
        elif not withheld and self._is_reported:
            self._is_reported = False
            log.info("memory is back at the threshold of its examples", node=self._node)


def _chance_of_at_least(count: int, tries: int, chance: float) -> float:
    return sum(
        math.comb(tries, k) * chance**k * (1 - chance) ** (tries - k)
        for k in range(count, tries + 1)
    )


def _features(confidences: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns a constant and the log odds, for each confidence."""
    bounded = np.clip(confidences, 1e-3, 1 - 1e-4)
    return np.column_stack([np.ones(len(bounded)), np.log(bounded / (1 - bounded))])


def _chances(features: NDArray[np.float64], drift: NDArray[np.float64]) -> NDArray[np.float64]:
    found: NDArray[np.float64] = 1 / (1 + np.exp(-(features[:, 1] + features @ drift)))
    return found


def _fit_drift(judged: list[Guess]) -> NDArray[np.float64]:
    """Returns the shift and the change of scale of the log odds that best explain the verdicts."""
    from scipy.optimize import minimize

    features = _features(np.array([guess.confidence for guess in judged]))
    agreed = np.array([guess.agreed for guess in judged], float)

    def loss(drift: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = features[:, 1] + features @ drift
        value = (np.logaddexp(0, odds) - agreed * odds).sum() + ((drift / _SPREADS) ** 2).sum() / 2
        return value, (_chances(features, drift) - agreed) @ features + drift / _SPREADS**2

    drift: NDArray[np.float64] = minimize(loss, [0.0, 0.0], jac=True, bounds=[(-20, 5), (-1, 1)]).x
    return drift
