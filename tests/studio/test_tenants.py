from agents_stream import load_flow
from tests.support.tenants import INPUT, REPLY, on_kafka


async def test_usage_is_served_by_tenant(studio_api, kafka, flow_file):
    async with on_kafka(load_flow(path := flow_file(INPUT + REPLY)), kafka) as client:
        await client.run({"id": 1, "account": "a"}, timeout=60)
    api = await studio_api(path)
    (found,) = (await api.get("/tenants")).json()
    assert (found["tenant"], found["succeeded"], found["usage"]["input_tokens"]) == ("a", 1, 10)
    named = {"event": 1, "dry_run": True}
    assert len((await api.post("/forget", json=named | {"tenant": "a"})).json()["runs"]) == 1
    assert (await api.post("/forget", json=named | {"tenant": "b"})).status_code == 404
