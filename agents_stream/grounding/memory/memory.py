"""One agent's memory: keeps its examples, and looks a text up with the encoder for its language."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.grounding.encoder import DEFAULT_ENCODER, Encoder, multilingual_encoder
from agents_stream.grounding.language import ENGLISH, MULTILINGUAL_LANGUAGES, language_of
from agents_stream.grounding.memory.collection import Doubt, ExampleCollection, Recall
from agents_stream.grounding.memory.fitting import is_small
from agents_stream.grounding.memory.settings import MemorySettings, answers_of
from agents_stream.grounding.memory.space import EmbeddingSpace
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example, gist

# The examples cover a language if this share of them is in it, or this many.
COVERING_SHARE = 0.1
COVERING_COUNT = 200
# Texts wait this long for the examples' multilingual vectors. Later ones go to the model meanwhile.
PREPARING_SECONDS = 30


class Memory:
    """The examples of one agent, from its file and from learning, searchable by text.

    English is read by the default encoder. The multilingual one is opened on first need, and then
    holds all the examples too, so that those in one language serve the others.
    """

    def __init__(
        self,
        node: str,
        settings: MemorySettings,
        outputs: Mapping[str, Schema],
        folder: Path,
        encoder: Encoder,
    ) -> None:
        self.node = node
        self.settings = settings
        self.outputs = outputs
        self.file = folder / settings.examples if settings.examples else None
        self.labels = settings.decides(outputs)
        """The outputs that it may decide."""
        self.examples: dict[str, Example] = {}
        self._shapes = {n: Shape(object_of({n: kind})) for n, kind in answers_of(outputs).items()}
        self._default = self._new_space(encoder)
        self.collection = self._default.collection
        self._multilingual: EmbeddingSpace | None = None
        self._opening: asyncio.Task[None] | None = None
        self._patient_until = 0.0
        self._changing = asyncio.Lock()
        self._languages: dict[str, str] = {}
        self._language_counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        """By tenant."""

    @classmethod
    async def open(
        cls, node: str, settings: MemorySettings, outputs: Mapping[str, Schema], folder: Path
    ) -> "Memory":
        encoder = await Encoder.open(settings.embedding or DEFAULT_ENCODER, folder)
        return cls(node, settings, outputs, folder, encoder)

    async def aclose(self) -> None:
        """Ends the work that it does in the background."""
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        for space in self._spaces():
            await space.aclose()

    def fits(self, name: str, value: Json) -> bool:
        """Returns whether the agent has an output `name` whose schema accepts `value`."""
        try:
            return value is not None and bool(self._shapes[name].accept({name: value}))
        except (KeyError, ValueError):
            return False

    async def load(self, rows: Sequence[tuple[str, dict[str, Json]]]) -> None:
        """Adds the rows of the agent's examples file, and fits. A repeated row counts once."""
        examples = {}
        for text, outputs in rows:
            name = stable_id("file", gist(text), outputs)[:16]
            examples[name] = Example(
                id=name, node=self.node, text=text, outputs=outputs, source="file"
            )
        await self._change([], list(examples.values()))
        await self.refit()

    async def learn(self, changes: Mapping[str, Example | None]) -> None:
        """Adds, replaces or deletes (for None) learnt examples by ID. They count at once.

        An example that no longer fits the agent's outputs is ignored.
        """
        added = [fit for each in changes.values() if each and (fit := self._fitted(each))]
        known = [e for name in changes if (e := self.examples.get(name)) and e.source != "file"]
        await self._change([example.id for example in known], added)
        gone = {example.text for example in known} - {example.text for example in added}
        can_answer = any(space.is_fitted for space in self._spaces())
        for space in self._spaces():
            if gone:
                await space.drop_vectors(list(gone))
            if space is self._default and self._multilingual and self._are_examples_mixed():
                continue  # a look-up fits it, if one ever needs it
            if not can_answer or is_small(self.examples.values()):
                await space.refit()
            else:
                space.refit_in_background()

    async def refit(self) -> EmbeddingSpace:
        """Brings the fit up to date in the space that suits most examples, and returns that."""
        if self._are_examples_mixed():
            await asyncio.shield(self._open_multilingual())
        space = (self._are_examples_mixed() and self._multilingual) or self._default
        await space.refit()
        return space

    async def recall(self, text: str, tenant: str | None = None) -> Recall:
        """Looks among the examples that serve all, and those of this tenant."""
        if self.settings.embedding or not self.examples:
            return await self._default.recall(text, tenant)
        language = await asyncio.to_thread(language_of, text)
        if language != ENGLISH or self._are_examples_mixed(tenant):
            return await self._recall_in_any_language(text, tenant, language)
        found = await self._default.recall(text, tenant)
        if found.doubt == "unfamiliar" and self._multilingual:
            # A short text passes for English unless it is clearly in another language.
            language = await asyncio.to_thread(language_of, text, margin=0)
            if language != ENGLISH or len(self._languages_for(tenant)) > 1:
                return await self._recall_in_any_language(text, tenant, language)
        return replace(found, language=language)

    async def vectors(self, texts: Sequence[str]) -> Floats:
        """Returns each text's embedding in `collection`, from the disk cache where possible."""
        return await self._default.vectors(texts)

    async def _recall_in_any_language(self, text: str, tenant: str | None, language: str) -> Recall:
        if language not in MULTILINGUAL_LANGUAGES:
            return await self._recall_without_encoder(text, tenant, language, "unknown_language")
        opening = self._open_multilingual()
        if not opening.done():
            await asyncio.wait([opening], timeout=max(self._patient_until - time.monotonic(), 0))
        if not (opening.done() and self._multilingual):
            doubt: Doubt = "no_encoder" if opening.done() else "preparing"
            return await self._recall_without_encoder(text, tenant, language, doubt)
        found = replace(await self._multilingual.recall(text, tenant), language=language)
        if self._covers(language, tenant) or found.decided_by in (None, "person"):
            return found
        # The threshold was set on other languages, where guesses are better. So here each answer
        # must reach the precision by itself, and not only on average.
        found = replace(found, threshold=max(found.threshold, self.settings.precision or 1))
        return found if found.confidence >= found.threshold else found.withheld("unsure")

    async def _recall_without_encoder(
        self, text: str, tenant: str | None, language: str, doubt: Doubt
    ) -> Recall:
        """The default encoder may answer in any language that its threshold was set on."""
        found = replace(await self._default.recall(text, tenant), language=language)
        if (
            self._covers(language, tenant)
            or found.decided_by == "person"
            or found.doubt == "not_allowed"
        ):
            return found
        return Recall(found.neighbours, doubt=doubt, language=language)

    def _languages_for(self, tenant: str | None) -> Counter[str]:
        """Counts the examples that serve the tenant."""
        return sum((self._language_counts.get(t, Counter()) for t in {None, tenant}), Counter())

    def _covers(self, language: str, tenant: str | None) -> bool:
        counts = self._languages_for(tenant)
        return counts[language] >= min(COVERING_SHARE * counts.total(), COVERING_COUNT)

    def _are_examples_mixed(self, tenant: str | None = None) -> bool:
        """Returns whether so many are in other languages that English texts need them too."""
        counts = self._languages_for(tenant)
        others = sum(
            counts[name] for name in counts.keys() - {ENGLISH} if name in MULTILINGUAL_LANGUAGES
        )
        return others > max(2 * COVERING_SHARE * counts.total(), 1)

    def _open_multilingual(self) -> asyncio.Task[None]:
        """Returns the task that opens that space, which is started anew if it had no encoder."""
        if not self._opening:
            self._patient_until = time.monotonic() + PREPARING_SECONDS
        if not self._opening or (self._opening.done() and not self._multilingual):
            self._patient_until = max(self._patient_until, time.monotonic() + 0.05)
            self._opening = asyncio.create_task(self._fill_multilingual())
        return self._opening

    async def _fill_multilingual(self) -> None:
        if not (encoder := await multilingual_encoder()):
            return
        space = await asyncio.to_thread(self._new_space, encoder)
        # Embedding may take minutes, and learning goes on meanwhile.
        before = dict(self.examples)
        await space.change([], list(before.values()))
        async with self._changing:
            newer = [e for name, e in self.examples.items() if before.get(name) is not e]
            await space.change(list(before.keys() - self.examples.keys()), newer)
            self._multilingual = space
        await space.refit()

    def _new_space(self, encoder: Encoder) -> EmbeddingSpace:
        precision = self.settings.precision if self.labels else None
        return EmbeddingSpace(self.node, encoder, ExampleCollection(precision, self.labels))

    def _spaces(self) -> list[EmbeddingSpace]:
        return [self._default, *filter(None, [self._multilingual])]

    def _fitted(self, example: Example) -> Example | None:
        outputs = {name: value for name, value in example.outputs.items() if self.fits(name, value)}
        is_whole = outputs.keys() >= set(self.labels)
        return example.model_copy(update={"outputs": outputs}) if outputs and is_whole else None

    async def _change(self, removed: Sequence[str], added: Sequence[Example]) -> None:
        texts = {} if self.settings.embedding else {e.id: e.text for e in added}
        languages = await asyncio.to_thread(lambda: {n: language_of(t) for n, t in texts.items()})
        async with self._changing:
            for space in self._spaces():
                await space.change(removed, added)
            for name in (*removed, *(example.id for example in added)):
                gone = self.examples.pop(name, None)
                if gone and (language := self._languages.pop(name, None)):
                    self._language_counts[gone.tenant][language] -= 1
            self.examples |= {example.id: example for example in added}
            self._languages |= languages
            for name, language in languages.items():
                self._language_counts[self.examples[name].tenant][language] += 1
