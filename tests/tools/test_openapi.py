"""What a connector sends, against the OpenAPI specification's own examples."""

import json
from email import message_from_bytes
from urllib.parse import unquote

import pytest

from agents_stream import FlowError
from tests.support.servers import Server, answer, call, calls

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
TEXT = {"type": "string"}
COLORS = ["blue", ["blue", "black", "brown"], {"R": 100, "G": 200, "B": 150}]


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def body(schema, kind="application/json", **more):
    return {"requestBody": {"content": {kind: {"schema": schema, **more}}}}


def parameter(name, location, **more):
    return {"name": name, "in": location, **more}


def ref(name, **siblings):
    return {"$ref": f"#/components/schemas/{name}", **siblings}


@pytest.fixture
def ask(bench, write, model, api):
    """Has a model call one operation with each of the arguments. Returns the API's requests."""

    async def ask(
        operation, *arguments, path="/x", keys="base_url: '${API}'", args="{}", item=(), **top
    ):
        paths = {path: {"patch": {"operationId": "op", **operation}, **dict(item)}}
        write("api.json", json.dumps({"openapi": "3.0.3", "paths": paths, **top}))
        model.reply_with(*(calls(call("op", each)) for each in arguments), answer("done"))
        tool = f"{{type: connector, connection: c, operations: [op], args: {args}}}"
        flow = await bench(f"""
            connections: {{c: {{openapi: api.json, {keys}}}}}
            nodes: {{a: {{type: agent, prompt: hi, max_repairs: 9, tools: {{t: {tool}}}}}}}
            """)
        assert (await flow.run()).status == "succeeded"
        return api.seen

    return ask


def offered(model):
    return model.calls[0].json["tools"][0]["function"]["parameters"]


@pytest.mark.parametrize(
    ("style", "explode", "written"),
    [
        ("matrix", False, ";color=blue ;color=blue,black,brown ;color=R,100,G,200,B,150"),
        ("matrix", True, ";color=blue ;color=blue;color=black;color=brown ;R=100;G=200;B=150"),
        ("label", False, ".blue .blue,black,brown .R,100,G,200,B,150"),
        ("label", True, ".blue .blue.black.brown .R=100.G=200.B=150"),
        (None, None, "blue blue,black,brown R,100,G,200,B,150"),
        ("simple", True, "blue blue,black,brown R=100,G=200,B=150"),
    ],
)
async def test_path_parameters_follow_their_style(ask, style, explode, written):
    declared = {"style": style, "explode": explode} if style else {}
    operation = {"parameters": [parameter("color", "path", **declared)]}
    seen = await ask(operation, *({"color": each} for each in COLORS), path="/{color}")
    assert [request.path[1:] for request in seen] == written.split()


@pytest.mark.parametrize("location", ["query", "form"])
@pytest.mark.parametrize(
    ("declared", "written"),
    [
        ({"style": "form"}, "c=blue c=blue&c=black&c=brown R=100&G=200&B=150"),
        ({"explode": False}, "c=blue c=blue,black,brown c=R,100,G,200,B,150"),
        (
            {"style": "spaceDelimited"},
            "c=blue c=blue%20black%20brown c=R%20100%20G%20200%20B%20150",
        ),
        ({"style": "pipeDelimited"}, "c=blue c=blue%7Cblack%7Cbrown c=R%7C100%7CG%7C200%7CB%7C150"),
        (
            {"style": "pipeDelimited", "explode": True},
            "c=blue c=blue&c=black&c=brown R=100&G=200&B=150",
        ),
        (
            {"style": "deepObject"},
            "c=blue c%5B0%5D=blue&c%5B1%5D=black&c%5B2%5D=brown c%5BR%5D=100&c%5BG%5D=200&c%5BB%5D=150",
        ),
    ],
)
async def test_styles_in_a_query_and_a_form(ask, location, declared, written):
    in_query = {"parameters": [parameter("c", "query", **declared)]}
    operation = (
        in_query if location == "query" else body(fields(c={}), FORM, encoding={"c": declared})
    )
    seen = await ask(operation, *({"c": each} for each in COLORS))
    assert [r.body.decode() or r.path.removeprefix("/x?") for r in seen] == written.split()


@pytest.mark.parametrize(
    ("location", "explode", "written"),
    [
        ("header", False, ["blue", "blue,black,brown", "R,100,G,200,B,150"]),
        ("header", True, ["blue", "blue,black,brown", "R=100,G=200,B=150"]),
        ("cookie", False, ["c=blue", "c=blue,black,brown", "c=R,100,G,200,B,150"]),
        ("cookie", True, ["c=blue", "c=blue; c=black; c=brown", "R=100; G=200; B=150"]),
    ],
)
async def test_headers_and_cookies_follow_their_style(ask, location, explode, written):
    operation = {"parameters": [parameter("c", location, explode=explode)]}
    seen = await ask(operation, *({"c": each} for each in COLORS))
    assert [r.headers.get("c") or r.headers["cookie"] for r in seen] == written


async def test_text_stays_text_and_a_key_leaves_delimiters_alone(ask):
    declared = [
        parameter("p", "path", style="matrix"),
        parameter("list", "query", explode=False),
        parameter("raw", "query", allowReserved=True),
        parameter("json", "query", content={"application/json": {"schema": {}}}),
        parameter("none", "query", schema=TEXT | {"nullable": True}),
        parameter("h", "header"),
        parameter("c", "cookie"),
    ]
    given = {"p": "a;b=/", "list": ["a,b", True], "raw": "a/b:c&d+#%2F%", "json": {"a": [1]}}
    (seen,) = await ask(
        {"parameters": declared},
        given | {"none": None, "h": "a b\r\nX: 1", "c": "a; admin=1"},
        path="/{p}",
        keys="base_url: '${API}', auth: {type: api_key, query: key, key: k}",
    )
    assert seen.path == (
        "/;p=a%3Bb%3D%2F?list=a%2Cb,true&raw=a/b:c%26d%2B%23%2F%25&json=%7B%22a%22%3A%5B1%5D%7D&key=k"
    )
    assert (seen.headers["h"], seen.headers["cookie"]) == ("a b%0D%0AX: 1", "c=a%3B%20admin%3D1")


@pytest.mark.parametrize(
    ("style", "value", "words"),
    [
        ("pipeDelimited", ["a|b"], "none can hold one"),
        ("deepObject", {"a][b": 1}, "holds a bracket"),
        ("form", {"customer": "other"}, "an argument of its own"),
    ],
)
async def test_a_value_that_would_be_misread_is_refused(ask, model, style, value, words):
    declared = [parameter("q", "query", style=style), parameter("customer", "query")]
    assert await ask({"parameters": declared}, {"q": value}, args="{customer: c1}") == []
    assert words in model.calls[1].tool_results[0]


async def test_a_form_is_encoded_as_stripe_takes_it(ask):
    deep = {"style": "deepObject", "explode": True}
    schema = fields(lines={}, metadata={}, tags={}, address={}, note={})
    (seen,) = await ask(
        body(schema, FORM, encoding={"lines": deep, "metadata": deep}),
        {
            "lines": [{"price": {"amount": 5}, "tax": False}],
            "metadata": {"old": None},
            "tags": ["a", "b"],
            "address": {"zip": "1"},
            "note": None,
        },
    )
    assert unquote(seen.body).split("&") == [
        *("lines[0][price][amount]=5", "lines[0][tax]=false", "metadata[old]="),
        *("tags=a", "tags=b", 'address={"zip":"1"}', "note="),
    ]


async def test_a_multipart_form_is_sent_in_parts(ask):
    schema = fields(id=TEXT, tags={}, meta={}, ids={}, sheet=TEXT | {"format": "binary"})
    encoding = {"ids": {"explode": False}, "sheet": {"contentType": "text/csv, text/plain"}}
    given = {"id": "é 1", "tags": ["a", "b"], "meta": {"n": 1}, "ids": [1, 2], "sheet": "a,b"}
    (seen,) = await ask(body(schema, MULTIPART, encoding=encoding), given)
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    assert [
        (
            p.get_param("name", header="content-disposition"),
            p.get_filename(),
            p["content-type"],
            p.get_payload(decode=True).decode(),
        )
        for p in message_from_bytes(head + seen.body).get_payload()
    ] == [
        ("id", None, None, "é 1"),
        ("tags", None, None, "a"),
        ("tags", None, None, "b"),
        ("meta", None, "application/json", '{"n":1}'),
        ("ids", None, None, "1,2"),
        ("sheet", "sheet", "text/csv", "a,b"),
    ]


async def test_a_name_used_in_several_places_gets_distinct_arguments(ask, model):
    operation = {"parameters": [parameter("id", "query", required=True)], **body(fields(id=TEXT))}
    shared = {"parameters": [parameter("id", "path"), parameter("id", "query", explode=False)]}
    given = {"id": "p", "query_id": ["q", "r"], "body": {"id": "b"}}
    (seen,) = await ask(operation, given, path="/{id}", item=shared)
    assert (seen.path, seen.json) == ("/p?id=q&id=r", {"id": "b"})
    assert offered(model)["required"] == ["id", "query_id"]


async def test_no_default_is_filled_in_and_a_null_is_sent_where_it_is_allowed(ask):
    address = {"nullable": True, "allOf": [fields(zip=TEXT, flat=TEXT | {"nullable": True})]}
    schema = fields(
        nick=TEXT,
        bio=TEXT | {"nullable": True, "default": ""},
        plan=TEXT | {"default": "free"},
        phone=TEXT | {"nullable": True},
        address=address,
    )
    first, second = await ask(
        {"parameters": [parameter("n", "query", schema={"default": 1})], **body(schema)},
        {"nick": "n", "bio": None},
        {"nick": None, "plan": None, "phone": "1", "address": {"zip": None, "flat": None}},
        args="{phone: '{{ $vars.start.output.phone }}'}",
    )
    assert (first.path, first.json) == ("/x", {"nick": "n", "bio": None})
    assert second.json == {"address": {"flat": None}}


@pytest.mark.parametrize(
    "nullable",
    [
        TEXT | {"nullable": True, "enum": ["a"]},
        {"type": ["string", "null"]},
        ref("Text", nullable=True),
        {"allOf": [ref("Text")], "nullable": True},
        {"allOf": [ref("Text"), {"nullable": True}]},
        {"oneOf": [TEXT, {"type": "integer"}], "nullable": True},
        {"oneOf": [TEXT | {"nullable": True}, {"type": "integer", "nullable": True}]},
    ],
)
async def test_every_way_to_say_nullable_allows_null(ask, model, nullable):
    schema = fields(rows={"type": "array", "items": fields(nullable=nullable)})
    given = {"rows": [{"nullable": None}, {"nullable": "a"}]}
    wrong = {"rows": [{"nullable": []}]}
    (seen,) = await ask(body(schema), given, wrong, components={"schemas": {"Text": TEXT}})
    assert seen.json == given
    assert "Invalid arguments" in model.calls[2].tool_results[1]


@pytest.mark.parametrize(
    "line",
    [
        fields(["id", "sku"], id=ref("Id"), sku=TEXT),
        fields(["id", "sku"], id=ref("Text", readOnly=True), sku=TEXT),
        fields(["id", "sku"], id={"allOf": [ref("Id")]}, sku=TEXT),
        {"allOf": [ref("Stored"), fields(["id", "sku"], sku=TEXT)]},
        {"oneOf": [ref("Stored"), fields(["sku"], sku=TEXT)]},
    ],
)
async def test_read_only_fields_are_not_asked_for_at_any_depth(ask, model, line):
    schemas = {
        "Text": TEXT,
        "Id": TEXT | {"readOnly": True},
        "Stored": fields(["id"], id=ref("Id")),
    }
    schema, given = fields(lines={"type": "array", "items": line}), {"lines": [{"sku": "A"}]}
    (seen,) = await ask(body(schema), given, components={"schemas": schemas})
    assert seen.json == given
    assert '"id"' not in json.dumps(offered(model))


async def test_an_optional_body_that_is_not_given_is_not_sent(ask):
    (seen,) = await ask(body({"type": "array"}), {})
    assert (seen.body, seen.headers.get("content-type")) == (b"", None)


@pytest.mark.parametrize(
    ("base", "root", "of_path", "own", "path"),
    [
        (None, "{api}/{v}", None, None, "/v1/x"),
        (None, "{api}/v1", "{api}/p", None, "/p/x"),
        (None, "{api}/v1", "{api}/p", "{api}/{v}/own/", "/v1/own/x"),
        (None, "{api}/v1", "/p", None, "/p/x"),
        (None, "{api}/v1", None, "beta", "/v1/beta/x"),
        (None, None, None, "{api}/own", "/own/x"),
        ("", "/v3", None, None, "/v3/x"),
        ("/", "/v3", None, None, "/x"),
        ("/v3", "/v3", None, None, "/v3/x"),
        ("/proxy", "https://shop.invalid/v1", None, "https://shop.invalid/v1/own", "/proxy/own/x"),
        ("/v1", "https://shop.invalid/v1", "https://shop.invalid/v2", None, "/v2/x"),
    ],
)
async def test_the_most_specific_server_is_used(ask, api, base, root, of_path, own, path):
    def servers(url):
        variables = {"api": {"default": api.url}, "v": {"default": "v1"}}
        return {"servers": [{"url": url, "variables": variables}]} if url else {}

    keys = "" if base is None else f"base_url: '${{API}}{base}'"
    (seen,) = await ask(servers(own), {}, keys=keys, item=servers(of_path), **servers(root))
    assert seen.path == path


async def test_credentials_go_to_another_host_only_if_the_flow_lists_it(ask):
    keys = "base_url: '${API}', auth: {type: bearer, token: t}"
    with Server(lambda _: {}) as other:
        operation = {"servers": [{"url": other.url}]}
        with pytest.raises(FlowError, match=r"another host.*Add `servers:"):
            await ask(operation, {}, keys=keys)
        await ask(operation, {})
        assert not await ask(
            operation, {}, keys=f"{keys}, servers: {{'{other.url}': '{other.url}/v2'}}"
        )
    assert [(r.path, r.headers.get("authorization")) for r in other.seen] == [
        ("/x", None),
        ("/v2/x", "Bearer t"),
    ]


@pytest.mark.parametrize(("kind", "sent"), [(FORM, b"f=5"), ("application/json", b'{"f":5}')])
async def test_an_integer_is_sent_as_one(ask, kind, sent):
    integer = {"type": "integer"}
    declared = [
        parameter("p", "path", schema=integer),
        parameter("q", "query", schema={"type": "array", "items": {"allOf": [integer]}}),
        parameter("x", "query", schema={"type": "number"}),
        parameter("h", "header", schema=integer | {"nullable": True}),
    ]
    given = {"p": 5.0, "q": [5.0], "x": 5.0, "h": 5.0, "f": 5.0}
    operation = {"parameters": declared, **body(fields(f=integer), kind)}
    (seen,) = await ask(operation, given, path="/{p}")
    assert (seen.path, seen.headers["h"], seen.body) == ("/5?q=5&x=5.0", "5", sent)


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (parameter("v", "header"), ["a,b", "c"]),
        (parameter("v", "header", explode=True), {"k": "a,b"}),
        (parameter("v", "query", explode=False, allowReserved=True), ["a,b"]),
        (parameter("v", "path", style="label", explode=True), ["1.5", "2"]),
    ],
)
async def test_an_item_that_would_read_as_two_is_refused(ask, model, declared, value):
    path = "/{v}" if declared["in"] == "path" else "/x"
    assert len(await ask({"parameters": [declared]}, {"v": value}, {"v": "a,b.c"}, path=path)) == 1
    assert "none can hold one" in model.calls[1].tool_results[0]


USER = fields(
    role=TEXT | {"enum": ["a"]},
    by=TEXT,
    meta={"type": "object", "additionalProperties": TEXT},
    home={"oneOf": [fields(zip=TEXT), fields(["box"], box=TEXT)]},
)


@pytest.mark.parametrize("is_whole", [False, True])
async def test_a_merge_patch_sends_every_null(ask, model, is_whole):
    patch = {"role": None, "meta": {"k": None}, "home": {"zip": None, "box": None}}
    operation = body({"allOf": [USER]} if is_whole else USER, "application/merge-patch+json")
    given = [{"body": each} if is_whole else each for each in (patch, {"meta": {"k": 1}})]
    (seen,) = await ask(operation, *given)
    assert seen.json == patch
    assert "A null deletes" in model.calls[0].json["tools"][0]["function"]["description"]


async def test_a_field_that_the_run_lacks_deletes_nothing(ask):
    lacking = "'{{ $vars.start.output.lacking }}'"
    args = f"{{by: {lacking}, meta: {{a: {lacking}, b: null}}}}"
    (seen,) = await ask(body(USER, "application/merge-patch+json"), {}, args=args)
    assert seen.json == {"meta": {"b": None}}


async def test_a_field_that_the_run_lacks_is_no_null_to_refuse(ask):
    (seen,) = await ask(body(USER), {}, args="{meta: {a: '{{ $vars.start.output.a }}', b: x}}")
    assert seen.json == {"meta": {"b": "x"}}


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"role": None}, "role"),
        ({"role": "a", "home": {"zip": None}}, "home.zip"),
        ({"meta": {"k": None, "j": "1"}}, "meta.k"),
    ],
)
async def test_a_patch_does_not_succeed_without_the_null_that_it_was_for(ask, model, given, field):
    assert await ask(body(USER), given | {"id": "1"}, path="/{id}", args="{by: me}") == []
    assert f"'{field}' can't be null" in model.calls[1].tool_results[0]
