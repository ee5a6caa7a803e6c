import pytest

from agents_stream.tools.action import Action

NULLABLE = "{type: [string, 'null'], default: x}"


@pytest.mark.parametrize(
    ("declared", "event", "sent"),
    [
        (NULLABLE, {"v": None}, None),
        (NULLABLE, {}, "x"),
        ("{type: string, default: x}", {"v": None}, "x"),
        ("{default: x}", {"v": None}, "x"),
    ],
)
async def test_a_null_replaces_a_default_only_where_it_is_declared(
    bench, api, declared, event, sent
):
    flow = await bench(f"""
        nodes:
          a:
            type: http
            method: PATCH
            url: ${{API}}/x
            parameters: {{v: {declared}}}
            args: {{v: "{{{{ $vars.start.output.v }}}}"}}
            body: "{{{{ $args }}}}"
        """)
    await flow.run(event)
    assert api.seen[0].json == {"v": sent}


async def test_a_function_gets_none_where_its_hint_allows_it(bench, write, name):
    write(f"{name}.py", "def f(a: str | None = 'x', b: str = 'x'):\n    return [a, b]\n")
    flow = await bench(
        f"nodes: {{a: {{type: python, function: '{name}:f', args: {{a: null, b: null}}}}}}"
    )
    assert (await flow.run()).output == [None, "x"]


def test_arguments_that_mean_the_same_have_one_fingerprint():
    schema = {"properties": {"n": {"type": "number"}, "why": {"type": "string"}}}
    of = Action(None, "pay", "", schema, None).fingerprint
    assert of({"n": 5}) == of({"why": None, "n": 5.0}) != of({"n": 5.5})
