import pytest

from agents_stream.tools.action import Action
from agents_stream.tools.arguments import Arguments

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
    await flow.start(event)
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


def test_an_integer_behind_a_reference_is_one():
    row = {"properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/Row"}}}
    arguments = Arguments(row | {"$defs": {"Row": row}}, fills_defaults=True)
    assert repr(arguments.accept({"next": {"n": 5.0}})) == "{'next': {'n': 5}}"


@pytest.mark.parametrize("kind", ["merge-patch+json", "json"])
async def test_a_null_in_an_http_patch_is_sent_or_refused(bench, api, kind):
    flow = await bench(f"""
        nodes:
          a:
            type: http
            method: PATCH
            url: ${{API}}/{{{{ $args.id }}}}
            headers: {{Content-Type: application/{kind}}}
            parameters: {{id: integer, meta: {{additionalProperties: {{type: string}}}}}}
            args: {{id: 5.0, meta: {{k: null}}}}
            body: {{meta: "{{{{ $args.meta }}}}"}}
        """)
    result = await flow.run()
    if kind == "json":
        assert ("'meta.k' can't be null" in result.error.message, api.seen) == (True, [])
    else:
        assert (api.seen[0].path, api.seen[0].json) == ("/5", {"meta": {"k": None}})
