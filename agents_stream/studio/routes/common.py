"""What the routes share."""

import asyncio
from typing import Annotated, TypeAlias

from fastapi import Depends, Request
from fastapi.responses import JSONResponse

from agents_stream.core.jsonio import Json, encode, well_formed
from agents_stream.core.secrets import secrets
from agents_stream.core.token import Data
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.subject import map_texts
from agents_stream.studio.studio import Studio


class Refusal(Data):
    detail: str


class Edit(Data):
    revision: str
    """Of the file as it was read."""
    content: dict[str, Json]
    """All of it, changed or not."""


class Discreet(JSONResponse):
    """Hides every credential that this process knows, wherever it turns up."""

    def render(self, content: Json) -> bytes:
        try:
            return encode(secrets.hide_within(content))
        except ValueError:  # half an emoji, echoed from a request
            return encode(secrets.hide_within(map_texts(content, well_formed)))


async def _studio(request: Request) -> Studio:
    studio: Studio = request.app.state.studio
    return studio


TheStudio: TypeAlias = Annotated[Studio, Depends(_studio)]


async def _valid_flow(studio: TheStudio) -> Flow:
    return await asyncio.to_thread(studio.workspace.valid_flow)


ValidFlow: TypeAlias = Annotated[Flow, Depends(_valid_flow)]
