"""OpenAI's chat completions API, as OpenAI, Azure, vLLM, Ollama, llama.cpp and Gemini serve it."""

from typing import Literal

import httpx

from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.token import Usage
from agents_stream.models.chat import Call, Image, Message, Reply, Request, ToolOffer
from agents_stream.models.remote import RemoteProvider, join

_KNOWN_IN_MESSAGE = {"role", "content", "tool_calls", "refusal", "annotations"}
_KNOWN_IN_CALL = {"id", "type", "function", "index"}
_FINISH: dict[Json, Literal["length", "filtered"]] = {
    "length": "length",
    "content_filter": "filtered",
}


class OpenAI(RemoteProvider):
    def endpoint(self) -> httpx.URL:
        return join(self.settings.base_url or "https://api.openai.com/v1", "/chat/completions")

    def own_headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        url = self.endpoint()
        if url.host.endswith(".azure.com") or "api-version" in url.params:
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"}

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
            answer = {"name": "answer", "schema": request.schema, "strict": strict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": answer}
        return body

    def _write_message(self, message: Message) -> dict[str, Json]:
        written: dict[str, Json] = {"role": message.role, "content": message.text}
        own = message.author == self.settings.model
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
        message = Message(
            "assistant",
            as_text(given.get("refusal") or text),
            [_read_call(call) for call in given.get("tool_calls") or ()],
            author=self.settings.model,
            native=_unknown(given, _KNOWN_IN_MESSAGE),
        )
        used = body.get("usage") or {}
        usage = Usage(
            model_calls=1,
            input_tokens=used.get("prompt_tokens") or 0,
            output_tokens=used.get("completion_tokens") or 0,
            cached_tokens=(used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        )
        if given.get("refusal"):
            return Reply(message, "filtered", usage)
        return Reply(message, _FINISH.get(choice.get("finish_reason"), "stop"), usage)


def _write_image(image: Image) -> Json:
    url = f"data:{image.media_type};base64,{image.base64.get_secret_value()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _write_tool(tool: ToolOffer) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _read_call(call: Json) -> Call:
    function = call.get("function") or {}
    native = _unknown(call, _KNOWN_IN_CALL)
    return Call.read(call.get("id"), function.get("name"), function.get("arguments"), native)


def _unknown(fields: dict[str, Json], known: set[str]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def strict(schema: Json) -> bool:
    """Strict mode refuses a schema unless every object is closed and every field is required."""
    if not isinstance(schema, dict) or not isinstance(schema.get("type"), str):
        return False
    if schema["type"] == "array":
        return strict(schema.get("items"))
    if schema["type"] != "object":
        return True
    fields = schema.get("properties", {})
    return (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(fields)
        and all(map(strict, fields.values()))
    )
