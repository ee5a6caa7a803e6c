"""Compares a query with a passage token by token, as in ColBERT's late interaction.

The multilingual encoder was trained on sentences, and one vector for a passage blurs its details.
So an index also keeps the sign of each number of each token's vector, in 48 bytes a token.
"""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from agents_stream.grounding.onnx_model import Floats

# The similarities that count as 0 and 1: those of unrelated texts, and of a text with itself.
_UNRELATED = 0.25
_SAME = 0.8


def token_vectors(states: Floats) -> Floats:
    """Returns a unit vector for each token, given the hidden states of a text."""
    if not len(states):
        return states
    # A text's tokens share much of their state, which would drown what tells them apart.
    distinct = states - states.mean(axis=0) / 2
    vectors: Floats = distinct / np.maximum(np.linalg.norm(distinct, axis=1, keepdims=True), 1e-9)
    return vectors


def token_bits(states: Floats) -> bytes:
    """Returns what an index stores of a passage's tokens."""
    return np.packbits(token_vectors(states) > 0, axis=1).tobytes()


class TokenIndex:
    """The `token_bits` of every passage, in a mapped file, since a search reads few of them."""

    def __init__(self, passages: Iterable[bytes], dimensions: int) -> None:
        self._dimensions = dimensions
        self._starts = [0]
        with tempfile.TemporaryFile() as file:
            for bits in passages:
                self._starts.append(self._starts[-1] + file.write(bits))
            file.write(b"\0")  # an empty file can't be mapped
            file.flush()
            self._bits = np.asarray(np.memmap(file, np.uint8, "r"))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def scores(self, query: Floats, rows: Sequence[int]) -> list[float]:
        """Returns, for each row, how well the query's tokens match their nearest tokens in it.

        `query` holds `token_vectors`. Unrelated texts get about 0, and equal texts about 1.
        """
        return [(self._similarity(query, row) - _UNRELATED) / (_SAME - _UNRELATED) for row in rows]

    def _similarity(self, query: Floats, row: int) -> float:
        bits = np.unpackbits(self._bits[self._starts[row] : self._starts[row + 1]])
        if not (len(bits) and len(query)):
            return 0
        signs = bits.reshape(-1, self._dimensions).astype(np.float32) * 2 - 1
        return float((signs @ query.T).max(axis=0).mean() / np.sqrt(self._dimensions))
