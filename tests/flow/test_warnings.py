"""Flows that load, but can't do what they say."""

import json

import pytest

from agents_stream import FlowError, load_flow
from agents_stream.flow import setup_check
from agents_stream.flow.setup_check import all_warnings

MODELS = {"default": {"provider": "openai", "model": "m"}}
SORT = {
    "type": "agent",
    "prompt": "Sort it.",
    "outputs": {
        "category": {"type": "string", "enum": ["billing", "card"]},
        "urgent": "boolean",
        "count": "integer",
        "lines": {"type": "array", "items": {"type": "object", "properties": {"amount": {}}}},
    },
    "next": "b",
}
KEY = "sk-proj-" + "Zq8Lw3Xn5Rt7Vb2Km9Hd4Fs6Gj1Pc0Ya" * 2


def flow_with(node, folder=".", **settings):
    nodes = {"a": SORT, "b": node, "c": {"type": "script", "code": "return 1"}}
    flow = {"name": "f", "models": MODELS, "input": {"fields": {"text": "string"}}, "nodes": nodes}
    return load_flow(flow | settings, {}, folder=folder)


def script(code):
    return {"type": "script", "code": code, "next": "c"}


def prompt(text, **keys):
    return {"type": "agent", "prompt": text, "next": "c", **keys}


def switch(*tests, **keys):
    return {"type": "switch", "cases": [{"when": test, "next": "c"} for test in tests], **keys}


def loop(items):
    body = {"one": {"type": "script", "code": "return 1"}}
    return {"type": "for_each", "items": items, "nodes": body, "next": "c"}


def said(flow):
    return [problem.message for problem in all_warnings(flow)]


CATEGORY = "$vars.a.output.category"
RENAMED = "$vars.a.output.topic: there is no field 'topic'"
WRONG = [
    (prompt("{{ vars.a.output.category }}"), "`vars` is not defined, so a run fails here. Write $vars."),
    (prompt("{{ category }}"), f"Write {CATEGORY}."),
    (prompt("{{ text }}"), "Write $vars.start.output.text."),
    (prompt("{{ a.output.category }}"), "Write $vars.a."),
    (prompt("{{ $json.text }}"), "n8n's name. Write $vars.a.output."),
    (prompt("{{ $input.first().json }}"), "`$input` is not defined"),
    (prompt("{{ $('a').item.json }}"), "Write $vars.<node>.output"),
    (prompt("{{ $node['a'].json }}"), "Write $vars.<node>.output"),
    (prompt("{{ $var.a }}"), "Did you mean '$vars'?"),
    (prompt("{{ `${nobody}` }}"), "`nobody` is not defined"),
    (script("console.log(1); return 1"), "Return the value"),
    (script("return fetch('x')"), "no I/O"),
    (script("const total = 1; return {totl}"), "Did you mean 'total'?"),
    (script("{ let inner = 1 } return inner"), "`inner` is not defined"),
    (script("[1].map((each) => each); return each"), "`each` is not defined"),
    (script("return True"), "Did you mean 'true'?"),
    (switch(f"{CATEGORY} == billing"), "put text in quotes"),
    (switch(f"{CATEGORY} = 'card'"), f"`=` assigns to {CATEGORY}. To compare, write `==`"),
    (switch(f"$vars.start.output.text && ({CATEGORY} = 'card')"), "`=` assigns"),
    (prompt(f"{{{{ {CATEGORY} = 'card' ? 1 : 2 }}}}"), "`=` assigns"),
    (script("let n = 0; if (n = 1) return 1; return 2"), "`=` assigns"),
    (script("return [{}].filter((row) => row.kind = 'x')"), "`=` assigns"),
    (script("const {topic} = $vars.a.output; return topic"), RENAMED),
    (script("const {topic: t = ''} = $vars.a?.output ?? {}; return t.length"), RENAMED),
    (script("const o = $vars.a.output; return o.topic.trim()"), RENAMED),
    (script("const {a: {output}} = $vars; return [1].map(() => output['topic'])"), RENAMED),
    (script("const {z} = $vars; return z.output.x"), "there is no node 'z'"),
    (script("const {body} = $vars.start.output; return body"), "'body' is not declared"),
    (script("return $vars.a.output.lines.map((line) => line.amont)"), "Did you mean 'amount'?"),
    (script("for (const {amont} of $vars.a.output.lines); return 1"), "Did you mean 'amount'?"),
    (script("const {key} = $metadata; return key"), "Write it in full"),
    (switch(f"{CATEGORY} == 'biling'"), "is never 'biling'. Did you mean 'billing'?"),
    (script(f"switch ({CATEGORY}) {{ case 'crd': return 1 }}"), "is never 'crd'"),
    (switch(f"'{{{{ {CATEGORY} }}}}' == 'card'"), "this never holds"),
    (switch(f"{CATEGORY} == 'card'", f"{CATEGORY} == 'card'"), "has the same test"),
    (switch(f"{CATEGORY} == 'card' || 'billing'", default="c"), "no run gets to `default`"),
    (switch(f"['card', 'biling'].includes({CATEGORY})"), "is never 'biling'"),
    (switch(f"{CATEGORY} in ['card']"), "Write `[…].includes(value)`"),
    (switch("$vars.a.output.urgent == 'true'"), "is never 'true'. Its type is boolean"),
    (switch("$vars.a.output.count === '120'"), "is never '120'. Its type is integer"),
    (switch("$vars.start.output.text === 120"), "is never 120. Its type is string"),
    (switch("$vars.a.output == 'card'"), "Compare one of its fields"),
    (switch(f"{CATEGORY}.contains('card')"), "no method 'contains', so a run fails here. Did you mean 'includes'?"),
    (prompt(f"{{{{ {CATEGORY}.toUppercase() }}}}"), "Did you mean 'toUpperCase'?"),
    (script("const {lines} = $vars.a.output; return lines.first()"), "lines has no method 'first'"),
    (script("return Math.rond(1)"), "Did you mean 'round'?"),
    (script("return items.map((each) => each.json)"), "loop with a for_each"),
    (script("[1].map((each) => { return each })"), "the script returns nothing"),
    (script(f"return {{topic: '{{{{ {CATEGORY} }}}}'}}"), f"Write {CATEGORY}, with no quotes"),
    (prompt(f"={{{{ {CATEGORY} }}}}"), "the `=` is sent as text"),
    (prompt(f"It is ${{{CATEGORY}}}."), f"For its value, write {{{{ {CATEGORY} }}}}"),
    (loop("$vars.a.output.lines"), "write {{ $vars.a.output.lines }}"),
    (loop("{{ $vars.start.output.text }}"), "this is of type string"),
    (loop("[{{ $vars.a.output.count }}]"), "Write a list"),
    (switch(False), "this never holds"),
    (switch(True, f"{CATEGORY} == 'card'"), "no run gets to a later case"),
    (
        {"type": "switch", "cases": [{"when": "true", "next": []}], "on_error": "c"},
        "every run that gets here ends as succeeded",
    ),
]  # fmt: skip
RIGHT = [
    script("const {category, lines: [first], ...rest} = $vars.a.output; return {category, first, rest}"),
    script("return later(); function later(n = 1, ...more) { return [n, more, arguments, hoisted] }\nif (1) { var hoisted }"),
    script("total = 0; for (each of [1]) total += each; for (let i = 0; i < 1; i++); return total"),
    script("try { JSON.parse('') } catch ({message}) { return message } finally { Math.abs(NaN) }"),
    script("class A extends Map { size2 = 1; get b() { return A } } out: for (;;) break out; return new A()"),
    script("return (function again(n) { return n ? again(n - 1) : undefined })(1)"),
    script("return typeof window == 'undefined' ? /vars/.test('category') : window // $json"),
    script("globalThis.made = 1; return made"),
    script("let found; const all = /a/g; while ((found = all.exec('a'))); return found"),
    script("const o = $vars.a.output; o.extra = 1; return [o.extra, o.category.trim().length]"),
    script("const o = $vars.a.output; Object.assign(o, {extra: 1}); return o.extra"),
    script("const {size} = $vars.start.output; return size ? 'x'.repeat(size) : 1"),
    script("let o = $vars.a.output; o = {other: 1}; return o.other"),
    script("const o = $vars.a.output; return [{topic: 1}].map((o) => o.topic)"),
    script("const {optional = 1} = $vars.start.output, e = $vars.start.output; return e.more ?? optional"),
    script("const o = $vars.start.output; return 'more' in o ? o.more : o.less === undefined ? 0 : o.less"),
    script("return $vars.a.output.lines.map((line, index) => line.note + index.x)"),
    script("return " + "+".join(["$vars.start.output.text"] * 1200) + ".length"),
    switch(f"{{{{ {CATEGORY} == 'card' }}}}", "(m = $vars.start.output.text.match(/x/)) && m[0]", True),
    switch("$vars.a.output.count == '120'", "$vars.a.output.urgent === true", "$vars.a.output.count !== 1.0", f"{CATEGORY} !== null"),
    script("const {lines, count} = $vars.a.output; return [lines.at(-1).amount.any(), count.toFixed(), lines.hasOwnProperty(0), lines.first?.()]"),
    script("Array.prototype.first = function () { return this[0] }; return $vars.a.output.lines.first()"),
    script("const o = $vars.a.output; o.category = [1]; o.category.push(2); return o.category === 1"),
    script("const Math = {rond: () => 1}; return Math.rond() + '{{ name }}'"),
    script("throw new Error('never')"),
    prompt("=SUM({{ $vars.a.output.count }}) costs $items or $item.price. {{ '$vars.a.output' }}"),
    loop("{{ $vars.a.output.lines }}"),
    loop("{{ $vars.start.output.text.split(',') }}"),
    loop(["a", "{{ $vars.start.output.text }}"]),
    switch("Math.random() < 0.5", "Math.random() < 0.5", default="c"),
]  # fmt: skip


@pytest.mark.parametrize(("node", "words"), WRONG, ids=[words for _, words in WRONG])
def test_javascript_that_cannot_work_loads_with_one_warning(node, words):
    (warning,) = said(flow_with(node))
    assert warning.startswith("nodes.b.")
    assert words in warning


@pytest.mark.parametrize("node", RIGHT, ids=range(len(RIGHT)))
def test_right_javascript_gets_no_warning(node):
    assert said(flow_with(node)) == []


def test_a_warning_has_its_own_line_and_the_names_of_its_place(flow_file):
    path = flow_file("""
        input: {topic: t, when: "kind == 'x'"}
        nodes:
          each:
            type: for_each
            items: [1]
            nodes:
              one:
                type: script
                code: |
                  const naïve = "é";
                  return $json;
        """)
    first, second = load_flow(path).warnings
    assert (first.line, second.line) == (5, 15)
    assert "$event.kind" in first.message
    assert "Write $item." in second.message


@pytest.mark.parametrize(
    ("node", "fix"),
    [
        (switch(f"$vars.start.output.text && {CATEGORY} = 'card'"), "To compare, write `==`"),
        (switch(""), "the expression is empty"),
        (script("return await later()"), "Nothing can be awaited"),
        (prompt("{{ $vars.a.json.category }}"), "Write .output in place of n8n's .json"),
        (prompt("{{ $vars.a.output.lines.lenght }}"), "Did you mean 'length'"),
    ],
)
def test_a_slip_that_is_an_error_gets_its_fix(node, fix):
    with pytest.raises(FlowError, match=fix):
        flow_with(node)


def test_a_written_credential_is_warned_of_and_never_repeated(flow_file):
    call = {"type": "http", "url": "http://shop/x", "headers": {"X-Api-Key": "s3cr3t-value"}}
    nodes = {
        "shop": call | {"next": "nowhere"},
        "code": {"type": "script", "code": f"return '{KEY}'"},
    }
    with pytest.raises(FlowError) as caught:  # a flow with errors can be saved too
        load_flow(flow_file(f"nodes: {json.dumps(nodes)}", api_key=KEY))
    fixes = {problem.path[-1]: problem.message for problem in caught.value.problems}
    assert "Write ${DEFAULT_API_KEY} in its place" in fixes["api_key"]
    assert "Write ${SHOP_X_API_KEY} in its place" in fixes["X-Api-Key"]
    assert "Move it to the tool" in fixes["code"]
    assert KEY not in str(caught.value)
    assert "s3cr3t" not in str(caught.value)
    for harmless in ("${LLM_KEY}", "k", "${OTHER:-example-token}"):
        given = flow_file("nodes: {a: {type: agent, prompt: hi}}", api_key=harmless)
        assert load_flow(given, {"LLM_KEY": KEY}).warnings == []


def mcp(*command, allow=("x",)):
    return {"type": "mcp", "command": command, "allow": allow, "next": "c"}


def guarded(**check):
    return prompt("hi", guardrails=[check])


SUMMARY = {"type": "summarize", "args": {"file": "x"}, "next": "c"}
QUERY = {"type": "connector", "connection": "db", "sql": "select 1", "next": "c"}
LACKING = [
    (prompt("hi", context=[{"index": "handbok"}]), {}, "Did you mean 'handbook'?"),
    (mcp("no-such-server"), {}, "There is no program 'no-such-server'"),
    (mcp("sh", "servr.sh"), {}, "Did you mean 'server.sh'?"),
    (mcp("./server.sh"), {}, "Make it executable"),
    (mcp("sh", allow=["x", "y"]), {}, "List one tool"),
    (prompt("hi", tools={"x": {"type": "escalation"}, "y": {"type": "mcp", "url": "http://m/", "allow": ["x"]}}), {}, "two tools named 'x'"),
    ({"type": "process", "command": ["sh server.sh"], "next": "c"}, {}, "no shell"),
    (guarded(check="intellectual_property", corpus="works"), {}, "works does not exist"),
    (guarded(check="prompt_attack", model="./gone", labels=["x"]), {}, "The model folder"),
    (prompt("hi", memory={"embedding": "./gone"}, outputs={"ok": "boolean"}), {}, "The model folder"),
    (QUERY, {"connections": {"db": {"database": "postgress://db/shop"}}}, "install that database's driver"),
    (SUMMARY, {"files": {"roots": "s4://inbox"}}, "Mend 's4://'"),
    (SUMMARY, {"files": {"roots": "inbox"}}, "inbox does not exist"),
]  # fmt: skip


@pytest.mark.parametrize(("node", "settings", "words"), LACKING, ids=[w for *_, w in LACKING])
def test_what_would_stop_a_worker_is_warned_of(node, settings, words, write, monkeypatch):
    folder = write("server.sh", "").parent
    monkeypatch.setenv("AGENTS_STREAM_INDEXES", str(write("handbook.index", "").parent))
    (warning,) = said(flow_with(node, folder, **settings))
    assert words in warning
    present = prompt("hi", context=[{"index": "handbook"}], tools={"run": {"type": "process", "command": ["sh", "server.sh", "out.py"]}})  # fmt: skip
    assert said(flow_with(present, folder)) == []


def test_a_missing_extra_is_warned_of_for_the_models_in_use(monkeypatch):
    monkeypatch.setattr(setup_check, "find_spec", lambda _: None)
    local = {"provider": "local", "model": "owner/model"}
    models = {"default": MODELS["default"] | {"fallback": "spare"}, "spare": local, "unused": local}
    (warning,) = said(flow_with(script("return 1"), models=models))
    assert warning.startswith("models.spare.provider: ")
    assert "pip install '.[local]'" in warning


@pytest.mark.parametrize(
    ("read", "count"), [("left", 0), ("right.n", 0), ("fork", 0), ("gone", 1), ("gone ?? 1", 1)]
)
def test_a_merge_has_only_its_branches(read, count):
    one = {"type": "script", "code": "return {n: 1}"}
    nodes = {
        "fork": one | {"next": ["left", "right", "join"]},
        "left": one | {"next": "join"},
        "right": one,
        "join": {"type": "merge", "next": "sum"},
        "sum": {"type": "script", "code": f"return $vars.join.output.{read}"},
    }
    warnings = said(load_flow({"name": "f", "nodes": nodes}, {}))
    assert ["no branch of 'join' ends at 'gone'" in each for each in warnings] == [True] * count
