"""Gemini's OpenAI-compatible endpoint.

https://ai.google.dev/gemini-api/docs/openai
https://ai.google.dev/gemini-api/docs/thought-signatures
https://github.com/securo-finance/securo/issues/884
Fields: https://github.com/Vali-98/ChatterUI/issues/227, https://github.com/bytedance/deer-flow/issues/1515
The reports of refused keywords, such as `exclusiveMinimum`, are about the native API, so they pass.
"""

import re

from tests.support.providers import openai
from tests.support.providers.rules import Status, as_text, bearer, first, remembered, target, walk

FIELDS = (openai.FIELDS | {"extra_body"}) - {"frequency_penalty", "seed", "store"}
SIGNS_ITS_CALLS = re.compile(r"(models/)?gemini-[3-9]")
NO_TOOLS_WITH_JSON = re.compile(r"(models/)?gemini-[12]")
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


def error(message, code=400, status="INVALID_ARGUMENT", **details):
    """Each keyword is a kind of detail, such as `RetryInfo`."""
    listed = [{"@type": f"type.googleapis.com/google.rpc.{k}", **v} for k, v in details.items()]
    fields = {"code": code, "message": message, "status": status}
    return Status(code, [{"error": fields | ({"details": listed} if listed else {})}])


def refusal(request, key=None):
    return first(_faults(request, key), error)


def _faults(request, key):
    if key not in (None, bearer(request)):
        yield error("Please pass a valid API key")
    body = request.json
    if names := sorted(body.keys() - FIELDS):
        lines = [
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
            for name in names
        ]
        violations = [{"description": line} for line in lines]
        yield error("\n".join(lines), BadRequest={"fieldViolations": violations})
    messages, tools, form = body["messages"], body.get("tools", ()), body.get("response_format", {})
    if all(message["role"] == "system" for message in messages):
        yield error("* GenerateContentRequest.contents: contents is not specified\n")
    if tools and form.get("type", "text") != "text" and NO_TOOLS_WITH_JSON.match(body["model"]):
        yield error("Function calling with a response mime type: 'application/json' is unsupported")
    for index, tool in enumerate(tools):
        if not re.fullmatch(r"[a-zA-Z_][\w.:-]{0,127}", tool["function"]["name"], re.ASCII):
            said = f"* GenerateContentRequest.tools[0].function_declarations[{index}].name: Invalid function name. Must start with a letter or an underscore."
            yield error(said)
    schemas = [tool["function"].get("parameters") for tool in tools]
    schemas.append(form.get("json_schema", {}).get("schema"))
    yield from map(error, filter(None, map(_schema_fault, schemas)))
    if SIGNS_ITS_CALLS.match(body["model"]):
        yield from _signature_faults(messages)


def _signature_faults(messages):
    """Only the first call of each step is signed, and only those since the user last spoke count."""
    start = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=0)
    for position, message in enumerate(messages[start:], start + 1):
        for call in (message.get("tool_calls") or ())[:1]:
            if not call.get("extra_content", {}).get("google", {}).get("thought_signature"):
                said = f"Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly, and missing thought_signature may lead to degraded model performance. Additional data, function call `default_api:{call['function']['name']}` , position {position}. Please refer to https://ai.google.dev/gemini-api/docs/thought-signatures for more details."
                yield error(said)


@remembered
def _schema_fault(root):
    for at, node in walk(root):
        place = ".".join(at) or "top-level"
        if "$ref" in node and target(root, node["$ref"]) is None:
            yield f"reference to undefined schema at {place}"
        for name in node.get("required", ()) if "properties" in node else ():
            if name not in node["properties"]:
                yield f"schema at {place} requires unspecified property '{name}'"


def rate_limited(seconds, quota="GenerateRequestsPerMinutePerProjectPerModel-FreeTier"):
    """The delay is in the body alone, and it speaks of billing even for a limit per minute."""
    said = f"You exceeded your current quota, please check your plan and billing details.\nPlease retry in {seconds}s."
    failure, retry = {"violations": [{"quotaId": quota}]}, {"retryDelay": f"{seconds}s"}
    return error(said, 429, "RESOURCE_EXHAUSTED", QuotaFailure=failure, RetryInfo=retry)


def reply(content=None, *tool_calls, finish=None, prompt_tokens=10, thinking_tokens=0):
    """Thinking shows only in `total_tokens`. A blocked reply has no message at all."""
    message = {"role": "assistant"}
    if content is not None:
        message["content"] = as_text(content)
    if tool_calls:
        message["tool_calls"] = [{**tool_calls[0], "extra_content": SIGNATURE}, *tool_calls[1:]]
    choice = {"index": 0, "finish_reason": finish or ("tool_calls" if tool_calls else "stop")}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return {
        "object": "chat.completion",
        "choices": [choice | ({"message": message} if len(message) > 1 else {})],
        "usage": usage | {"total_tokens": prompt_tokens + 5 + thinking_tokens},
    }
