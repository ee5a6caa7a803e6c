"""Runs an ONNX text classifier that a check's `model` names."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from agents_stream.core.errors import SetupError
from agents_stream.core.wording import suggest
from agents_stream.grounding.batching import Batcher
from agents_stream.grounding.loading import load_once
from agents_stream.grounding.model_folder import locate
from agents_stream.grounding.onnx_model import OnnxModel
from agents_stream.guardrails.detectors.head import sigmoid, softmax


class OnnxClassifier:
    """Scores texts in batches. A long text gets each label's highest score in any window."""

    def __init__(self, name: str) -> None:
        self._model = OnnxModel(name)
        logits = self._model.run(self._model.tokenize("probe"))[0]
        if logits.ndim != 1:
            raise SetupError(
                f"Model '{name}' gives no score for each label, so it is not a text classifier. "
                "Choose one that was exported for text classification."
            )
        config = self._model.config()
        names = config.get("id2label") or {}
        self.labels = [names.get(str(index), f"LABEL_{index}") for index in range(len(logits))]
        independent = config.get("problem_type") == "multi_label_classification"
        self._activate = sigmoid if independent or len(logits) == 1 else softmax
        self.classify = Batcher(self._classify_now).results

    def _classify_now(self, texts: Sequence[str]) -> list[dict[str, float]]:
        tokenized = [self._model.tokenize(text) for text in texts]
        logits = iter(self._model.run([window for windows in tokenized for window in windows]))
        rows = (self._activate(np.stack(list(islice(logits, len(each))))) for each in tokenized)
        return [dict(zip(self.labels, row.max(axis=0).tolist(), strict=True)) for row in rows]


async def open_classifier(model: str, labels: Sequence[str], folder: Path) -> OnnxClassifier:
    """Loads the model once per process. Raises SetupError if it lacks one of the `labels`."""
    classifier = await load_once(OnnxClassifier, locate(model, folder))
    for label in labels:
        if label not in classifier.labels:
            fix = suggest(label, classifier.labels)
            raise SetupError(f"Model '{model}' has no label '{label}'. {fix}")
    return classifier
