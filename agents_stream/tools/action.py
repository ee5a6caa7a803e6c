"""One tool call: validate the arguments, apply guardrails, run with a timeout, and trace it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from agents_stream.core.cutoff import Cutoff
from agents_stream.core.errors import ServerError, ToolError, UnknownOutcome
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, encode
from agents_stream.core.secrets import secrets
from agents_stream.expressions.expression import SETTLED, Expression, Scope
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.expressions.references import Reference
from agents_stream.expressions.templates import JsonTemplate, expressions_in
from agents_stream.guardrails.chain import GuardrailChain, LoadedGuardrail
from agents_stream.guardrails.masks import unmask
from agents_stream.guardrails.subject import ERROR, Subject, unwrap, wrap
from agents_stream.models.model import Model
from agents_stream.steps.context import Answer
from agents_stream.steps.gate import current_gate
from agents_stream.steps.outcomes import Ask, Publication
from agents_stream.steps.spans import Span, trace_headers
from agents_stream.steps.step import Step
from agents_stream.tools.arguments import Arguments, Patch

BOUND = "_bound"
DEFAULT_TIMEOUT = 60.0
UNKNOWN = (
    "The outcome is unknown: the call may have taken effect. Check first if you can, and repeat "
    "it only with exactly the same arguments."
)
_UNCHECKED = "[left out: the call finished, and the run was cancelled before its guardrails had]"
_EMPTY_PRE, _EMPTY_POST = GuardrailChain("tool", "pre"), GuardrailChain("tool", "post")
_NO_PATCH = Patch()
_NOTHING = nullcontext()
_TICK = 0.25
_WHOLE_NUMBERS = json.JSONDecoder(
    parse_float=lambda n: int(x) if (x := float(n)).is_integer() else x
)
_SORTED_KEYS = json.JSONEncoder(sort_keys=True)

call_has_effects = ContextVar("call_has_effects", default=False)
"""Set for the length of an action's `run`, so that its endpoint knows what a cancel may cut."""


class ToolSettings(Protocol):
    """What an action reads from the `Tool` that opened it. base.py documents each member."""

    @property
    def type(self) -> str: ...
    @property
    def args(self) -> dict[str, JsonTemplate]: ...
    @property
    def idempotent(self) -> bool | None: ...
    @property
    def read_only(self) -> bool | None: ...
    @property
    def timeout(self) -> float | None: ...
    @property
    def max_result_chars(self) -> int: ...
    @property
    def unmask(self) -> bool | list[str]: ...
    @property
    def bindings(self) -> dict[str, Expression]: ...
    def settle(self, answer: Answer) -> Json: ...


@dataclass(frozen=True, slots=True)
class Invocation:
    """What an action's `run` is given for one call."""

    step: Step
    arguments: dict[str, Json]
    scope: Scope
    """The step's scope, with `$args`."""
    key: str
    """The idempotency key."""
    span: Span
    guardrails: Sequence[LoadedGuardrail] = ()
    """The action's guardrails, for a tool that calls models."""
    reads: Sequence[Reference] = ()
    """What the tool's templates read of the run's data."""

    @property
    def trace_headers(self) -> dict[str, str]:
        """`traceparent` and `tracestate`, if the run's event had them."""
        return trace_headers(self.step.context.origin, self.span.span_id)


@dataclass(frozen=True)
class Action:
    """One callable function of a tool, with the name, description and schema that a model sees."""

    tool: ToolSettings
    name: str
    description: str
    schema: Schema
    run: Callable[[Invocation], Awaitable[Json | Ask | Publication]]
    """Does the work. Returns the result, something to wait for, or a record to publish."""
    repeatable: bool = False
    """The default for the tool's `idempotent`."""
    waits: bool = False
    """Whether `run` only returns an `Ask` to wait for. It then needs no timeout, and can repeat."""
    passes_others: bool = False
    """Whether it is also given the tool's `args` that its schema doesn't name."""
    fills_defaults: bool = True
    """Whether to fill in the schema's defaults. False if a server applies its own."""
    patch: Patch = _NO_PATCH
    in_process: bool = False
    """Whether it runs the user's code in this process, where it could crash the worker."""
    times_itself: bool = False
    """Whether it applies the timeout itself, as an `Endpoint` does for each attempt."""
    turns: asyncio.Semaphore | None = None
    """Limits concurrent calls. Time spent queuing doesn't count against the timeout."""
    pre: GuardrailChain = _EMPTY_PRE
    post: GuardrailChain = _EMPTY_POST
    guardrails: Sequence[LoadedGuardrail] = ()
    """All of its guardrails, for a tool that calls models."""
    models: Sequence[Model] = ()
    """The models that it calls. Their outages don't count against the timeout."""
    definition: str | None = None
    """A hash of the keys that say what it sends. A shadow tells an edited tool by it."""

    @property
    def idempotent(self) -> bool:
        chosen = self.tool.idempotent
        return self.waits or (self.repeatable if chosen is None else chosen)

    @property
    def is_read_only(self) -> bool:
        """Whether a call has no effects. One that can be repeated may well have some."""
        is_safe = self.repeatable and self.tool.idempotent is not False and not self.in_process
        return not self.waits and (is_safe if self.tool.read_only is None else self.tool.read_only)

    @cached_property
    def offered_schema(self) -> Schema:
        """The schema that the model sees, without the arguments that `args` fixes."""
        fixed = self.tool.args
        return self.schema | {
            "properties": {k: v for k, v in self._shape.fields.items() if k not in fixed},
            "required": [name for name in self.schema.get("required", ()) if name not in fixed],
        }

    @cached_property
    def _shape(self) -> Arguments:
        return Arguments(self.schema, fills_defaults=self.fills_defaults)

    @cached_property
    def _reads(self) -> list[Reference]:
        return [read for each in self.tool.bindings.values() for read in each.references]

    def fingerprint(self, chosen: Subject) -> str:
        """Identifies a call. Key order, nulls that mean "not given", and 5 or 5.0 don't count."""
        plain = _WHOLE_NUMBERS.decode(encode(self._shape.without_unset(chosen)).decode())
        return _SORTED_KEYS.encode([self.name, plain])

    async def call(
        self, step: Step, scope: Scope, chosen: Subject, key: str, answer: Answer | None = None
    ) -> Json | Ask:
        """Makes a call with the `chosen` arguments. Returns its result, or an `Ask` to wait for.

        After a wait, call it again with the `answer`: the tool doesn't run a second time. Raises
        ToolError for a failure that a model may correct, UnknownOutcome if the call may have taken
        effect, and whatever `GuardrailChain.apply` raises.
        """
        attributes: dict[str, Json] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.name,
            "gen_ai.tool.type": self.tool.type,
            "gen_ai.tool.call.arguments": chosen,
            "agents_stream.idempotency_key": key,
        }
        if self.is_read_only:
            attributes["agents_stream.read_only"] = True
        elif self.definition and not self.waits:
            attributes["agents_stream.definition"] = self.definition
        with step.spans.record(f"execute_tool {self.name}", attributes) as span:
            if step.context.origin.traceparent:
                span.span_id = os.urandom(8).hex()
            outcome: Subject = {}
            if not self.post.holds(step, key):
                try:
                    result = (
                        self.tool.settle(answer)
                        if answer
                        else await self._start(step, scope, chosen, key, span)
                    )
                    if isinstance(result, Ask):
                        return result
                    if isinstance(result, Publication):
                        # No await follows, so the record is saved together with the caller's
                        # progress.
                        step.publications.append(result)
                        span.attributes["gen_ai.tool.call.result"] = {"published": result.topic}
                        return span.attributes["gen_ai.tool.call.result"]
                    outcome = wrap(secrets.hide_within(result))
                except ToolError as error:
                    if isinstance(error, ServerError | UnknownOutcome):
                        span.attributes["agents_stream.unanswered"] = True
                    outcome = {ERROR: secrets.hide(self._explain(error))}
                result = unwrap(outcome)
                if step.driver.is_watching:
                    result = (await step.show("tool", "after", self.name, result, self, key)).value
                outcome = wrap(result)
            # An error's text reaches the model as well, so it is checked like a result.
            failed, is_unknown = outcome.keys() == {ERROR}, _is_unknown(outcome)
            if self.post.guardrails and not failed and current_gate.get().cancelled:
                span.attributes["gen_ai.tool.call.result"] = _UNCHECKED
            outcome = await self.post.apply(step, key, outcome)
            if failed or outcome.keys() == {ERROR}:
                # Forget a held error, or a repeat with the same key would get it back without
                # making a call.
                for slot, held in list(step.held.items()):
                    if (held.index, held.subject) == (len(self.post.guardrails), outcome):
                        del step.held[slot]
                kind = UnknownOutcome if is_unknown or _is_unknown(outcome) else ToolError
                raise kind(outcome.get(ERROR, "The call failed."))
            result = span.attributes["gen_ai.tool.call.result"] = unwrap(outcome)
            return result

    def _explain(self, error: ToolError) -> str:
        only_reads = self.repeatable and self.tool.idempotent is not False
        if only_reads or not isinstance(error, UnknownOutcome):
            return error.message
        return f"{error.message.rstrip('.')}. {UNKNOWN}"

    async def _check_arguments(
        self, step: Step, scope: Scope, arguments: Subject, key: str
    ) -> tuple[Subject, Scope]:
        """Runs `pre` guardrails on the arguments, and on what templates take from `$vars`."""
        bindings = self.tool.bindings if self.pre.guardrails or self.tool.unmask else {}
        values = {
            name: await each.evaluate({**scope, "$args": arguments})
            for name, each in bindings.items()
        }
        if bound := {name: value for name, value in values.items() if value is not UNDEFINED}:
            arguments = arguments | {BOUND: unmask(bound, step.masks, self.tool.unmask)}
        arguments = dict(await self.pre.apply(step, key, arguments, self._shape.fields))
        passed = arguments.pop(BOUND, {})
        return arguments, {**scope, SETTLED: {bindings[name]: passed.get(name) for name in bound}}

    def _accept(self, arguments: Json, changes: Collection[str] = ()) -> Subject:
        try:
            if changes:
                self._shape.check_patch(arguments, changes)
            return self._shape.accept(arguments)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for '{self.name}': {error}") from None

    async def _start(self, step: Step, scope: Scope, chosen: Subject, key: str, span: Span) -> Json:
        """Adds the fixed arguments, unmasks, validates and checks them, and runs the tool."""
        fixed = await self._fixed(scope) if self.tool.args else {}
        given = chosen | fixed
        if fixed:
            await self._drop_missing(given, fixed, scope)
        # Check the model's changes alone: a fixed field must not hide that all were dropped.
        changes = self.patch.names & (chosen.keys() - fixed.keys()) or self.patch.names
        arguments = self._accept(unmask(given, step.masks, self.tool.unmask), changes)
        span.attributes["gen_ai.tool.call.arguments"] = arguments
        scope = {**scope, "$metadata": scope["$metadata"] | {"idempotency_key": key}}
        arguments, scope = await self._check_arguments(step, scope, unchecked := arguments, key)
        if arguments != unchecked:
            span.attributes["agents_stream.tool.checked_arguments"] = arguments
        if step.driver.is_watching:
            moment = await step.show("tool", "before", self.name, deepcopy(arguments), self, key)
            if moment.value != arguments:
                arguments = span.attributes["gen_ai.tool.call.arguments"] = self._accept(
                    moment.value
                )
            if isinstance(moment.result, ToolError):
                raise moment.result
            if moment.result is not UNDEFINED:
                return moment.result
        scope = {**scope, "$args": arguments}
        seconds = self.tool.timeout if self.models else self.tool.timeout or DEFAULT_TIMEOUT
        seconds = None if self.waits or self.times_itself else seconds
        call = Invocation(step, arguments, scope, key, span, self.guardrails, self._reads)
        gate = current_gate.get()
        try:
            async with self.turns or _NOTHING:
                while True:
                    await gate.wait()
                    async with step.driver.crash_guard() if self.in_process else _NOTHING:
                        if not gate.is_closed:  # the guard may have been long in coming
                            return await self._run(call, seconds)
        except TimeoutError:
            message = f"'{self.name}' ran past its `timeout` of {seconds:g} s."
            raise UnknownOutcome(message) from None

    async def _run(self, call: Invocation, seconds: float | None) -> Json:
        # A tool that calls models, or has an endpoint, may wait out an outage with nothing sent.
        has_effects = not (self.is_read_only or self.waits or self.models)
        is_effect = has_effects and not self.times_itself
        before = call_has_effects.set(has_effects)
        try:
            if self.models and seconds:
                async with _timeout_unless(lambda: self._is_paused(call.step), seconds):
                    return await self.run(call)
            with Cutoff(seconds), current_gate.get().effect() if is_effect else _NOTHING:
                return await self.run(call)
        finally:
            call_has_effects.reset(before)

    async def _fixed(self, scope: Scope) -> Subject:
        # A tool with several actions fixes an argument only for those that take it.
        return {
            name: await template.value(scope)
            for name, template in self.tool.args.items()
            if name in self._shape.fields or self.passes_others
        }

    async def _drop_missing(self, given: Subject, fixed: Subject, scope: Scope) -> None:
        """Removes the fixed arguments that are null only because the run lacks what they read."""
        for name in self._shape.fields.keys() & fixed.keys() - set(self._shape.required):
            if fixed[name] is None and await _is_undefined(self.tool.args[name], scope):
                del given[name]
        for name in self.patch.names & fixed.keys() & given.keys():
            # A field that the run lacks must not be sent as a null, which would clear it.
            tree = self.tool.args[name].tree
            if self.patch.merges or isinstance(tree, dict):
                await _drop_undefined(given, name, tree, scope)

    def _is_paused(self, step: Step) -> bool:
        return step.driver.is_paused or any(model.outage for model in self.models)


def _is_unknown(outcome: Subject) -> bool:
    """Tells an unknown outcome by its text, since only text survives a wait or a child run."""
    return outcome.keys() == {ERROR} and UNKNOWN in str(outcome[ERROR])


async def _is_undefined(template: JsonTemplate, scope: Scope) -> bool:
    """Whether a template gave null because the run lacks the field that it reads."""
    return UNDEFINED in [await each.evaluate(scope) for _, each in expressions_in(template, "")]


async def _drop_undefined(values: dict[str, Json], name: str, tree: Json, scope: Scope) -> None:
    if isinstance(tree, dict):
        for key, part in tree.items():
            await _drop_undefined(values[name], key, part, scope)
    elif values[name] is None and await _is_undefined(JsonTemplate(tree), scope):
        del values[name]


@asynccontextmanager
async def _timeout_unless(is_paused: Callable[[], bool], seconds: float) -> AsyncIterator[None]:
    """Raises TimeoutError after `seconds`, not counting time while `is_paused()` is true."""
    async with asyncio.timeout(None) as limit:

        async def count_down() -> None:
            left = seconds
            while left > 0:
                await asyncio.sleep(tick := min(left, _TICK))
                if not is_paused():
                    left -= tick
            limit.reschedule(0)

        clock = asyncio.create_task(count_down())
        try:
            yield
        finally:
            clock.cancel()
