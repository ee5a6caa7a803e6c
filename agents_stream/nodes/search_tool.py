"""The tool behind an agent's `context`. Guardrails, traces and simulation treat it as any other."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agents_stream.core.component import parse_duration
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.log import log
from agents_stream.core.resources import Resources
from agents_stream.grounding.index.location import index_path
from agents_stream.guardrails.anonymizer import Anonymizer
from agents_stream.guardrails.guardrail import Guardrail
from agents_stream.models.pool import Models
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool

if TYPE_CHECKING:
    from agents_stream.grounding.index.search import Index

_QUERY = {"type": "string", "description": "A question or a few keywords, in plain words."}


class Indexes(dict[str, "Index"]):
    """By name, so that a flow's nodes share one copy of each."""


class SearchTool(Tool):
    type: str = "search"
    index: str
    results: int
    threshold: float
    paths: list[str]
    of_agent: list[Guardrail] = []
    """Its masks keep from an embeddings provider what they keep from the model."""
    # A provider's outage is waited out, as a model's is.
    timeout: float | None = parse_duration("52w")
    # `results` is the limit. A cut would leave no JSON to cite from.
    max_result_chars: int = sys.maxsize

    def declared_arguments(self) -> Schema:
        return object_of({"query": _QUERY})

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "index", "index", self.index

    async def open(self, name: str, resources: Resources) -> list[Action]:
        from agents_stream.grounding.index.search import as_record

        index = await _shared(self.index, resources)
        anonymizer = await Anonymizer.open(self.of_agent, resources)
        if not await index.covers(self.paths):
            log.warning("no indexed file matches `paths`", index=self.index, paths=self.paths)

        async def run(call: Invocation) -> Json:
            hits = await index.search(
                call.arguments["query"], self.results, self.threshold, self.paths, anonymizer.mask
            )
            return {"passages": [{"index": self.index} | as_record(hit) for hit in hits]}

        description = (
            f"Search the documents in '{self.index}'. It returns the passages that match best, "
            f"with their source. {self.description}"
        )
        schema = self.declared_arguments()
        return [Action(self, name, description.strip(), schema, run, repeatable=True)]


async def _shared(name: str, resources: Resources) -> "Index":
    from agents_stream.core.http import Http
    from agents_stream.grounding.index.search import Index

    try:
        indexes = resources[Indexes]
    except KeyError:
        indexes = resources.add(Indexes())
    if name not in indexes:
        indexes[name] = await Index.open(index_path(name), resources[Http], resources[Models])
    return indexes[name]
