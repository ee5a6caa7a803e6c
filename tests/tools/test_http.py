import pytest

from tests.support.servers import Server, Status, after, answer, call, calls

NODE = """
nodes:
  a:
    type: http
    url: ${API}/orders/{{ $vars.start.output.id }}/lines
"""


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("a b/é", "a%20b%2F%C3%A9"),
        ("x?admin=1#y", "x%3Fadmin%3D1%23y"),
        ("@elsewhere", "%40elsewhere"),
        ("%2e%2e", "%252e%252e"),
    ],
)
async def test_data_in_a_url_is_percent_encoded(bench, api, given, sent):
    assert (await (await bench(NODE)).run({"id": given})).output == {"ok": True}
    assert api.seen[0].path == f"/orders/{sent}/lines"


@pytest.mark.parametrize("given", ["..", ".", "../admin", "..\\admin"])
async def test_data_cannot_climb_out_of_the_path(bench, api, given):
    assert (await (await bench(NODE)).run({"id": given})).error.code == "tool_error"
    assert api.seen == []


async def test_templates_fill_the_query_headers_and_body(bench, api):
    flow = await bench("""
        nodes:
          a:
            type: http
            method: post
            url: ${API}/find?fixed=1
            query: {q: "{{ $vars.start.output.text }}", tag: [x, y], none: null}
            headers: {X-Note: "{{ $vars.start.output.text }}"}
            body: {text: "{{ $vars.start.output.text }}", n: "{{ 1 + 1 }}"}
        """)
    await flow.start({"text": 'a&b"\r\nX-Admin: 1'})
    (request,) = api.seen
    assert request.path == "/find?fixed=1&q=a%26b%22%0D%0AX-Admin%3A%201&tag=x&tag=y"
    assert request.headers["x-note"] == 'a&b"%0D%0AX-Admin: 1'
    assert "x-admin" not in request.headers
    assert request.json == {"text": 'a&b"\r\nX-Admin: 1', "n": 2}
    assert len(request.headers["idempotency-key"]) == 32


async def test_a_redirect_carries_credentials_only_to_the_same_origin(bench, api):
    with Server(lambda _: "moved in") as other:
        api.reply_with(
            Status(302, "", {"location": "/next", "set-cookie": "session=1"}),
            Status(302, "", {"location": f"{other.url}/there"}),
        )
        flow = await bench(NODE + "    headers: {Authorization: Bearer t, X-Key: k}")
        assert (await flow.run({"id": 1})).output == "moved in"
    assert api.seen[1].headers["x-key"] == "k"
    assert "cookie" not in api.seen[1].headers
    assert not other.seen[0].headers.keys() & {"authorization", "x-key", "cookie"}
    assert other.seen[0].headers["host"] == f"127.0.0.1:{other.port}"


async def test_a_body_is_not_redirected_to_another_origin(bench, api):
    with Server(lambda _: {}) as other:
        api.reply_with(Status(307, "", {"location": other.url}))
        flow = await bench(NODE + "    method: POST\n    body: {card: 1}")
        assert "another host" in (await flow.run({"id": 1})).error.message
    assert other.seen == []


async def test_timeout_then_retry_with_the_same_key(bench, api):
    api.reply_with(lambda _: after(60, {}), Status(503), {"paid": True})
    more = "    method: POST\n    timeout: 2s\n    retry: {attempts: 3, delay: 10ms}"
    flow = await bench(NODE + more + "\n    on_error: b\n  b: {type: script, code: return 1}")
    assert (await flow.run({"id": 1})).output == {"paid": True}
    assert len({request.headers["idempotency-key"] for request in api.seen}) == 1
    assert "`timeout` of 2 s" in flow.spans("execute_tool")[0].error


async def test_bound_arguments_are_out_of_the_models_reach(bench, api, model):
    model.reply_with(calls(call("orders", {"customer": "someone_else", "n": 2})), answer("done"))
    flow = await bench("""
        nodes:
          a:
            type: agent
            prompt: hi
            tools:
              orders:
                type: http
                parameters: {customer: string, n: integer}
                args: {customer: "{{ $vars.start.output.customer }}"}
                url: ${API}/{{ $args.customer }}/{{ $args.n }}
        """)
    await flow.start({"customer": "c1"})
    offered = model.calls[0].json["tools"][0]["function"]["parameters"]
    assert (list(offered["properties"]), offered["required"]) == (["n"], ["n"])
    assert api.seen[0].path == "/c1/2"


async def test_a_secret_that_a_server_echoes_goes_no_further(bench, api):
    api.script = lambda request: {"you_sent": request.headers["authorization"]}
    more = "    headers: {Authorization: 'Bearer ${SHOP}'}"
    flow = await bench(NODE + more, {"SHOP": "echoed-shop-credential"})
    assert (await flow.run({"id": 1})).output == {"you_sent": "Bearer [secret]"}
