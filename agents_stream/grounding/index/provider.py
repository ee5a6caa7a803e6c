"""Wraps an OpenAI-compatible embeddings API as a Model, to reuse its retries and pauses."""

import os
from dataclasses import dataclass, field

import httpx
import numpy as np
from pydantic import SecretStr, ValidationError

from agents_stream.core.errors import Fault, ModelError, SetupError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json
from agents_stream.grounding.index.metadata import Embedding
from agents_stream.grounding.onnx_model import Floats
from agents_stream.models.chat import Message, Reply, Request
from agents_stream.models.model import Model
from agents_stream.models.openai import OpenAI
from agents_stream.models.remote import join
from agents_stream.models.settings import ModelSettings
from agents_stream.steps.context import Usage

# Fixed, and not stored in the index: whoever can write an index could otherwise name any secret.
KEY_VARIABLE = "AGENTS_STREAM_EMBEDDING_KEY"
_FIXES = {
    Fault.CREDENTIALS: f"Set {KEY_VARIABLE} to its key.",
    Fault.FORBIDDEN: f"Check the rights of the key in {KEY_VARIABLE}, and any firewall.",
    Fault.NOT_FOUND: "Check --model of `index build`, and --base-url, which often ends in /v1.",
    Fault.UNREACHABLE: "Check that the server is running, and --base-url of `index build`.",
    Fault.TOO_LONG: "Build the index with a lower --passage-chars.",
    Fault.QUOTA: "The account is out of credit or quota: top it up.",
}


@dataclass(frozen=True, slots=True)
class Vectors(Reply):
    """A reply from an embeddings API, with one row for each text."""

    rows: Floats = field(kw_only=True)


class _Embeddings(OpenAI):
    """The provider for `/embeddings`. Each message of a request is one text to embed."""

    def endpoint(self) -> httpx.URL:
        return join(self.settings.base_url, "/embeddings")

    def write(self, request: Request) -> dict[str, Json]:
        return {"model": self.settings.model, "input": [each.text for each in request.messages]}

    def read(self, body: Json) -> Reply:
        entries = sorted(body["data"], key=lambda entry: entry.get("index") or 0)
        rows = np.array([entry["embedding"] for entry in entries], np.float32)
        if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
            raise ValueError("`data` holds no vectors")
        return Vectors(Message("assistant", ""), "stop", Usage(), rows=rows)


class EmbeddingModel(Model):
    """A remote embedding model, whose errors name the options of `index build`."""

    @classmethod
    def of(cls, name: str, embedding: Embedding, http: Http) -> "EmbeddingModel":
        try:
            settings = ModelSettings(
                provider="openai",
                model=embedding.model,
                base_url=embedding.base_url,
                api_key=SecretStr(os.environ.get(KEY_VARIABLE, "")),
                timeout=60,
            )
        except ValidationError as invalid:
            cause = invalid.errors()[0]["msg"].removeprefix("Value error, ")
            raise SetupError(f"The embeddings of {name}, or {KEY_VARIABLE}: {cause}.") from None
        return cls(name, settings, _Embeddings(settings, http))

    def explain(self, error: ModelError) -> str:
        return f"The embeddings of {self.name}: {error}. {_FIXES.get(error.fault, '')}".strip()
