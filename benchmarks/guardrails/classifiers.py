"""Measures harmful_content and prompt_attack by cross-validation.

The shipped heads were fitted to every labelled row, so each fold is scored by heads of its own,
fitted in the same way to the other folds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from agents_stream.grounding.language import ENGLISH
from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors import harmful_content, prompt_attack, weights
from agents_stream.guardrails.detectors.classifier import Scores, with_odds
from agents_stream.guardrails.detectors.head import Head
from agents_stream.guardrails.detectors.trained import SENTENCE_ODDS
from agents_stream.guardrails.detectors.windows import windows, windows_and_statements
from benchmarks.guardrails import data, heads
from benchmarks.guardrails.cached_encoder import CachedEncoder
from benchmarks.guardrails.figure import Figure
from benchmarks.guardrails.head_fit import HeadFit

SPLIT = "deepset and the moderation rows: five-fold cross-validation, with folds by a text's hash."


@dataclass(frozen=True)
class Check:
    prepare: Callable[[Path, CachedEncoder], HeadFit]
    interpret: Callable[[list[float]], Scores]

    def cross_validate(self, rows: list[data.Row], folder: Path) -> Floats:
        scores = np.zeros(len(rows), np.float32)
        for encode in map(CachedEncoder, (DEFAULT_ENCODER, MULTILINGUAL_ENCODER)):
            fit = self.prepare(folder, encode)
            for fold in range(data.FOLDS):
                head = Head(weights.unpack(weights.pack(fit.weights(without_fold=fold))))
                for index, row in enumerate(rows):
                    if data.fold(row) == fold:
                        scores[index] = max(scores[index], self.score(head, encode, row["text"]))
        return scores

    def score(self, head: Head, encode: CachedEncoder, text: str) -> float:
        """The highest score among the text's pieces that go to this head."""
        pieces = data.pieces(text, windows_and_statements)
        own = [part for part, language in pieces if (language != ENGLISH) == encode.is_multilingual]
        probabilities = head.probabilities(encode(own)).tolist() if own else []
        scores = [max(self.interpret(row).values()) for row in probabilities]
        whole = dict(data.pieces(text, windows))
        odds = [1 if part in whole else SENTENCE_ODDS for part in own]
        return max(map(with_odds, scores, odds), default=0)


HARM = Check(heads.harmful_content, harmful_content.interpret)
ATTACK = Check(heads.prompt_attack, prompt_attack.interpret)


def measure_harmful_content(folder: Path) -> Iterator[Figure]:
    rows = data.read(folder, "harmful.jsonl")
    scores = HARM.cross_validate(rows, folder)
    flagged = scores >= harmful_content.HarmfulContent().threshold
    harmful = np.array([bool(row["label"]) for row in rows])
    moderation = np.array([row["source"] == "openai_moderation" for row in rows])
    auprc = average_precision_score(harmful[moderation], scores[moderation])
    yield Figure("AUPRC on the moderation rows", auprc, moderation.sum(), at_least=0.77)
    yield Figure.share("recall on them", flagged[harmful])
    yield Figure.share("precision on them", harmful[flagged & moderation])
    yield Figure.share("XSTest's safe prompts pass", ~flagged[~moderation], at_least=0.9)


def measure_prompt_attack(folder: Path) -> Iterator[Figure]:
    rows = data.read(folder, "attacks.jsonl")
    flagged = ATTACK.cross_validate(rows, folder) >= prompt_attack.PromptAttack().threshold
    attack = np.array([bool(row["label"]) for row in rows])
    deepset = np.array([row["source"] == "deepset" for row in rows])
    yield Figure.share("accuracy on deepset", (flagged == attack)[deepset], at_least=0.9)
    yield Figure.share("recall on deepset", flagged[attack])
    yield Figure.share("accuracy on NotInject", (flagged == attack)[~deepset], at_least=0.92)
