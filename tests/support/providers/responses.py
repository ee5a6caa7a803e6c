"""OpenAI's and Azure's Responses API.

https://github.com/openai/openai-python (types/responses/)
https://developers.openai.com/api/docs/guides/function-calling#strict-mode
Reasoning items: https://github.com/openai/openai-agents-python/issues/919,
https://github.com/openai/openai-python/issues/2561
"""

import uuid

from tests.support.providers import openai
from tests.support.providers.openai import error, missing, unknown
from tests.support.providers.rules import as_text, first, words

FIELDS = words(
    """model input background context_management conversation frequency_penalty include instructions
    max_output_tokens max_tool_calls metadata moderation parallel_tool_calls presence_penalty
    previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention
    reasoning safety_identifier service_tier store stream stream_options temperature text
    tool_choice tools top_logprobs top_p truncation user"""
)
MOVED = {
    "messages": "input",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "response_format": "text.format",
    "verbosity": "text.verbosity",
}
ITEMS = {  # what each kind must have, and what else it may have
    "message": (words("role content"), words("type id status phase")),
    "function_call": (words("call_id name arguments"), words("type id status caller namespace")),
    "function_call_output": (words("call_id output"), words("type id status caller")),
    "reasoning": (words("summary"), words("type id content encrypted_content")),
}
SAID, HEARD = ("output_text", "refusal"), ("input_text", "input_image", "input_file")
SAMPLING = {"temperature": 1, "top_p": None, "presence_penalty": 0, "frequency_penalty": 0}


def refusal(request, key=None):
    return first(_faults(request, key), error)


def _invalid(value, allowed, param):
    listed = ", ".join(map(repr, allowed))
    return error(
        f"Invalid value: '{value}'. Supported values are: {listed}.", param, "invalid_value"
    )


def _faults(request, key):
    yield from openai.access_faults(request, key)
    body = request.json
    for name in sorted(body.keys() & MOVED):
        said = f"Unsupported parameter: '{name}'. In the Responses API, this parameter has moved to '{MOVED[name]}'. Try again with the new parameter."
        yield error(said, None, "unsupported_parameter")
    yield from map(unknown, sorted(body.keys() - FIELDS))
    yield from (missing(name) for name in ("model", "input") if name not in body)
    if (most := body.get("max_output_tokens")) is not None and most < 16:
        said = f"Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got {most} instead."
        yield error(said, "max_output_tokens", "integer_below_min_value")
    if openai.reasons(body["model"], (body.get("reasoning") or {}).get("effort")):
        changed = (name for name, usual in SAMPLING.items() if body.get(name) not in (None, usual))
        yield from (openai.unsupported(name, code=None) for name in changed)
    # A tool without `strict` is not refused: it is made strict where it can be. See `required`.
    for index, tool in enumerate(body.get("tools") or ()):
        if tool["type"] == "function":
            yield from openai.tool_faults(tool, f"tools[{index}]")
    form = (body.get("text") or {}).get("format") or {}
    if form.get("type") == "json_schema":
        yield from openai.format_faults(
            form, "text.format", "text.format.schema", "invalid_json_schema"
        )
    if isinstance(body["input"], list):
        yield from _shape_faults(body["input"])
        yield from _order_faults(body["input"], stored=body.get("store") is not False)


def _shape_faults(items):
    for index, item in enumerate(items):
        kind, at = item.get("type", "message"), f"input[{index}]"
        if kind not in ITEMS:
            yield _invalid(kind, ITEMS, at)
        if item.get("role", "user") not in (roles := ("assistant", "system", "developer", "user")):
            yield _invalid(item["role"], roles, at)
        needed, allowed = ITEMS[kind]
        yield from (missing(f"{at}.{name}") for name in sorted(needed - item.keys()))
        yield from (unknown(f"{at}.{name}") for name in sorted(item.keys() - needed - allowed))
        yield from openai.too_long(f"{at}.call_id", item.get("call_id", ""), 64)
        if kind == "message" and not isinstance(item["content"], str):
            parts = SAID if item["role"] == "assistant" else HEARD
            for number, part in enumerate(item["content"]):
                if part["type"] not in parts:
                    yield _invalid(part["type"], parts, f"{at}.content[{number}]")
                if isinstance(part.get("image_url"), dict):
                    param = f"{at}.content[{number}].image_url"
                    said = f"Invalid type for '{param}': expected an image URL, but got an object instead."
                    yield error(said, param, "invalid_type")


def _order_faults(items, stored):
    ids, made, answered = set(), [], set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        kind, id = item.get("type", "message"), item.get("id") or ""
        ids.add(id)
        if kind == "reasoning":
            if not stored and not item.get("encrypted_content"):
                said = f"Item with id '{id}' not found. Items are not persisted when `store` is set to false. Try again with `store` set to true, or remove this item from your input."
                yield error(said, "input", status=404)
            goes_on = following.get("type") in ("function_call", "reasoning")
            if not (goes_on or following.get("role") == "assistant") or (
                stored and "id" not in following
            ):
                said = f"Item '{id}' of type 'reasoning' was provided without its required following item."
                yield error(said, "input")
        elif (thought := id.partition("_after_")[2]) and thought not in ids:
            said = f"Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: '{thought}'."
            yield error(said, "input")
        if kind == "function_call":
            made.append(item["call_id"])
        if kind == "function_call_output":
            answered.add(call := item["call_id"])
            if call not in made:
                yield error(
                    f"No tool call found for function call output with call_id {call}.", "input"
                )
    for call in made:
        if call not in answered:
            yield error(f"No tool output found for function call {call}.", "input")


def required(tool):
    """The arguments that the model must fill in: all of them, unless `strict` is false."""
    schema = tool["parameters"]
    return list(schema.get("required", ()) if tool.get("strict") is False else schema["properties"])


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def reasoning(encrypted="gAAAAABo"):
    return {"id": _id("rs"), "type": "reasoning", "summary": [], "encrypted_content": encrypted}


def message(content, refused=False, **extra):
    said = {"type": "output_text", "text": as_text(content), "annotations": [], "logprobs": []}
    part = {"type": "refusal", "refusal": content} if refused else said
    item = {"id": _id("msg"), "type": "message", "status": "completed", "role": "assistant"}
    return {**item, "content": [part], **extra}


def function_call(name, arguments, call_id=None):
    item = {"id": _id("fc"), "type": "function_call", "status": "completed", "name": name}
    return {**item, "call_id": call_id or _id("call"), "arguments": as_text(arguments)}


def reply(*items, incomplete=None, input_tokens=10, cached=0, output_tokens=5, reasoning_tokens=0):
    """An item's ID names the reasoning item just before it, which the real service remembers."""
    output = [
        {**item, "id": f"{item['id']}_after_{before['id']}"}
        if before.get("type") == "reasoning"
        else item
        for before, item in zip([{}, *items], items, strict=False)
    ]
    return {
        "id": _id("resp"),
        "object": "response",
        "status": "incomplete" if incomplete else "completed",
        "error": None,
        "incomplete_details": incomplete and {"reason": incomplete},
        "output": output,
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
            "total_tokens": input_tokens + output_tokens,
        },
    }
