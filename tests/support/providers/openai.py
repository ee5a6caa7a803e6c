"""OpenAI's and Azure's chat completions.

https://github.com/openai/openai-python (types/chat/completion_create_params.py)
https://developers.openai.com/api/docs/guides/structured-outputs
https://learn.microsoft.com/en-us/azure/ai-foundry/openai/how-to/managed-identity
Which models reason: https://github.com/pydantic/pydantic-ai (profiles/openai.py)
Tools: https://github.com/BerriAI/litellm/pull/34569, https://github.com/genkit-ai/genkit/pull/6303
"""

import re

from tests.support.providers.rules import (
    Status,
    bearer,
    first,
    remembered,
    target,
    types,
    walk,
    words,
)

FIELDS = words(
    """model messages audio frequency_penalty function_call functions logit_bias logprobs
    max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options temperature
    tool_choice tools top_logprobs top_p user verbosity web_search_options"""
)
CAN_REASON = re.compile(r"o[134]|gpt-[56](?!-chat)")
REASONS_WHEN_ASKED = re.compile(r"gpt-5\.[1-4](?!-(pro|chat))")
ALWAYS_REASONS = re.compile(r"o[134]|gpt-5(-|$)|gpt-6(\.\d)?-astra|gpt-6\.\d-sol")
NO_TOOLS_WITH_AN_EFFORT = re.compile(r"gpt-5\.[45]")
NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-5\.6|gpt-6")
SAMPLING = {"top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "stop": None}
NOT_AT_THE_TOP = ("oneOf", "anyOf", "allOf", "enum", "const", "not")
NOT_STRICT = words(
    """oneOf allOf not if then else dependentRequired dependentSchemas uniqueItems contains
    propertyNames minProperties maxProperties unevaluatedItems unevaluatedProperties"""
)
FORMATS = words("date-time time date duration email hostname ipv4 ipv6 uuid")
NO_TOKEN = "Unauthorized. Access token is missing, invalid, audience is incorrect (https://cognitiveservices.azure.com), or have expired."
NO_AZURE_KEY = "Access denied due to invalid subscription key or wrong API endpoint. Make sure to provide a valid key for an active subscription and use a correct regional API endpoint for your resource."


def error(message, param=None, code=None, status=400):
    fields = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return Status(status, {"error": fields})


def unknown(param):
    return error(f"Unknown parameter: '{param}'.", param, "unknown_parameter")


def missing(param):
    return error(f"Missing required parameter: '{param}'.", param, "missing_required_parameter")


def unsupported(param, advice="", code="unsupported_parameter"):
    said = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    return error(said, param, code)


def empty(param):
    said = "empty array. Expected an array with minimum length 1, but got an empty array instead."
    return error(f"Invalid '{param}': {said}", param, "empty_array")


def too_long(param, value, most):
    if len(value) > most:
        kind, a = ("string", "a string") if isinstance(value, str) else ("array", "an array")
        said = f"{kind} too long. Expected {a} with maximum length {most}, but got {a} with length {len(value)} instead."
        yield error(f"Invalid '{param}': {said}", param, f"{kind}_above_max_length")


def refusal(request, key=None):
    return first(_faults(request, key), error)


def access_faults(request, key):
    path, _, query = request.path.partition("?")
    if "/openai/deployments/" in path and "api-version=" not in query:
        yield Status(404, {"error": {"code": "404", "message": "Resource not found"}})
    if path.startswith(("/openai/deployments/", "/openai/v1/")):
        given = request.headers.get("api-key") or bearer(request)
        if bearer(request) and key not in (None, given):
            yield Status(401, {"statusCode": 401, "message": NO_TOKEN})
        if not given or key not in (None, given):
            yield Status(401, {"error": {"code": "401", "message": NO_AZURE_KEY}})
    elif key not in (None, bearer(request)):
        yield error("Incorrect API key provided.", None, "invalid_api_key", 401)


def reasons(model, effort):
    by_default = not REASONS_WHEN_ASKED.match(model)
    return bool(CAN_REASON.match(model)) and (effort != "none" if effort else by_default)


def _faults(request, key):
    yield from access_faults(request, key)
    body = request.json
    model, effort, tools = body.get("model", ""), body.get("reasoning_effort"), body.get("tools")
    if not model and "/deployments/" not in request.path:
        yield error("you must provide a model parameter")
    if not body.get("messages"):
        yield empty("messages") if "messages" in body else missing("messages")
    for name in sorted(body.keys() - FIELDS):
        older = error(f"Unrecognized request argument supplied: {name}")
        yield unknown(name) if CAN_REASON.match(model) else older
    for name in ("tool_choice", "parallel_tool_calls"):
        if body.get(name) is not None and not tools:
            said = f"'{name}' is only allowed when 'tools' are specified."
            yield error(f"Invalid value for '{name}': {said}", name)
    yield from _model_faults(body, model, effort)
    yield from _message_faults(body["messages"])
    yield from too_long("tools", tools or (), 128)
    for index, tool in enumerate(tools or ()):
        at = f"tools[{index}].function"
        yield from tool_faults(tool["function"], at) if "function" in tool else [missing(at)]
    form = body.get("response_format") or {}
    if form.get("type") == "json_schema":
        yield from format_faults(
            form["json_schema"], "response_format.json_schema", "response_format"
        )
    if form.get("type") == "json_object" and "json" not in str(body["messages"]).lower():
        said = "'messages' must contain the word 'json' in some form, to use 'response_format' of type 'json_object'."
        yield error(said, "messages")


def _model_faults(body, model, effort):
    if CAN_REASON.match(model) and "max_tokens" in body:
        yield unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
    if effort == "none" and ALWAYS_REASONS.match(model):
        said = "Unsupported value: 'reasoning_effort' does not support 'none' with this model. Supported values are: 'low', 'medium', 'high', and 'xhigh'."
        yield error(said, "reasoning_effort", "unsupported_value")
    if not reasons(model, effort):
        return
    if body.get("temperature") not in (None, 1):
        said = f"Unsupported value: 'temperature' does not support {body['temperature']} with this model. Only the default (1) value is supported."
        yield error(said, "temperature", "unsupported_value")
    yield from (unsupported(k) for k, usual in SAMPLING.items() if body.get(k) not in (None, usual))
    said = f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions."
    if body.get("tools") and NO_TOOLS_WHILE_REASONING.match(model):
        advice = "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        yield error(f"{said} {advice}", "reasoning_effort")
    if body.get("tools") and effort and NO_TOOLS_WITH_AN_EFFORT.match(model):
        yield error(f"{said} Please use /v1/responses instead.", "reasoning_effort")


def _message_faults(messages):
    waiting = []
    for index, message in enumerate([*messages, {"role": "user", "content": ""}]):
        role, made, at = message["role"], message.get("tool_calls"), f"messages.[{index}]"
        if role == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif role == "tool":
            said = "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
            yield error(said, f"{at}.role")
        elif waiting:
            said = "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: "
            yield error(said + ", ".join(waiting), "messages")
        if made == []:
            yield empty(f"messages[{index}].tool_calls")
        if message.get("content") is None and not made and not message.get("refusal"):
            yield error(
                "Invalid value for 'content': expected a string, got null.", f"{at}.content"
            )
        for number, call in enumerate(made or ()):
            place = f"messages[{index}].tool_calls[{number}]"
            yield from too_long(f"{place}.id", call["id"], 40)
            waiting.append(call["id"])


def _name_faults(named, at):
    if "name" not in named:
        yield missing(f"{at}.name")
    if not re.fullmatch(r"[a-zA-Z0-9_-]+", named["name"]):
        said = "string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'."
        yield error(f"Invalid '{at}.name': {said}", f"{at}.name", "invalid_value")
    yield from too_long(f"{at}.name", named["name"], 64)


def tool_faults(function, at):
    yield from _name_faults(function, at)
    schema = function.get("parameters")
    if schema and (fault := _schema_fault(schema, function.get("strict"), True)):
        said = f"Invalid schema for function '{function['name']}': {fault}"
        yield error(said, f"{at}.parameters", "invalid_function_parameters")


def format_faults(form, at, param, code=None):
    yield from _name_faults(form, at)
    if fault := _schema_fault(form["schema"], form.get("strict"), False):
        yield error(f"Invalid schema for response_format '{form['name']}': {fault}", param, code)


@remembered
def _schema_fault(root, strict, tool):
    if root.get("type") != "object":
        yield f"schema must be a JSON Schema of 'type: \"object\"', got 'type: \"{root.get('type')}\"'."
    if (tool or strict) and root.keys() & NOT_AT_THE_TOP:
        yield f"schema must have type 'object' and not have {'/'.join(map(repr, NOT_AT_THE_TOP))} at the top level."
    if tool and "properties" not in root:
        yield "In context=(), object schema missing properties."
    for at, node in walk(root):
        if "$ref" in node and target(root, node["$ref"]) is None:
            yield f"In context={at}, reference to component '{node['$ref']}' which was not found in the schema."
        if (tool or strict) and "array" in types(node) and "items" not in node:
            yield f"In context={at}, array schema missing items."
        if strict:
            yield from (f"In context={at}, {fault}" for fault in _strict_faults(node))


def _strict_faults(node):
    yield from (f"'{key}' is not permitted." for key in sorted(node.keys() & NOT_STRICT))
    if "$ref" in node and (others := node.keys() - {"$ref"}):
        yield f"$ref cannot have keywords {others}."
    if not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", node.get("$ref", "#")):
        yield "reference can only point to definitions defined at the top level of the schema."
    if not node.keys() & {"type", "anyOf", "$ref"}:
        yield "schema must have a 'type' key."
    if "string" in types(node) and node.get("format", "date") not in FORMATS:
        yield f"'{node['format']}' is not a valid format."
    if "object" in types(node) and node.get("additionalProperties") is not False:
        yield "'additionalProperties' is required to be supplied and to be false."
    for name in node.get("properties", ()):
        if name not in node.get("required", ()):
            yield f"'required' is required to be supplied and to be an array including every key in properties. Missing '{name}'."
