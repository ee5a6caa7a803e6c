from agents_stream import Client
from agents_stream.monitor.store import store_path
from agents_stream.monitor.writer import StoreWriter


async def test_a_flow_is_deleted_only_when_confirmed_and_unused(studio_api, kafka, flow_file, name):
    file = flow_file("nodes: {echo: {type: script, code: return 1}}")
    api = await studio_api(file)
    async with Client(file, kafka.bootstrap) as client:
        await client.start({"n": 1})
    plan = (await api.post("/flow/delete", json={"dry_run": True})).json()
    assert (plan["flow"], plan["ledger"]["backlog"]) == (name, 1)
    refused = await api.post("/flow/delete", json={})
    assert (refused.status_code, '"yes": true' in refused.json()["detail"]) == (409, True)
    with StoreWriter.open(store_path(name)):
        assert (await api.post("/flow/delete", json={"yes": True})).status_code == 409
    assert set(plan["topics"]) == {topic for topic in kafka.topics() if topic.startswith(name)}

    assert (await api.post("/flow/delete", json={"yes": True})).status_code == 200
    assert (await api.get("/ledger")).json()["backlog"] == 0
    assert not any(topic.startswith(name) for topic in kafka.topics())
