"""What `check` says of conversations."""

import pytest

from agents_stream import FlowError, load_flow

ONE = "{type: script, code: return 1, %s}"


def fork(left, right):
    first = ONE % "next: [l, r]"
    return f"nodes: {{f: {first}, l: {{{left}, next: m}}, r: {{{right}, next: m}}, m: {{type: merge}}}}"


def script(code):
    return f'nodes: {{a: {{type: script, code: "{code}"}}}}'


def loop(inner):
    return f"nodes: {{each: {{type: for_each, items: [1], nodes: {{a: {inner}}}}}}}"


SETS_X = "type: script, code: return 1, remember: {x: 1}"
REFUSED = [
    (f"nodes: {{a: {{{SETS_X}}}}}", None, "`remember` needs a `conversation`"),
    (
        "nodes: {a: {type: http, url: 'http://x/', remember: {x: 1}}}",
        None,
        "needs a `conversation`",
    ),
    ("nodes: {a: {type: agent, prompt: hi, history: 2}}", None, "`history` needs a `conversation`"),
    ("nodes: {a: {type: wait}}", None, "a `wait` needs a `conversation`"),
    (loop("{type: wait}"), "", "a `wait` can't be in a for_each"),
    (loop(f"{{{SETS_X}}}"), "", "`remember` can't be in a for_each"),
    (loop("{type: agent, prompt: hi, history: 2}"), "", "`history` can't be in a for_each"),
    (fork("type: wait", "type: wait"), "", "'l' waits in a parallel branch"),
    (fork(SETS_X, SETS_X), "", "'l' sets 'x' in a parallel branch"),
    ("nodes: {a: {type: wait, on_timeout: b}, b: {type: merge}}", "", "needs a `timeout`"),
    ("nodes: {a: {type: wait, timeout: 1d, on_timeout: b}}", "", "unknown node 'b'"),
    (script("return $conversation.state.refundd"), "state: {refunded: 0}", "'refunded'?"),
    (script("return $conversation.evnts"), "", "'events'?"),
    (script("return $event.text"), "", "$event exists only in `input.when`"),
    (script("return $vars.a.output"), "", "does not run before this"),
    ("nodes: {a: %s}" % (ONE % "remember: {n: $conversation.state.n + 1}"), "", "stored as text"),
    (script("return 1"), "max_delay: 3s", "`max_delay` limits a `debounce`"),
    (script("return 1"), "while_waiting: drop", "cancel"),
    (script("return 1"), "state: {a: '{{ $vars.start.output.a }}'}", "plain values"),
]


@pytest.mark.parametrize(("body", "conversation", "said"), REFUSED, ids=[r[2] for r in REFUSED])
def test_check_refuses(desk_file, body, conversation, said):
    with pytest.raises(FlowError) as caught:
        load_flow(desk_file(body, conversation))
    (problem,) = caught.value.problems
    assert said in problem.message
    assert problem.line > 3


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("topic: up, path: $event.data", "this is no expression"),
        ("path: data", "`path` applies only to `input.topic`"),
        ("topic: desk.input, tombstones: skip", "the flow's own topic"),
        ("topic: up, when: $vars.start.output.a", "Here, the record is $event"),
        ("topic: up, when: $conversation.key", "$conversation exists only in the nodes"),
    ],
)
def test_check_refuses_input_settings_that_cannot_work(desk_file, settings, said):
    with pytest.raises(FlowError) as caught:
        load_flow(desk_file(script("return 1"), None, settings))
    assert said in str(caught.value)


def test_a_child_flow_can_have_no_conversation(desk_file, tmp_path):
    desk_file("nodes: {a: {type: wait}}")
    with pytest.raises(FlowError, match="can't be a child flow"):
        load_flow(
            {"name": "p", "nodes": {"a": {"type": "flow", "path": "flow.yaml"}}}, folder=tmp_path
        )


def test_a_key_cannot_read_what_comes_after_it():
    flow = {"name": "f", "nodes": {"a": {"type": "wait"}}}
    for key, said in (
        ("$vars.a.output", "does not run before"),
        ("{{ $conversation.key }}", "only in"),
    ):
        with pytest.raises(FlowError, match=said):
            load_flow(flow | {"conversation": {"key": key}})
    (warning,) = load_flow(flow | {"conversation": {"key": "ticket"}}).warnings
    assert "all events get this one key" in warning.message


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (f"nodes: {{a: {ONE % 'remember: {refundd: 1}'}}}", "Did you mean 'refunded'?"),
        (
            "nodes: {a: %s}" % (ONE % "remember: {n: '{{ $conversation.state.n + 1 }}'}"),
            "a new key has no 'n'",
        ),
    ],
)
def test_check_warns(desk_file, body, said):
    (warning,) = load_flow(desk_file(body, "state: {refunded: 0}")).warnings
    assert said in warning.message


@pytest.mark.parametrize(
    ("conversation", "settings", "said"),
    [
        ("state: {paid: 0}", "", "Did you mean 'paid'?"),
        ("debounce: 30s, max_delay: 3s", "", "shorter than `debounce`"),
        ("", "topic: up, path: data, id: data.id", "Did you mean 'id'?"),
        ("", """topic: up, when: "$event.type = 'a'" """, "write `==`"),
    ],
)
def test_check_warns_of_settings_that_do_nothing(desk_file, conversation, settings, said):
    body = "nodes: {a: %s}" % (ONE % "remember: {payed: 1}")
    (warning,) = load_flow(desk_file(body, conversation, settings)).warnings
    assert said in warning.message


def test_a_files_columns_include_those_that_the_key_and_a_wait_read(desk_file):
    flow = load_flow(desk_file("nodes: {a: {type: wait, when: $event.thanks}}", "", "id: a.b"))
    assert sorted(flow.expected_row.also_read) == ["a.b", "t", "thanks"]


def test_a_waits_event_has_the_declared_fields(desk_file):
    body = "nodes: {a: {type: wait, when: $event.staus == 1}}"
    with pytest.raises(FlowError, match="Did you mean 'status'"):
        load_flow(desk_file(body, "", "fields: {t: string, status: integer}"))


def test_branches_of_a_switch_may_both_wait_and_set_one_field(desk_file):
    body = """
        nodes:
          s: {type: switch, cases: [{when: $conversation.key, next: a}], default: b}
          a: {type: wait, remember: {x: 1}}
          b: {type: wait, remember: {x: 2}}
        """
    assert load_flow(desk_file(body)).warnings == []


@pytest.mark.parametrize("conversation", [None, ""])
@pytest.mark.parametrize(
    "code",
    [
        "const $event = {a: 2}; return $event.a",
        "const {$conversation} = {$conversation: {a: 2}}; return $conversation.a",
        "return [{a: 2}].map($event => $event.a)[0]",
        "return [{a: 2}].map(($conversation, i) => $conversation.a)[0]",
        "function f(x, $event) { return $event.a } return f(0, {a: 2})",
        "$event = {a: 2}; return $event.a",
    ],
)
async def test_a_script_may_have_its_own_variables_of_those_names(desk, code, conversation):
    tester = await desk(script(code), conversation)
    assert tester.flow.warnings == []
    assert (await tester.run({"t": 1})).output == 2


async def test_a_flow_without_a_conversation_that_mentions_one_still_loads(desk):
    tester = await desk(script("return typeof $conversation"), None)
    assert "has `conversation`" in tester.flow.warnings[0].message
    assert (await tester.run({})).output == "undefined"
