"""The encoder, with its results kept on disk, since training reads each text many times."""

import pickle
import sqlite3
from collections.abc import Sequence

from platformdirs import user_cache_path

from agents_stream.grounding.encoder import DEFAULT_ENCODER, Encoded, Encoder


class CachedEncoder:
    def __init__(self, model: str = DEFAULT_ENCODER) -> None:
        self.is_multilingual = model != DEFAULT_ENCODER
        self._encoder = Encoder(model)
        folder = user_cache_path("agents-stream", ensure_exists=True)
        self._store = sqlite3.connect(folder / f"{model.replace('/', '--')}.sqlite", timeout=600)
        self._store.execute("CREATE TABLE IF NOT EXISTS known (text PRIMARY KEY, encoded)")

    def __call__(self, texts: Sequence[str]) -> list[Encoded]:
        found = {text: self._look_up(text) for text in texts}
        missing = sorted((text for text in found if found[text] is None), key=len)
        for start in range(0, len(missing), 200):
            batch = self._encoder.encode_now(missing[start : start + 200])
            with self._store:
                for encoded in batch:
                    found[encoded.text] = encoded
                    row = (encoded.text, pickle.dumps(encoded))
                    self._store.execute("INSERT OR IGNORE INTO known VALUES (?, ?)", row)
        return [encoded for text in texts if (encoded := found[text])]

    def _look_up(self, text: str) -> Encoded | None:
        row = self._store.execute("SELECT encoded FROM known WHERE text = ?", [text]).fetchone()
        return pickle.loads(row[0]) if row else None
