"""Runs users' JavaScript in QuickJS: no I/O, a fresh engine each time, off the event loop."""

import re
import time
from dataclasses import dataclass
from functools import partial
from typing import Final

import quickjs

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, decode_mended, encode
from agents_stream.core.threads import Threads
from agents_stream.core.wording import clip

UNDEFINED: Final = object()
NAMES = ("$vars", "$metadata", "$args", "$inputs", "$item", "$index")

_THREADS = Threads(4, "javascript")
_STACK_BYTES = 256 * 1024
_LINE = re.compile(r"<input>:(\d+)")
# The user's code starts on the first line, so that the engine's line numbers are theirs.
_FUNCTION = f"(function ({{{', '.join(NAMES)}}}) {{ {{ %s\n}} }})"
_CALL = """(function (result) {
  if (result instanceof Promise) throw new TypeError("a promise can't be a result");
  return JSON.stringify(result);
})(globalThis.main(JSON.parse(globalThis.scope)))"""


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
        if failure != "InternalError: interrupted" or used >= limits.seconds / 2:
            break
        allowance = Limits(allowance.seconds * 4, limits.megabytes)
    if failure is not None:
        raise _explain(failure, line, limits)
    try:
        return UNDEFINED if text is None else decode_mended(text)
    except ValueError as error:
        raise RunError("script_error", f"The result can't be passed on: {error}.") from None


def _evaluate(body: str, scope: str, limits: Limits) -> tuple[str | None, str | None, int | None]:
    # No exception leaves this function: its traceback would carry the engine to another thread.
    engine = _engine(limits)
    try:
        engine.set("scope", scope)
        engine.eval("globalThis.main = " + _FUNCTION % body + "; 0")
        return engine.eval(_CALL), None, None
    except quickjs.JSException as error:
        return None, *_read(error)
    except UnicodeError:
        return None, "the script threw text that is not Unicode", None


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


def _explain(failure: str, line: int | None, limits: Limits) -> RunError:
    if failure == "InternalError: interrupted":
        return RunError(
            "script_timeout",
            f"JavaScript ran past its time limit of {limits.seconds:g} s. "
            "Look for an endless loop, or raise the script's `time_limit`.",
        )
    # With no memory left for an error object, the engine throws null.
    if "out of memory" in failure or failure in ("null", "(Failed obtaining QuickJS error string)"):
        return RunError(
            "script_memory",
            f"JavaScript ran past its memory limit of {limits.megabytes} MB. "
            "Build smaller values, or raise the script's `memory_mb`.",
        )
    return RunError("script_error", clip(failure, 500) + (f" (line {line})" if line else ""))
