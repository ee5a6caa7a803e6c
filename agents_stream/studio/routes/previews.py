"""The route that evaluates a draft's expressions on sample data."""

import asyncio
import os
import re
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json, as_text, decode
from agents_stream.core.secrets import HIDDEN
from agents_stream.flow.loader import read_draft
from agents_stream.monitor.views import Run
from agents_stream.nodes.base import KeyPath
from agents_stream.studio.bodies import Body
from agents_stream.studio.previews import Preview, preview
from agents_stream.studio.routes.common import TheStudio
from agents_stream.studio.samples import Sample, find_run
from agents_stream.studio.variables import variables

router = APIRouter(tags=["Flow"])

FieldPath = Annotated[KeyPath, Field(min_length=1)]


class PreviewRequest(Body):
    content: dict[str, Json]
    """The draft, which may have errors."""
    paths: Annotated[list[FieldPath], Field(max_length=50)]
    """The keys that lead to each field, such as `["nodes", "reply", "prompt"]`."""
    names_at: FieldPath | None = None
    """A field whose `$vars` and other names are wanted too."""
    sample: Literal["run", "types"] | dict[str, Json] = "run"
    """`run`: a run's data, if there is one. `types`: made-up data. An object: that event."""
    run_id: str | None = None
    """By default, the latest run that reached the first path's node, or else came closest."""


class Previews(Data):
    source: Literal["run", "types", "event"]
    run: Run | None
    previews: list[Preview | None]
    """One for each path. Null where there is no JavaScript."""
    names: dict[str, Json] | None
    """The sample, as the field at `names_at` sees it."""


@router.post("/flow/previews")
async def preview_expressions(asked: PreviewRequest, studio: TheStudio) -> Previews:
    """Evaluate templates, conditions and scripts as a run would. No model or tool is called.

    A run's data is as its trace shows it, and `${VAR}` stays as it is written.
    """
    variables.learn(written := as_text(asked.content), os.environ)
    # Not the credentials behind the marks, which JavaScript could show.
    content = decode(re.sub(r"\[secret [0-9a-f]{8}\]", HIDDEN, written))
    draft = await asyncio.to_thread(read_draft, studio.workspace.path, content)
    found, first = None, next(iter(asked.paths), asked.names_at)
    if asked.sample == "run" and first:
        found = await asyncio.to_thread(find_run, studio.store, draft, first, asked.run_id)
    steps = [attempt.trace for attempt in found.attempts if attempt.counts] if found else []
    event = asked.sample if isinstance(asked.sample, dict) else None
    samples = [await Sample(draft, path, steps).build(event) for path in asked.paths]
    named = await Sample(draft, asked.names_at, steps).build(event) if asked.names_at else None
    return Previews(
        source="run" if found else "types" if event is None else "event",
        run=found.run if found else None,
        previews=[await preview(draft, sample) for sample in samples],
        names=named.names if named else None,
    )
