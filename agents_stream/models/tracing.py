"""Makes a model call for a step: records its span and usage, and checks its finish reason."""

from contextlib import suppress

from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.jsonio import Json, as_text, decode
from agents_stream.models.chat import Message, Request, read_json
from agents_stream.models.markup import is_tool_call, without_reasoning
from agents_stream.models.model import Model
from agents_stream.steps.spans import MAX_TEXT, MAX_VALUE_BYTES
from agents_stream.steps.step import Step

TYPED_ATTEMPTS = 2
# A message's role, keys and escapes. It also keeps a list within the 100 items that are traced.
_BYTES_AROUND = 400
_MALFORMED = {
    True: "the server could not read its tool call",
    False: "the server could not read it",
}
_CALL_AS_TEXT = "it is a tool call written as text, and no tool was run"


async def traced_call(model: Model, request: Request, step: Step) -> Message:
    """Call the model, and return its message without any reasoning.

    Raises RunBlocked for a filtered reply, and RunError for a truncated one or a failed call.
    """
    attributes: dict[str, Json] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.settings.provider,
        "gen_ai.request.model": model.settings.model,
    }
    _note_request(attributes, model, request)
    if step.driver.is_watching:
        await step.show("model", "before", model.name, request)
    with step.spans.record(f"chat {model.settings.model}", attributes) as span:
        reply = await model.complete(request, span)
        step.usage += reply.usage
        reply.message.text = without_reasoning(reply.message.text, request)
        answered = {
            "gen_ai.response.model": reply.message.author,
            "gen_ai.response.finish_reasons": [reply.finish],
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
            "gen_ai.output.messages": [_as_attribute(reply.message)],
        }
        span.attributes.update(answered)
        if reply.finish == "filtered":
            refusal = f"Model '{model.name}' refused, or its provider's filter did."
            raise RunBlocked("content_filter", f"{refusal} {reply.message.text}".strip())
        if reply.finish == "length":
            spent = reply.usage.output_tokens
            after = f" after {spent:,} tokens, reasoning included," if spent else ""
            raise RunError(
                "output_truncated",
                f"Model '{model.name}' reached its token cap{after} before it had finished. "
                "Raise its `max_tokens`, or its server's context length.",
            )
        if reply.finish == "malformed":
            reply.message.text, reply.message.calls, reply.message.native = "", [], {}
            reply.message.flaw = _MALFORMED[request.offers_tools]
        elif not reply.message.calls and is_tool_call(reply.message.text, request):
            reply.message.flaw = _CALL_AS_TEXT
    if step.driver.is_watching:
        said = {"content": reply.message.text, "calls": reply.message.calls}
        moment = await step.show("model", "after", model.name, said)
        reply.message.text = as_text(moment.value["content"])
    return reply.message


async def ask_typed(
    model: Model, system: str, data: Json, schema: Schema, step: Step
) -> dict[str, Json]:
    """Ask for one JSON object about `data`, as judges do. Raises ValueError if no reply fits."""
    # Length limits are only there to steer a local model, so replies are checked without them.
    loose = {
        name: {k: v for k, v in field.items() if not k.endswith("Length")}
        for name, field in schema["properties"].items()
    }
    shape = Shape(object_of(loose, others=True))
    system += f"\n\nAnswer with one JSON object that fits this schema:\n{as_text(schema)}"
    request = Request(system, [Message("user", as_text(data))], schema=schema)
    for _ in range(TYPED_ATTEMPTS):
        reply = await traced_call(model, request, step)
        with suppress(ValueError):
            return shape.accept(read_json(reply.text))
    raise ValueError(f"model '{model.name}' gave no valid answer in {TYPED_ATTEMPTS} tries")


def _note_request(attributes: dict[str, Json], model: Model, request: Request) -> None:
    """Add what the request has that the agent's call before it had not."""
    messages = request.messages
    replies = [index for index, message in enumerate(messages) if message.author]
    first = earlier = replies[-1] if replies else 0
    if request.system and not earlier:
        attributes["gen_ai.system_instructions"] = [{"type": "text", "content": request.system}]
    # The newest matter most, and a list that is too long would be cut as one text.
    sizes = [min(len(each.text.encode(errors="replace")), MAX_TEXT) for each in messages[first:]]
    excess = sum(sizes) + _BYTES_AROUND * len(sizes) - MAX_VALUE_BYTES
    while excess > 0 and first < len(messages) - 1:
        excess -= sizes[first - earlier] + _BYTES_AROUND
        first += 1
    attributes["gen_ai.input.messages"] = list(map(_as_attribute, messages[first:]))
    others = {
        "agents_stream.request.earlier_messages": earlier,
        "agents_stream.request.left_out_messages": first - earlier,
        "agents_stream.request.tools": request.offers_tools and [t.name for t in request.tools],
        "agents_stream.request.images": len(request.images),
        "gen_ai.request.max_tokens": model.settings.max_tokens,
    }
    attributes.update({name: value for name, value in others.items() if value})
    if model.settings.temperature is not None:
        attributes["gen_ai.request.temperature"] = model.settings.temperature


def _as_attribute(message: Message) -> Json:
    if message.role == "tool":
        result: Json = message.text
        with suppress(ValueError):  # as JSON, its keys tell what is to be masked
            result = decode(message.text)
        return {"role": "tool", "parts": [{"type": "tool_call_response", "response": result}]}
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    parts += [
        {"type": "tool_call", "name": call.name, "arguments": call.flaw or call.arguments}
        for call in message.calls
    ]
    return {"role": message.role, "parts": parts}
