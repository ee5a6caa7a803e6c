import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest

from agents_stream import FlowError
from tests.support.servers import Status, answer, call, calls

OPENAPI = """
openapi: 3.0.3
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, schema: {type: string}}]
    get:
      operationId: getOrder
      summary: One order.
      parameters:
        - {name: expand, in: query, explode: false, schema: {type: array}}
        - {name: Authorization, in: header, schema: {type: string}}
    delete: {operationId: deleteOrder}
  /refunds:
    post:
      operationId: refund
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}
components:
  schemas:
    Refund:
      type: object
      required: [id, customer, amount]
      properties:
        id: {type: string, readOnly: true}
        customer: {type: string}
        amount: {type: number, minimum: 0, exclusiveMinimum: true}
        earlier: {$ref: "#/components/schemas/Refund"}
"""
GET_ORDER = "{type: connector, connection: shop, operations: [getOrder], args: {id: a/1}}"


@pytest.fixture
def shop(bench, write):
    write("shop.yaml", OPENAPI)

    def shop(node, auth="null"):
        connection = f"{{base_url: '${{API}}/v2', openapi: shop.yaml, auth: {auth}}}"
        return bench(f"connections: {{shop: {connection}}}\nnodes: {{a: {node}}}")

    return shop


async def test_chosen_operations_become_checked_tools(shop, model, api):
    model.reply_with(
        calls(call("getOrder", {"id": "7", "expand": ["a", "b"]}), call("refund", {"amount": 0})),
        calls(call("refund", {"amount": 5, "customer": "other"})),
        answer("done"),
    )
    tool = (
        "{type: connector, connection: shop, operations: [getOrder, refund], args: {customer: c1}}"
    )
    await (await shop(f"{{type: agent, prompt: hi, tools: {{shop: {tool}}}}}")).run()
    offered = {
        t["function"]["name"]: t["function"]["parameters"] for t in model.calls[0].json["tools"]
    }
    assert {name: list(schema["properties"]) for name, schema in offered.items()} == {
        "getOrder": ["id", "expand"],
        "refund": ["amount", "earlier"],
    }
    assert "Invalid arguments for 'refund'" in model.calls[1].tool_results[1]
    looked_up, refunded = api.seen
    assert looked_up.path == "/v2/orders/7?expand=a,b"
    assert (refunded.method, refunded.json) == ("POST", {"amount": 5, "customer": "c1"})
    assert "idempotency-key" in refunded.headers


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ("{type: api_key, key: k}", "x-api-key", "k"),
        ("{type: bearer, token: t}", "authorization", "Bearer t"),
        (
            "{type: basic, username: u, password: p}",
            "authorization",
            f"Basic {b64encode(b'u:p').decode()}",
        ),
    ],
)
async def test_each_kind_of_credential_reaches_its_header(shop, api, auth, header, value):
    await (await shop(GET_ORDER, auth)).run()
    assert (api.seen[0].path, api.seen[0].headers[header]) == ("/v2/orders/a%2F1", value)


async def test_a_key_in_the_query_stays_out_of_errors(shop, api):
    api.reply_with(Status(400))
    result = await (await shop(GET_ORDER, "{type: api_key, key: short, query: key}")).run()
    assert api.seen[0].path.endswith("?key=short")
    assert "short" not in result.error.message


async def test_an_oauth2_token_is_reused_and_renewed(shop, api):
    issued, lifetime = [], [3600]

    def server(request):
        if request.path == "/token":
            assert request.body == b"grant_type=client_credentials&scope=orders"
            issued.append(f"access-token-{len(issued)}")
            return {"access_token": issued[-1], "expires_in": lifetime[0]}
        return {} if request.headers["authorization"] == f"Bearer {issued[-1]}" else Status(401)

    api.script = server
    auth = (
        "{type: oauth2, token_url: '${API}/token', client_id: i, client_secret: s, scope: orders}"
    )
    flow = await shop(GET_ORDER, auth)
    await flow.run(), await flow.run()
    assert len(issued) == 1
    issued[0], lifetime[0] = "revoked", 1e-9  # over before any next run
    await flow.run(), await flow.run()
    assert len(issued) == 3
    assert [result.status for result in flow.results] == ["succeeded"] * 4
    assert sum(request.path != "/token" for request in api.seen) == 5  # one drew the 401


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("operations: [getOrdr]", "Did you mean 'getOrder'"),
        ("operations: [getOrder]", "'getOrder' needs id"),
        ("operations: [getOrder], args: {id: x, expnd: y}", "Did you mean 'expand'"),
        ("operations: [getOrder, refund]", "List one operation"),
        ("sql: select 1", "has no `database`"),
    ],
)
async def test_check_holds_a_connector_against_its_connection(shop, keys, words):
    with pytest.raises(FlowError, match=words):
        await shop(f"{{type: connector, connection: shop, {keys}}}")


async def test_sql_binds_its_arguments(bench, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("create table notes (text)")
    flow = await bench("""
        connections: {db: {database: "sqlite:///shop.db"}}
        nodes:
          add:
            type: connector
            connection: db
            sql: insert into notes values (:text)
            args: {text: "{{ $vars.start.output.text }}"}
            next: read
          read: {type: connector, connection: db, sql: select text from notes, max_rows: 1}
        output: ["{{ $vars.add.output }}", "{{ $vars.read.output }}"]
        """)
    text = "'); drop table notes; --"
    await flow.start({"text": text})
    assert (await flow.run({"text": "second"})).output == [
        {"rows_affected": 1},
        {"rows": [{"text": text}], "truncated": True},
    ]


async def test_a_record_is_published_with_the_agents_progress(bench, model):
    model.reply_with(calls(call("tell", {"n": 1})), answer("done"))
    tool = "{type: connector, topic: refunds, parameters: {n: integer}}"
    flow = await bench(f"nodes: {{a: {{type: agent, prompt: hi, tools: {{tell: {tool}}}}}}}")
    result = await flow.run()
    assert flow.published == {"refunds": [{"n": 1}]}
    assert [record.key for record in flow.runtime.topics.records("refunds")] == [
        result.run_id.encode()
    ]
