from agents_stream import Client, load_flow


async def test_only_the_owner_may_grow_the_flow(studio_api, kafka, flow_file, name):
    path = flow_file("nodes: {echo: {type: script, code: return 1}}")
    async with Client(load_flow(path), kafka.bootstrap):
        api, wish = await studio_api(path), {"partitions": 2}
    refused = await api.post("/grow", json=wish, headers={"authorization": "Bearer review"})
    assert refused.status_code == 403
    planned = await api.post("/grow", json=wish | {"dry_run": True})
    assert planned.json()["topics"][f"{name}.node.echo"] == 1
    assert (await api.post("/grow", json=wish)).status_code == 409
    assert (await api.post("/grow", json=wish | {"yes": True})).json() == planned.json()
    assert "can't lower that to 1" in (await api.post("/grow", json={"yes": True})).json()["detail"]
