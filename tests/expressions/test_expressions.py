import time

import pytest


def script(code, more=""):
    return f"nodes:\n  a:\n    type: script\n    code: |\n      {code}\n    {more}"


def output(template):
    return f"nodes: {{a: {{type: script, code: return 1}}}}\noutput: >-\n  {template}"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ $vars.start.output.n }}", 7),
        ("{{ $vars.start.output.tags }}", ["x", "y"]),
        ("{{ $vars.start.output.tags[1] }}", "y"),
        ("{{ $vars.start.output.tags.length }}", 2),
        ("{{ $vars.start.output['odd key'] }}", True),
        ("n={{ $vars.start.output.n }} {{ $vars.start.output.tags }}", 'n=7 ["x","y"]'),
        ("{{ $vars.start.output.n * 2 }}", 14),
        ("{{ {a: {b: '}}'}} }}", {"a": {"b": "}}"}}),
        ("{{ `n${$vars.start.output.n}` }}", "n7"),
        ("{{ '{{' }}x", "{{x"),
        ("{{ $vars.start.output.none?.deep ?? 'fallback' }}", "fallback"),
        ("{{ $vars.start.output.none }}", None),
        ("[{{ $vars.start.output.none?.deep }}]", "[]"),
        ("{{ $vars.start.output.big }}", 123456789012345678901234567890),
        ("$${HOME} ${UNSET:-soft} ${SET}", "${HOME} soft {{ 1 + 1 }}"),
    ],
)
async def test_a_template_renders_its_expressions(bench, template, expected):
    flow = await bench(output(template), {"SET": "{{ 1 + 1 }}"})
    event = {"n": 7, "tags": ["x", "y"], "odd key": True, "big": 123456789012345678901234567890}
    assert (await flow.run(event)).output == expected


async def test_data_is_never_evaluated(bench):
    text = "{{ $metadata.run_id }} ${HOME} `${1}` \u2028 \"'); throw 1; //"
    flow = await bench(output("{{ $vars.start.output.t }}|{{ $vars.start.output.t + '' }}"))
    assert (await flow.run({"t": text})).output == f"{text}|{text}"


async def test_expressions_can_read_the_runs_metadata(bench, name):
    flow = await bench("input: {id: key}\n" + script("return $metadata"))
    result = await flow.run({"key": "k1"})
    started_at = result.output.pop("started_at")
    assert started_at.startswith(f"{result.started_at:%Y-%m-%dT%H:%M:%S}")
    assert result.output == {
        "run_id": result.run_id,
        "event_id": "k1",
        "flow": name,
        "flow_version": result.flow_version,
        "node": "a",
    }


async def test_a_missing_value_in_text_fails_and_says_what_to_write(bench):
    result = await (await bench(output("Dear {{ $vars.start.output.name }}"))).run({})
    assert result.error.code == "expression_error"
    assert "$vars.start.output.name }} on line 6 is undefined" in result.error.message
    assert '?? ""' in result.error.message


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("for (;;) try { for (;;); } catch {}", "script_timeout", "time_limit"),
        ("return /(a+)+$/.test('a'.repeat(60) + 'b')", "script_timeout", "0.2 s"),
        ("const a = []; for (;;) a.push('x'.repeat(1e5) + a.length)", "script_memory", "8 MB"),
        ("const f = () => f(); f()", "script_error", "stack"),
        ("throw new Error('no stock')", "script_error", "no stock (line 1)"),
        ("const x = 1", "script_error", "returned nothing"),
        ("return Promise.resolve(1)", "script_error", "promise"),
        ("let a = []; for (let i = 0; i < 70; i++) a = [a]; return a", "script_error", "64 levels"),
        ("return require('fs')", "script_error", "require is not defined"),
    ],
)
async def test_a_bad_script_fails_its_run(bench, code, error, words):
    flow = await bench(script(code, "time_limit: 200ms\n    memory_mb: 8"))
    began = time.monotonic()
    result = await flow.run()
    assert (result.status, result.error.code, result.error.node) == ("failed", error, "a")
    assert words in result.error.message
    assert time.monotonic() - began < 5


async def test_scripts_have_no_io_and_share_nothing(bench):
    code = "globalThis.n = (globalThis.n ?? 0) + 1; return [n, typeof std, typeof os, typeof fetch]"
    flow = await bench(script(code))
    for _ in range(6):
        assert (await flow.run()).output == [1, "undefined", "undefined", "undefined"]


async def test_half_an_emoji_does_not_fail_a_script(bench):
    flow = await bench(script("return $vars.start.output.t.slice(0, 3)"))
    assert (await flow.run({"t": "ok😀"})).output == "ok\ufffd"


async def test_a_scripts_declared_outputs_are_checked(bench):
    flow = await bench(script("return {n: $vars.start.output.n}", "outputs: {n: integer}"))
    assert (await flow.run({"n": 1})).output == {"n": 1}
    assert (await flow.run({"n": "one"})).error.code == "invalid_output"
