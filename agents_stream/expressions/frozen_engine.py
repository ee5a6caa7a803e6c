"""A QuickJS engine that many calls can share, since nothing in it can be changed.

Making an engine costs several times what a small script does. Here every built-in is frozen and the
code is strict, so whatever would leave something behind throws, and can be run again elsewhere.
"""

import re
from functools import lru_cache

import quickjs

_MOST_FUNCTIONS = 500
# With these, code could hide such an error, or mean something else in strict mode.
_NEEDS_OWN_ENGINE = re.compile(
    r"\b(catch|finally|Promise|async|import|Reflect|globalThis|eval|Function|constructor"
    r"|function|this|arguments)\b"
)
_FREEZE = """(() => {
  const seen = new Set();
  const freeze = (value) => {
    if (Object(value) !== value || seen.has(value)) return;
    seen.add(Object.freeze(value));
    freeze(Object.getPrototypeOf(value));
    for (const key of Reflect.ownKeys(value)) {
      const {value: held, get, set} = Object.getOwnPropertyDescriptor(value, key);
      [held, get, set].forEach(freeze);
    }
  };
  // No global leads to the prototypes of these.
  const iterators = [[], "", new Map(), new Set()].map((each) => each[Symbol.iterator]());
  const functions = [function* () {}, async () => {}, async function* () {}];
  [globalThis, ...iterators, "".matchAll(/./g), ...functions].forEach(freeze);
})()"""


@lru_cache(maxsize=_MOST_FUNCTIONS)
def can_share(body: str) -> bool:
    return not _NEEDS_OWN_ENGINE.search(body)


class FrozenEngine:
    """Only the thread that made it may use it."""

    def __init__(self, stack_bytes: int) -> None:
        self._context = quickjs.Context()
        self._context.set_max_stack_size(stack_bytes)
        self._context.eval(_FREEZE)
        self._functions: dict[str, quickjs.Object] = {}

    def call(self, source: str, argument: str, seconds: float, most_bytes: int) -> str | None:
        """Call the function that `source` evaluates to. Raises quickjs.JSException."""
        self._context.set_time_limit(seconds)
        self._context.set_memory_limit(most_bytes)
        if source not in self._functions:
            if len(self._functions) >= _MOST_FUNCTIONS:
                self._functions.clear()
            self._functions[source] = self._context.eval(f'"use strict"; {source}')
        result: str | None = self._functions[source](argument)
        return result
