"""Runs users' JavaScript in QuickJS: off the event loop, with no I/O and no memory of calls."""

import re
import threading
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import Final, TypeAlias

import quickjs

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, decode_mended, encode
from agents_stream.core.threads import Threads
from agents_stream.core.wording import clip
from agents_stream.expressions.frozen_engine import FrozenEngine, can_share

UNDEFINED: Final = object()
NAMES = ("$vars", "$metadata", "$args", "$inputs", "$item", "$index", "$conversation", "$event")

_THREADS = Threads(4, "javascript")
_STACK_BYTES = 256 * 1024
_LINE = re.compile(r"<input>:(\d+)")
# The user's code starts on the first line, so that the engine's line numbers are theirs.
_FUNCTION = f"(function ({{{', '.join(NAMES)}}}) {{ {{ %s\n}} }})"
_TO_JSON = """(function (result) {
  if (result instanceof Promise) throw new TypeError("a promise can't be a result");
  return JSON.stringify(result);
})"""
_CALL = f"{_TO_JSON}(globalThis.main(JSON.parse(globalThis.scope)))"
_SHARED_FUNCTION = f"((main) => (scope) => {_TO_JSON}(main(JSON.parse(scope))))({_FUNCTION})"
_INTERRUPTED = "InternalError: interrupted"
_this_thread = threading.local()
_Outcome: TypeAlias = tuple[str | None, str | None, int | None]
"""The result as JSON, or else the failure and its line."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 1.0
    megabytes: int = 64


def syntax_error(body: str) -> tuple[int, str] | None:
    """Return the line (from 0) and message of a function body's syntax error, or None."""
    try:
        _engine(Limits()).eval(_FUNCTION % body)
    except quickjs.JSException as error:
        message, line = _read(error)
        return min(line or 1, len(body.splitlines()) or 1) - 1, message
    return None


@cache
def global_names() -> frozenset[str]:
    """The names that the engine itself defines, such as `Math`."""
    listing = "[globalThis, Object.prototype].flatMap(Object.getOwnPropertyNames).join()"
    return frozenset(_engine(Limits()).eval(listing).split(","))


@cache
def members_of(value: str) -> tuple[str, ...]:
    """The names of the properties, inherited ones too, of an expression such as `[]` or `Math`."""
    listing = "const all = (o) => o ? [...Object.getOwnPropertyNames(o), ...all(o.__proto__)] : []"
    return tuple(_engine(Limits()).eval(f"{listing}; all(Object({value})).join()").split(","))


def is_truthy(constant: str) -> bool | None:
    """Evaluate an expression that names nothing. Returns None if it throws."""
    try:
        return bool(_engine(Limits()).eval(f"!!({constant}\n)"))
    except quickjs.JSException:
        return None


async def call(body: str, scope: Json, limits: Limits) -> Json:
    """Run a function body that sees the names in `scope`. May return UNDEFINED."""
    return await _THREADS.run(partial(_call, body, encode(scope).decode(), limits))


def _call(body: str, scope: str, limits: Limits) -> Json:
    allowance = limits
    while True:
        began = time.thread_time()
        text, failure, line = _evaluate(body, scope, allowance)
        # QuickJS meters the whole process's CPU, so other threads can use up a script's time.
        used = time.thread_time() - began
        if failure != _INTERRUPTED or used >= limits.seconds / 2:
            break
        allowance = Limits(allowance.seconds * 4, limits.megabytes)
    if failure is not None:
        raise _explain(failure, line, limits)
    try:
        return UNDEFINED if text is None else decode_mended(text)
    except ValueError as error:
        raise RunError("script_error", f"The result can't be passed on: {error}.") from None


def _evaluate(body: str, scope: str, limits: Limits) -> _Outcome:
    # No exception leaves this function: its traceback would carry the engine to another thread.
    if can_share(body) and (outcome := _evaluate_shared(body, scope, limits)):
        return outcome
    engine = _engine(limits)
    try:
        engine.set("scope", scope)
        engine.eval("globalThis.main = " + _FUNCTION % body + "; 0")
        return engine.eval(_CALL), None, None
    except quickjs.JSException as error:
        return None, *_read(error)
    except UnicodeError:
        return None, "the script threw text that is not Unicode", None


def _evaluate_shared(body: str, scope: str, limits: Limits) -> _Outcome | None:
    """Return None after an error, which may be the doing of the frozen engine."""
    if not getattr(_this_thread, "engine", None):
        _this_thread.engine = FrozenEngine(_STACK_BYTES)
    source, most_bytes = _SHARED_FUNCTION % body, limits.megabytes * 1024 * 1024
    try:
        return _this_thread.engine.call(source, scope, limits.seconds, most_bytes), None, None
    except (quickjs.JSException, UnicodeError) as error:
        failure, _ = _read(error)
    if _is_out_of_memory(failure):
        _this_thread.engine = None
    return (None, failure, None) if failure == _INTERRUPTED else None


def _engine(limits: Limits) -> quickjs.Context:
    engine = quickjs.Context()
    engine.set_time_limit(limits.seconds)
    engine.set_memory_limit(limits.megabytes * 1024 * 1024)
    engine.set_max_stack_size(_STACK_BYTES)
    return engine


def _read(error: Exception) -> tuple[str, int | None]:
    message, _, stack = str(error).partition("\n    at ")
    line = _LINE.search(stack)
    return message.strip().removesuffix("\nundefined"), int(line[1]) if line else None


def _is_out_of_memory(failure: str) -> bool:
    # With no memory left for an error object, the engine throws null.
    is_null = failure in ("null", "(Failed obtaining QuickJS error string)")
    return is_null or "out of memory" in failure


def _explain(failure: str, line: int | None, limits: Limits) -> RunError:
    if failure == _INTERRUPTED:
        return RunError(
            "script_timeout",
            f"JavaScript ran past its time limit of {limits.seconds:g} s. "
            "Look for an endless loop, or raise the script's `time_limit`.",
        )
    if _is_out_of_memory(failure):
        return RunError(
            "script_memory",
            f"JavaScript ran past its memory limit of {limits.megabytes} MB. "
            "Build smaller values, or raise the script's `memory_mb`.",
        )
    return RunError("script_error", clip(failure, 500) + (f" (line {line})" if line else ""))
