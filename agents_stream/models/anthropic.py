"""Anthropic's messages API."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

import httpx

from agents_stream.core.jsonio import Json, encode
from agents_stream.models.chat import Call, Image, Message, Reply, Request
from agents_stream.models.dialects import ANTHROPIC_ANSWERS, ANTHROPIC_TOOLS, Dialects
from agents_stream.models.remote import RemoteProvider, join
from agents_stream.steps.context import Usage

DEFAULT_MAX_TOKENS = 4096
# No model caches a shorter prefix.
CACHEABLE_CHARS = 2000
_CACHED = {"cache_control": {"type": "ephemeral"}}
# Anthropic refuses a turn with no text in it.
EMPTY = "(empty)"
# Limits on images, in pixels and in bytes of base64. Bedrock and Vertex take no more than 5 MB.
MAX_SIDE = 8000  # for up to 20 images, which is all that a tool sends
MAX_IMAGE_BYTES, MAX_BYTES_OF_ALL = 5 * 2**20, 28_000_000


class Anthropic(RemoteProvider):
    def endpoint(self) -> httpx.URL:
        base_url = self.settings.base_url or "https://api.anthropic.com"
        return join(base_url.rstrip("/").removesuffix("/v1"), "/v1/messages")

    def own_headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def dialects(self) -> Dialects:
        return Dialects(ANTHROPIC_TOOLS, [ANTHROPIC_ANSWERS])

    async def complete(self, request: Request) -> Reply:
        if request.images:
            request = replace(request, images=await asyncio.to_thread(_fitted, request.images))
        return await super().complete(request)

    def write(self, request: Request) -> dict[str, Json]:
        turns: list[dict[str, Json]] = []
        for message in request.messages:
            role = "assistant" if message.role == "assistant" else "user"
            # The answers to parallel calls must share one turn.
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += self._blocks(message)
        if request.images:
            turns[0]["content"][:0] = map(_write_image, request.images)
        body: dict[str, Json] = {
            "model": self.settings.model,
            "max_tokens": self.settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": turns,
        }
        if request.system.strip():
            body["system"] = request.system
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
            if request.must_answer:
                body["tool_choice"] = {"type": "none"}
        if request.schema and not request.offers_tools:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        _mark_stable_prefix(body, request)
        return body

    def _blocks(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"tool_use_id": _id(message.call_id), "content": message.text}
            return [{"type": "tool_result", **result, "is_error": message.failed}]
        uses = [
            {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": call.arguments}
            for call in message.calls
        ]
        if message.author != self.settings.model or "content" not in message.native:
            text = message.text if message.text.strip() else "" if uses else EMPTY
            return [{"type": "text", "text": text}] * bool(text) + uses
        # Signed thinking blocks are only valid in their places, so the blocks go back in order.
        # Their text and arguments are the message's, which a guardrail may have changed.
        ours = {"tool_use": iter(uses), "text": iter([{"text": message.text}])}
        blocks = [
            block | next(ours[block["type"]], {"text": ""}) if block["type"] in ours else block
            for block in message.native["content"]
        ]
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]

    def read(self, body: Json) -> Reply:
        blocks = body["content"]
        message = Message(
            "assistant",
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [
                Call.read(block.get("id"), block.get("name"), block.get("input"), {})
                for block in blocks
                if block["type"] == "tool_use"
            ],
            author=self.settings.model,
            native={"content": blocks},
        )
        used = body.get("usage") or {}
        cached = used.get("cache_read_input_tokens") or 0
        fresh = (used.get("input_tokens") or 0) + (used.get("cache_creation_input_tokens") or 0)
        usage = Usage(
            model_calls=1,
            input_tokens=fresh + cached,
            output_tokens=used.get("output_tokens") or 0,
            cached_tokens=cached,
        )
        return Reply(message, self.finish(body.get("stop_reason"), message), usage)


def _mark_stable_prefix(body: dict[str, Json], request: Request) -> None:
    """Put a cache breakpoint after the part of the prompt that is the same in every run.

    Anthropic caches only up to a breakpoint, and charges extra for what is never read again.
    """
    stable = request.system[: request.varies_from].rstrip()
    if len(stable) + len(encode(body.get("tools"))) < CACHEABLE_CHARS:
        return
    if not stable:
        body["tools"][-1] |= _CACHED
        return
    rest = request.system[len(stable) :]
    body["system"] = [{"type": "text", "text": stable} | _CACHED]
    body["system"] += [{"type": "text", "text": rest}] * bool(rest.strip())


def _id(call_id: str) -> str:
    """Replace the characters that Anthropic refuses, which another model's call ID may hold."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call_id)


def _fitted(images: Sequence[Image]) -> list[Image]:
    from agents_stream.models.images import fit

    sizes = [min(len(image.base64), MAX_IMAGE_BYTES) for image in images]
    share = MAX_BYTES_OF_ALL // len(images) if sum(sizes) > MAX_BYTES_OF_ALL else MAX_IMAGE_BYTES
    return [fit(image, MAX_SIDE, share) for image in images]


def _write_image(image: Image) -> Json:
    source = {"media_type": image.media_type, "data": image.base64.get_secret_value()}
    return {"type": "image", "source": {"type": "base64", **source}}
