"""Measures harmful_content and prompt_attack by cross-validation.

The shipped heads were fitted to every labelled row, so each fold is scored by a head of its own,
fitted in the same way to the other folds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors import harmful_content, prompt_attack, weights
from agents_stream.guardrails.detectors.classifier import Scores
from agents_stream.guardrails.detectors.head import Head
from agents_stream.guardrails.detectors.windows import windows, windows_and_statements
from benchmarks.guardrails import data, heads
from benchmarks.guardrails.cached_encoder import CachedEncoder
from benchmarks.guardrails.figure import Figure

FOLDS = 5


@dataclass(frozen=True)
class Check:
    fit: Callable[[Sequence[data.Row], Path, CachedEncoder], heads.Weights]
    split: heads.Split
    interpret: Callable[[list[float]], Scores]

    def cross_validate(self, rows: list[data.Row], folder: Path) -> Floats:
        encode, scores = CachedEncoder(), np.zeros(len(rows), np.float32)
        folds = np.array([data.bucket(row["text"], FOLDS) for row in rows])
        for fold in range(FOLDS):
            fitted = self.fit([rows[i] for i in np.flatnonzero(folds != fold)], folder, encode)
            head = Head(weights.unpack(weights.pack(fitted)))
            for index in np.flatnonzero(folds == fold):
                scores[index] = self.score(head, encode, rows[index]["text"])
        return scores

    def score(self, head: Head, encode: CachedEncoder, text: str) -> float:
        probabilities = head.probabilities(encode(heads.pieces(text, self.split)))
        return max(max(self.interpret(row).values()) for row in probabilities.tolist())


HARM = Check(heads.fit_harmful_content, windows, harmful_content.interpret)
ATTACK = Check(heads.fit_prompt_attack, windows_and_statements, prompt_attack.interpret)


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
