"""Updates an index from a folder incrementally, with the same outcome as a first build."""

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
from agents_stream.files.documents import read_document, reader_version, split, suffixes
from agents_stream.grounding.index.database import Passage, open_database
from agents_stream.grounding.index.draft import (
    Draft,
    discard_draft,
    open_draft,
    publish_draft,
    write_lock,
)
from agents_stream.grounding.index.embedder import Embedder
from agents_stream.grounding.index.metadata import IndexMetadata
from agents_stream.grounding.index.settings import (
    SAMPLE_PASSAGES,
    for_documents,
    is_multilingual,
    last_settings,
    with_choices,
)
from agents_stream.grounding.index.sources import Listing, list_documents, read_source

# A killed build loses at most this much work.
_FILES_PER_COMMIT = 50
_PASSAGES_PER_COMMIT = 128


class BuildObserver:
    """Receives a build's progress and problems. This base class ignores them."""

    def waiting(self) -> None:
        """Called when the build has to wait for another build of the same index."""

    def progress(self, stage: str, done: int, total: int) -> None: ...

    def problem(self, message: str) -> None:
        """Called when a file or folder is left out. The build goes on."""

    def notice(self, message: str) -> None:
        """Called when the index's model doesn't suit the documents' languages."""


@dataclass(frozen=True)
class BuildReport:
    """What a build changed. `embedded` counts passages, and the other numbers count files."""

    about: IndexMetadata
    added: int
    changed: int
    removed: int
    embedded: int
    unreadable: int
    others: list[str]
    """The files that were skipped because no reader takes their suffix."""


async def build_index(
    folder: Path,
    path: Path,
    choices: Mapping[str, Json] | None = None,
    observer: BuildObserver | None = None,
    *,
    fresh: bool = False,
) -> BuildReport:
    """Builds or updates the index at `path` from the documents under `folder`.

    `choices` are fields of IndexSettings and Embedding; the others stay as the last build had them.
    The model and the language follow the documents until one is chosen, and again after "auto".
    Raises FileError if the folder has no text, or SetupError.
    """
    observer = observer or BuildObserver()
    async with write_lock(path, observer.waiting), aclosing(Http()) as http:
        listing = list_documents(folder)
        old, before = await asyncio.to_thread(_published, path, fresh)
        recipe = with_choices(old.recipe if old else None, choices or {})
        about = IndexMetadata(
            recipe=recipe,
            dimensions=0,
            floor=0,
            folder=well_formed(str(folder.resolve())),
            built_at=datetime.now(UTC),
        )
        # A chosen model is tried first, so that a wrong one fails before the files are read.
        embedder = None if recipe.is_automatic("model") else await _probed(path, about, http)
        with open_draft(path, fresh=fresh) as draft:
            draft.begin_reading(about)
            unreadable = await _read(draft, listing, recipe.passage_chars, observer)
            after = draft.digests()
            about.files, about.passages = len(after), draft.count()
            multilingual = await asyncio.to_thread(is_multilingual, draft.sample(SAMPLE_PASSAGES))
            about.recipe = await for_documents(recipe, multilingual, observer.notice)
            embedder = embedder or await _probed(path, about, http)
            draft.begin_embedding(about)
            embedded = await _embed(draft, embedder, observer)
            same = old and (old.recipe, old.dimensions, before) == (
                about.recipe,
                about.dimensions,
                after,
            )
            if is_news := about.passages and (embedded or not same):
                draft.finish(about)
        (publish_draft if is_news else discard_draft)(path)
    if not about.passages:
        raise FileError(
            f"{folder} holds no readable document with text, so nothing has changed. "
            f"An index reads files that end in {', '.join(sorted(suffixes()))}."
        )
    added, removed = len(after.keys() - before.keys()), len(before.keys() - after.keys())
    changed = sum(before.get(source, digest) != digest for source, digest in after.items())
    return BuildReport(about, added, changed, removed, embedded, unreadable, listing.others)


def _published(path: Path, fresh: bool) -> tuple[IndexMetadata | None, dict[str, str]]:
    if path.exists():
        with suppress(*[SetupError] * fresh), open_database(path) as database:
            about = database.about().replace(recipe=last_settings(database, fresh))
            return about, database.digests()
    return None, {}


async def _probed(path: Path, about: IndexMetadata, http: Http) -> Embedder:
    """Opens the index's model, and enters its dimensions and floor in `about`."""
    embedder = await Embedder.open(path.stem, about.recipe.embedding, http)
    about.dimensions, about.floor = await embedder.unless_misconfigured(embedder.probe())
    return embedder


async def _read(draft: Draft, listing: Listing, passage_chars: int, observer: BuildObserver) -> int:
    """Updates the draft's passages from the files. Returns how many could not be read."""
    known, unreadable = draft.digests(), len(listing.problems)
    for problem in listing.problems:
        observer.problem(problem)
    for source in known.keys() - listing.documents.keys():
        draft.remove(source)
    for done, (source, path) in enumerate(listing.documents.items()):
        observer.progress("files", done, len(listing.documents))
        try:
            data = read_source(path, source)
            digest = f"{hashlib.sha256(data).hexdigest()}.{reader_version(source)}"
            if digest != known.get(source):
                pages = split(await asyncio.to_thread(read_document, data, source), passage_chars)
                passages = (Passage(source, each.number, each.section, each.text) for each in pages)
                draft.put(source, digest, passages)
        except FileError as error:
            draft.remove(source)
            observer.problem(str(error))
            unreadable += 1
        if done % _FILES_PER_COMMIT == 0:
            draft.connection.commit()
    draft.connection.commit()
    return unreadable


async def _embed(draft: Draft, embedder: Embedder, observer: BuildObserver) -> int:
    texts = draft.without_vectors()
    for done in range(0, len(texts), _PASSAGES_PER_COMMIT):
        observer.progress("passages", done, len(texts))
        part = texts[done : done + _PASSAGES_PER_COMMIT]
        draft.put_vectors(part, *await embedder.to_store(part))
    return len(texts)
