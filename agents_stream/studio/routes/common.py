"""The response classes, dependencies and request body that several routes use."""

import asyncio
from typing import Annotated, TypeAlias

from fastapi import Depends, Request
from fastapi.responses import JSONResponse

from agents_stream.core.jsonio import Json, encode
from agents_stream.flow.flow import Flow
from agents_stream.studio.bodies import Body
from agents_stream.studio.errors import Conflict
from agents_stream.studio.hidden_values import hide
from agents_stream.studio.studio import Studio


class Edit(Body):
    revision: str
    """The file's `revision` when it was read."""
    content: dict[str, Json]
    """The file's whole content, including the parts that have not changed."""


class RedactedResponse(JSONResponse):
    """A JSON response that hides known credentials and the values of the flow's variables."""

    def render(self, content: Json) -> bytes:
        return encode(self.hide(content))

    def hide(self, content: Json) -> Json:
        return hide(content)


class FileContentResponse(RedactedResponse):
    """A RedactedResponse that leaves a file's `content` as it is.

    That content already has `[secret …]` marks for its credentials. The page sends it back to be
    saved, so anything else that was hidden would be overwritten in the file.
    """

    def hide(self, content: Json) -> Json:
        hidden, is_file = super().hide(content), isinstance(content, dict) and "content" in content
        return hidden | {"content": content["content"]} if is_file else hidden


async def _studio(request: Request) -> Studio:
    studio: Studio = request.app.state.studio
    return studio


TheStudio: TypeAlias = Annotated[Studio, Depends(_studio)]


async def _valid_flow(studio: TheStudio) -> Flow:
    return await asyncio.to_thread(studio.workspace.valid_flow)


ValidFlow: TypeAlias = Annotated[Flow, Depends(_valid_flow)]


def check_version(flow: Flow, expected: str | None) -> None:
    """Raise Conflict if the caller has decided on another version than the saved one."""
    if expected not in (None, flow.version):
        raise Conflict(
            f"{flow.path.name} is now version {flow.version}, not {expected}. Nothing was done. "
            "Look at it again."
        )
