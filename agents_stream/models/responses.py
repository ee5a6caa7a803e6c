"""OpenAI's Responses API. Nothing is stored at OpenAI: the run carries the encrypted reasoning."""

import re

import httpx

from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.log import log
from agents_stream.models.chat import Call, Message, Reply, Request, on_resend
from agents_stream.models.openai import ITEMS, OpenAI, data_url
from agents_stream.models.quirks import NEEDS_RESPONSES
from agents_stream.models.remote import ResponseError, join, merged
from agents_stream.models.settings import ModelSettings
from agents_stream.steps.context import Usage

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)")
# Where this API puts options that chat completions has under other names.
_MOVED = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "max_tokens": ("max_output_tokens",),
    "max_completion_tokens": ("max_output_tokens",),
}
_STATUSES = {"server_error": 500, "rate_limit_exceeded": 429}


class ChatOrResponses:
    """Uses chat completions, and switches for good once the server asks for the Responses API."""

    def __init__(self, settings: ModelSettings, http: Http) -> None:
        self._current = OpenAI(settings, http)
        self._responses = Responses(settings, http)

    async def open(self) -> None:
        """Do nothing, since connections are made as calls need them."""

    async def complete(self, request: Request) -> Reply:
        provider = self._current
        try:
            return await provider.complete(request)
        except ResponseError as error:
            if provider is self._responses or not error.response.says(NEEDS_RESPONSES):
                raise
            on_resend.get()(error)
        reply = await self._responses.complete(request)
        if self._current is not self._responses:
            log.info("model needs the Responses API", model=provider.settings.model)
            self._current = self._responses
        return reply


class Responses(OpenAI):
    def endpoint(self) -> httpx.URL:
        url = super().endpoint()
        base = _DEPLOYMENT.sub("", url.path).removesuffix("/chat/completions")
        return join(str(url.copy_with(path=base)), "/responses")

    def options(self) -> dict[str, Json]:
        options: dict[str, Json] = {}
        for name, value in self.settings.options.items():
            for key in reversed(_MOVED.get(name, (name,))):
                value = {key: value}
            options = merged(options, value)
        if isinstance(choice := options.get("tool_choice"), dict) and "function" in choice:
            options["tool_choice"] = {"type": "function", **choice["function"]}
        return options

    def status_of(self, error: dict[str, Json]) -> int:
        return _STATUSES.get(as_text(error.get("code")), 400) if error.get("code") else 502

    def write(self, request: Request) -> dict[str, Json]:
        items = [item for message in request.messages for item in self._items(message)]
        if request.images:
            images = [
                {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
                for image in request.images
            ]
            items[0]["content"] = [*images, {"type": "input_text", "text": items[0]["content"]}]
        deployment = _DEPLOYMENT.search(httpx.URL(self.settings.base_url).path)
        body: dict[str, Json] = {
            "model": deployment[1] if deployment else self.settings.model,
            "input": items,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if request.system:
            body["instructions"] = request.system
        if self.settings.max_tokens:
            body["max_output_tokens"] = self.settings.max_tokens
        if request.offers_tools:
            # Strict is the default here, and would make every optional argument a required one.
            body["tools"] = [
                {"type": "function", "name": tool.name, "description": tool.description}
                | {"parameters": tool.parameters, "strict": False}
                for tool in request.tools
            ]
        elif request.schema:
            answer = {"name": "answer", "schema": request.schema, "strict": request.is_strict}
            body["text"] = {"format": {"type": "json_schema", **answer}}
        return body

    def _items(self, message: Message) -> list[dict[str, Json]]:
        if message.role == "tool":
            result = {"call_id": message.call_id, "output": message.text}
            return [{"type": "function_call_output", **result}]
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name}
            | {"arguments": as_text(call.arguments)}
            for call in message.calls
        ]
        items = message.native.get(ITEMS, ()) if message.author == self.settings.model else ()
        reasoning = [item for item in items if item["type"] == "reasoning"]
        # Without its content, an item is a reference to what the server has not stored.
        if not items or not all(item.get("encrypted_content") for item in reasoning):
            said = [{"role": message.role, "content": message.text}]
            return said * bool(message.text or not calls) + calls
        # Each reasoning item must be followed by the item that followed it, so all go back in
        # order. Their text and arguments are the message's, which a guardrail may have changed.
        texts, ours = iter([message.text]), iter(calls)
        written = []
        for item in items:
            if _is_answer(item):
                part = {"type": "output_text", "text": next(texts, ""), "annotations": []}
                item = item | {"content": [part]}
            elif item["type"] == "function_call":
                item = item | next(ours)
            elif item["type"] == "reasoning":  # it comes with a status, but is refused with one
                item = {key: value for key, value in item.items() if key != "status"}
            written.append(item)
        while written and written[-1]["type"] == "reasoning":
            written.pop()
        return written

    def read(self, body: Json) -> Reply:
        items = [{k: v for k, v in item.items() if v is not None} for item in body["output"]]
        parts = [part for item in items if _is_answer(item) for part in item["content"]]
        message = Message(
            "assistant",
            "".join(part.get("text") or part.get("refusal") or "" for part in parts),
            [
                Call.read(item.get("call_id"), item.get("name"), item.get("arguments"), {})
                for item in items
                if item["type"] == "function_call"
            ],
            author=self.settings.model,
            native={ITEMS: items},
        )
        used = body.get("usage") or {}
        usage = Usage(
            model_calls=1,
            input_tokens=used.get("input_tokens") or 0,
            output_tokens=used.get("output_tokens") or 0,
            cached_tokens=(used.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        )
        reason = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
        if reason == "completed" and any(item.get("status") == "incomplete" for item in items):
            reason = "incomplete"
        if any(part["type"] == "refusal" for part in parts):
            reason = "refusal"
        return Reply(message, self.finish(reason, message), usage)


def _is_answer(item: dict[str, Json]) -> bool:
    """Return whether an item is part of the answer, and not commentary like "I'll look it up"."""
    return bool(item["type"] == "message" and item.get("phase") != "commentary")
