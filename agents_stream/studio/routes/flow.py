"""The routes that read, check and save the flow file."""

import asyncio
from functools import cache

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from agents_stream.studio.draft_check import DraftCheck, check_draft
from agents_stream.studio.forms import Forms, describe_forms
from agents_stream.studio.routes.common import Edit, FileContentResponse, TheStudio
from agents_stream.studio.workspace import FlowView

router = APIRouter(tags=["Flow"], default_response_class=FileContentResponse)
_forms = cache(describe_forms)


@router.get("/flow")
def read_flow(studio: TheStudio) -> FlowView:
    """Return the flow file as it is on disk, with what `check` finds in it."""
    return studio.workspace.refresh(force=True)


@router.put("/flow")
async def save_flow(edit: Edit, studio: TheStudio) -> FlowView:
    """Save the file, even with errors. Answers 409 if it has changed since `revision`.

    Only what differs is rewritten, and a `[secret …]` mark is saved as the value behind it.
    """
    view = await asyncio.to_thread(studio.workspace.save, edit.revision, edit.content)
    studio.update_services()
    return view


@router.post("/flow/check")
async def check_flow(edit: Edit, studio: TheStudio, fresh: bool = False) -> DraftCheck:
    """Return what `check` would find in this content, and the open runs that it would fail.

    Unless `fresh` is set, the open runs may be those of up to 30 s ago.
    """
    return await check_draft(studio, edit.revision, edit.content, fresh=fresh)


@router.get("/forms", response_class=JSONResponse)
def read_forms() -> Forms:
    """Describe the keys of every node, tool, guardrail, evaluator and section."""
    return _forms()
