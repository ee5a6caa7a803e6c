"""The autonomous loop: ask the model, run the tools it picks, repeat until it answers."""

import asyncio
import sys
from dataclasses import replace

from pydantic import TypeAdapter

from agents_stream.core.errors import RunError, ToolError, UnknownOutcome
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, suggest
from agents_stream.expressions.expression import Scope
from agents_stream.guardrails.masks import PLACEHOLDER, mask_known, unmask
from agents_stream.guardrails.placeholders import mend_placeholders
from agents_stream.models.chat import Call, Message, Request
from agents_stream.models.tracing import traced_call
from agents_stream.nodes.agent_state import Agent, Transcript
from agents_stream.steps.outcomes import Ask, Done, Hold, Outcome, Wait
from agents_stream.steps.step import Step
from agents_stream.tools.action import UNKNOWN, Action

_TRANSCRIPT = TypeAdapter(Transcript)


class Conversation:
    def __init__(self, agent: Agent, step: Step, scope: Scope) -> None:
        self._agent = agent
        self._step = step
        self._scope = scope
        saved = step.continuation
        self._log = _TRANSCRIPT.validate_python(saved) if saved else Transcript()
        self._asks: dict[str, Ask] = {}
        self._prompts = ("", "")
        if step.answers:
            self._log.answers |= step.answers
            step.continuation = self._continuation()

    async def run(self) -> Outcome:
        try:
            if (output := await self._converse()) is not None:
                return Done(unmask(output, self._step.masks, self._agent.unmask))
        except Hold as hold:
            self._asks[hold.slot] = hold.question
        self._step.continuation = self._continuation()
        return Wait(self._asks)

    async def _converse(self) -> dict[str, Json] | None:
        """The output, or None if tool calls are waiting."""
        log, guard = self._log, self._agent.guard
        system, prompt = self._prompts = await self._open()
        await self._recall(system, prompt)
        while True:
            if log.reply is None:
                if log.messages and log.messages[-1].calls:
                    await self._use_tools(log.messages[-1].calls)
                    if self._asks:
                        return None
                    await self._close_turn()
                log.reply = await self._ask_model(system, await self._grounded(prompt))
            reply = log.reply
            await guard.reply(self._step, log.iterations, reply)
            if reply.calls:
                log.messages.append(reply)
            elif reply.flaw:
                self._ask_again(reply, reply.flaw)
            elif output := self._read(reply):
                echoes = bool(self._agent.shape) and output["content"] == reply.text
                output = await guard.output(self._step, log.iterations, output, echoes=echoes)
                await self._learn(prompt, output)
                return output | await self._cited()
            log.reply = None
            log.must_answer = bool(self._agent.shape) and not (reply.calls or reply.flaw)

    async def _open(self) -> tuple[str, str]:
        agent, log = self._agent, self._log
        data = await agent.system.data(self._scope) if agent.system else []
        opening = log.opening or {"system": data, "prompt": await agent.prompt.text(self._scope)}
        if agent.guard.is_active and not log.opening:
            inputs = self._scope.get("$inputs")
            opening = await agent.guard.opening(self._step, inputs, data, opening["prompt"])
            log.opening = secrets.hide_within(opening)
        system = agent.system.fill(opening.get("system", ())) if agent.system else ""
        return agent.with_format_note(system), opening.get("prompt", "")

    async def _recall(self, system: str, prompt: str) -> None:
        """An answer from memory stands in for the model's first reply."""
        agent, log = self._agent, self._log
        if not agent.memory or log.examples is not None or log.iterations:
            return
        log.reply, log.examples = await agent.memory.recall(self._step, prompt)
        if log.reply and agent.shape:
            request = Request(system, [Message("user", prompt)], schema=agent.shape.schema)
            await agent.memory.audit(self._step, agent.model, request, log.reply)

    async def _grounded(self, prompt: str) -> str:
        """Only a model call needs it, so an answer from memory costs no search."""
        context, log = self._agent.context, self._log
        if not context:
            return prompt
        if log.passages is None:
            log.passages = await context.retrieve(self._step, self._scope)
        return context.grounded(prompt, log.passages)

    async def _cited(self) -> dict[str, Json]:
        context, log = self._agent.context, self._log
        if not context:
            return {}
        citations = context.citations(log.passages or (), log.messages)
        return await self._agent.guard.citations(self._step, citations)

    async def _learn(self, prompt: str, output: dict[str, Json]) -> None:
        memory, log = self._agent.memory, self._log
        if not memory:
            return
        if self._agent.guard.was_reviewed(self._step, log.iterations):
            await memory.learn(self._step, prompt, output, "person")
        elif log.told:
            await memory.learn(self._step, prompt, output | log.told, "person")
        elif log.iterations:
            await memory.learn(self._step, prompt, output, "model")

    async def _ask_model(self, system: str, prompt: str) -> Message:
        agent, log = self._agent, self._log
        if log.iterations - log.retried_at >= agent.max_iterations:
            raise self._give_up(
                "max_iterations",
                f"The agent has no answer after {agent.max_iterations} model calls. "
                "Make its prompt clearer, or raise its `max_iterations`.",
            )
        log.iterations += 1
        messages = [*(log.examples or ()), Message("user", prompt), *log.messages]
        schema = agent.shape.schema if agent.shape else None
        request = Request(
            system,
            messages,
            agent.offers,
            schema,
            log.must_answer,
            varies_from=agent.varies_from,
            has_placeholders=bool(self._step.masks),
        )
        reply = await traced_call(agent.model, request, self._step)
        taken = {call.id for message in log.messages for call in message.calls}
        for index, call in enumerate(reply.calls):
            if not call.id or call.id in taken:
                # Nine letters and digits: the one form that every provider takes.
                call.id = self._step.key(log.iterations, index)[:9]
            taken.add(call.id)
        return reply

    def _read(self, reply: Message) -> dict[str, Json] | None:
        """The output, or else None after telling the model what to mend."""
        try:
            output = self._agent.read_answer(reply.text, self._step.masks)
            if not (self._agent.shape and output["content"] == reply.text):
                return self._mended(output)
            # `content` only repeats the fields, and guardrails must still see that it does.
            fields = {name: value for name, value in output.items() if name != "content"}
            if (mended := self._mended(fields)) != fields:
                reply.text = as_text(mended)
            return {"content": reply.text} | mended
        except ValueError as error:
            self._ask_again(reply, str(error))
            return None

    def _ask_again(self, reply: Message, flaw: str) -> None:
        problem, request = f"The model's answer is not valid: {flaw}", "Answer again."
        if reply.flaw and self._agent.actions:
            problem += ". Check that its server has tool calling turned on for this model"
            request = "Make the call again, as a proper tool call with valid arguments, or answer."
        self._count_repair("invalid_output", problem)
        feedback = Message("user", f"Your answer is not valid: {flaw}. {request}")
        self._log.messages += [reply, feedback] if reply.text.strip() else [feedback]

    def _mended(self, written: dict[str, Json]) -> dict[str, Json]:
        """Raises ValueError for a placeholder that can't be told."""
        if not self._step.masks:
            return written
        log = self._log
        # Not memory's examples, which hold `<EMAIL>`, nor feedback, which quotes the model.
        told = [m.text for m in log.messages if m.role == "tool" and not m.failed]
        errors = [
            name
            for name in self._step.masks
            if any(m.failed and name in m.text for m in log.messages)
        ]
        offered = [[offer.description, offer.parameters] for offer in self._agent.offers]
        shown = "\n".join([*self._prompts, as_text([log.passages, offered]), *told, *errors])
        mended: dict[str, Json] = mend_placeholders(written, self._step, shown)
        return mended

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
            result = await self._call(slot, call)
            if isinstance(result, Ask):
                self._asks[slot] = result
                return
            await self._keep(slot, call, result)
        except Hold as hold:
            self._asks[hold.slot] = hold.question
        if careful:
            await step.save(self._continuation())

    async def _call(self, slot: str, call: Call) -> Message | Ask:
        step, log, alike = self._step, self._log, ""
        try:
            action = self._action(call, waited=slot in log.answers)
            try:
                arguments = self._mended(call.arguments)
            except ValueError as error:
                raise ToolError(f"'{call.name}' was not called: {error}") from None
            alike = stable_id(action.fingerprint(arguments))
            key = log.unsettled.get(alike) or step.key(
                log.iterations, slot, call.name, call.arguments
            )
            result = await action.call(step, self._scope, arguments, key, log.answers.get(slot))
        except ToolError as error:
            message = error.message
            if isinstance(error, UnknownOutcome):
                log.unsettled[alike] = key
            elif alike in log.unsettled:
                # A repeat's refusal, such as a 409, says nothing of the call that got no answer.
                message = f"{message.rstrip('.')}. {UNKNOWN}"
            text = mask_known(f"Error: {message}", step.masks)
            return Message("tool", text, call_id=call.id, failed=True)
        if isinstance(result, Ask):
            return result
        log.unsettled.pop(alike, None)
        if self._agent.memory and action.tool.type == "escalation":
            log.told |= self._agent.memory.told_by(call.arguments, result)
        return Message("tool", as_text(mask_known(result, step.masks)) or "null", call_id=call.id)

    async def _keep(self, slot: str, call: Call, result: Message) -> None:
        """A long result is checked whole, and at once, so that only its beginning is saved."""
        log = self._log
        if len(result.text) > self._limit(call):
            try:
                await self._check_and_cut(int(slot), call, result)
            except Hold:
                # The guardrail keeps what it holds.
                log.results[slot] = replace(result, text="")
                raise
            log.cut.append(slot)
        log.results[slot] = result

    async def _check_and_cut(self, index: int, call: Call, result: Message) -> None:
        await self._agent.guard.tool_result(self._step, [self._log.iterations, index], result)
        result.text = _cut(result.text, self._limit(call))

    def _limit(self, call: Call) -> int:
        action = self._agent.actions.get(call.name)
        return action.tool.max_result_chars if action else sys.maxsize

    async def _close_turn(self) -> None:
        log = self._log
        results = [log.results[str(index)] for index in range(len(log.results))]
        for index in range(log.screened, len(results)):
            if str(index) not in log.cut:
                await self._check_and_cut(index, log.messages[-1].calls[index], results[index])
            log.screened += 1
        log.messages += results
        log.results, log.answers, log.screened, log.cut = {}, {}, 0, []
        if all(result.failed for result in results):
            self._count_repair("tool_error", f"The agent's tool calls fail: {results[0].text}")
        else:
            log.repairs = 0

    def _count_repair(self, code: str, problem: str) -> None:
        self._log.repairs += 1
        if self._log.repairs > self._agent.max_repairs:
            limit = f"`max_repairs: {self._agent.max_repairs}`"
            raise self._give_up(code, f"{clip(problem, 1500).rstrip('.')}. It has used up {limit}.")

    def _give_up(self, code: str, message: str) -> RunError:
        """A retry that keeps the conversation, for its finished calls, starts with a new budget."""
        if self._step.continuation:
            log = self._log
            log.reply, log.repairs, log.retried_at = None, 0, log.iterations
            self._step.continuation = self._continuation()
        return RunError(code, message)

    def _action(self, call: Call, *, waited: bool) -> Action:
        action = self._agent.actions.get(call.name)
        if waited and not (action and action.waits):
            raise RunError("flow_changed", f"The run waited on '{call.name}', which is now gone.")
        if action is None:
            fix = suggest(call.name, self._agent.actions)
            raise ToolError(f"There is no tool '{call.name}'. {fix}")
        if call.flaw:
            raise ToolError(f"The arguments are not valid JSON: {call.flaw}")
        return action

    def _is_idempotent(self, call: Call) -> bool:
        action = self._agent.actions.get(call.name)
        return action is None or action.idempotent

    def _continuation(self) -> Json:
        return _TRANSCRIPT.dump_python(self._log, exclude_defaults=True)


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    for found in PLACEHOLDER.finditer(text, max(limit - 64, 0), limit + 64):
        if found.start() < limit < found.end():
            limit = found.start()
    note = f"[Cut: this is the first {limit:,} of {len(text):,} characters. Ask for less.]"
    return f"{text[:limit]}\n{note}"
