import json
import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from agents_stream.studio.editing.anchors import follow_anchors
from agents_stream.studio.editing.rewrite import rewrite

TEXT = """\
# The head.
name:   triage   # why

nodes:
    # About a.
    a:
        type: agent
        system: 'Be brief.'
        prompt: |  # kept
            One.
            Two.
        guardrails:
        - check: pii   # first
          action: mask
        # About the rule.
        - {check: rule,   contains: [x]}
        empty:
        next: b
        # retry: 2

    # About b.
    b: {type: http,  url: "${URL}/x"}  # last
# The foot.
"""


def load(text):
    return YAML(typ="safe", pure=True).load(text)


def content_of(text):
    """As the page gets it: an alias is a copy."""
    return json.loads(json.dumps(load(text)))


def edited(change, text=TEXT):
    old, new = content_of(text), content_of(text)
    change(new)
    result = rewrite(text, old, new)
    assert load(result) == new
    return result


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (lambda f: f.update(name="other"), "  triage ", "other "),
        (lambda f: f["nodes"]["a"].update(system="It's so."), "'Be brief.'", "'It''s so.'"),
        (lambda f: f["nodes"]["a"].update(prompt="{{ x }}"), "|  # kept\n            One.\n            Two.", '"{{ x }}"  # kept'),
        (lambda f: f["nodes"]["a"].update(next="1"), "next: b", 'next: "1"'),
        (lambda f: f["nodes"]["a"].update(next=["b", "c"]), "next: b", "next: [b, c]"),
        (lambda f: f["nodes"]["a"].update(empty="x\ny"), "empty:", "empty: |-\n          x\n          y"),
        (lambda f: f["nodes"]["a"].pop("system"), "        system: 'Be brief.'\n", ""),
        (lambda f: f["nodes"]["a"].update(next="x\ny"), "b\n        # retry", "|-\n          x\n          y\n    # retry"),
        (lambda f: f["nodes"]["b"].update(next="c"), '/x"}', '/x", next: c}'),
        (lambda f: f["nodes"]["a"]["guardrails"][0].pop("check"), "check: pii   # first\n          ", ""),
        (lambda f: f["nodes"]["a"]["guardrails"].pop(0), "        - check: pii   # first\n          action: mask\n", ""),
        (lambda f: f["nodes"].update(c=f["nodes"].pop("b")), "    b: {", "    c: {"),
        (lambda f: f["nodes"].update(c={"type": "merge"}), "# last\n", "# last\n\n    c: {type: merge}\n"),
    ],
)  # fmt: skip
def test_only_what_changed_is_written(change, before, after):
    assert TEXT.count(before) == 1
    assert edited(change) == TEXT.replace(before, after)


def test_a_node_takes_its_comment_along():
    moved = edited(lambda flow: flow["nodes"].update(a=flow["nodes"].pop("a")))
    assert list(load(moved)["nodes"]) == ["b", "a"]
    assert "nodes:\n    # About b.\n    b:" in moved
    assert "# last\n\n    # About a.\n    a:" in moved


def test_what_javascript_does_to_json_is_no_change():
    text = "a: {id: 12345678901234567891, '2': x, '1': y, n: 1.0}\nb: 1\n"
    from_browser = {"a": {"1": "y", "2": "x", "id": 12345678901234567000, "n": 1}, "b": 2}
    assert rewrite(text, load(text), from_browser) == text.replace("b: 1", "b: 2")


def test_aliases_and_inherited_keys_stay_unless_they_change():
    text = "a: &base\n  x: 1\n  y: 2\nb:\n  <<: *base\n  z: 3\nc: *base\n"
    assert edited(lambda f: f["b"].update(x=5), text) == text.replace("z: 3", "z: 3\n  x: 5")
    assert edited(lambda f: f.update(c={"x": 9}), text) == text.replace("c: *base", "c: {x: 9}")


def test_the_last_digit_of_a_long_integer_can_change():
    assert edited(lambda f: f.update(id=2**64 + 2), f"id: {2**64 + 1}\n") == f"id: {2**64 + 2}\n"


NEW = {"type": "agent", "prompt": "New."}


@pytest.mark.parametrize(
    "nodes",
    [
        lambda a, b: {"new": NEW, "x": a, "y": b},
        lambda a, b: {"x": a | {"next": "new"}, "new": NEW, "y": b},
        lambda a, b: {"x": a | {"next": "copy"}, "copy": a, "y": b},
        lambda a, b: {"y": b, "x": a | {"prompt": "Other.\n"}},
        lambda a, b: {"a": {"type": "merge"}, "x": a, "y": b},
    ],
    ids=["new first", "new between", "copy", "reorder and edit", "old name reused"],
)
def test_renamed_nodes_keep_their_comments(nodes):
    text = edited(lambda flow: flow.update(nodes=nodes(**flow["nodes"])))
    assert sorted(re.findall("#.*", text)) == sorted(re.findall("#.*", TEXT))
    assert "# About a.\n    x:" in text and "# About b.\n    y:" in text


def test_a_comment_stays_with_its_own_entry():
    assert "# retry: 2" in edited(lambda flow: flow["nodes"].pop("b"))
    rule = {"check": "rule", "contains": ["y"]}
    text = edited(lambda flow: flow["nodes"]["a"].update(guardrails=[rule]))
    assert "# About the rule." in text and "# first" not in text


SHARED = """\
nodes:
  a: &base
    type: agent
    system: &tone Be brief.
    guardrails: [&pii {check: pii}, *pii]
  b:
    <<: *base
    prompt: *tone
  c: *base
  d: {<<: [*base, &more {history: 2}], next: c}
  e: *more
"""


def saved(change):
    old, new = content_of(SHARED), content_of(SHARED)
    change(new["nodes"])
    wanted = follow_anchors(SHARED, old, new)
    text = rewrite(SHARED, old, wanted)
    assert load(text) == wanted
    return text


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (lambda n: n["a"].update(system="Be kind."), "Be brief.", "Be kind."),
        (lambda n: n["a"]["guardrails"][0].update(action="log"), "pii}", "pii, action: log}"),
        (lambda n: n["a"].update(model="m"), "*pii]\n", "*pii]\n    model: m\n"),
        (lambda n: n["b"].update(prompt="Hi."), "prompt: *tone", "prompt: Hi."),
        (lambda n: n["c"].update(system="Hi."), "c: *base", "c: {<<: *base, system: Hi.}"),
        (lambda n: n["a"]["guardrails"].pop(), ", *pii]", "]"),
        (lambda n: n["b"].pop("guardrails"), "<<: *base\n    prompt: *tone", "prompt: *tone\n    type: agent\n    system: Be brief."),
    ],
)  # fmt: skip
def test_anchors_stay_and_aliases_follow_them(change, before, after):
    assert saved(change) == SHARED.replace(before, after)


@pytest.mark.parametrize(
    "change",
    [
        lambda nodes: nodes.pop("a"),
        lambda nodes: nodes.update(a=nodes.pop("a")),
        lambda nodes: nodes.update(x=nodes.pop("a") | {"system": "Another node."}),
        lambda nodes: nodes["a"].update(next="b"),
    ],
    ids=["delete", "move", "replace", "connect"],
)
def test_reshaping_the_graph_at_an_anchor_changes_no_other_node(change):
    before, after = load(SHARED)["nodes"], load(saved(change))["nodes"]
    assert all(after[name] == before[name] for name in "bcde")


TEXTS = st.text(st.sampled_from("ab1 \n\t:#-'\"{}[],&*|>\\\x85\u2028é😀"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.sampled_from([TEXT, TEXT[: TEXT.index("nodes")] + SHARED]), st.data())
def test_any_edits_read_back_as_they_were_made(text, data):
    def change(value):
        keys = list(value) if isinstance(value, dict) else list(range(len(value)))
        key = data.draw(st.sampled_from(keys)) if keys else None
        way = data.draw(st.sampled_from(["descend"] * 4 + ["set", "add", "remove"]))
        if key is None or way == "add":
            item = data.draw(VALUES)
            value.update({data.draw(TEXTS): item}) if isinstance(value, dict) else value.insert(
                0, item
            )
        elif way == "descend" and isinstance(value[key], dict | list):
            change(value[key])
        elif way == "remove":
            del value[key]
        else:
            value[key] = data.draw(VALUES)

    for _ in range(3):
        text = edited(lambda flow: change(flow["nodes"]), text)
    assert text.startswith("# The head.\nname:   triage   # why\n")
