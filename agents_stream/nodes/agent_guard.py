"""Applies an agent's guardrails at each point of the agent loop."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.guardrails.chain import GuardrailChain, LoadedGuardrail
from agents_stream.guardrails.lookahead import note_named
from agents_stream.guardrails.subject import Subject, unwrap, wrap
from agents_stream.models.chat import Message, read_json
from agents_stream.steps.step import Step


class AgentGuard:
    """Has one method for each point that is checked. Each raises as `GuardrailChain.apply` does."""

    def __init__(
        self, guardrails: Sequence[LoadedGuardrail], outputs: Mapping[str, Schema]
    ) -> None:
        self._outputs = outputs
        self.is_active = bool(guardrails)
        entering = GuardrailChain.of(guardrails, "agent", "pre")
        # Fields are dropped before the prompt is made of them, and so before the other checks.
        filters = [each for each in entering.guardrails if each.declared.action == "filter"]
        self._inputs = replace(entering, guardrails=filters)
        self._agent_pre = replace(
            entering, guardrails=[r for r in entering.guardrails if r not in filters]
        )
        self._agent_post = GuardrailChain.of(guardrails, "agent", "post")
        self._llm_pre = GuardrailChain.of(guardrails, "llm", "pre")
        self._llm_post = GuardrailChain.of(guardrails, "llm", "post")
        masks = [each for each in self._agent_post.guardrails if each.declared.action == "mask"]
        self._citations = replace(self._agent_post, guardrails=masks)

    async def inputs(self, step: Step, inputs: dict[str, Json]) -> Json:
        """Returns the agent's inputs, without the fields that a `filter` drops."""
        return (await self._inputs.apply(step, "inputs", {"inputs": inputs})).get("inputs", {})

    async def opening(self, step: Step, inputs: Json, system: list[str], prompt: str) -> Subject:
        """Checks the prompts. `system` holds only the run data that goes into the system prompt."""
        note_named(step, inputs)
        given = {"inputs": inputs, "system": system, "prompt": prompt}
        subject = await self._agent_pre.apply(
            step, "opening", {k: v for k, v in given.items() if v}
        )
        subject = {key: value for key, value in subject.items() if key != "inputs"}
        return await self._llm_pre.apply(step, "opening", subject)

    async def tool_result(self, step: Step, point: Json, message: Message) -> None:
        """Checks a tool's result before the model sees it, and changes `message` in place."""
        if not (self._llm_pre.guardrails or step.held):
            return
        value = _as_value(message.text)
        message.text = as_text(unwrap(await self._llm_pre.apply(step, point, wrap(value))))

    def holds_passages(self, step: Step) -> bool:
        return self._llm_pre.holds(step, "passages")

    async def passages(self, step: Step, found: Subject) -> Subject:
        """Checks the passages that were retrieved for the prompt, as it would a tool's result."""
        return await self._llm_pre.apply(step, "passages", found)

    async def reply(self, step: Step, point: Json, reply: Message) -> None:
        """Checks a model's text and tool call arguments, and changes `reply` in place."""
        if not (self._llm_post.guardrails or step.held):
            return
        content = _as_value(reply.text)
        arguments = [call.arguments for call in reply.calls]
        given: Subject = {"content": content} | ({"arguments": arguments} if arguments else {})
        # An edit that doesn't fit is refused, or the model would be asked to replace it.
        is_typed = self._outputs and isinstance(content, dict) and not arguments
        declared = {"content": object_of(self._outputs, others=True)} if is_typed else None
        subject = await self._llm_post.apply(step, point, given, declared)
        if subject["content"] != content:
            reply.text = as_text(subject["content"])
        edited = [each if isinstance(each, dict) else {} for each in subject.get("arguments", ())]
        for index, call in enumerate(reply.calls):
            call.arguments = edited[index] if index < len(edited) else {}

    async def output(self, step: Step, point: Json, output: Subject, *, echoes: bool) -> Subject:
        """Checks the output. If `echoes`, `content` is the other fields' JSON and is rebuilt."""
        if not (self._agent_post.guardrails or step.held):
            return output
        if not echoes:
            return {"content": ""} | await self._agent_post.apply(
                step, point, output, self._outputs
            )
        fields = {name: value for name, value in output.items() if name != "content"}
        fields = await self._agent_post.apply(step, point, fields, self._outputs)
        return {"content": as_text(fields)} | fields

    async def citations(self, step: Step, citations: list[Json]) -> Subject:
        """Applies only masks. The other checks are meant for the agent's words, not a
        document's."""
        return await self._citations.apply(step, "citations", {"citations": citations})

    def was_reviewed(self, step: Step, point: Json) -> bool:
        """Whether a person approved or edited this answer."""
        return self._agent_post.holds(step, point) or self._llm_post.holds(step, point)


def _as_value(text: str) -> Json:
    """Parses JSON so its values are checked: an escape such as \\n would hide the next word."""
    with suppress(ValueError):
        if isinstance(value := read_json(text), dict | list):
            return value
    return text
