"""A model call made for a step: traced, counted, and checked for how it ended."""

from agents_stream.core.errors import RunBlocked, RunError
from agents_stream.core.jsonio import Json
from agents_stream.core.step import Step
from agents_stream.models.chat import Message, Request
from agents_stream.models.model import Model


async def traced_call(model: Model, request: Request, step: Step) -> Message:
    attributes: dict[str, Json] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.settings.provider,
        "gen_ai.request.model": model.settings.model,
    }
    # Earlier spans hold the rest of the conversation.
    if len(request.messages) == 1 and request.system:
        attributes["gen_ai.system_instructions"] = [{"type": "text", "content": request.system}]
    if request.messages[-1].role == "user":
        attributes["gen_ai.input.messages"] = [_as_attribute(request.messages[-1])]
    with step.spans.record(f"chat {model.settings.model}", attributes) as span:
        reply = await model.complete(request, span)
        step.usage += reply.usage
        span.attributes |= {
            "gen_ai.response.model": reply.message.author,
            "gen_ai.response.finish_reasons": [reply.finish],
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "gen_ai.output.messages": [_as_attribute(reply.message)],
        }
        if reply.finish == "filtered":
            refusal = f"Model '{model.name}' refused, or its provider's filter did."
            raise RunBlocked("content_filter", f"{refusal} {reply.message.text}".strip())
        if reply.finish == "length":
            raise RunError(
                "output_truncated",
                f"Model '{model.name}' reached its token cap after {reply.usage.output_tokens:,} "
                "tokens, reasoning included, before it had finished. Raise its `max_tokens`.",
            )
    return reply.message


def _as_attribute(message: Message) -> Json:
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    parts += [
        {"type": "tool_call", "name": call.name, "arguments": call.flaw or call.arguments}
        for call in message.calls
    ]
    return {"role": message.role, "parts": parts}
