from agents_stream import Client, load_flow


async def test_controls_over_http(studio_api, flow_file, kafka):
    path = flow_file("nodes: {nap: {type: delay, for: 1d}}")
    api = await studio_api(path)

    async def post(route, expect=200, **body):
        response = await api.post(route, json=body)
        assert response.status_code == expect, response.text
        return response.json()

    assert "has no topics" in (await post("/pause", 404))["detail"]
    async with Client(load_flow(path), kafka.bootstrap) as client:
        first, _ = [await client.start({}, key="K") for _ in range(2)]

    assert "Did you mean 'nap'?" in (await post("/pause", 404, node="napp"))["detail"]
    await api.get("/ledger")
    await post("/pause", node="nap", by="ops")
    assert [each["by"] for each in (await api.get("/ledger")).json()["pauses"]] == ["ops"]
    assert (await api.post("/resume")).json()["control"]["by"] == "the studio"

    assert (await post("/cancel", key="K", dry_run=True))["runs"] == 2
    assert "cancels 2 runs" in (await post("/cancel", 409, key="K"))["detail"]
    assert "erases 2 runs" in (await post("/forget", 409, key="K"))["detail"]
    await post("/cancel", 404, key="other", yes=True)
    await post("/cancel", 400, yes=True)
    await post("/cancel", run=first.run_id)
    assert (await post("/forget", key="K", yes=True))["pending"] == 2

    reviewer = {"authorization": "Bearer review"}
    assert (await api.post("/pause", headers=reviewer)).status_code == 403
    given = (await api.get("/controls")).json()
    assert [each["kind"] for each in given] == ["pause", "resume", "cancel", "cancel"]
