"""The autonomous loop: ask the model, run the tools it picks, repeat until it answers."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import TypeAdapter

from agents_stream.core.errors import RunBlocked, RunError, ToolError
from agents_stream.core.expressions import Scope
from agents_stream.core.fields import Schema, Shape, object_of
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.outcomes import Ask, Done, Outcome, Wait
from agents_stream.core.step import Step
from agents_stream.core.token import Answer
from agents_stream.core.wording import clip, suggest
from agents_stream.models.chat import Call, Message, Request, ToolOffer, read_json
from agents_stream.models.model import Model
from agents_stream.models.tracing import traced_call
from agents_stream.tools.base import Action, deliver


@dataclass
class Agent:
    """What all runs of one agent share."""

    model: Model
    actions: dict[str, Action]
    outputs: dict[str, Schema]
    max_iterations: int
    max_repairs: int

    @cached_property
    def offers(self) -> list[ToolOffer]:
        return [ToolOffer(a.name, a.description, a.offered_schema) for a in self.actions.values()]

    @cached_property
    def shape(self) -> Shape | None:
        return Shape(object_of(self.outputs)) if self.outputs else None

    @cached_property
    def format_note(self) -> str:
        if not self.shape:
            return ""
        schema = as_text(self.shape.schema)
        return f"Give your final answer as one JSON object that fits this schema:\n{schema}"

    def read_answer(self, text: str) -> dict[str, Json]:
        """The node's output. Raises ValueError with what the model should mend."""
        if not text.strip():
            raise ValueError("it is empty")
        if not self.shape:
            return {"content": text}
        try:
            given = read_json(text)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if isinstance(given, dict):
            if isinstance(given.get("content"), str):
                text = given["content"]
            given = {name: value for name, value in given.items() if name in self.outputs}
        return {"content": text} | self.shape.accept(given)


@dataclass
class Transcript:
    """The continuation. It leaves out the prompts, which the token's `$vars` give again."""

    messages: list[Message] = field(default_factory=list)
    results: dict[str, Message] = field(default_factory=dict)
    """For the last message's calls, by their index, while some are still open."""
    iterations: int = 0
    repairs: int = 0


_TRANSCRIPT = TypeAdapter(Transcript)


class Conversation:
    def __init__(self, agent: Agent, step: Step, scope: Scope, system: str) -> None:
        self._agent = agent
        self._step = step
        self._scope = scope
        self._system = "\n\n".join(filter(None, (system, agent.format_note)))
        saved = step.continuation
        self._log = _TRANSCRIPT.validate_python(saved) if saved else Transcript()
        self._asks: dict[str, Ask] = {}

    async def run(self, prompt: str) -> Outcome:
        log, must_answer = self._log, False
        if self._step.answers:
            self._settle(self._step.answers)
        while True:
            if log.messages and log.messages[-1].calls:
                await self._use_tools(log.messages[-1].calls)
                if self._asks:
                    self._step.continuation = self._continuation()
                    return Wait(self._asks)
                self._close_turn()
            reply = await self._ask_model(prompt, must_answer)
            must_answer = not reply.calls and self._agent.shape is not None
            if reply.calls:
                log.messages.append(reply)
                continue
            try:
                return Done(self._agent.read_answer(reply.text))
            except ValueError as error:
                self._count_repair("invalid_output", f"The model's answer is not valid: {error}")
                if reply.text.strip():
                    log.messages.append(reply)
                feedback = f"Your answer is not valid: {error}. Answer again."
                log.messages.append(Message("user", feedback))

    async def _ask_model(self, prompt: str, must_answer: bool) -> Message:
        agent, log = self._agent, self._log
        if log.iterations >= agent.max_iterations:
            raise RunError(
                "max_iterations",
                f"The agent has no answer after {log.iterations} model calls. "
                "Make its prompt clearer, or raise its `max_iterations`.",
            )
        log.iterations += 1
        messages = [Message("user", prompt), *log.messages]
        schema = agent.shape.schema if agent.shape else None
        request = Request(self._system, messages, agent.offers, schema, must_answer)
        reply = await traced_call(agent.model, request, self._step)
        taken = {call.id for message in log.messages for call in message.calls}
        for index, call in enumerate(reply.calls):
            if not call.id or call.id in taken:
                # Nine letters and digits: the one form that every provider takes.
                call.id = self._step.key(log.iterations, index)[:9]
            taken.add(call.id)
        return reply

    async def _use_tools(self, calls: list[Call]) -> None:
        open_calls = {str(i): c for i, c in enumerate(calls) if str(i) not in self._log.results}
        careful = any(not self._is_idempotent(call) for call in open_calls.values())
        if careful:
            await self._step.save(self._continuation())
        work = [self._use_tool(slot, call, careful) for slot, call in open_calls.items()]
        # A fatal error waits for the other calls: cancelling one would lose track of its effect.
        for failure in await asyncio.gather(*work, return_exceptions=True):
            if failure:
                raise failure

    async def _use_tool(self, slot: str, call: Call, careful: bool) -> None:
        step = self._step
        try:
            action = self._action(call)
            key = step.key(self._log.iterations, slot, call.name, call.arguments)
            result = await action.call(step, self._scope, call.arguments, key)
            if isinstance(result, Ask):
                self._asks[slot] = result
                return
            self._log.results[slot] = _result(call, action, deliver(step, result))
        except ToolError as error:
            self._log.results[slot] = _failure(call, error)
        if careful:
            await step.save(self._continuation())

    def _settle(self, answers: dict[str, Answer]) -> None:
        calls, blocked = self._log.messages[-1].calls, None
        for slot, answer in answers.items():
            call = calls[int(slot)]
            if (action := self._agent.actions.get(call.name)) is None or not action.waits:
                raise RunError("flow_changed", f"The run waited on '{call.name}', now removed.")
            try:
                self._log.results[slot] = _result(call, action, action.tool.settle(answer))
            except ToolError as error:
                self._log.results[slot] = _failure(call, error)
            except RunBlocked as error:
                blocked = blocked or error
        self._step.continuation = self._continuation()
        if blocked:
            raise blocked

    def _close_turn(self) -> None:
        log = self._log
        results = [log.results[str(index)] for index in range(len(log.results))]
        log.messages += results
        log.results = {}
        if all(result.failed for result in results):
            self._count_repair("tool_error", f"The agent's tool calls fail: {results[0].text}")
        else:
            log.repairs = 0

    def _count_repair(self, code: str, problem: str) -> None:
        self._log.repairs += 1
        if self._log.repairs > self._agent.max_repairs:
            limit = f"`max_repairs: {self._agent.max_repairs}`"
            raise RunError(code, f"{clip(problem, 1500).rstrip('.')}. It has used up {limit}.")

    def _action(self, call: Call) -> Action:
        actions = self._agent.actions
        if call.name not in actions:
            raise ToolError(f"There is no tool '{call.name}'. {suggest(call.name, actions)}")
        if call.flaw:
            raise ToolError(f"The arguments are not valid JSON: {call.flaw}")
        return actions[call.name]

    def _is_idempotent(self, call: Call) -> bool:
        action = self._agent.actions.get(call.name)
        return action is None or action.idempotent

    def _continuation(self) -> Json:
        return _TRANSCRIPT.dump_python(self._log, exclude_defaults=True)


def _result(call: Call, action: Action, value: Json) -> Message:
    text, limit = as_text(value) or "null", action.tool.max_result_chars
    if len(text) > limit:
        note = f"[Cut: this is the first {limit:,} of {len(text):,} characters. Ask for less.]"
        text = f"{text[:limit]}\n{note}"
    return Message("tool", text, call_id=call.id)


def _failure(call: Call, error: ToolError) -> Message:
    return Message("tool", f"Error: {error.message}", call_id=call.id, failed=True)
