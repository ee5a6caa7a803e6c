"""Keyword search with Tantivy's BM25. Queries are built from terms, and never parsed."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tantivy import Document, Index, Occur, Query, SchemaBuilder

from agents_stream.grounding.index.metadata import IndexSettings
from agents_stream.grounding.index.terms import Terms

MAX_TERMS = 48
MAX_NGRAMS = 128
CANDIDATES = 200
_ANALYZER = "words"


def build_keyword_index(
    passages: Iterable[tuple[int, str]], settings: IndexSettings
) -> Iterator[tuple[str, bytes]]:
    """Indexes (file number, text) pairs, and yields the name and content of Tantivy's files."""
    schema, terms = SchemaBuilder(), Terms(settings)
    schema.add_text_field("text", tokenizer_name=_ANALYZER, index_option="freq")
    schema.add_integer_field("row", indexed=True, fast=True)
    schema.add_integer_field("file", indexed=True)
    with _scratch_folder() as folder:
        index = Index(schema.build(), folder)
        index.config_reader("manual")
        index.register_tokenizer(_ANALYZER, terms.analyzer)
        writer = index.writer(num_threads=1)
        for row, (file, text) in enumerate(passages):
            writer.add_document(Document(text=terms.prepare(text), row=row, file=file))
        writer.commit()
        writer.wait_merging_threads()
        for path in sorted(Path(folder).glob("[!.]*")):
            yield path.name, path.read_bytes()


class KeywordIndex:
    """A Tantivy index, opened from the files that `build_keyword_index` made."""

    def __init__(self, files: Iterable[tuple[str, bytes]], settings: IndexSettings) -> None:
        # The searcher memory-maps the files, so it can read them after the folder is deleted.
        with _scratch_folder() as folder:
            for name, content in files:
                Path(folder, Path(name).name).write_bytes(content)
            index = Index.open(folder)
            index.config_reader("manual")
            self._searcher, self._schema = index.searcher(), index.schema
        self._terms = Terms(settings)
        self._max_terms = MAX_NGRAMS if settings.ngrams else MAX_TERMS

    def among(self, files: Sequence[int]) -> Query:
        """Returns a filter that keeps the passages of these files."""
        return self._any_of("file", files)

    def scores(self, text: str, among: Query | None, also: Sequence[int]) -> dict[int, float]:
        """Returns the normalized BM25 score of the best rows and of those in `also`.

        A row's BM25 is divided by that of a passage of average length that has each term once.
        """
        known, whole = self._weights(text)
        if not known:
            return {}
        words = Query.boolean_query(
            [(Occur.Should, Query.term_query(self._schema, "text", t, "freq")) for t in known]
        )
        scores = self._best(words.and_must_match(among) if among else words, CANDIDATES)
        if len(scores) == CANDIDATES and (rest := [row for row in also if row not in scores]):
            scores |= self._best(words.and_must_match(self._any_of("row", rest)), len(rest))
        return {row: score / whole for row, score in scores.items()}

    def best_sentences(self, text: str, passages: Iterable[str]) -> list[float]:
        """Returns, for each passage, the largest share of the text's terms in one sentence.

        Terms count by their rarity, as in BM25.
        """
        known, whole = self._weights(text)
        return [
            max(
                sum(weight / whole for term, weight in known.items() if term in sentence)
                for sentence in self._terms.by_sentence(passage)
            )
            for passage in passages
        ]

    def _weights(self, text: str) -> tuple[dict[str, float], float]:
        """Returns the weights of the rarest indexed terms, and their sum with unknown terms'."""
        counts = {term: self._searcher.doc_freq("text", term) for term in self._terms.of(text)}
        terms = sorted(counts, key=counts.__getitem__)
        known = [term for term in terms if counts[term]][: self._max_terms]
        whole = sum(self._weight(counts[t]) for t in terms if not counts[t] or t in known)
        return {term: self._weight(counts[term]) for term in known}, whole

    def _weight(self, count: int) -> float:
        return math.log(1 + (self._searcher.num_docs - count + 0.5) / (count + 0.5))

    def _any_of(self, field: str, values: Sequence[int]) -> Query:
        return Query.const_score_query(Query.term_set_query(self._schema, field, values), 0)

    def _best(self, query: Query, limit: int) -> dict[int, float]:
        hits = self._searcher.search(query, limit, count=False).hits
        rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        return {int(row or 0): score for row, (score, _) in zip(rows, hits, strict=True)}


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    # Tantivy starts a watcher thread for each index, which can create its empty lock file
    # again while the folder is being deleted.
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
