"""An evaluator plugin."""

import re
from collections import Counter

from agents_stream.plugins import Json, PlainEvaluator


class WordOverlap(PlainEvaluator):
    """The F1 score of the output's words against the expected words, in any order and case."""

    ignore: list[str] = []
    """Words that don't count."""

    def score(self, expected: Json, actual: Json) -> float:
        wanted, given = self._words(expected), self._words(actual)
        total = wanted.total() + given.total()
        return 2 * (wanted & given).total() / total if total else 1.0

    def _words(self, value: Json) -> Counter[str]:
        ignored = {word.casefold() for word in self.ignore}
        return Counter(w for w in re.findall(r"\w+", str(value).casefold()) if w not in ignored)
