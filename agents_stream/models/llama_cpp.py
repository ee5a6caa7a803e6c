"""llama.cpp leaves the tools out, with no word, if its chat template has no place for them."""

import time
from contextlib import suppress

import httpx

from agents_stream.core.http import Http
from agents_stream.core.jsonio import decode_mended

DROPS_TOOLS = (
    "llama.cpp has left the tools out, since its chat template has none. Start it with a model "
    "or a `--chat-template-file` that supports tools"
)
# The server may be started again with another template.
_KNOWN_SECONDS = 30


class Template:
    def __init__(self, endpoint: httpx.URL, model: str, http: Http) -> None:
        root = endpoint.path.removesuffix("/chat/completions").removesuffix("/v1")
        self._url = endpoint.copy_with(path=f"{root}/props", params={"model": model})
        self._http = http
        self._drops_tools = False
        self._known_until = 0.0

    async def drops_tools(self, headers: httpx.Headers) -> bool:
        """False if the server doesn't say."""
        if time.monotonic() > self._known_until:
            with suppress(httpx.RequestError, TimeoutError, ValueError, LookupError, TypeError):
                response = await self._http.send(
                    httpx.Request("GET", self._url, headers=headers), 5
                )
                abilities = decode_mended(response.content)["chat_template_caps"]
                self._drops_tools = abilities["supports_tools"] is False
            self._known_until = time.monotonic() + _KNOWN_SECONDS
        return self._drops_tools
