"""Brings an index up to date with a folder. The outcome is the same as that of a first build."""

import asyncio
import hashlib
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from agents_stream.core.errors import FileError, SetupError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json, well_formed
from agents_stream.files.documents import SUFFIXES, TEXT_VERSION, read_document, split
from agents_stream.grounding.encoder import DEFAULT_ENCODER
from agents_stream.grounding.index.draft import (
    Draft,
    discard_draft,
    open_draft,
    publish_draft,
    sole_writer,
)
from agents_stream.grounding.index.embedder import Embedder
from agents_stream.grounding.index.recipe import About, Embedding, Recipe
from agents_stream.grounding.index.sources import Listing, list_documents, read_source
from agents_stream.grounding.index.store import Passage, open_store
from agents_stream.grounding.onnx_model import locate

# What a killed build can lose.
_FILES_PER_COMMIT = 50
_PASSAGES_PER_COMMIT = 128


class Observer:
    """This one shows nothing."""

    def waiting(self) -> None:
        """Another build of the same index is running."""

    def progress(self, stage: str, done: int, total: int) -> None: ...

    def problem(self, message: str) -> None:
        """Something is left out, and the build goes on."""


@dataclass(frozen=True)
class Report:
    about: About
    added: int
    changed: int
    removed: int
    embedded: int
    unreadable: int
    others: list[str]
    """Files whose suffix is not a document's."""


async def build_index(
    folder: Path,
    path: Path,
    choices: Mapping[str, Json] | None = None,
    observer: Observer | None = None,
    *,
    fresh: bool = False,
) -> Report:
    """`choices` are fields of Recipe and Embedding. The others stay as the last build had them."""
    observer = observer or Observer()
    async with sole_writer(path, observer.waiting), aclosing(Http()) as http:
        listing = list_documents(folder)
        old, before = _published(path, fresh)
        recipe = _recipe(old.recipe if old else None, choices or {})
        embedder = await Embedder.open(path.stem, recipe.embedding, http)
        dimensions, floor = await embedder.unless_misconfigured(embedder.probe())
        about = About(
            recipe=recipe,
            dimensions=dimensions,
            floor=floor,
            folder=well_formed(str(folder.resolve())),
            built_at=datetime.now(UTC),
        )
        with open_draft(path, fresh=fresh) as draft:
            draft.begin(about)
            unreadable = await _read(draft, listing, recipe.passage_chars, observer)
            after = draft.digests()
            about.files, about.passages = len(after), draft.count()
            embedded = await _embed(draft, embedder, observer)
            same = old and (old.recipe, old.dimensions, before) == (recipe, dimensions, after)
            if is_news := about.passages and (embedded or not same):
                draft.finish(about)
        (publish_draft if is_news else discard_draft)(path)
    if not about.passages:
        raise FileError(
            f"{folder} holds no readable document with text, so nothing has changed. "
            f"An index reads files that end in {', '.join(sorted(SUFFIXES))}."
        )
    added, removed = len(after.keys() - before.keys()), len(before.keys() - after.keys())
    changed = sum(before.get(source, digest) != digest for source, digest in after.items())
    return Report(about, added, changed, removed, embedded, unreadable, listing.others)


def _published(path: Path, fresh: bool) -> tuple[About | None, dict[str, str]]:
    if path.exists():
        with suppress(*[SetupError] * fresh), open_store(path) as store:
            return store.about(), store.digests()
    return None, {}


def _recipe(old: Recipe | None, choices: Mapping[str, Json]) -> Recipe:
    recipe = old or Recipe(embedding=Embedding.of(DEFAULT_ENCODER))
    embedding = recipe.embedding
    if model := choices.get("model"):
        base_url = choices.get("base_url", "")
        embedding = Embedding.of(model if base_url else locate(model, Path()), base_url)
    prefixes = {key: choices[key] for key in ("query_prefix", "passage_prefix") if key in choices}
    own = {key: choices[key] for key in Recipe.model_fields if key in choices}
    return recipe.model_copy(update=own | {"embedding": embedding.model_copy(update=prefixes)})


async def _read(draft: Draft, listing: Listing, passage_chars: int, observer: Observer) -> int:
    """Returns how many could not be read."""
    known, unreadable = draft.digests(), len(listing.problems)
    for problem in listing.problems:
        observer.problem(problem)
    for source in known.keys() - listing.documents.keys():
        draft.remove(source)
    for done, (source, path) in enumerate(listing.documents.items()):
        observer.progress("files", done, len(listing.documents))
        try:
            data = read_source(path, source)
            digest = f"{hashlib.sha256(data).hexdigest()}.{TEXT_VERSION}"
            if digest != known.get(source):
                pages = split(await asyncio.to_thread(read_document, data, source), passage_chars)
                passages = (Passage(source, each.number, each.section, each.text) for each in pages)
                draft.put(source, digest, passages)
        except FileError as error:
            draft.remove(source)
            observer.problem(str(error))
            unreadable += 1
        if done % _FILES_PER_COMMIT == 0:
            draft.database.commit()
    draft.database.commit()
    return unreadable


async def _embed(draft: Draft, embedder: Embedder, observer: Observer) -> int:
    texts = draft.without_vectors()
    for done in range(0, len(texts), _PASSAGES_PER_COMMIT):
        observer.progress("passages", done, len(texts))
        part = texts[done : done + _PASSAGES_PER_COMMIT]
        draft.put_vectors(part, await embedder.passages(part))
    return len(texts)
