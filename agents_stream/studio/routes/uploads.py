"""The routes that make a data set from an uploaded table."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from fastapi import APIRouter, Depends, Query, Request

from agents_stream.core.data import Data
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.wording import clip
from agents_stream.evaluation.case_import import CaseTable
from agents_stream.files.entries import ReadOptions
from agents_stream.runtime.kafka.worker.worker import check_nodes
from agents_stream.studio.data_sets import DataSets
from agents_stream.studio.routes.common import ValidFlow

router = APIRouter(prefix="/data-set-uploads", tags=["Evaluate"])

MAX_BYTES = 10_000_000
SHOWN_ROWS = 3
SHOWN_PROBLEMS = 10
_FILE_AS_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


class Column(Data):
    name: str
    target: str
    cells: list[str]
    """Those of the first rows."""


class Preview(Data):
    columns: list[Column]
    targets: list[str]
    """What a column can be mapped to, besides an input field of any other name."""
    case_count: int
    cases: list[Json]
    """The first ones."""
    problems: list[str]
    """The first 10. With any, the upload is refused."""
    notes: list[str]
    """What was guessed or left out."""


class Uploaded(Data):
    name: str
    case_count: int
    notes: list[str]


async def _table(
    request: Request,
    flow: ValidFlow,
    file: Annotated[str, Query(max_length=255, description="The file's own name.")] = "upload.csv",
    node: Annotated[str | None, Query(description="The node that it evaluates alone.")] = None,
    decimal: Literal[".", ","] | None = None,
    encoding: Annotated[str | None, Query(pattern=r"^[\w -]+$")] = None,
    sheet: str | None = None,
) -> AsyncIterator[CaseTable]:
    check_nodes(flow, [node] if node else [])
    with tempfile.NamedTemporaryFile() as copy:
        async for chunk in request.stream():
            if copy.tell() + len(chunk) > MAX_BYTES:
                raise FileError(
                    f"{file} is over {MAX_BYTES // 10**6} MB. Split it, or put it in the flow's "
                    "folder with a column such as `expected.topic`."
                )
            copy.write(chunk)
        copy.flush()
        options = ReadOptions(decimal=decimal, encoding=encoding, sheet=sheet)
        yield await asyncio.to_thread(CaseTable, Path(copy.name), file, flow, node, options)


TheTable: TypeAlias = Annotated[CaseTable, Depends(_table)]
Targets: TypeAlias = Annotated[
    list[str] | None,
    Query(
        description="Once for each column, in their order: `input.FIELD`, `expected.FIELD`, "
        "`expected`, `behaviour`, `name` or `none`. By default, what the preview suggests."
    ),
]


@router.post("/preview", openapi_extra=_FILE_AS_BODY)
def preview_upload(table: TheTable, target: Targets = None) -> Preview:
    """Show the cases that the file in the body would give. Nothing is written."""
    found = table.cases(chosen := target or table.suggest())
    rows = table.sample[:SHOWN_ROWS]
    return Preview(
        columns=[
            Column(name=name, target=to, cells=[clip(as_text(r.get(name, "")), 200) for r in rows])
            for name, to in zip(table.columns, chosen, strict=True)
        ],
        targets=table.targets,
        case_count=len(found.cases),
        cases=found.cases[:SHOWN_ROWS],
        problems=_first(found.problems),
        notes=found.notes,
    )


@router.post("", status_code=201, openapi_extra=_FILE_AS_BODY)
def upload_data_set(
    table: TheTable, flow: ValidFlow, name: str, node: str | None = None, target: Targets = None
) -> Uploaded:
    """Make the YAML data set `name` from the file in the body. No file is overwritten."""
    found = table.cases(target or table.suggest())
    if found.problems:
        raise FileError("\n".join(_first(found.problems)))
    DataSets(flow).create(name, node, found.cases)
    return Uploaded(name=name, case_count=len(found.cases), notes=found.notes)


def _first(problems: list[str]) -> list[str]:
    more = len(problems) - SHOWN_PROBLEMS
    return problems[:SHOWN_PROBLEMS] + [f"And {more:,} more."] * (more > 0)
