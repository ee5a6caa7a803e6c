"""A transformer in ONNX format with its tokenizer, from the model hub or from a folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import Json, decode
from agents_stream.core.log import log
from agents_stream.core.wording import clip, describe

Floats: TypeAlias = NDArray[np.float32]

# Full precision first: a quantized model's answer for a text depends on the rest of its batch.
GRAPHS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""Read from its safetensors, which every mirror of the hub has, and which take less memory."""
WINDOW_TOKENS = 256
BATCH_TOKENS = 1024
_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}


class OnnxModel:
    """An ONNX session and its tokenizer. Every method blocks, so call them off the event loop."""

    def __init__(self, name: str) -> None:
        self.name = name
        path = _find(name, ("model.safetensors",) if name == MULTILINGUAL_ENCODER else GRAPHS)
        tokenizer = _find(name, ("tokenizer.json", "onnx/tokenizer.json"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more threads spin, and workers scale by process
        try:
            graph = self._build_graph(path, options) if path.suffix == ".safetensors" else path
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a narrower base class
            raise SetupError(
                f"Model '{name}' can't be loaded: {clip(describe(error), 300)}. "
                f"Check that {path} and {tokenizer} are whole, or fetch them again."
            ) from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._inputs = {
            given.name: np.int32 if "int32" in given.type else np.int64
            for given in self._session.get_inputs()
        }
        if unknown := self._inputs.keys() - _INPUTS:
            raise SetupError(
                f"Model '{name}' needs the input '{min(unknown)}', so it is not a text encoder. "
                "Choose a model of the BERT kind."
            )

    def _build_graph(self, weights: Path, options: onnxruntime.SessionOptions) -> bytes:
        from agents_stream.grounding.bert import build_graph

        weights = weights.resolve()  # onnxruntime follows no link out of a model's folder
        folder_key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder_key, str(weights.parent))
        return build_graph(weights, self.config())

    def config(self) -> dict[str, Json]:
        path = _find(self.name, ("config.json",))
        try:
            return dict(decode(path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise SetupError(f"{path} is not a JSON object: {error}. Fetch it again.") from None

    def tokenize(self, text: str) -> list[Encoding]:
        """Returns the whole text's tokens, split into windows of up to WINDOW_TOKENS."""
        tokens = self._tokenizer.encode(text, add_special_tokens=False)
        tokens.truncate(WINDOW_TOKENS - self._tokenizer.num_special_tokens_to_add(False))
        first = self._tokenizer.post_process(tokens)
        return [first, *first.overflowing]

    def run(self, windows: Sequence[Encoding]) -> list[Floats]:
        """Returns the model's first output for each window. It may include rows for padding."""
        outputs: dict[int, Floats] = {}
        for batch in _batches([len(window) for window in windows]):
            ids = np.zeros((len(batch), len(windows[batch[-1]])), np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(batch):
                ids[row, : len(windows[index])] = windows[index].ids
                mask[row, : len(windows[index])] = 1
            known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            feed = {name: known[name].astype(kind) for name, kind in self._inputs.items()}
            outputs.update(zip(batch, self._session.run(None, feed)[0], strict=True))
        return [outputs[index] for index in range(len(windows))]


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Yields batches of indexes with similar lengths, since padding costs as much as text."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        full = (len(batch) + 1) * lengths[index] > BATCH_TOKENS
        if batch and (full or lengths[index] > lengths[batch[0]] * 1.2 + 4):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _find(model: str, names: tuple[str, ...]) -> Path:
    """Returns the first of these files that the model has, or raises SetupError."""
    if Path(model).is_absolute():
        found = next((path for name in names if (path := Path(model, name)).is_file()), None)
    else:
        found = _from_hub(model, names)
    if found is None:
        raise SetupError(
            f"Model '{model}' has no {' or '.join(names[:2])}. Choose a model in ONNX format, "
            "or convert it with `optimum-cli export onnx` and give the folder."
        )
    return found


def _from_hub(model: str, names: tuple[str, ...]) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        for name in names:
            if isinstance(cached := try_to_load_from_cache(model, name), str):
                return Path(cached)
        log.info("downloading a model's file, once", model=model, file=names[0])
        for name in names:
            with suppress(RemoteEntryNotFoundError):
                return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub's client also lets its transport's errors through
        raise SetupError(
            f"Model '{model}' can't be downloaded: {clip(describe(error), 300)}\n"
            "Check the name and the connection, or copy the model's files and give their folder."
        ) from None
    return None
