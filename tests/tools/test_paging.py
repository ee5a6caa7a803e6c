import json

import httpx
import pytest

from agents_stream.tools import paging
from tests.support.servers import Server, Status, answer, call, calls
from tests.tools.test_connector import GET_ORDER, OPENAPI


def pages(count, body=lambda n: [n], link='</items?page={}>; rel="next"'):
    def script(request):
        n = int(httpx.URL(request.path).params.get("page", 1))
        return Status(200, body(n), {"link": link.format(n + 1)} if n < count else {})

    return script


def tool(keys="", query=""):
    return f"{{type: http, url: '${{API}}/items{query}', {keys}}}"


@pytest.fixture
def run(bench):
    async def run(*keys, **more):
        run.flow = await bench(f"nodes: {{a: {tool(*keys, **more)}}}")
        return await run.flow.run()

    return run


@pytest.mark.parametrize(
    "link",
    [
        "<?page={}>; rel=next",
        '<?page=1>; rel=prev; title="a, <b>; rel=next", <items?x=a;b,c&page={}>; REL="Next last"',
    ],
)
async def test_the_pages_of_a_list_are_joined(run, api, link):
    api.script = pages(3, lambda n: [] if n == 2 else [n], link)
    assert (await run("headers: {X-Key: k}")).output == [1, 3]
    assert [request.headers["x-key"] for request in api.seen] == ["k"] * 3


async def test_a_connector_signs_each_page(bench, write, api):
    write("shop.yaml", OPENAPI)
    api.script = pages(2)
    shop = "{base_url: '${API}', openapi: shop.yaml, auth: {type: api_key, query: key, key: k}}"
    flow = await bench(f"connections: {{shop: {shop}}}\nnodes: {{a: {GET_ORDER}}}")
    assert (await flow.run()).output == [1, 2]
    assert api.seen[1].path == "/items?page=2&key=k"


async def test_a_node_fails_rather_than_pass_on_part_of_a_list_unasked(run, api):
    api.script = pages(99)
    assert "more pages (10 read)" in (await run()).error.message
    assert (await run("max_pages: 2")).output == [1, 2]
    (span,) = run.flow.spans("execute_tool")
    assert "more pages" in span.attributes["agents_stream.warning"]


@pytest.mark.parametrize(("query", "page"), [("?page=3", [3]), ("?per_page=1", [1])])
async def test_a_request_that_names_its_page_or_size_gets_that(run, api, query, page):
    api.script = pages(99)
    assert (await run(query=query)).output == page


async def test_an_object_says_that_there_is_more(run, api):
    api.script = pages(2, lambda n: {"total": 2, "items": [n]})
    output = (await run()).output
    assert "The next has page=2" in output.pop("_more")
    assert output == {"total": 2, "items": [1]}
    assert (await run("max_pages: 5")).output == {"total": 2, "items": [1, 2]}


async def test_a_model_is_told_of_a_page_on_another_host(bench, api, model):
    model.reply_with(calls(call("t", {})), answer("done"))
    with Server(lambda _: []) as other:
        api.script = pages(2, link=f"<{other.url}/?page={{}}>; rel=next")
        await (
            await bench(f"nodes: {{a: {{type: agent, prompt: hi, tools: {{t: {tool()}}}}}}}")
        ).run()
    first, note = json.loads(model.calls[1].tool_results[0])
    assert (first, other.seen) == (1, [])
    assert "on another host" in note["_more"]


async def test_a_page_that_links_to_itself_is_the_last(run, api):
    api.script = pages(99, link="<?page=2>; rel=next")
    assert (await run()).output == [1, 2]


async def test_a_page_that_fails_fails_the_call(run, api):
    api.reply_with(pages(2), Status(403))
    assert "answered 403" in (await run()).error.message


@pytest.mark.parametrize(
    ("bodies", "whole"),
    [
        (
            [{"data": {"items": [n], "n": n}} for n in (1, 2, 3)],
            {"data": {"items": [1, 2, 3], "n": 3}},
        ),
        ([{"data": {"items": [1]}}, {"data": None}], {"data": {"items": [1]}}),
        (
            [{"items": None, "next": {"n": 2}}, {"items": [2], "next": None}],
            {"items": [2], "next": None},
        ),
        ([{"rows": [n], "columns": ["a"]} for n in (1, 2)], {"rows": [1, 2], "columns": ["a"]}),
        ([{"at": [n], "value": [0]} for n in (1, 2)], {"at": [1, 2], "value": [0, 0]}),
        ([{"items": ["a"], "errors": []}] * 2, {"items": ["a", "a"], "errors": []}),
        ([["a"], ["a"]], ["a", "a"]),
    ],
)
async def test_lists_are_joined_at_any_depth_and_headings_kept_once(run, api, bodies, whole):
    api.script = pages(len(bodies), lambda n: bodies[n - 1])
    assert (await run("max_pages: 5")).output == whole


async def test_a_web_page_is_whole_though_it_links_to_the_next(run, api):
    api.script = pages(2, lambda n: f"<!DOCTYPE html><p>Post {n}")
    assert (await run("")).output == "<!DOCTYPE html><p>Post 1"


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        (["a,b\n1,x", "a,b\n2,x"], "only JSON lists and objects can be joined"),
        ([[1], "<html>"], "differ in form"),
        ([{"data": {"items": [1]}}, {"data": "oops"}], "differ in form at 'data'"),
        ([{"text": "a"}, {"text": "b"}], "hold no list"),
    ],
)
async def test_pages_that_cannot_be_joined_fail(run, api, bodies, words):
    api.script = pages(2, lambda n: bodies[n - 1])
    assert words in (await run("max_pages: 5")).error.message


@pytest.mark.parametrize(
    ("body", "keys"),
    [([1], ""), ([1], "max_pages: 50"), ({"items": [1]}, "max_pages: 50"), ("a,b", "")],
)
async def test_a_node_fails_at_a_limit_that_is_not_its_own(run, api, monkeypatch, body, keys):
    monkeypatch.setattr(paging, "MAX_RESPONSE_BYTES", 1)
    with Server(lambda _: []) as other:
        for host in (other.url, ""):
            api.script = pages(3, lambda _: body, f"<{host}/?page={{}}>; rel=next")
            message = (await run(keys)).error.message
            assert "more pages" in message
            assert "`max_pages: 1` takes the first page alone" in message
            output = (await run("max_pages: 1")).output
            assert output == (body | {"_more": output["_more"]} if isinstance(body, dict) else body)
    assert other.seen == []
