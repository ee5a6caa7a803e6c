"""Anthropic's Messages API.

https://github.com/anthropics/anthropic-sdk-python (types/, lib/_parse/_transform.py)
https://platform.claude.com/docs/en/api/errors
https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules
https://platform.claude.com/docs/en/build-with-claude/vision
https://platform.claude.com/docs/en/build-with-claude/preserved-thinking/prefix-checks
Which models take what: https://github.com/pydantic/pydantic-ai (profiles/anthropic.py)
"""

import base64
import hashlib
import json
import re
import struct
import uuid

from tests.support.providers.rules import (
    Status,
    as_text,
    bearer,
    first,
    remembered,
    target,
    types,
    walk,
    words,
)

FIELDS = words(
    """model messages max_tokens cache_control container diagnostics inference_geo metadata
    output_config service_tier stop_sequences stream system temperature thinking tool_choice tools
    top_k top_p"""
)
NO_SAMPLING = re.compile(r"claude-(\w+-5|opus-4-[78])")
NO_PREFILL = re.compile(r"claude-(\w+-5|\w+-4-[678])")
KEY, NAME, ID = "^[a-zA-Z0-9_.-]{1,64}$", "^[a-zA-Z0-9_-]{1,128}$", "^[a-zA-Z0-9_-]+$"
BOUNDS = words("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf")
UNSUPPORTED = {
    "integer": BOUNDS,
    "number": BOUNDS,
    "string": words("minLength maxLength"),
    "array": words("maxItems uniqueItems contains minContains maxContains"),
}
NOT_BESIDE_ANY_OF = words("type properties required additionalProperties discriminator $ref")
FORMATS = words("date-time time date duration email hostname uri ipv4 ipv6 uuid")
HARD_PATTERN = re.compile(r"\(\?<?[=!]|(?<!\\)\\[1-9bBp]")
IMAGES = {
    "image/jpeg": b"\xff\xd8",
    "image/png": b"\x89PNG",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
IMAGE_BYTES = 10 * 2**20  # of base64. Bedrock and Google Cloud take half of it.


def error(message, status=400, kind="invalid_request_error"):
    fields = {"type": kind, "message": message}
    return Status(status, {"type": "error", "error": fields, "request_id": "req_011CWkhsj5g7"})


def refusal(request, key=None):
    if key not in (None, request.headers.get("x-api-key") or bearer(request)):
        return error("invalid x-api-key", 401, "authentication_error")
    return first(map(error, _faults(request)), error)


def _faults(request):
    if "anthropic-version" not in request.headers:
        yield "anthropic-version: header is required"
    body = request.json
    yield from (
        f"{k}: Field required" for k in ("model", "messages", "max_tokens") if k not in body
    )
    if "anthropic-beta" not in request.headers:
        yield from (f"{k}: Extra inputs are not permitted" for k in sorted(body.keys() - FIELDS))
    if not body["messages"]:
        yield "messages: at least one message is required"
    yield from _setting_faults(body)
    yield from _tool_faults(body)
    yield from _text_faults("system", _blocks(body.get("system", "")))
    yield from _message_faults(body)
    if (marks := len(re.findall(rb'(?<!\\)"cache_control": ?{', request.body))) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
    form = body.get("output_config", {}).get("format")
    if form and (fault := _schema_fault(form["schema"], "output_config.format.schema")):
        yield fault


def _setting_faults(body):
    thinking, temperature = body.get("thinking", {}), body.get("temperature", 1)
    if not 0 <= temperature <= 1:
        yield "temperature: range: 0..1"
    if temperature != 1 and thinking.get("type") in ("enabled", "adaptive"):
        yield "`temperature` may only be set to 1 when thinking is enabled."
    if temperature != 1 and NO_SAMPLING.match(body["model"]):
        yield "`temperature` is deprecated for this model."
    if thinking.get("type") == "enabled" and thinking["budget_tokens"] >= body["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`."
    if body["messages"][-1]["role"] == "assistant" and NO_PREFILL.match(body["model"]):
        yield "This model does not support assistant message prefill. The conversation must end with a user message."


def _tool_faults(body):
    if body.get("tool_choice", {}).get("type") == "any" and not body.get("tools"):
        yield "tool_choice.any may only be specified while providing tools"
    for index, tool in enumerate(body.get("tools", ())):
        if tool.get("type", "custom") != "custom":
            continue
        at, schema = f"tools.{index}.custom", tool["input_schema"]
        if not re.fullmatch(NAME, tool["name"]):
            yield f"{at}.name: String should match pattern '{NAME}'"
        if schema.get("type") != "object":
            yield f"{at}.input_schema.type: Input should be 'object'"
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            yield f"{at}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        if not all(re.fullmatch(KEY, name) for name in schema.get("properties", ())):
            yield f"{at}.input_schema.properties: Property keys should match pattern '{KEY}'"
        if tool.get("strict") and (fault := _schema_fault(schema, at)):
            yield fault


def _blocks(content):
    return content if isinstance(content, list) else [text(content)] if content else []


def _text_faults(where, blocks):
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            rule = "contain non-whitespace text" if block["text"] else "be non-empty"
            yield f"{where}: text content blocks must {rule}"


def _message_faults(body):
    messages, asked, waiting, used = body["messages"], 0, [], set()
    each = [_blocks(message["content"]) for message in messages]
    images = sum(block["type"] == "image" for blocks in each for block in blocks)
    for index, (message, blocks) in enumerate(zip(messages, each, strict=True)):
        role, at = message["role"], f"messages.{index}"
        if role not in ("user", "assistant") and (role != "system" or index == 0):
            yield f'messages: Unexpected role "{role}". Allowed roles are "user" or "assistant"'
        yield from (
            f"{at}.{k}: Extra inputs are not permitted"
            for k in message.keys() - {"role", "content"}
        )
        if not blocks and role == "user":
            yield f"{at}: user messages must have non-empty content"
        if not blocks and index < len(messages) - 1:
            yield f"{at}: all messages must have non-empty content except for the optional final assistant message"
        yield from _text_faults("messages", blocks)
        for number, block in enumerate(blocks):
            kind, place = block["type"], f"{at}.content.{number}"
            if kind == "tool_result" and block["tool_use_id"] not in waiting:
                yield f"{place}: unexpected `tool_use_id` found in `tool_result` blocks: {block['tool_use_id']}. Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
            elif kind == "tool_result":
                waiting.remove(block["tool_use_id"])
            elif waiting:
                yield _unanswered(asked, waiting)
            if kind == "tool_use":
                yield from _use_faults(block, place, used)
            if kind == "image" and block["source"]["type"] == "base64":
                yield from _image_faults(block["source"], f"{place}.image.source.base64", images)
            signed = block["signature"] if kind == "thinking" else ""
            if signed.startswith("bound") and signed != _signature(body, index):
                yield f"{place}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        if role == "assistant":
            asked, waiting = index, [block["id"] for block in blocks if block["type"] == "tool_use"]
    if waiting:
        yield _unanswered(asked, waiting)


def _unanswered(index, ids):
    return f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(ids)}. Each `tool_use` block must have a corresponding `tool_result` block in the next message."


def _use_faults(block, at, used):
    if not re.fullmatch(ID, block["id"]):
        yield f"{at}.tool_use.id: String should match pattern '{ID}'"
    if not isinstance(block["input"], dict):
        yield f"{at}.tool_use.input: Input should be a valid dictionary"
    if block["id"] in used:
        yield f"{at}: `tool_use` ids must be unique"
    used.add(block["id"])


def _image_faults(source, at, images):
    named, size = source["media_type"], len(source["data"])
    if named not in IMAGES:
        yield f"{at}.media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'"
    if size > IMAGE_BYTES:
        yield f"{at}: image exceeds 10 MB maximum: {size} bytes > {IMAGE_BYTES} bytes"
    data = base64.b64decode(source["data"])
    for kind, start in IMAGES.items():
        if kind != named and data.startswith(start):
            yield f"{at}: The image was specified using the {named} media type, but the image appears to be a {kind} image"
    most, when = (2000, " for many-image requests") if images > 20 else (8000, "")
    if _longest_side(data) > most:
        yield f"{at}.data: At least one of the image dimensions exceed max allowed size{when}: {most} pixels"


def _longest_side(data):
    """Of a PNG, a GIF or a JPEG. Otherwise 0."""
    data += bytes(24)
    if data.startswith(IMAGES["image/png"]):
        return max(struct.unpack_from(">II", data, 16))
    if data.startswith(IMAGES["image/gif"]):
        return max(struct.unpack_from("<HH", data, 6))
    at = 2
    while data.startswith(IMAGES["image/jpeg"]) and data[at : at + 1] == b"\xff":
        if data[at + 1] in (0xC0, 0xC1, 0xC2):
            return max(struct.unpack_from(">HH", data, at + 5))
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return 0


@remembered
def _schema_fault(root, at):
    nodes = [node for _, node in walk(root)]
    yield from (f"{at}: {fault}" for node in nodes for fault in _node_faults(root, node))
    fields = [
        (k in n.get("required", ()), v) for n in nodes for k, v in n.get("properties", {}).items()
    ]
    if (count := sum(not needed for needed, _ in fields)) > 24:
        yield f"Schemas contains too many optional parameters ({count}), which would make grammar compilation inefficient. Reduce the number of optional parameters in your tool schemas (limit: 24)."
    if (count := sum("anyOf" in field or len(types(field)) > 1 for _, field in fields)) > 16:
        yield f"Schemas contains too many parameters with union types ({count} parameters with type arrays or anyOf). This causes exponential compilation cost. Reduce the number of nullable or union-typed parameters (limit: 16 parameters with unions)."


def _node_faults(root, node):
    yield from (f"Schema type '{key}' is not supported" for key in ("oneOf", "not") if key in node)
    if not node.keys() & {"type", "anyOf", "allOf", "$ref", "enum", "const"}:
        yield "Empty schema ({}) that accepts any JSON value is not supported. Please specify a concrete type."
    if "anyOf" in node and (beside := sorted(node.keys() & NOT_BESIDE_ANY_OF)):
        yield f"For 'anyOf', '{', '.join(beside)}' is not supported"
    if ref := node.get("$ref"):
        if target(root, ref) is None or ref.count("/") > 2 or ref.startswith("#/properties"):
            yield f"Invalid schema: Reference to non-existent definition: {ref}"
        if circle := _circle(root, [ref]):
            yield f"Invalid schema: Circular reference detected in schema definitions: {circle}. Self-referencing or mutually-referencing definitions are not supported."
    if node.get("enum") and len(types(node)) > 1:
        yield f"Invalid schema: Enum value {node['enum'][0]!r} does not match declared type '{node['type']}'"
    for kind in types(node):
        if found := sorted(node.keys() & UNSUPPORTED.get(kind, ())):
            named = (
                f"properties {', '.join(found)} are"
                if UNSUPPORTED[kind] is BOUNDS
                else f"property '{found[0]}' is"
            )
            yield f"For '{kind}' type, {named} not supported"
    if "object" in types(node) and node.get("additionalProperties") is not False:
        yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
    if node.get("minItems", 0) > 1:
        yield "For 'array' type, 'minItems' values other than 0 or 1 are not supported (got: [2, 5])"
    if "string" in types(node) and node.get("format", "date") not in FORMATS:
        yield f"For 'string' type, format '{node['format']}' is not supported"
    if hard := HARD_PATTERN.search(node.get("pattern", "")):
        yield f"Unsupported regex feature in pattern field: {hard[0]}"


def _circle(root, trail):
    if trail[-1] in trail[:-1]:
        return " -> ".join(ref.rpartition("/")[2] for ref in trail)
    refs = (node["$ref"] for _, node in walk(target(root, trail[-1])) if "$ref" in node)
    return next(filter(None, (_circle(root, [*trail, ref]) for ref in refs)), None)


def _signature(body, turns):
    """Of all that the model had seen. Cache marks and earlier thinking do not count."""
    said = [
        body.get("system", ""),
        body.get("tools", []),
        *(m["content"] for m in body["messages"][:turns]),
    ]
    seen = [
        [
            sorted((k, v) for k, v in b.items() if k != "cache_control")
            for b in _blocks(content)
            if b.get("type") != "thinking"
        ]
        for content in said
    ]
    return "bound" + hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()


def text(content):
    return {"type": "text", "text": as_text(content)}


def tool_use(name, arguments, id=None):
    return {
        "type": "tool_use",
        "id": id or f"toolu_{uuid.uuid4().hex[:24]}",
        "name": name,
        "input": arguments,
    }


def thinking(content="", request=None):
    """Given the request that it answers, it is bound to that conversation, as newer models do."""
    signature = _signature(request.json, None) if request else "c2lnbmVk"
    return {"type": "thinking", "thinking": content, "signature": signature}


def reply(*blocks, stop=None, input_tokens=10, cache_read=0, cache_written=0, output_tokens=5):
    usual = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "content": list(blocks),
        "stop_reason": stop or usual,
        "stop_sequence": None,
        "usage": {
            "input_tokens": input_tokens,
            "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_written,
            "output_tokens": output_tokens,
        },
    }
