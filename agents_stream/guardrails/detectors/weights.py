"""The trained arrays that ship in `data/`. benchmarks/guardrails makes them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents_stream.grounding.onnx_model import Floats

FOLDER = Path(__file__).parent / "data"
_SCALE = ".scale"


def load(name: str) -> dict[str, Floats]:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return unpack(stored)


def pack(arrays: Mapping[str, Floats]) -> dict[str, NDArray[Any]]:
    """Shrinks arrays for storage: a matrix to int8 with a scale per column, others to float16."""
    packed: dict[str, NDArray[Any]] = {}
    for key, array in arrays.items():
        if array.ndim > 1:
            largest = np.abs(array).max(axis=-2, keepdims=True)
            scale = packed[key + _SCALE] = largest.clip(min=1e-9) / 127
            packed[key] = (array / scale).round().astype(np.int8)
        else:
            packed[key] = array.astype(np.float16)
    return packed


def unpack(packed: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
    return {
        key: (array * packed.get(key + _SCALE, 1)).astype(np.float32)
        for key, array in packed.items()
        if not key.endswith(_SCALE)
    }
