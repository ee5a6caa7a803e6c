"""The agent loop: call the model, run the tools that it picks, and repeat until it answers."""

import asyncio
import sys
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from agents_stream.core.errors import RunError, ToolError, UnknownOutcome
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, suggest
from agents_stream.expressions.expression import Scope
from agents_stream.guardrails.masks import PLACEHOLDER, mask_known, unmask
from agents_stream.guardrails.placeholders import repair_placeholders
from agents_stream.models.chat import Call, Message, Request, read_json
from agents_stream.models.tracing import traced_call
from agents_stream.nodes.agent_memory import Advice
from agents_stream.nodes.agent_state import Agent, Transcript
from agents_stream.steps.outcomes import Ask, Done, Hold, Outcome, Wait
from agents_stream.steps.step import Step
from agents_stream.tools.action import UNKNOWN, Action

_TRANSCRIPT = TypeAdapter(Transcript)


class AgentLoop:
    """Runs one step of an agent, from the start or from a saved transcript."""

    def __init__(self, agent: Agent, step: Step, scope: Scope) -> None:
        self._agent = agent
        self._step = step
        self._scope = scope
        saved = step.continuation
        self._transcript = _TRANSCRIPT.validate_python(saved) if saved else Transcript()
        self._asks: dict[str, Ask] = {}
        self._prompts = ("", "")
        self._earlier = agent.history.turns(step) if agent.history else []
        if self._earlier:
            step.spans[0].attributes["agents_stream.history.exchanges"] = len(self._earlier) // 2
        # Memory goes by the prompt alone, and after earlier turns that doesn't decide the answer.
        self._memory = None if self._earlier else agent.memory
        self._advice = Advice()
        if step.answers:
            self._transcript.answers |= step.answers
            step.continuation = self._continuation()

    async def run(self) -> Outcome:
        """Returns Done with the output, or Wait if a tool call or a guardrail has to wait."""
        try:
            if (output := await self._loop()) is not None:
                return Done(unmask(output, self._step.masks, self._agent.unmask))
        except Hold as hold:
            self._asks[hold.slot] = hold.question
        self._step.continuation = self._continuation()
        return Wait(self._asks)

    async def _loop(self) -> dict[str, Json] | None:
        """Returns the output, or None if tool calls are waiting."""
        transcript, guard = self._transcript, self._agent.guard
        system, prompt = await self._render_prompts()
        self._prompts = (self._agent.with_format_note(system), prompt)
        await self._recall(system, prompt)
        while True:
            if transcript.reply is None:
                if transcript.messages and transcript.messages[-1].calls:
                    await self._use_tools(transcript.messages[-1].calls)
                    if self._asks:
                        return None
                    await self._close_turn()
                transcript.reply = await self._ask_model(system, await self._with_passages(prompt))
            reply = transcript.reply
            await guard.reply(self._step, transcript.iterations, reply)
            if reply.calls:
                transcript.messages.append(reply)
            elif reply.flaw:
                self._ask_again(reply, reply.flaw)
            elif output := self._read(reply):
                echoes = bool(self._agent.shape) and output["content"] == reply.text
                output = await guard.output(
                    self._step, transcript.iterations, output, echoes=echoes
                )
                await self._learn(prompt, output)
                self._add_to_history(prompt, output)
                return output | await self._citations()
            transcript.reply = None
            transcript.must_answer = bool(self._agent.shape) and not (reply.calls or reply.flaw)

    async def _render_prompts(self) -> tuple[str, str]:
        """Returns the flow's system prompt and the user prompt, after the `pre` guardrails."""
        agent, transcript = self._agent, self._transcript
        data = await agent.system.data(self._scope) if agent.system else []
        opening = transcript.opening or {
            "system": data,
            "prompt": await agent.prompt.text(self._scope),
        }
        if agent.guard.is_active and not transcript.opening:
            inputs = self._scope.get("$inputs")
            opening = await agent.guard.opening(self._step, inputs, data, opening["prompt"])
            transcript.opening = secrets.hide_within(opening)
        system = agent.system.fill(opening.get("system", ())) if agent.system else ""
        return system, opening.get("prompt", "")

    async def _recall(self, system: str, prompt: str) -> None:
        """Consults memory once. A whole answer from it replaces the model's first reply."""
        agent, transcript = self._agent, self._transcript
        if not self._memory or transcript.examples is not None or transcript.iterations:
            return
        advice = self._advice = await self._memory.recall(self._step, prompt)
        transcript.examples = advice.examples
        if not (advice.settled and agent.shape):
            return
        if agent.writer:
            transcript.settled = advice.settled
        else:
            transcript.reply = Message("assistant", as_text(advice.settled))
        system = agent.with_format_note(system)
        request = Request(system, [Message("user", prompt)], schema=agent.shape.schema)
        await self._memory.audit(self._step, agent.model, request, advice)

    async def _with_passages(self, prompt: str) -> str:
        """Adds retrieved passages. It runs just before a model call, so memory skips the search."""
        context, transcript = self._agent.context, self._transcript
        if not context:
            return prompt
        if transcript.passages is None:
            transcript.passages = await context.retrieve(self._step, self._scope)
        return context.with_passages(prompt, transcript.passages)

    async def _citations(self) -> dict[str, Json]:
        context, transcript = self._agent.context, self._transcript
        if not context:
            return {}
        citations = context.citations(transcript.passages or (), transcript.messages)
        return await self._agent.guard.citations(self._step, citations)

    async def _learn(self, prompt: str, output: dict[str, Json]) -> None:
        memory, transcript = self._memory, self._transcript
        if not memory:
            return
        if self._agent.guard.was_reviewed(self._step, transcript.iterations):
            await memory.learn(self._step, prompt, output, "person")
        elif transcript.told:
            await memory.learn(self._step, prompt, output | transcript.told, "person")
        elif transcript.iterations and not transcript.settled:
            memory.compare(self._step, self._advice, output)
            await memory.learn(self._step, prompt, output, "model")

    def _add_to_history(self, prompt: str, output: dict[str, Json]) -> None:
        if history := self._agent.history:
            fields = {name: output[name] for name in self._agent.outputs if name in output}
            history.add(self._step, prompt, as_text(fields or output["content"]))

    async def _ask_model(self, system: str, prompt: str) -> Message:
        agent, transcript = self._agent, self._transcript
        if transcript.iterations - transcript.retried_at >= agent.max_iterations:
            raise self._give_up(
                "max_iterations",
                f"The agent has no answer after {agent.max_iterations} model calls. "
                "Make its prompt clearer, or raise its `max_iterations`.",
            )
        transcript.iterations += 1
        before = transcript.examples or self._earlier
        if transcript.examples and before[-1].role == "user":
            # Some servers refuse two user turns in a row.
            before, prompt = before[:-1], f"{before[-1].text}\n\n{prompt}"
        if transcript.settled and agent.writer:
            agent = agent.writer
            prompt += f"\n\nThis much is decided already: {as_text(transcript.settled)}"
        messages = [*before, Message("user", prompt), *transcript.messages]
        schema = agent.shape.schema if agent.shape else None
        request = Request(
            agent.with_format_note(system),
            messages,
            agent.offers,
            schema,
            transcript.must_answer,
            varies_from=agent.varies_from,
            has_placeholders=bool(self._step.masks),
        )
        reply = await traced_call(agent.model, request, self._step)
        taken = {call.id for message in transcript.messages for call in message.calls}
        for index, call in enumerate(reply.calls):
            if not call.id or call.id in taken:
                # Nine letters and digits: the one form that every provider takes.
                call.id = self._step.key(transcript.iterations, index)[:9]
            taken.add(call.id)
        if agent is not self._agent and not reply.calls:
            self._add_settled(reply)
        return reply

    def _add_settled(self, reply: Message) -> None:
        """Completes the writer's answer, so that guardrails and people see all of it."""
        with suppress(ValueError):  # reading the answer reports that
            if isinstance(written := read_json(reply.text), dict):
                whole = written | self._transcript.settled
                reply.text = as_text({n: whole[n] for n in self._agent.outputs if n in whole})

    def _read(self, reply: Message) -> dict[str, Json] | None:
        """Returns the output, or None after adding a message that tells the model what to fix."""
        try:
            output = self._agent.read_answer(reply.text, self._step.masks)
            if not (self._agent.shape and output["content"] == reply.text):
                return self._repair_placeholders(output)
            # `content` only repeats the fields, and guardrails must still see that it does.
            fields = {name: value for name, value in output.items() if name != "content"}
            if (repaired := self._repair_placeholders(fields)) != fields:
                reply.text = as_text(repaired)
            return {"content": reply.text} | repaired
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
        self._transcript.messages += [reply, feedback] if reply.text.strip() else [feedback]

    def _repair_placeholders(self, written: dict[str, Json]) -> dict[str, Json]:
        """Repairs altered placeholders. Raises ValueError for an ambiguous or invented one."""
        if self._agent.history:
            self._agent.history.check_placeholders(self._step, written, self._earlier)
        if not self._step.masks:
            return written
        transcript = self._transcript
        # Collect what the model was shown. Leave out memory's examples, which hold `<EMAIL>`, and
        # feedback, which quotes the model.
        told = [m.text for m in transcript.messages if m.role == "tool" and not m.failed]
        told += [turn.text for turn in self._earlier]
        errors = [
            name
            for name in self._step.masks
            if any(m.failed and name in m.text for m in transcript.messages)
        ]
        offered = [[offer.description, offer.parameters] for offer in self._agent.offers]
        shown = "\n".join([*self._prompts, as_text([transcript.passages, offered]), *told, *errors])
        repaired: dict[str, Json] = repair_placeholders(written, self._step, shown)
        return repaired

    async def _use_tools(self, calls: list[Call]) -> None:
        """Runs a turn's unfinished calls at once. Saves around them unless all are idempotent."""
        open_calls = {
            str(i): c for i, c in enumerate(calls) if str(i) not in self._transcript.results
        }
        must_save = any(not self._is_idempotent(call) for call in open_calls.values())
        if must_save:
            await self._step.save(self._continuation())
        work = [self._use_tool(slot, call, must_save) for slot, call in open_calls.items()]
        # A fatal error waits for the other calls: cancelling one would lose track of its effect.
        for failure in await asyncio.gather(*work, return_exceptions=True):
            if failure:
                raise failure

    async def _use_tool(self, slot: str, call: Call, must_save: bool) -> None:
        step = self._step
        try:
            result = await self._call(slot, call)
            if isinstance(result, Ask):
                self._asks[slot] = result
                return
            await self._store_result(slot, call, result)
        except Hold as hold:
            self._asks[hold.slot] = hold.question
        if must_save:
            await step.save(self._continuation())

    async def _call(self, slot: str, call: Call) -> Message | Ask:
        """Makes one tool call. Returns its result or error as a message, or what it waits for."""
        step, transcript, fingerprint = self._step, self._transcript, ""
        try:
            action = self._action(call, waited=slot in transcript.answers)
            try:
                arguments = self._repair_placeholders(call.arguments)
            except ValueError as error:
                raise ToolError(f"'{call.name}' was not called: {error}") from None
            fingerprint = stable_id(action.fingerprint(arguments))
            key = transcript.unsettled.get(fingerprint) or step.key(
                transcript.iterations, slot, call.name, call.arguments
            )
            result = await action.call(
                step, self._scope, arguments, key, transcript.answers.get(slot)
            )
        except ToolError as error:
            message = error.message
            if isinstance(error, UnknownOutcome):
                transcript.unsettled[fingerprint] = key
            elif fingerprint in transcript.unsettled:
                # Refusing a repeat, as with a 409, doesn't show whether the unanswered call ran.
                message = f"{message.rstrip('.')}. {UNKNOWN}"
            text = mask_known(f"Error: {message}", step.masks)
            return Message("tool", text, call_id=call.id, failed=True)
        if isinstance(result, Ask):
            return result
        transcript.unsettled.pop(fingerprint, None)
        if self._agent.memory and action.tool.type == "escalation":
            transcript.told |= self._agent.memory.outputs_in_decision(call.arguments, result)
        return Message("tool", as_text(mask_known(result, step.masks)) or "null", call_id=call.id)

    async def _store_result(self, slot: str, call: Call, result: Message) -> None:
        """Stores a result. A long one is checked whole and cut now, so that less is saved."""
        transcript = self._transcript
        if len(result.text) > self._limit(call):
            try:
                await self._check_and_cut(int(slot), call, result)
            except Hold:
                # The guardrail has saved the text, so don't save it twice.
                transcript.results[slot] = replace(result, text="")
                raise
            transcript.cut.append(slot)
        transcript.results[slot] = result

    async def _check_and_cut(self, index: int, call: Call, result: Message) -> None:
        await self._agent.guard.tool_result(
            self._step, [self._transcript.iterations, index], result
        )
        result.text = _cut(result.text, self._limit(call))

    def _limit(self, call: Call) -> int:
        action = self._agent.actions.get(call.name)
        return action.tool.max_result_chars if action else sys.maxsize

    async def _close_turn(self) -> None:
        """Checks the turn's tool results, and appends them to the messages."""
        transcript = self._transcript
        results = [transcript.results[str(index)] for index in range(len(transcript.results))]
        for index in range(transcript.screened, len(results)):
            if str(index) not in transcript.cut:
                await self._check_and_cut(
                    index, transcript.messages[-1].calls[index], results[index]
                )
            transcript.screened += 1
        transcript.messages += results
        transcript.results, transcript.answers, transcript.screened, transcript.cut = {}, {}, 0, []
        if all(result.failed for result in results):
            self._count_repair("tool_error", f"The agent's tool calls fail: {results[0].text}")
        else:
            transcript.repairs = 0

    def _count_repair(self, code: str, problem: str) -> None:
        self._transcript.repairs += 1
        if self._transcript.repairs > self._agent.max_repairs:
            limit = f"`max_repairs: {self._agent.max_repairs}`"
            raise self._give_up(code, f"{clip(problem, 1500).rstrip('.')}. It has used up {limit}.")

    def _give_up(self, code: str, message: str) -> RunError:
        """Returns the error to raise. Resets the limits for a retry that resumes the transcript."""
        if self._step.continuation:
            transcript = self._transcript
            transcript.reply, transcript.repairs, transcript.retried_at = (
                None,
                0,
                transcript.iterations,
            )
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
        return _TRANSCRIPT.dump_python(self._transcript, exclude_defaults=True)


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    for found in PLACEHOLDER.finditer(text, max(limit - 64, 0), limit + 64):
        if found.start() < limit < found.end():
            limit = found.start()
    note = f"[Cut: this is the first {limit:,} of {len(text):,} characters. Ask for less.]"
    return f"{text[:limit]}\n{note}"
