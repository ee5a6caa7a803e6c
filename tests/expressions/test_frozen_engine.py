"""The engine that scripts share gives what a new one would, and keeps nothing of theirs."""

import pytest

from agents_stream.core.errors import RunError
from agents_stream.expressions import javascript
from agents_stream.expressions.frozen_engine import can_share
from agents_stream.expressions.javascript import Limits

SCOPE = '{"$vars": {"a": {"output": {"words": ["b", "toString", "b"], "n": 2}}}}'
PLACES = [
    "Object.prototype",
    "Array.prototype",
    "Math",
    "JSON.parse",
    "Object.getPrototypeOf(Int8Array)",
    "Object.getPrototypeOf([].values())",
    "Object.getPrototypeOf(Object.getPrototypeOf([].values()))",
    "Object.getPrototypeOf(new Map().keys())",
    "Object.getPrototypeOf(new Set().keys())",
    "Object.getPrototypeOf(''[Symbol.iterator]())",
    "Object.getPrototypeOf(''.matchAll(/./g))",
    "Object.getPrototypeOf({*each() {}}.each).prototype",
    "Object.getOwnPropertyDescriptor(Map.prototype, 'size').get",
    "$vars.a",
]
BODIES = [
    "return $vars.a.output.words.map(w => w.toUpperCase()).sort()",
    "total = $vars.a.output.n; return total",
    "const seen = {}; for (const w of $vars.a.output.words) seen[w] = true; return seen",
    "Array.prototype.last = 1; return [].last",
    "try { count = 1 } catch { return 'strict' } return count",
    "const f = function () { return typeof this }; return f()",
    "const text = 'a'; text.size = 1; return text",
    "with ($vars.a.output) return n + 010",
    "return delete Math.PI",
    "const e = new Error('x'); e.name = 'Mine'; return String(e)",
    "return new Date(0).toISOString() + /b+/.exec('abbc').index",
    "const n = 1;\nreturn $vars.b.output",
    "return;",
]


def call(body, **limits):
    """On this thread, so that each call meets the same shared engine."""
    try:
        return javascript._call(body, SCOPE, Limits(**limits))
    except RunError as error:
        return error.code, error.message


@pytest.mark.parametrize("place", PLACES)
def test_a_call_sees_its_own_change_and_no_later_one_does(place):
    change = f"const it = {place}; it.left = (it.left ?? 0) + 1; return it.left"
    assert can_share(change)
    assert [call(change), call(change), call(f"return {place}.left ?? null")] == [1, 1, None]


def test_no_global_is_left_behind():
    assert [call("left = 1; return left"), call("return typeof left")] == [1, "undefined"]


@pytest.mark.parametrize("body", BODIES)
def test_the_result_is_that_of_a_new_engine(body, monkeypatch):
    shared = call(body)
    monkeypatch.setattr(javascript, "can_share", lambda _: False)
    assert shared == call(body)


def test_a_plain_script_needs_no_new_engine_after_others_have_hit_their_limits(monkeypatch):
    assert call("for (;;);", seconds=0.05)[0] == "script_timeout"
    hungry = "const all = []; for (;;) all.push({all, text: 'x'.repeat(9999)})"
    assert call(hungry, megabytes=4)[0] == "script_memory"
    monkeypatch.setattr(javascript, "_engine", pytest.fail)
    assert call("return 'x'.repeat(1e6).length", megabytes=4) == 1_000_000
