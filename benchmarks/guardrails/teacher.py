"""Labels the names in real prose with a model that is too slow to run on every event.

It has no ONNX build to hand, and its six layers are short enough to spell out without torch.
"""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.special import erf
from tokenizers import Tokenizer

from agents_stream.grounding.onnx_model import Floats
from agents_stream.guardrails.detectors.head import softmax
from agents_stream.guardrails.detectors.windows import Span

MODEL = "dslim/distilbert-NER"


class Teacher:
    def __init__(self) -> None:
        self._config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
        self._tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(512)
        stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self._weights = {key.removeprefix("distilbert."): value for key, value in stored.items()}

    def names(self, text: str) -> list[Span]:
        tokens = self._tokenizer.encode(text)
        labels = [self._config["id2label"][str(i)] for i in self._logits(tokens.ids).argmax(axis=1)]
        spans: list[Span] = []
        for word in sorted({word for word in tokens.word_ids if word is not None}):
            if labels[tokens.word_to_tokens(word)[0]].endswith("PER"):
                start, end = tokens.word_to_chars(word)
                if spans and text[spans[-1][1] : start] in ("", " "):
                    start = spans.pop()[0]
                spans.append((start, end))
        return spans

    def _logits(self, ids: list[int]) -> Floats:
        rows = self._weights["embeddings.word_embeddings.weight"][ids]
        rows += self._weights["embeddings.position_embeddings.weight"][: len(ids)]
        rows = self._norm(rows, "embeddings.LayerNorm")
        for number in range(self._config["n_layers"]):
            layer = f"transformer.layer.{number}"
            rows += self._attend(rows, f"{layer}.attention")
            rows = self._norm(rows, f"{layer}.sa_layer_norm")
            wide = self._linear(rows, f"{layer}.ffn.lin1")
            rows += self._linear(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.ffn.lin2")
            rows = self._norm(rows, f"{layer}.output_layer_norm")
        return self._linear(rows, "classifier")

    def _attend(self, rows: Floats, name: str) -> Floats:
        by_head = (len(rows), self._config["n_heads"], -1)
        queries, keys, values = (
            self._linear(rows, f"{name}.{part}_lin").reshape(by_head).swapaxes(0, 1)
            for part in "qkv"
        )
        mixed = softmax(queries @ keys.swapaxes(1, 2) / keys.shape[-1] ** 0.5) @ values
        return self._linear(mixed.swapaxes(0, 1).reshape(rows.shape), f"{name}.out_lin")

    def _linear(self, rows: Floats, name: str) -> Floats:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, rows: Floats, name: str) -> Floats:
        rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
        return rows * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]
