"""OpenAI's chat completions API, as OpenAI, Azure, vLLM, Ollama, llama.cpp and Gemini serve it."""

import re
import time
from contextlib import suppress
from typing import Literal

import httpx

from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json, as_text, decode_mended
from agents_stream.models.chat import Call, Image, Message, Reply, Request, ToolOffer
from agents_stream.models.dialects import ANY, OPENAI_STRICT, Dialects, portable
from agents_stream.models.finish import is_cut_short
from agents_stream.models.remote import RemoteProvider, join
from agents_stream.models.settings import ModelSettings
from agents_stream.steps.context import Usage

ITEMS = "responses_output"
"""The key in `Message.native` that holds the output items of a Responses API reply."""
_KNOWN_IN_MESSAGE = {"role", "content", "tool_calls", "function_call", "refusal", "annotations"}
_KNOWN_IN_CALL = {"id", "type", "function", "index"}
_LLAMA_BUILD = re.compile(r"b\d+-\w+")
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")
_DROPS_TOOLS = (
    "llama.cpp has left the tools out, since its chat template has none. Start it with a model "
    "or a `--chat-template-file` that supports tools"
)
# The answer expires, since llama.cpp may be restarted with another template.
_TEMPLATE_CACHE_SECONDS = 30


class OpenAI(RemoteProvider):
    def __init__(self, settings: ModelSettings, http: Http) -> None:
        super().__init__(settings, http)
        self._template = _LlamaCppTemplate(self._url, settings.model, http)

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        may_lack_tools = reply.server == "llama.cpp" and not reply.message.calls
        if (
            request.offers_tools
            and may_lack_tools
            and await self._template.drops_tools(self._headers)
        ):
            raise ModelError(Fault.REJECTED, _DROPS_TOOLS)
        return reply

    def endpoint(self) -> httpx.URL:
        return join(self.settings.base_url or "https://api.openai.com/v1", "/chat/completions")

    def own_headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        url = self.endpoint()
        is_azure = url.host.endswith(".azure.com") or "api-version" in url.params
        if is_azure and not _JWT.fullmatch(key):
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"}

    def dialects(self) -> Dialects:
        if self._url.host.endswith((".openai.com", ".azure.com")):
            return Dialects(ANY, [OPENAI_STRICT, ANY])
        return Dialects(portable(ANY), [portable(OPENAI_STRICT), portable(ANY)])

    def write(self, request: Request) -> dict[str, Json]:
        messages: list[Json] = (
            [{"role": "system", "content": request.system}] if request.system else []
        )
        messages += map(self._write_message, request.messages)
        if request.images:
            first = messages[bool(request.system)]
            text = {"type": "text", "text": first["content"]}
            first["content"] = [*map(_write_image, request.images), text]
        body: dict[str, Json] = {"model": self.settings.model, "messages": messages}
        if self.settings.max_tokens:
            body["max_tokens"] = self.settings.max_tokens
        # Never both: given a response format, some servers stop calling tools.
        if request.offers_tools:
            body["tools"] = list(map(_write_tool, request.tools))
        elif request.schema:
            answer = {"name": "answer", "schema": request.schema, "strict": request.is_strict}
            body["response_format"] = {"type": "json_schema", "json_schema": answer}
        return body

    def _write_message(self, message: Message) -> dict[str, Json]:
        written: dict[str, Json] = {"role": message.role, "content": message.text}
        own = message.author == self.settings.model and ITEMS not in message.native
        if message.role == "tool":
            written["tool_call_id"] = message.call_id
        if message.calls:
            written["content"] = message.text or None
            written["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": as_text(call.arguments)},
                    **(call.native if own else {}),
                }
                for call in message.calls
            ]
        return written | message.native if own else written

    def read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        given = choice.get("message") or {}
        text = given.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        calls = given.get("tool_calls") or ()
        if not calls and given.get("function_call"):
            calls = [{"function": given["function_call"]}]
        message = Message(
            "assistant",
            as_text(given.get("refusal") or text),
            list(map(_read_call, calls)),
            author=self.settings.model,
            native=_unknown(given, _KNOWN_IN_MESSAGE),
        )
        reason = "refusal" if given.get("refusal") else choice.get("finish_reason")
        if is_cut_short(upstreams := choice.get("native_finish_reason")):  # OpenRouter's field
            reason = upstreams
        usage = _read_usage(body.get("usage") or {})
        return Reply(message, self.finish(reason, message), usage, _server_of(body))


class _LlamaCppTemplate:
    """Asks llama.cpp whether its chat template supports tools. If not, it silently drops them."""

    def __init__(self, endpoint: httpx.URL, model: str, http: Http) -> None:
        root = endpoint.path.removesuffix("/chat/completions").removesuffix("/v1")
        self._url = endpoint.copy_with(path=f"{root}/props", params={"model": model})
        self._http = http
        self._drops_tools = False
        self._known_until = 0.0

    async def drops_tools(self, headers: httpx.Headers) -> bool:
        """Return True only if the server says that its template doesn't support tools."""
        if time.monotonic() > self._known_until:
            with suppress(httpx.RequestError, TimeoutError, ValueError, LookupError, TypeError):
                response = await self._http.send(
                    httpx.Request("GET", self._url, headers=headers), 5
                )
                abilities = decode_mended(response.content)["chat_template_caps"]
                self._drops_tools = abilities["supports_tools"] is False
            self._known_until = time.monotonic() + _TEMPLATE_CACHE_SECONDS
        return self._drops_tools


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64.get_secret_value()}"


def _write_image(image: Image) -> Json:
    return {"type": "image_url", "image_url": {"url": data_url(image)}}


def _write_tool(tool: ToolOffer) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _read_call(call: Json) -> Call:
    function = call.get("function") or {}
    native = _unknown(call, _KNOWN_IN_CALL)
    return Call.read(call.get("id"), function.get("name"), function.get("arguments"), native)


def _unknown(fields: dict[str, Json], known: set[str]) -> dict[str, Json]:
    if fields.keys() <= known:
        return {}
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def _read_usage(used: dict[str, Json]) -> Usage:
    prompt = used.get("prompt_tokens") or 0
    # Gemini and xAI bill thinking as output, but count it only in the total.
    beyond_prompt = (used.get("total_tokens") or 0) - prompt if prompt else 0
    return Usage(
        model_calls=1,
        input_tokens=prompt,
        output_tokens=max(used.get("completion_tokens") or 0, beyond_prompt),
        cached_tokens=(used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
    )


def _server_of(body: dict[str, Json]) -> Literal["ollama", "llama.cpp"] | None:
    fingerprint = as_text(body.get("system_fingerprint"))
    if fingerprint == "fp_ollama":
        return "ollama"
    return "llama.cpp" if "timings" in body or _LLAMA_BUILD.fullmatch(fingerprint) else None
