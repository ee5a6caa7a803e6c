import re

import pytest

FLOW = "nodes: {a: {type: script, code: return 1}}"
FOR_REVIEWERS = {
    "/session",
    "/escalations",
    "/escalations/{escalation_id}",
    "/escalations/{escalation_id}/decision",
    "/escalations/{escalation_id}/input",
    "/claims/{holder}",
}


@pytest.fixture
async def client(studio_api, flow_file):
    return await studio_api(flow_file(FLOW), hosts=["studio.test"])


async def operations(client):
    """Each with its path as it is documented, and as it can be called."""
    paths = (await client.get("/openapi.json")).json()["paths"]
    return [
        (method, path.removeprefix("/api"), re.sub(r"\{\w+\}", "x", path.removeprefix("/api")))
        for path, methods in paths.items()
        for method in methods
    ]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ow", "Basic own", "own", "Bearer é"])
async def test_every_call_needs_a_token(client, header):
    calls = [
        *await operations(client),
        ("get", "", "/openapi.json"),
        ("get", "", "/flow?token=own"),
    ]
    assert len(calls) > 30
    for method, _, path in calls:
        answer = await client.request(method, path, headers={"authorization": header.encode()})
        assert answer.status_code == 401, path


async def test_a_reviewer_can_only_read_and_answer_escalations(client):
    reviewer = {"authorization": "Bearer review"}
    let_in = {
        documented
        for method, documented, path in await operations(client)
        if (await client.request(method, path, headers=reviewer)).status_code != 403
    }
    assert let_in == FOR_REVIEWERS
    assert (await client.get("/session", headers=reviewer)).json()["role"] == "reviewer"
    assert (await client.get("/escalations/..%2Fflow", headers=reviewer)).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9"}, 200),
        ({"host": "[::1]:8420"}, 200),
        ({"host": "Studio.test"}, 200),
        ({"host": "other.test:8420"}, 403),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "other.test@localhost"}, 403),
        ({"origin": "http://127.0.0.1:8420"}, 200),
        ({"origin": "https://studio.test"}, 200),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "null"}, 403),
    ],
)
async def test_host_and_origin_are_checked_for_the_api_and_the_page(client, headers, status):
    for url in ("/flow", "http://127.0.0.1:8420/"):
        assert (await client.get(url, headers=headers)).status_code == status


async def test_the_page_may_load_and_run_only_its_own_files(client):
    page = await client.get("http://127.0.0.1:8420/", headers={"authorization": ""})
    policy = page.headers["content-security-policy"]
    assert "<title>agents-stream studio</title>" in page.text
    assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
    assert set(re.findall(r"'(.*?)'", policy)) == {"none", "self", "script"}


async def test_every_operation_is_described(client):
    paths = (await client.get("/openapi.json")).json()["paths"]
    for path, methods in paths.items():
        for operation in methods.values():
            assert operation["description"] and operation["security"], path


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"run": ["x"]}', "body.run: Extra inputs"),
        (b'{"runs": ["\\ud83d"]}', "surrogate"),
        (b"{", "JSON"),
    ],
)
async def test_a_malformed_body_is_refused_with_its_cause(client, body, cause):
    headers = {"content-type": "application/json"}
    answer = await client.post("/dead-letters/retries", content=body, headers=headers)
    assert answer.status_code == 422 and cause in answer.json()["detail"]
