"""Expressions of a draft, evaluated on sample data."""

import base64

import pytest

FLOW = """
input: {id: ticket.id, fields: {text: string, amount: {type: number, default: 5}, tags: {type: array, items: {type: string}}}}
conversation: {key: "{{ $vars.start.output.text }}", state: {seen: 0}}
nodes:
  sort:
    type: agent
    inputs: {loud: {type: string, value: "{{ $vars.start.output.text.toUpperCase() }}"}}
    prompt: "Sort {{ $inputs.loud }} for ${WHO}"
    outputs: {topic: {type: string, enum: [card, fee]}}
    tools:
      find:
        type: http
        parameters: {order: string, why: string}
        args: {why: "{{ $inputs.loud }}"}
        url: "${API}/{{ $args.order }}/{{ $args.why }}"
        headers: {authorization: "Bearer pw-93!{{ $args.order }}", other: "{{ btoa('KEY') }}"}
    remember: {seen: "{{ $conversation.state.seen + $vars.sort.output.topic.length }}"}
    next: route
  route: {type: switch, cases: [{when: "$vars.start.output.amount > 100", next: each}], default: each}
  each:
    type: for_each
    items: "{{ $vars.start.output.tags }}"
    nodes:
      post: {type: http, method: POST, url: "${API}", body: {tag: "{{ $item }}", at: ["{{ $index }}", 2]}, next: sum}
      sum: {type: script, code: "return {n: $item.length}", outputs: {n: integer}}
"""
KEY = "sk-proj-" + "Zq8Lw3Xn5Rt7Vb2Km9Hd4Fs6Gj1Pc0Ya" * 2
EVENT = {"text": "a/b", "amount": 120, "tags": ["red"]}


@pytest.fixture
async def ask(studio_api, flow_file, api, model, monkeypatch):
    monkeypatch.setenv("API", api.url)
    monkeypatch.setenv("WHO", "Bo")
    client = await studio_api(flow_file(FLOW.replace("KEY", KEY)))
    content = (await client.get("/flow")).json()["content"]

    async def ask(*paths, status=200, **more):
        keys = [[int(k) if k.isdigit() else k for k in path.split(".")] for path in paths]
        asked = {"content": content, "paths": keys, **more}
        response = await client.post("/flow/previews", json=asked)
        assert response.status_code == status, response.text
        return response.json()

    ask.nodes = content["nodes"]
    yield ask
    assert (api.seen, model.seen) == ([], [])


async def test_each_place_sees_what_a_run_would(ask):
    expected = {
        "nodes.sort.prompt": "Sort A/B for ${WHO}",
        "nodes.sort.tools.find.url": "${API}/sample%20order/A%2FB",
        "nodes.sort.remember.seen": 4,
        "nodes.route.cases.0.when": True,
        "nodes.each.items": ["red"],
        "nodes.each.nodes.post.body": {"tag": "red", "at": [0, 2]},
        "nodes.each.nodes.sum.code": {"n": 3},
        "conversation.key": "a/b",
    }
    answer = await ask(*expected, "nodes.sort.next", "nowhere.0", sample=EVENT)
    *previews, plain, absent = answer["previews"]
    assert [each["value"] for each in previews] == list(expected.values())
    assert (answer["source"], plain, absent) == ("event", None, None)
    assert [each["made_up"] for each in previews[:2]] == [[], ["$args.order"]]

    answer = await ask("nodes.route.cases.0.when", names_at=["nodes", "route", "cases", 0, "when"])
    assert (answer["source"], answer["previews"][0]["value"]) == ("types", False)
    assert answer["names"]["$vars"]["sort"]["output"]["topic"] == "card"
    refusal = await ask("nodes.sort.prompt", sample={"text": 1}, status=400)
    assert "doesn't fit the flow's input" in refusal["detail"]
    assert "no data of the run" in (await ask("output", run_id="0" * 32, status=404))["detail"]
    await ask(*["output"] * 51, status=422)


async def test_a_failure_is_told_from_what_the_sample_lacks_even_in_a_broken_draft(ask):
    ask.nodes["sort"]["next"] = "nowhere"
    ask.nodes["new"] = {"type": "agent"}
    script = ask.nodes["each"]["nodes"]["sum"]
    for code, key, words in [
        ("return nobody", "error", "nobody is not defined"),
        ("return {n: 'x'}", "error", "doesn't fit `outputs`"),
        ("return $vars.post.output.id.trim()", "unknown", "The sample has no $vars.post.output.id"),
        ("return {n: $vars.post.output}", "unknown", "no type is declared"),
        ("for (;;);", "error", "time limit of 0.05 s"),
    ]:
        script |= {"code": code, "time_limit": "50ms"}
        (found,) = (await ask("nodes.each.nodes.sum.code"))["previews"]
        assert words in found[key]


async def test_no_credential_is_shown_even_in_disguise(ask):
    answer = await ask(*(f"nodes.sort.tools.find.headers.{h}" for h in ("authorization", "other")))
    signed, disguised = (each["value"] for each in answer["previews"])
    assert signed == "Bearer [secret]sample order"
    assert base64.b64decode(disguised) == b"[secret]"
