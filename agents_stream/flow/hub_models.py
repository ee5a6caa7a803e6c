"""Lists the models that run in the worker, so that they can be fetched ahead of their first use."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from agents_stream.flow.flow import Flow
from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Encoder
from agents_stream.grounding.index.database import open_database
from agents_stream.grounding.index.location import index_path
from agents_stream.guardrails.detectors.classifier import Classifier
from agents_stream.guardrails.detectors.onnx_classifier import open_classifier
from agents_stream.models.local import Local
from agents_stream.nodes.agent import AgentNode


@dataclass(frozen=True)
class HubModel:
    """A model on the Hugging Face hub."""

    name: str
    use: str
    load: Callable[[], Coroutine[None, None, object]] = field(compare=False)
    """Loads it as a worker does, with a download if the cache lacks it. Raises SetupError."""

    @property
    def folder(self) -> Path:
        """Its place in the hub's cache. Raises ValueError if the name is not valid."""
        return cache_folder() / repo_folder_name(repo_id=self.name, repo_type="model")

    def cached_bytes(self) -> int:
        try:
            files = {path.resolve() for path in self.folder.glob("snapshots/**/*")}
        except ValueError:
            return 0
        return sum(path.stat().st_size for path in files if path.is_file())


def cache_folder() -> Path:
    return Path(constants.HF_HUB_CACHE)


def hub_models(flows: Iterable[Flow], *, multilingual: bool = True) -> list[HubModel]:
    """Returns the built-in encoders, and the models that the flows and their callees name.

    Each is listed once. Models in folders, and those of indexes not yet built, are left out.
    """
    found = [_encoder(DEFAULT_ENCODER, "English text")]
    if multilingual:
        found.append(_encoder(MULTILINGUAL_ENCODER, "other languages"))
    for flow in (member for given in flows for member in given.family()):
        folder = flow.path.parent
        found += [
            model
            for model in _named_by(flow)
            if not (folder / Path(model.name).expanduser()).is_dir()
        ]
    first: dict[str, HubModel] = {}
    for model in found:
        first.setdefault(model.name, model)
    return list(first.values())


def _named_by(flow: Flow) -> Iterator[HubModel]:
    folder = flow.path.parent
    for name, settings in flow.settings.models.items():
        if settings.provider == "local":
            yield HubModel(settings.model, f"model {name}", Local(settings, folder).open)
    for guardrail in flow.guardrails(flow.nodes):
        check = guardrail.settings
        if isinstance(check, Classifier) and check.model:
            load = partial(open_classifier, check.model, check.labels, folder)
            yield HubModel(check.model, f"guardrail {guardrail.label}", load)
    for name, node in flow.nodes.items():
        if isinstance(node, AgentNode) and node.memory and node.memory.embedding:
            yield _encoder(node.memory.embedding, f"memory of {name}")
    for path in filter(Path.exists, map(index_path, flow.names_used("index"))):
        with open_database(path) as database:
            embedding = database.about().recipe.embedding
        if not embedding.base_url:
            yield _encoder(embedding.model, f"index {path.stem}")


def _encoder(name: str, use: str) -> HubModel:
    return HubModel(name, use, partial(Encoder.open, name))
